"""Balanced accuracy, in which every class counts the same however many images it has."""

import numpy as np

from tasks.methods.declarations import measure


@measure("balanced")
def balanced(truth: np.ndarray, labels: np.ndarray) -> float:
    """The mean, over the classes in `truth`, of the share of a class's images that are right."""
    _, classes, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    return float(np.mean(np.bincount(classes, truth == labels) / sizes))
