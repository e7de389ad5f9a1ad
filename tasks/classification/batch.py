"""`Batch`: images on their way through the pipeline, as a distance or a classifier gets them."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tasks.factorization.fit import blend
from tasks.feature_extraction.grey import brightness, grey
from tasks.images.stacks import BLOCK, Selection, blocks, read_only
from tasks.methods.declarations import Features

if TYPE_CHECKING:
    from tasks.projection.basis import Basis

Result = TypeVar("Result")


@dataclass(eq=False, repr=False)
class Batch:
    """The training images, or a block of test images. All their arrays are read-only.

    Each step of the pipeline takes a batch, and returns a copy with some fields changed.

    Attributes
    ----------
    pixels
        The images, aligned and repaired. Methods read them through `images` and `colour`.
    features
        What the basis codes of each image.
    basis
        Holds `W`, which is features by r, or None where features are their own codes.
    labels
        The class of each training image. Test images have none.
    H
        Codes to use as they are, r by count, in place of projecting the features.
    hidden
        True at the pixels that the user masked, count by height by width by 1 or 3 channels.
    feature_method
        The method that computed the features.
    poses, unaligned
        If alignment moved any image: the pose of each, and the batch as it was before.
    unrepaired, trust
        If the images were repaired: what they were, and how far each pixel was kept, from 0 to 1.
    history
        How the training images have been prepared so far. It is the key for caching the next step.
    """

    pixels: Selection
    features: Selection
    basis: "Basis"
    labels: np.ndarray | None = None
    H: np.ndarray | None = None
    hidden: np.ndarray | None = None
    feature_method: Features = grey
    poses: np.ndarray | None = None
    unaligned: "Batch | None" = None
    unrepaired: Selection | None = None
    trust: np.ndarray | None = None
    history: tuple[Hashable, ...] = ()

    def __post_init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def shape(self) -> tuple[int, ...]:
        """An image's height and width."""
        return self.pixels.shape[1:3]

    @property
    def colour(self) -> np.ndarray:
        """The images as count by height by width by channels. Grey images have one channel."""
        return self.once(_gathered)

    @property
    def images(self) -> np.ndarray:
        """The images in grey, as count by height by width."""
        return self.once(_grey)

    @property
    def raw(self) -> np.ndarray:
        """`images` before their repair. Only masked pixels have been filled in."""
        if self.unrepaired is None:
            return self.images
        return read_only(brightness(self.unrepaired[:]))

    @property
    def codes(self) -> np.ndarray:
        """Each image's code h, as count by r."""
        return self.once(_codes)

    def block(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return ``images[rows]``, without making a copy of the other images."""
        return read_only(brightness(self.pixels[rows]))

    def moved(self, poses: np.ndarray) -> "Batch":
        """Return the images in these poses. A pixel is masked if a masked one contributes to it."""
        from tasks.alignment.poses import UNMOVED, warp_each  # This loads Numba.

        if (poses == UNMOVED).all():
            return self
        # With labels, the border that a move uncovers is filled in from the image's classmates.
        pixels, hidden = Selection(warp_each(self.pixels[:], poses, self.labels)), self.hidden
        if hidden is not None:
            hidden = warp_each(hidden.astype(np.float32), poses) > 0
        return replace(self, pixels=pixels, hidden=hidden, poses=poses, unaligned=replace(self))

    def own_trust(self, trust: np.ndarray) -> np.ndarray:
        """Move maps of trust back, so that each lies over its image as that was given."""
        if self.unaligned is None:
            return trust
        trust, hidden = moved_back(trust, self.poses), self.unaligned.hidden
        return trust if hidden is None else np.where(hidden.max(axis=3), 0, trust)

    def own_repair(self, repaired: np.ndarray, own_trust: np.ndarray) -> np.ndarray:
        """Return the images as they were given, but with what is not trusted from `repaired`.

        Only the fill is moved back, since moving an image there and back would blur all of it.
        """
        if self.unaligned is None:
            return repaired
        given, fill = self.unaligned.pixels[:], moved_back(repaired, self.poses)
        stayed = (np.asarray(self.poses) == (1, 0)).all(axis=1).reshape(-1, 1, 1, 1)
        return np.where(stayed, repaired, blend(given, own_trust[..., None], fill))

    def once(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return ``function(self, *arguments)``. It is computed once, and then remembered."""
        # A key that held `self` would keep its arrays alive until the next garbage collection.
        key = (function, *(None if argument is self else argument for argument in arguments))
        if key not in self._results:
            with self._lock:
                if key not in self._results:
                    self._results[key] = function(self, *arguments)
        return self._results[key]


def moved_back(images: np.ndarray, poses: np.ndarray | None) -> np.ndarray:
    """Undo the poses of images or maps. None stands for poses that move nothing."""
    if poses is None:
        return images
    from tasks.alignment.poses import unwarp_each

    return unwarp_each(images, poses)


def _gathered(batch: Batch) -> np.ndarray:
    return batch.pixels[:]


def _grey(batch: Batch) -> np.ndarray:
    return read_only(brightness(batch.colour))


def _codes(batch: Batch) -> np.ndarray:
    if batch.H is not None:
        return read_only(np.array(batch.H.T, np.float64, order="C"))
    if batch.basis.W is None:
        return batch.features.flat(slice(None))
    codes = np.empty((len(batch), batch.basis.W.shape[1]))
    for rows in blocks(len(batch), 4 * BLOCK):
        codes[rows] = batch.basis.encode(batch.features.flat(rows))
    return read_only(codes)
