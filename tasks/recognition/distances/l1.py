"""The city-block distance of the codes."""

import numpy as np

from tasks.methods.declarations import distance
from tasks.recognition.batch import Batch
from tasks.recognition.screening import l1_floor, shortlisted


@distance("l1")
def l1(test: Batch, train: Batch) -> np.ndarray:
    """‖h₁ − h₂‖₁."""
    return shortlisted(test, train, l1_floor(test, train), lambda d: np.abs(d).sum(axis=1))
