"""How far to trust each pixel, given a prediction of it. Fits and repairs share this model.

A sound pixel is Student-distributed about its prediction. A damaged one is uniform. Damage is
either speckle, which strikes pixels one by one, or lies in regions, which follow an Ising prior.
"""

import numpy as np

_COUPLING = np.float32(6)
_BIAS = 0.9


class Mixture:
    """The damage in some images, each judged alone. Images are rows, with values from 0 to 1."""

    def __init__(self, Y: np.ndarray, shape: tuple[int, ...] | None) -> None:
        self.Y, self.shape = Y, shape
        self.scale = np.ones((len(Y), 1), np.float32)
        self.speckle = np.full((len(Y), 1), 0.3, np.float32)

    def update(self, fitted: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Return the probability that each pixel is sound, and re-estimate each image's noise."""
        from tasks.factorization.mixture import propagate

        width = self.scale * spread
        tails = 1 / (1 + np.square((self.Y - fitted) / width) / 5)
        sound = (1 - self.speckle) * 0.3796 * tails * tails * tails / width
        either = sound + self.speckle
        outside = np.ones_like(either)
        if self.shape is not None:
            odds = _BIAS / either
            propagate(odds.reshape(-1, *self.shape), _COUPLING, 2)
            outside /= 1 + odds
        trust = outside * sound / either
        total = trust.sum(axis=1, keepdims=True) + 1
        self.speckle = np.clip(1 - total / (outside.sum(axis=1, keepdims=True) + 1), 1e-4, 0.95)
        self.scale *= np.sqrt((6 * np.vecdot(trust, 1 - tails)[:, None] + 1) / total)
        np.maximum(self.scale, 0.1, out=self.scale)
        return trust
