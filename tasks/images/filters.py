"""Linear filters on stacks of grey images, which are count by height by width."""

from collections.abc import Sequence
from functools import cache

import numpy as np


def resize(images: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resample with a triangular filter, which widens to average when it reduces."""
    if images.shape[1:] == tuple(shape):
        return images
    rows, columns = map(_weights, images.shape[1:], shape)
    return rows @ images @ columns.T


def blur(images: np.ndarray, reach: float) -> np.ndarray:
    """Average under a triangular filter that falls to nothing at `reach` pixels."""
    if reach <= 1:
        return images
    rows, columns = (_weights(side, side, reach) for side in images.shape[-2:])
    return rows @ images @ columns.T


def reduced(shape: Sequence[int], pixels: int) -> tuple[int, int]:
    """Return the shape, shrunk in proportion if it has more than about so many pixels."""
    shrink = min((pixels / (shape[0] * shape[1])) ** 0.5, 1)
    height, width = (min(max(round(side * shrink), 1), pixels) for side in shape[:2])
    return height, width


@cache
def _weights(old: int, new: int, reach: float = 1) -> np.ndarray:
    """Return the matrix that resamples a line of `old` pixels to `new` ones."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    hats = np.maximum(1 - np.abs(np.arange(old) - centres[:, None]) / max(old / new, reach), 0)
    return (hats / hats.sum(axis=1, keepdims=True)).astype(np.float32)


def moved(images: np.ndarray, down: int, across: int) -> np.ndarray:
    """Move the content by whole pixels, along the last two axes. The border is repeated."""
    for axis, step in (-2, down), (-1, across):
        images = images.take(np.arange(images.shape[axis]) - step, axis, mode="clip")
    return images


def patch_mean(images: np.ndarray) -> np.ndarray:
    """Average over 3 by 3 pixels. Here and in the differences below, the border is repeated."""
    padded = _padded(images)
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]) / 9


def slopes(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the central differences downward and across."""
    padded = _padded(images)
    return padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]


def curvatures(images: np.ndarray) -> np.ndarray:
    """Return count by 3 by height by width: the second differences down, across and mixed."""
    padded = _padded(images)
    down = padded[:, 2:, 1:-1] + padded[:, :-2, 1:-1] - 2 * images
    across = padded[:, 1:-1, 2:] + padded[:, 1:-1, :-2] - 2 * images
    slope = padded[:, 2:] - padded[:, :-2]
    return np.stack([down, across, (slope[:, :, 2:] - slope[:, :, :-2]) / 2], axis=1)


def _padded(images: np.ndarray) -> np.ndarray:
    tall = np.concatenate([images[:, :1], images, images[:, -1:]], axis=1)
    return np.concatenate([tall[:, :, :1], tall, tall[:, :, -1:]], axis=2)
