"""Find the damage in a set of images, and guess what it hides, by predicting each from the others.

A factorization cannot judge the images that it is fitted to, because it learns their occluders.
A ridge regression on the other images can, and it has a closed form for all of them at once.
"""

import math
from typing import NamedTuple

import numpy as np

from tasks.factorization.algebra import TINY, inner
from tasks.factorization.fit import blend
from tasks.factorization.trust import Noise, Shape, best_guess, flat_values, settle, shrunk_means

LIKE_DAMAGE = 0.009
"""Above this, the images themselves look like damage, and none of their pixels is distrusted.

Damage is known by flat values and by large residuals. Ink on paper has both, so distrust would
erase its strokes. The measure is the share of pixels that are flat or distrusted, times the
variance of the rest. Digits give 0.01 and more, and photographs under heavy noise up to 0.007.
"""

GROUP = 400
"""At most so many images predict each other, since the cost grows with the cube of their number."""

# A regression gets one direction for so many images, and for so many pixels. More follow the noise.
_IMAGES_A_DIRECTION = 4
_PIXELS_A_DIRECTION = 12
_LEAST_RIDGE = 1e-5  # As a share of the largest eigenvalue. Smaller ones are float32's rounding.
# Where occluders are common they widen the variance, and would hide in it. So up to this progress,
# no pixel may vary more than the median one.
_CAPPED = 0.4


class Completion(NamedTuple):
    """The trust in each pixel, a guess at its sound value, and the predictions' error variance.

    Where the pictures themselves are `like_damage`, the trust is of no use.
    """

    trust: np.ndarray
    guess: np.ndarray
    variance: float
    like_damage: bool


def complete(Y: np.ndarray, known: np.ndarray, shape: Shape, r: int, *, robust: bool) -> Completion:
    """Complete the rows of Y, which are 0 where not `known`. `robust` looks for damage as well."""
    trust, guess = np.empty((2, *Y.shape), np.float32)
    top = Y.max() or np.float32(1)
    groups = math.ceil(len(Y) / GROUP)
    squares = likeness = 0.0
    for group in range(groups):
        rows = slice(group * len(Y) // groups, (group + 1) * len(Y) // groups)
        scaled = Y[rows] / top
        others = _Others(scaled, shape, r)
        T, fitted, filling = settle(scaled, known[rows], shape, others, robust=robust)
        trust[rows], guess[rows] = T, top * filling
        residuals = scaled - fitted
        squares += inner(T, np.square(residuals))
        if robust:
            flat = flat_values(np.where(known[rows] > 0, scaled, np.float32(np.nan)))
            suspect = 1 - inner(T, 1 - flat) / (known[rows].sum() + TINY)
            likeness += suspect * Noise.measure(residuals, T, flat).variance.mean() / groups
    variance = float(top**2 * squares / (trust.sum() + TINY))
    erased = not inner(trust, Y)  # Nothing but zeros is left to fit.
    return Completion(trust, guess, variance, bool(likeness > LIKE_DAMAGE or erased))


def predicted(Y: np.ndarray, rank: int) -> np.ndarray:
    """Predict each row of Y from the others, by a ridge regression with an intercept.

    The ridge is the `rank`-th eigenvalue of the rows' Gram matrix, so about that many directions
    take part. With P the inverse of the ridged matrix, row i's residual is (PY)ᵢ / Pᵢᵢ.
    """
    count = len(Y)
    if count < 2:
        return np.full_like(Y, Y.mean())
    centred = Y - Y.mean(axis=0)
    values, axes = np.linalg.eigh((centred @ centred.T).astype(np.float64))
    ridge = max(values[-min(rank, count)], _LEAST_RIDGE * values[-1], TINY)
    precision = (axes / (np.maximum(values, 0) + ridge)) @ axes.T - 1 / (count * ridge)
    residuals = (precision / precision.diagonal()[:, None]).astype(np.float32) @ centred
    return np.subtract(Y, residuals, out=residuals)


def affordable_rank(count: int, n: int) -> int:
    """Return how many directions `count` images of n pixels can fit without following noise."""
    return max(min(count // _IMAGES_A_DIRECTION, n // _PIXELS_A_DIRECTION), 1)


class _Others:
    """A `Predictor` of each image from the others, by a regression whose rank grows."""

    outline = 20.0  # It is high, because a fit never learns what it has wrongly distrusted.

    def __init__(self, Y: np.ndarray, shape: Shape, r: int) -> None:
        self._Y, self._shape, self._rank = Y, shape, affordable_rank(*Y.shape)
        if shape is None:  # Any matrix may be of rank r exactly, so the ridge must get below that.
            self._rank = max(self._rank, min(r + 1, min(Y.shape) // _IMAGES_A_DIRECTION))
        self._fitted = Y

    def predict(self, trust: np.ndarray, progress: float) -> np.ndarray:
        if progress:
            guess = best_guess(self._Y, self._fitted, trust, self._shape)
            rank = round(2 * (self._rank / 2) ** progress)  # It grows geometrically from 2.
            self._fitted = predicted(blend(self._Y, trust, guess), rank)
        else:
            mean = shrunk_means(np.einsum("ij,ij->j", trust, self._Y), trust.sum(axis=0))
            self._fitted = np.tile(mean, (len(trust), 1))
        return self._fitted

    def noise(self, trust: np.ndarray, flat: np.ndarray, progress: float) -> Noise:
        noise = Noise.measure(self._Y - self._fitted, trust, flat)
        if self._shape and progress < _CAPPED:
            return noise._replace(variance=np.minimum(noise.variance, np.median(noise.variance)))
        return noise
