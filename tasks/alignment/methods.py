"""The built-in values of the axis `align`: false and true.

The alignment code is imported inside the functions, so that listing methods does not load Numba.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from tasks.methods.declarations import aligner

if TYPE_CHECKING:
    from tasks.alignment.registration import Registration
    from tasks.classification.batch import Batch


@aligner("false")
def off(images: np.ndarray) -> np.ndarray:
    """Leave every image as it is."""
    return np.tile([1, 0], (len(images), 1))


def _learn(images: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    from tasks.alignment.search import too_small
    from tasks.alignment.training import learn_poses

    return {"poses": learn_poses(images, labels), "declined": too_small(images.shape[1:])}


@aligner("true", learn=_learn)
def on(images: np.ndarray, train: "Batch", labels: np.ndarray | None) -> np.ndarray:
    """Register test images with the training images, and labelled ones with their classmates."""
    from tasks.alignment.training import enrol_poses

    if labels is None:
        return train.once(_registration).find(images)
    return enrol_poses(train.pixels, np.asarray(train.labels), images, labels)


def _registration(train: "Batch") -> "Registration":
    from tasks.alignment.registration import Registration

    return Registration(train.pixels, np.asarray(train.labels))
