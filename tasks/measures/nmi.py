"""The normalised mutual information of the classes and the clusters."""

import numpy as np

from tasks.measures.contingency import contingency
from tasks.methods.declarations import measure


@measure("nmi", clusters=True)
def nmi(truth: np.ndarray, labels: np.ndarray) -> float:
    """I(T; C) over the arithmetic mean of H(T) and H(C). One class in one cluster scores 1."""
    joint = contingency(truth, labels) / len(truth)
    if joint.size == 1:
        return 1.0
    apart = _entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1))
    return float(np.clip(2 * (apart - _entropy(joint[joint > 0])) / apart, 0, 1))


def _entropy(shares: np.ndarray) -> float:
    return -float(shares @ np.log(shares))
