"""Paint an occlusion over a stack of images."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tasks.errors import InputError
from tasks.occlusion.conditions import Occlusion

_LEVELS = {"black": 0.0, "gray": 0.5, "white": 1.0}


def occlude(images: np.ndarray, occlusion: Occlusion, seed: int | Sequence[int]) -> np.ndarray:
    """Return an occluded copy of `images`, count by height by width.

    The same seed hides the same pixels, whatever the fill.
    """
    if images.ndim != 3:
        raise InputError(f"images must be count by height by width, not of shape {images.shape}")
    rng = np.random.default_rng(seed)
    hidden = _hidden(occlusion, rng, *images.shape)
    fill = _fill(occlusion.fill, rng, *images.shape)
    return np.where(hidden, fill, images).astype(np.float32, copy=False)


def _hidden(
    occlusion: Occlusion, rng: np.random.Generator, count: int, height: int, width: int
) -> np.ndarray:
    """Return a mask that broadcasts against the images."""
    if occlusion.band is not None:
        start, end = (round(share * height) for share in occlusion.band)
        start = min(start, height - 1)
        return _runs(np.array([start]), np.array([max(end - start, 1)]), height)[:, :, None]
    if occlusion.side is not None:
        shares = rng.uniform(*occlusion.side, size=(occlusion.rectangles or 0, count, 2))
        sizes = np.maximum(np.rint(shares * (height, width)), 1).astype(int)
    else:
        sizes = np.broadcast_to(_square(occlusion.square or 0, height, width), (1, count, 2))
    hidden = np.zeros((count, height, width), bool)
    for size in sizes:
        corner = rng.integers((height, width) - size, endpoint=True)
        rows = _runs(corner[:, 0], size[:, 0], height)
        columns = _runs(corner[:, 1], size[:, 1], width)
        hidden |= rows[:, :, None] & columns[:, None, :]
    return hidden


def _square(share: float, height: int, width: int) -> tuple[int, int]:
    """Return the sides of the most nearly square box that fits and covers `share` of the image."""
    area = share * height * width
    short = min(max(round(area**0.5), 1), height, width)
    long = min(round(area / short), max(height, width))
    return (long, short) if height >= width else (short, long)


def _runs(starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    offsets = np.arange(size) - starts[:, None]
    return (offsets >= 0) & (offsets < lengths[:, None])


def _fill(
    fill: str, rng: np.random.Generator, count: int, height: int, width: int
) -> np.ndarray | np.float32:
    if fill == "noise":
        return rng.random((count, height, width), np.float32)
    if fill == "texture":
        patches = sliding_window_view(_photograph(height, width), (height, width))
        rows, columns = rng.integers(patches.shape[:2], size=(count, 2)).T
        return patches[rows, columns]
    return np.float32(_LEVELS[fill])


@lru_cache(maxsize=8)
def _photograph(height: int, width: int) -> np.ndarray:
    """Return scikit-learn's sample photograph of a temple, two images high and five wide."""
    package = find_spec("sklearn")  # Finding it is far quicker than importing it.
    assert package is not None
    with Image.open(Path(str(package.origin)).parent / "datasets/images/china.jpg") as photograph:
        below_the_sky = (0, photograph.height // 3, photograph.width, photograph.height)
        size = (5 * width, 2 * height)
        small = photograph.convert("L").resize(size, Image.Resampling.BILINEAR, below_the_sky)
    return np.asarray(small, np.float32) / 255
