"""Stacks of images, or of their features. A stack is an array with the count as its first axis."""

import math
from typing import Any

import numpy as np

from tasks.errors import InputError

BLOCK = 96
"""Images handled at a time: a multiple of the tile sizes that BLAS kernels use."""


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    """Return the slices that cut `count` items into runs of `size`."""
    return [slice(start, start + size) for start in range(0, count, size)]


class Selection:
    """Some `rows` of an array, or all of them. They are read-only, and copied only on demand.

    Workers share one array of a dataset's images, so its training images are never copied whole.
    """

    def __init__(self, array: np.ndarray, rows: np.ndarray | None = None) -> None:
        self.array, self.rows = array, rows
        self.shape = (len(array if rows is None else rows), *array.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: slice | np.ndarray) -> np.ndarray:
        return read_only(self.array[which if self.rows is None else self.rows[which]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype, copy=copy or None)

    @property
    def length(self) -> int:
        """How many numbers each row has."""
        return math.prod(self.shape[1:])

    def flat(self, which: slice | np.ndarray) -> np.ndarray:
        """Return some rows as vectors."""
        return self[which].reshape(-1, self.length)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view that can't be written to, so that no method changes the next one's input."""
    view = array.view()
    view.flags.writeable = False
    return view


def with_channels(images: np.ndarray) -> np.ndarray:
    """Return finite images as count by height by width by channels, in float32."""
    images = np.ascontiguousarray(images, np.float32)
    if images.ndim not in (3, 4):
        raise InputError(f"images must be count by height by width, not of shape {images.shape}")
    if not np.isfinite([images.min(initial=0), images.max(initial=0)]).all():
        raise InputError("images must not hold NaN or infinity")
    return images if images.ndim == 4 else images[..., None]


def plane(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return a height and a width for one image's features. Any channels count as width."""
    return (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape))
