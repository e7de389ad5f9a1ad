"""Facts about the training images that several terms need. Ask for each by ``train.once``."""

import numpy as np

from tasks.classification.batch import Batch
from tasks.images.samples import by_label, spread

SAMPLE = 96
"""So many training images are enough to measure what is usual for all of them."""


def sample(train: Batch) -> np.ndarray:
    """Return some of the training images, in grey."""
    return train.block(spread(np.arange(len(train)), SAMPLE))


def grey_range(train: Batch) -> float:
    """Return the range of the grey levels, or 1 if all are the same."""
    return float(np.ptp(sample(train))) or 1


def class_numbers(train: Batch) -> np.ndarray:
    """Return each image's class, numbered from 0 as they first appear, which settles ties."""
    assert train.labels is not None
    _, first, classes = np.unique(train.labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[classes]


def members(train: Batch) -> list[np.ndarray]:
    """Return the rows of each class's images, in the order of `class_numbers`."""
    return by_label(train.once(class_numbers))


def probes(train: Batch) -> np.ndarray:
    """Return the rows of some images that can be tried against their own class and another."""
    classes = train.once(class_numbers)
    sizes = np.bincount(classes)[classes]
    return spread(np.flatnonzero((sizes > 1) & (sizes < len(train))), SAMPLE)
