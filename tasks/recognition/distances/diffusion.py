"""The diffusion distance (Ling and Okada 2006)."""

import math

import numpy as np

from tasks.methods.declarations import distance
from tasks.recognition.batch import Batch
from tasks.recognition.screening import l1_floor, shortlisted

_SIGMA = 0.5
_NEIGHBOUR = math.exp(-1 / (2 * _SIGMA**2))


@distance("diffusion")
def diffusion(test: Batch, train: Batch) -> np.ndarray:
    """The sum of ‖dₗ‖₁ over the levels of a pyramid, whose base is d₀ = h₁ − h₂.

    The pyramid is linear in d, so each image's is built once.
    """
    floor = l1_floor(test, train) + l1_floor(test, train, upper_levels)
    return shortlisted(test, train, floor, lambda d: _l1(d) + _l1(upper_levels(d)))


def upper_levels(codes: np.ndarray) -> np.ndarray:
    """Return the levels above each row, side by side, down to length 1.

    Each is the last one smoothed by a three-tap Gaussian, renormalised at the edges, and then
    halved by summing adjacent pairs. An odd last entry is dropped.
    """
    level, levels = codes, [codes[:, :0]]
    while (length := level.shape[1]) > 1:
        smooth, side = level.copy(), _NEIGHBOUR * level
        smooth[:, 1:] += side[:, :-1]
        smooth[:, :-1] += side[:, 1:]
        weights = np.full(length, 1 / (1 + 2 * _NEIGHBOUR))
        weights[[0, -1]] = 1 / (1 + _NEIGHBOUR)
        smooth *= weights
        level = smooth[:, 0 : length - 1 : 2] + smooth[:, 1::2]
        levels.append(level)
    return np.hstack(levels)


def _l1(rows: np.ndarray) -> np.ndarray:
    return np.abs(rows).sum(axis=1)
