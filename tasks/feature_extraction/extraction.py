"""Compute features, and carry a mask or a repair between them and their images."""

from typing import TYPE_CHECKING

import numpy as np

from tasks.errors import InputError
from tasks.images.stacks import Selection, blocks
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Features

if TYPE_CHECKING:
    from tasks.classification.batch import Batch


def extract(features: Step, images: Selection) -> Selection:
    """Return the images' features in float32, having checked them: a plugin may return anything."""
    if features.method.pictorial and images.shape[3] == 1:
        return Selection(features(images.array), images.rows)
    result = np.empty(0, np.float32)
    for rows in blocks(len(images)):
        given = images[rows]
        found = _checked(features(given), features.method.title, len(given))
        if not rows.start:
            result = np.empty((len(images), *found.shape[1:]), np.float32)
        if found.shape[1:] != result.shape[1:]:
            raise InputError(f"{features.method.title} must have one shape for all images")
        result[rows] = found
    return Selection(result)


def unknown_features(batch: "Batch") -> np.ndarray | None:
    """Return True at each feature of a masked pixel, or None if the batch has no mask."""
    if batch.hidden is None:
        return None
    check_maskable(batch.feature_method)
    shape = batch.features.shape
    return np.broadcast_to(batch.hidden, shape) if len(shape) == 4 else batch.hidden.max(axis=3)


def check_maskable(features: Features) -> None:
    """Raise InputError unless it is known which of the features a masked pixel reaches."""
    if not features.pictorial:
        raise InputError(
            f"{features.title} can't be used with masked pixels or with loss: masked, since it "
            "is not known which features a pixel reaches; use the features grey or colour"
        )


def repaint(
    images: np.ndarray, features: np.ndarray, repaired: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """Return the images that go with `repaired` pictorial features.

    Grey features say nothing of colour, so an image keeps its colour only where it is trusted.
    """
    if features.size == images.size:
        return repaired.reshape(images.shape)
    return repaired[..., None] + trust[..., None] * (images - features[..., None])


def _checked(result: object, title: str, count: int) -> np.ndarray:
    found = np.asarray(result)
    if found.dtype.kind not in "buif" or found.shape[:1] != (count,) or not found.size:
        what = f"{found.dtype} of shape {found.shape}" if found.ndim else type(result).__name__
        raise InputError(f"{title} must be numbers, with a row for each of {count} images: {what}")
    if not 0 <= found.min() <= found.max() <= np.finfo(np.float32).max:
        raise InputError(
            f"{title} must be finite and non-negative, but run from {found.min():g} to "
            f"{found.max():g}; rectify them, as in np.maximum(x, 0)"
        )
    return found.reshape(count, 1) if found.ndim == 1 else found
