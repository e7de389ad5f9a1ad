"""Cheaper stand-ins for V."""

import numpy as np

from tasks.factorization.algebra import orthonormal_rows
from tasks.factorization.targets import LowRank, Matrix

_SMALLEST = 2**21  # Entries of V. Below this, sweeps spend little of their time on it.
_SAVING = 2.5  # Products with a stand-in must take this many times less work.


def sketch_rank(shape: tuple[int, int], r: int) -> int | None:
    """Return the rank of a stand-in for fits of r components, or None where it wouldn't pay."""
    n, m = shape
    rank = max(2 * r, r + 30)
    return rank if n * m >= max(_SMALLEST, _SAVING * rank * (n + m)) else None


def sketch(V: Matrix, rank: int, rng: np.random.Generator) -> LowRank:
    """Project V onto about its leading left singular vectors, reading it twice.

    They come from one step of subspace iteration (Halko, Martinsson and Tropp, SIAM Review 53,
    2011). It starts from a random sample of the images, which is already half a step.
    """
    start = orthonormal_rows(V.images(rng.choice(V.shape[1], rank, replace=False)))
    powered = np.zeros_like(start)
    for _, images in V.blocks():
        powered += (start @ images.T) @ images
    Qt = orthonormal_rows(powered)
    return LowRank(Qt, V.left(Qt), V.total)


def narrowed(V: Matrix, r: int) -> Matrix:
    """Return an exact stand-in for methods that depend on V through VVᵀ alone.

    That is a square root of VVᵀ, where images far outnumber pixels and the rank r is high enough
    for iterations to repay its cost. Otherwise it is V.
    """
    n, m = V.shape
    if m < 2 * n or n > 50 * r:
        return V
    squares, axes = np.linalg.eigh(sum(images.T @ images for _, images in V.blocks()))
    return Matrix(axes * np.sqrt(np.maximum(squares, 0)))
