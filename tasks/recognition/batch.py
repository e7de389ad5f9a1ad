"""Images and their codes, as a distance sees them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from tasks.recognition.projection import Basis

PROJECTIONS = ("orthogonal", "nnls", "robust")

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Batch:
    """The training images, or a block of test images, as a distance sees them.

    Attributes:
        images: Count by height by width, float32, read-only.
        basis: Holds `W`, which is pixels by r, or None for raw pixels.
        labels: The class of each training image. Test images have none.
        H: Codes to use as they are, r by count, in place of projecting the images.
    """

    images: np.ndarray
    basis: "Basis"
    labels: np.ndarray | None = None
    H: np.ndarray | None = None
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each image's h: count by r, read-only. For raw pixels, these are the pixels."""
        if self.H is None:
            codes = self.basis.encode(self.images.reshape(len(self), -1))
        else:
            codes = np.array(self.H.T, np.float64, order="C")
        codes.flags.writeable = False
        return codes

    def once(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return `function(self, *arguments)`, computed the first time that it is asked for."""
        # A key that held `self` would keep its arrays alive until the next garbage collection.
        key = (function, *(None if argument is self else argument for argument in arguments))
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        return self._results[key]
