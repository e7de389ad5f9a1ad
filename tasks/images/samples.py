"""Groups and samples of images. They are evenly spaced, so they need no random seed."""

import math
from typing import TypeVar

import numpy as np

Items = TypeVar("Items", np.ndarray, list)


def spread(items: Items, most: int) -> Items:
    """Return at most `most` of the items, evenly spaced."""
    return items[:: max(math.ceil(len(items) / most), 1)]


def deal(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Deal the rows out like cards, into as few groups of at most `most` as will hold them."""
    count = math.ceil(len(rows) / most)
    return [rows[first::count] for first in range(count)]


def by_label(labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows that have each label, in the order of the sorted labels."""
    sizes = np.unique(labels, return_counts=True)[1]
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes))[:-1]
