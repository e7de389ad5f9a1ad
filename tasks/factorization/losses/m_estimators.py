"""The usual robust losses Σ ρ(e), of the residuals e = V − WH.

Each returns the weights ρ′(e) / e for the next sweep, and its objective. A loss that has a scale
estimates it anew from the residuals each time, by the rule of its paper.
"""

import numpy as np

from tasks.factorization.algebra import TINY
from tasks.methods.declarations import loss

Weighed = tuple[np.ndarray, float]

_LEAST_SIZE = 1e-4  # Of a residual, as a share of the mean. An exact fit would weigh infinitely.
_LEAST_EXPONENT = -30  # Smaller weights count for nothing, but would be slow denormal numbers.
_NEWTON_STEPS = 3  # For Cauchy's scale.
_LEAST_SLOPE = 1e-3  # It limits a step of Newton's method where all weights are near 0 or 1.


@loss("l1")
def l1(residuals: np.ndarray) -> Weighed:
    """Σ |e|, the likelihood of Laplace noise (Lam, ICASSP 2008)."""
    sizes = np.abs(residuals)
    total = sizes.sum()
    return 1 / _floored(sizes), total


@loss("l21")
def l21(residuals: np.ndarray) -> Weighed:
    """Σ ‖e‖ over the images, so it discounts whole images (Kong, Ding and Huang, CIKM 2011)."""
    return l1(np.sqrt(np.vecdot(residuals.T, residuals.T)))


@loss("huber")
def huber(residuals: np.ndarray) -> Weighed:
    """e² up to c, then 2c|e| − c², where c is the median |e| (Du, Li and Shen, ICDM 2012)."""
    sizes = _floored(np.abs(residuals))
    c = _median(sizes)
    inside = np.minimum(sizes, c)
    objective = np.vecdot(inside.T, 2 * sizes.T - inside.T).sum()
    return np.divide(inside, sizes, out=sizes), objective


@loss("correntropy")
def correntropy(residuals: np.ndarray) -> Weighed:
    """2σ² (1 − exp(−e² / 2σ²)), where 2σ² is the mean e² (Du, Li and Shen, ICDM 2012)."""
    squares = np.square(residuals)
    width = squares.mean() or 1
    squares /= -width
    weights = np.exp(np.maximum(squares, _LEAST_EXPONENT, out=squares), out=squares)
    return weights, width * (weights.size - weights.sum())


@loss("cauchy")
def cauchy(residuals: np.ndarray) -> Weighed:
    """log γ + log(1 + e²/γ²), at the likeliest γ (Guan and others, TPAMI 41, 2019, untruncated).

    At that γ the weights' mean is 1/2 (Nagy, 2006). Newton's method finds it from the median |e|.
    """
    squares = np.square(_floored(np.abs(residuals)))
    width, weights = _median(squares), np.empty_like(squares)
    for _ in range(_NEWTON_STEPS):
        used = width
        np.divide(width, np.add(squares, width, out=weights), out=weights)
        mean = weights.mean()
        mean_square = np.vecdot(weights.T, weights.T).sum() / weights.size
        width = width * np.exp((0.5 - mean) / max(mean - mean_square, _LEAST_SLOPE))
    return weights, weights.size * np.log(used) / 2 - np.log(weights, out=squares).sum()


def _floored(sizes: np.ndarray) -> np.ndarray:
    """Raise the sizes a little above zero, in place."""
    least = _LEAST_SIZE * sizes.mean()
    return np.maximum(sizes, least or TINY, out=sizes)


def _median(values: np.ndarray) -> np.floating:
    """Return the median. This needs only one partition, and so is quicker than `np.median`."""
    ordered = np.partition(values.ravel("K"), values.size // 2)
    return (ordered[: (values.size + 1) // 2].max() + ordered[values.size // 2]) / 2
