"""Images and their codes, as a distance or a classifier sees them."""

import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tasks.feature_extraction.grey import brightness
from tasks.images.stacks import BLOCK, Selection, blocks, read_only

if TYPE_CHECKING:
    from tasks.projection.basis import Basis

Result = TypeVar("Result")


class Batch:
    """The training images, or a block of test images. Every array of theirs is read-only.

    Args:
        images: Count by height by width by channels, aligned and repaired.
        H: Codes to use as they are, r by count, in place of projecting the features.
        given: The images before their repair, if there was one.

    Attributes:
        features: What the basis codes of each image.
        basis: Holds `W`, which is features by r, or None where features are their own codes.
        labels: The class of each training image. Test images have none.
        shape: An image's height and width.
        trust: How far a repair relied on each pixel, from 0 to 1. None if there was no repair.
    """

    def __init__(
        self,
        images: Selection,
        features: Selection,
        basis: "Basis",
        labels: np.ndarray | None = None,
        H: np.ndarray | None = None,
        given: np.ndarray | None = None,
        trust: np.ndarray | None = None,
    ) -> None:
        self.features, self.basis, self.labels, self.trust = features, basis, labels, trust
        self.shape = images.shape[1:3]
        self._images, self._H, self._given = images, H, given
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._images)

    @property
    def colour(self) -> np.ndarray:
        """Count by height by width by channels, of which grey images have one."""
        return self.once(_gathered)

    @property
    def images(self) -> np.ndarray:
        """Count by height by width, in grey."""
        return self.once(_grey)

    @property
    def raw(self) -> np.ndarray:
        """`images` before their repair, but for any masked pixels."""
        return self.images if self._given is None else read_only(brightness(self._given))

    def block(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return `images[rows]`, without holding a copy of the others."""
        return read_only(brightness(self._images[rows]))

    @property
    def codes(self) -> np.ndarray:
        """Each image's h: count by r."""
        return self.once(_codes)

    def once(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return `function(self, *arguments)`, computed when any thread first asks for it."""
        # A key that held `self` would keep its arrays alive until the next garbage collection.
        key = (function, *(None if argument is self else argument for argument in arguments))
        if key not in self._results:
            with self._lock:
                if key not in self._results:
                    self._results[key] = function(self, *arguments)
        return self._results[key]


def _gathered(batch: Batch) -> np.ndarray:
    return batch._images[:]


def _grey(batch: Batch) -> np.ndarray:
    return read_only(brightness(batch.colour))


def _codes(batch: Batch) -> np.ndarray:
    if batch._H is not None:
        return read_only(np.array(batch._H.T, np.float64, order="C"))
    if batch.basis.W is None:
        return batch.features.flat(slice(None))
    codes = np.empty((len(batch), batch.basis.W.shape[1]))
    for rows in blocks(len(batch), 4 * BLOCK):
        codes[rows] = batch.basis.encode(batch.features.flat(rows))
    return read_only(codes)
