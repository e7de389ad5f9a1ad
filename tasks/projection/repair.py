"""Repair images in a fixed basis, each one alone.

`tasks.factorization.trust` finds the damage. This file gives it the predictions: for each image,
the likeliest one in the span of the basis, given the pixels that are trusted so far.
"""

import math

import numpy as np

from tasks.factorization.algebra import TINY
from tasks.factorization.completion import GROUP, LIKE_DAMAGE, affordable_rank, complete, predicted
from tasks.factorization.fit import blend
from tasks.factorization.trust import Noise, flat_values, settle, spatial
from tasks.images.stacks import blocks

_BLOCK = 8  # In a taller block, the float32 kernels for AVX2 round a row according to its place.
_PIXELS = 120_000  # About so many are repaired at a time: few Python calls, yet within the cache.
_STEPS = 2  # Conjugate-gradient steps in a round. The next round goes on from where they end.
_OVERCOUNT = 15  # Neighbours' residuals are alike, so about this many pixels count as one.


class Restorer:
    """What sound images look like: their mean, a Gaussian in the span of a basis, and noise.

    Parameters
    ----------
    U : ndarray
        Orthonormal columns that span the basis.
    train : ndarray
        Sound images, count by height by width by any channels, or count by pixels.

    Attributes
    ----------
    declined : bool
        Whether the sound images themselves look like damage, as digits do. It then fills in the
        pixels that are marked as hidden, and looks for no other damage.
    """

    def __init__(self, U: np.ndarray, train: np.ndarray) -> None:
        self._shape = spatial(train.shape[1:])
        X, U = train.reshape(len(train), -1), U.astype(np.float32)
        self._low = min(X.min(), np.float32(0))
        self._range = (X.max() - self._low) or np.float32(1)
        mean = X.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.mean = self._scaled(mean)

        sample = self._scaled(X[:: math.ceil(len(X) / GROUP)])
        centred = sample - self.mean
        everywhere, flat = np.ones_like(sample), flat_values(sample)
        self.about_mean = Noise.measure(centred, everywhere, flat)
        # W fits its own training images too well, so what they leave of each other counts too.
        unseen = sample - predicted(sample, affordable_rank(*sample.shape))
        self.variance = np.maximum(
            Noise.measure(centred - centred @ U @ U.T, everywhere, flat).variance,
            Noise.measure(unseen, everywhere, flat).variance,
        )
        # A large variance comes from the pictures or from damage, which a completion tells apart.
        self.declined = bool(
            self.variance.mean() > LIKE_DAMAGE
            and complete(sample, everywhere, self._shape, U.shape[1], robust=True).like_damage
        )

        # In the coordinates of A, codes are standard normal and the full regression is diagonal.
        codes = ((X @ U - mean @ U) / self._range).astype(np.float64)
        variances, axes = np.linalg.eigh(codes.T @ codes / len(codes))
        A = U @ (axes * np.sqrt(np.maximum(variances, 0)))
        gains, axes = np.linalg.eigh((A.T / self.variance) @ A)
        self.gains = np.maximum(gains, 0).astype(np.float32)
        self.A = (A @ axes).astype(np.float32)

    def restore(
        self, Y: np.ndarray, hidden: np.ndarray, *, robust: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of Y repaired, and their trust. `robust` also looks for damage."""
        robust = robust and not self.declined
        repaired, trust = np.where(hidden, self._low, Y), (~hidden).astype(np.float32)
        for rows in blocks(len(Y), _BLOCK * max(_PIXELS // (_BLOCK * Y.shape[1]), 1)):
            if robust or hidden[rows].any():
                scaled = self._scaled(repaired[rows])
                regression = _Regression(self, scaled)
                trust[rows], _, guess = settle(
                    scaled, trust[rows], self._shape, regression, robust=robust
                )
                repaired[rows] = blend(repaired[rows], trust[rows], self._low + self._range * guess)
        return repaired, trust

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return (X - self._low) / self._range


class _Regression:
    """A `Predictor` of each image in the basis. Its noise narrows from that about the mean."""

    outline = 10.0  # It is low, as a sound region that is replaced from W loses little.

    def __init__(self, sound: Restorer, Y: np.ndarray) -> None:
        self._sound, self._Y = sound, Y
        self._codes = np.zeros((len(Y), len(sound.gains)), np.float32)
        self._fitted = np.tile(sound.mean, (len(Y), 1))

    def noise(self, trust: np.ndarray, flat: np.ndarray, progress: float) -> Noise:
        wide, narrow = self._sound.about_mean, self._sound.variance
        return wide._replace(variance=wide.variance ** (1 - progress) * narrow**progress)

    def predict(self, trust: np.ndarray, progress: float) -> np.ndarray:
        """Move the codes towards a weighted ridge regression, by conjugate gradients."""
        A, codes, fitted = self._sound.A, self._codes, self._fitted
        if not progress:
            return fitted
        weights = trust / self._sound.variance
        density = trust.mean(axis=1, keepdims=True)
        ridge = 1 + _OVERCOUNT * density
        diagonal = density * self._sound.gains + ridge  # The preconditioner.
        residual = _times(weights * (self._Y - fitted), A) - ridge * codes
        direction, before = np.zeros_like(codes), np.float32(1)
        for _ in range(_STEPS):
            size = np.vecdot(residual, residual / diagonal)[:, None] + TINY
            direction = residual / diagonal + size / before * direction
            move = _times(direction, A.T)
            curved = _times(weights * move, A) + ridge * direction
            length = size / (np.vecdot(direction, curved)[:, None] + TINY)
            codes += length * direction
            fitted += length * move
            residual -= length * curved
            before = size
        return fitted


def _times(X: np.ndarray, A: np.ndarray) -> np.ndarray:
    """Return X @ A in full blocks, since BLAS picks its order of summation by shape."""
    padded = np.pad(X, ((0, -len(X) % _BLOCK), (0, 0))) if len(X) % _BLOCK else X
    blocked = padded.reshape(len(padded) // _BLOCK, _BLOCK, len(A))
    return (blocked @ A).reshape(len(padded), A.shape[1])[: len(X)]
