"""Measures of how well clusters follow the classes."""

from collections.abc import Callable

import numpy as np

from tasks.methods.declarations import measure


@measure("cluster_accuracy", clusters=True)
def cluster_accuracy(truth: np.ndarray, labels: np.ndarray) -> float:
    """The share of images that are right under the best one-to-one map of clusters to classes."""
    from scipy.optimize import linear_sum_assignment  # Listing measures must not load SciPy.

    counts = _contingency(truth, labels)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth))


@measure("purity", clusters=True)
def purity(truth: np.ndarray, labels: np.ndarray) -> float:
    """The share of images that are of the commonest class in their cluster."""
    return float(_contingency(truth, labels).max(axis=0).sum() / len(truth))


@measure("nmi", clusters=True)
def nmi(truth: np.ndarray, labels: np.ndarray) -> float:
    """I(T; C) over the arithmetic mean of H(T) and H(C). One class in one cluster scores 1."""
    return _normalised_information(truth, labels, np.mean)


@measure("nmi_max", clusters=True)
def nmi_max(truth: np.ndarray, labels: np.ndarray) -> float:
    """I(T; C) over the larger of H(T) and H(C), as in Cai et al. (2011) and most later papers."""
    return _normalised_information(truth, labels, np.max)


def _normalised_information(truth: np.ndarray, labels: np.ndarray, combine: Callable) -> float:
    """Return the mutual information of classes and clusters, over their combined entropies."""
    joint = _contingency(truth, labels) / len(truth)
    if joint.size == 1:
        return 1.0
    entropies = [_entropy(joint.sum(axis=0)), _entropy(joint.sum(axis=1))]
    shared = sum(entropies) - _entropy(joint[joint > 0])
    return float(np.clip(shared / combine(entropies), 0, 1))


def _entropy(shares: np.ndarray) -> float:
    return -float(shares @ np.log(shares))


def _contingency(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count the images of each true class (rows) that got each label (columns).

    Only the classes and the labels that occur have a row or a column.
    """
    classes, rows = np.unique(truth, return_inverse=True)
    given, columns = np.unique(labels, return_inverse=True)
    shape = len(classes), len(given)
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
