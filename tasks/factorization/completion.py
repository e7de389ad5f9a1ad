"""Find the damage in a set of images, and guess what it hides, by predicting each from the others.

A factorization cannot judge the images that it is fitted to, because it learns their occluders.
A ridge regression on the other images can, and it has a closed form for all of them at once.
"""

from typing import NamedTuple

import numpy as np

from tasks.factorization.trust import (
    BLIND_ROUNDS,
    ROUNDS,
    Mixture,
    Noise,
    Shape,
    best_guess,
    rounded,
)

_GROUP = 256, 512  # The images that predict each other: more cost more, each.
_OUTLINE = 20.0  # High, because a fit never learns what it has wrongly distrusted.
_CAPPED_ROUNDS = 7
_MOMENTUM = 0.5
_ANNEALING = 0.7  # The share of the regressions over which their rank grows.


class Completion(NamedTuple):
    """The trust in each pixel, a guess at its sound value, and the guesses' error variance."""

    trust: np.ndarray
    guess: np.ndarray
    variance: float


def complete(Y: np.ndarray, known: np.ndarray, shape: Shape, r: int, *, robust: bool) -> Completion:
    """Complete the rows of Y, which are 0 where not `known`. `robust` doubts the rest too."""
    count, n = Y.shape
    trust, guess = np.empty((2, count, n), np.float32)
    groups = -(-count // int(np.clip(n // 4, *_GROUP)))
    top, squares = Y.max(), 0.0
    for group in range(groups):
        rows = slice(group * count // groups, (group + 1) * count // groups)
        scaled = Y[rows] / top
        T, fitted = _settle(scaled, known[rows], shape, r, robust)
        trust[rows], guess[rows] = rounded(T), top * best_guess(scaled, fitted, T, shape)
        squares += float(np.vecdot(T, np.square(scaled - fitted)).sum())
    return Completion(trust, guess, float(top**2 * squares / (trust.sum() + 1e-6)))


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
    ridge = max(values[-min(rank, count)], 1e-5 * values[-1], 1e-12)
    precision = (axes / (np.maximum(values, 0) + ridge)) @ axes.T - 1 / (count * ridge)
    residuals = (precision / precision.diagonal()[:, None]).astype(np.float32) @ centred
    return np.subtract(Y, residuals, out=residuals)


def affordable_rank(count: int, n: int) -> int:
    """Return how many directions `count` images of n pixels can fit without following noise."""
    return max(min(count // 4, n // 12), 1)


def _settle(
    Y: np.ndarray, known: np.ndarray, shape: Shape, r: int, robust: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the trust and the predictions, having alternated them while the rank grows."""
    count, n = Y.shape
    rank = affordable_rank(count, n)
    if shape is None:  # Any matrix may be of rank r exactly, so the ridge must get below that.
        rank = max(rank, min(r + 1, count // 3, n // 3))
    mixture = Mixture(Y, known, shape, _OUTLINE) if robust else None
    trust, fitted, filled = known, _mean_image(Y, known), None
    for number in range(ROUNDS):
        if mixture:
            variance, flat_share = Noise.measure(Y - fitted, trust, mixture.flat)
            if shape and number < _CAPPED_ROUNDS:
                # Where occluders are common they widen the variance, and would hide in it.
                variance = np.minimum(variance, np.median(variance))
            mixture.update(fitted, Noise(variance, flat_share))
            trust = mixture.trust
        if number < BLIND_ROUNDS:
            fitted = _mean_image(Y, trust)
            continue
        guess = best_guess(Y, fitted, trust, shape)
        if filled is not None:
            guess += _MOMENTUM * (guess - filled) * (1 - trust)
        filled = guess + trust * (Y - guess)
        progress = min((number - BLIND_ROUNDS) / (_ANNEALING * (ROUNDS - BLIND_ROUNDS)), 1)
        fitted = predicted(filled, round(2 * (rank / 2) ** progress))
    return trust, fitted


def _mean_image(Y: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the trusted mean, once for each image. A pixel never seen gets the mean of all."""
    sums, counts = np.einsum("ij,ij->j", trust, Y), trust.sum(axis=0)
    overall = sums.sum() / (counts.sum() + 1e-6)
    return np.tile((sums + overall) / (counts + 1), (len(Y), 1))
