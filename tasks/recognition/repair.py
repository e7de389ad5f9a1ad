"""Repair images in a fixed basis, each one alone."""

from typing import NamedTuple

import numpy as np

from tasks.factorization.trust import Mixture

_BLOCK = 16
_ROUNDS, _STEPS = 20, 2
_RIDGE = 4.0


class Repair(NamedTuple):
    """Images with what was distrusted filled in from a basis.

    Attributes:
        codes: The least-squares codes of the repaired images, count by r.
        images: T ⊙ y + (1 − T) ⊙ Wh, in float32 and in the shape that the images came in.
        trust: T, from 0 (damaged) to 1 (sound), in the same shape.
    """

    codes: np.ndarray
    images: np.ndarray
    trust: np.ndarray


class Restorer:
    """What sound images look like: a Gaussian in the span of a basis, plus noise in each pixel.

    Args:
        U: Orthonormal columns that span the basis.
        train: Sound images, count by height by width, or count by pixels if they have no shape.
    """

    def __init__(self, U: np.ndarray, train: np.ndarray) -> None:
        self.shape = train.shape[1:] if train.ndim == 3 else None
        self.top = np.float32(np.abs(train).max() or 1)
        X, U = train.reshape(len(train), -1) / self.top, U.astype(np.float32)
        codes = X @ U
        noise = np.square(X - codes @ U.T).mean(axis=0)
        self.spread = np.sqrt(noise + noise.mean() / 4 + 1e-5)
        self.first_scale = np.sqrt(1 + X.var(axis=0).mean() / np.square(self.spread).mean())
        self.mean = U @ codes.mean(axis=0)
        codes -= codes.mean(axis=0)
        variances, axes = np.linalg.eigh(codes.T @ codes / len(codes))
        A = U @ (axes * np.sqrt(np.maximum(variances, 0)))
        self.gains, axes = np.linalg.eigh((A.T / self.spread**2) @ A)
        self.A = A @ axes

    def restore(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of Y repaired, and the trust in each of their pixels."""
        repaired, trust = np.empty((2, *Y.shape), np.float32)
        for first in range(0, len(Y), _BLOCK):
            rows = slice(first, first + _BLOCK)
            count = len(Y[rows])
            # BLAS picks its order of summation by shape, so every block has the same one.
            block = np.resize(Y[rows] / self.top, (_BLOCK, Y.shape[1]))
            fitted, T = (part[:count] for part in self._fit(block))
            repaired[rows] = T * Y[rows] + (1 - T) * np.clip(fitted, 0, 1) * self.top
            trust[rows] = T
        return repaired, trust

    def _fit(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Alternate the trust with conjugate-gradient steps on a weighted ridge regression."""
        mixture = Mixture(Y, self.shape)
        mixture.scale *= self.first_scale
        h = np.zeros((len(Y), len(self.gains)), np.float32)
        fitted = np.tile(self.mean, (len(Y), 1))
        for _ in range(_ROUNDS):
            trust = mixture.update(fitted, self.spread)
            weights, ridge = trust / self.spread**2, _RIDGE * mixture.scale**2
            diagonal = trust.mean(axis=1, keepdims=True) * self.gains + ridge
            residual = (weights * (Y - fitted)) @ self.A - ridge * h
            direction, before = np.zeros_like(h), np.float32(1)
            for _ in range(_STEPS):
                size = np.vecdot(residual, residual / diagonal)[:, None] + 1e-20
                direction = residual / diagonal + size / before * direction
                move = direction @ self.A.T
                curved = (weights * move) @ self.A + ridge * direction
                length = size / (np.vecdot(direction, curved)[:, None] + 1e-20)
                h += length * direction
                fitted += length * move
                residual -= length * curved
                before = size
        return fitted, mixture.update(fitted, self.spread)
