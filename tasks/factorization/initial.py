"""Where solvers begin."""

import numpy as np

from tasks.factorization.algebra import TINY
from tasks.factorization.targets import Matrix


def random_start(
    V: np.ndarray | Matrix, r: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wt and H with |normal| entries."""
    Wt, H = (np.abs(rng.standard_normal((r, d), dtype=np.float32)) for d in V.shape)
    return np.maximum(Wt, TINY), np.maximum(H, TINY)


def image_start(V: Matrix, r: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return `random_start`, with each row of Wt shaded by the square of a training image.

    Noise alone is nearly blind to how images differ, and is slow to leave rank 1. Images alone are
    so alike that several components settle on the same part.
    """
    Wt, H = random_start(V, r, rng)
    Wt *= (V.images(np.resize(rng.permutation(V.shape[1]), r)) + 0.05) ** 2
    return Wt, H
