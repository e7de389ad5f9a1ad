"""The macro average of F1, which weighs false alarms as well as misses."""

import numpy as np

from tasks.methods.declarations import measure


@measure("macro_f1")
def macro_f1(truth: np.ndarray, labels: np.ndarray) -> float:
    """The mean of 2 TP / (2 TP + FP + FN), over the classes in `truth` or in `labels`."""
    both = np.concatenate([truth, labels])
    _, classes, mentions = np.unique(both, return_inverse=True, return_counts=True)
    right = np.bincount(classes[: len(truth)], truth == labels, len(mentions))
    return float(np.mean(2 * right / mentions))
