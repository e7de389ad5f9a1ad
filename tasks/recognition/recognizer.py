"""Match images with their nearest training images."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from tasks.errors import InputError
from tasks.methods.declarations import Distance
from tasks.methods.parameters import Value, resolve
from tasks.recognition.batch import Batch
from tasks.recognition.distances.robust import robust, trusted
from tasks.recognition.projection import Basis, blocks


class Matches(NamedTuple):
    """For each image, the index of the training image that it matched, and the distance to it."""

    index: np.ndarray  # type: ignore[assignment]
    distance: np.ndarray


class Recognizer:
    """Labelled training images in a basis. What distances derive from them is computed once.

    Args:
        W: The basis, pixels by r, or None for raw pixels.
        images: The training images, count by height by width.
        labels: Their classes, as integers.
        projection: "orthogonal" gives every image the code W⁺y. "nnls" gives test images their
            non-negative least-squares codes (Guillamet and Vitrià).
        H: With "nnls", the training images' codes, r by count. Without it they are projected too.
    """

    def __init__(
        self,
        W: np.ndarray | None,
        images: np.ndarray,
        labels: np.ndarray,
        *,
        projection: str = "orthogonal",
        H: np.ndarray | None = None,
    ) -> None:
        basis, images, labels = Basis(W, projection), _checked(images), np.array(labels)
        if not images.size:
            raise InputError("there are no training images to match with")
        if labels.shape != (len(images),):
            raise InputError(f"{len(images)} images need as many labels, not {labels.shape}")
        if basis.W is not None and len(basis.W) != images[0].size:
            raise InputError(f"W has {len(basis.W)} rows, but an image has {images[0].size} pixels")
        if basis.W is None or projection != "nnls":
            H = None
        elif H is not None and H.shape != (shape := (basis.W.shape[1], len(images))):
            raise InputError(f"H must be components by images, {shape}, not {H.shape}")
        labels.flags.writeable = False
        self._train = Batch(images, basis, labels, H)

    def encode(self, images: np.ndarray) -> np.ndarray:
        """Return the codes of `images`, count by r."""
        images = self._comparable(images)
        return self._train.basis.encode(images.reshape(-1, self._train.images[0].size))

    def match(
        self,
        images: np.ndarray,
        distances: Sequence[Distance],
        parameters: Mapping[str, Value] = MappingProxyType({}),
    ) -> dict[str, Matches]:
        """Return the matches under each distance, by its name. Ties go to the first.

        Each distance takes the `parameters` that it declares.
        """
        found = {
            distance.name: Matches(np.empty(len(images), np.intp), np.empty(len(images)))
            for distance in distances
        }
        for rows, test in self._batches(images):
            for distance in distances:
                index, least = found[distance.name]
                index[rows], least[rows] = _nearest(distance, test, self._train, parameters)
        return found

    def explain(self, images: np.ndarray) -> tuple[Matches, np.ndarray]:
        """Return the matches of `robust`, and its trust in each pixel, from 0 (discounted) to 1."""
        found = Matches(np.empty(len(images), np.intp), np.empty(len(images)))
        trust = np.empty(np.shape(images), np.float32)
        for rows, test in self._batches(images):
            found.index[rows], found.distance[rows] = _nearest(robust, test, self._train, {})
            trust[rows] = trusted(test, self._train)
        return found, trust

    def _batches(self, images: np.ndarray) -> Iterator[tuple[slice, Batch]]:
        images = self._comparable(images)
        for rows in blocks(len(images)):
            yield rows, Batch(images[rows], self._train.basis)

    def _comparable(self, images: np.ndarray) -> np.ndarray:
        images, shape = _checked(images), self._train.images.shape[1:]
        if images.shape[1:] != shape:
            raise InputError(
                f"images must have the training images' height and width, {shape}, "
                f"not {images.shape[1:]}"
            )
        return images


def _checked(images: np.ndarray) -> np.ndarray:
    """Return a read-only float32 view, so that no distance can spoil the images for the next."""
    images = np.ascontiguousarray(images, np.float32).view()
    if images.ndim != 3:
        raise InputError(f"images must be count by height by width, not of shape {images.shape}")
    if not np.isfinite([images.min(initial=0), images.max(initial=0)]).all():
        raise InputError("images must not hold NaN or infinity")
    images.flags.writeable = False
    return images


def _nearest(
    distance: Distance, test: Batch, train: Batch, parameters: Mapping[str, Value]
) -> Matches:
    name, shape = f"the distance {distance.name!r}", (len(test), len(train))
    given = {key: parameters.get(key) for key in distance.parameters}
    result = distance.compare(test, train, **resolve(name, distance.parameters, given))
    if not isinstance(result, np.ndarray) or result.dtype.kind not in "buif":
        kind = result.dtype if isinstance(result, np.ndarray) else type(result).__name__
        raise InputError(f"{name} must return a NumPy array of real numbers, not {kind}")
    if result.shape != shape:
        raise InputError(
            f"{name} returned shape {result.shape}; it must be test by training images, {shape}"
        )
    table = np.asarray(result)
    index = table.argmin(axis=1)  # A row's first NaN, if it has one.
    least = table[np.arange(len(test)), index]
    if np.isnan(least).any():
        raise InputError(f"{name} returned NaN; look for a division by zero in it")
    if np.isinf(least).any():
        raise InputError(f"{name} returned an infinite least distance for an image")
    return Matches(index, least)
