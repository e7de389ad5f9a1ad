"""Clustering accuracy, which names each cluster after a class of its own."""

import numpy as np

from tasks.measures.contingency import contingency
from tasks.methods.declarations import measure


@measure("cluster_accuracy", clusters=True)
def cluster_accuracy(truth: np.ndarray, labels: np.ndarray) -> float:
    """The share of images that are right under the best one-to-one map of clusters to classes."""
    from scipy.optimize import linear_sum_assignment  # Listing measures must not load SciPy.

    counts = contingency(truth, labels)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth))
