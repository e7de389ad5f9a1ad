"""The training images by class, and samples of them that need no seed."""

import math
from typing import TypeVar

import numpy as np

from tasks.classification.batch import Batch
from tasks.images.stacks import BLOCK

Items = TypeVar("Items", np.ndarray, list[np.ndarray])

_SAMPLE = 256


def spread(items: Items, most: int) -> Items:
    """Return at most so many of the items, evenly spaced."""
    return items[:: max(math.ceil(len(items) / most), 1)]


def sample(train: Batch, most: int = _SAMPLE) -> np.ndarray:
    """Return at most so many training images."""
    return train.block(spread(np.arange(len(train)), most))


def span(train: Batch) -> float:
    """Return the range of grey levels, or 1 if all are the same."""
    return float(np.ptp(sample(train))) or 1.0


def numbered(train: Batch) -> np.ndarray:
    """Return each image's class, numbered from 0 as they first appear, which settles ties."""
    assert train.labels is not None
    _, first, classes = np.unique(train.labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[classes]


def members(train: Batch) -> list[np.ndarray]:
    """Return the indices of each class's images."""
    classes = train.once(numbered)
    return np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])


def paired(train: Batch) -> np.ndarray:
    """Return the indices of some images that can be tried against their own class and another."""
    classes = train.once(numbered)
    sizes = np.bincount(classes)[classes]
    return spread(np.flatnonzero((sizes > 1) & (sizes < len(train))), BLOCK)


def share(cases: np.ndarray) -> float:
    """Return the share that is true, drawn toward a half where the cases are few."""
    return (int(cases.sum()) + 1) / (len(cases) + 2)
