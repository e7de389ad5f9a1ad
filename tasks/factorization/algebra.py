"""The matrix arithmetic that algorithms share.

Solvers hold the basis transposed, as Wt, so that every component of either factor is a row.
"""

import math

import numpy as np

# Multiplicative updates keep entries and divisors above this. It is far below float32's precision
# for data in [0, 1], yet products of such entries do not become slow denormal numbers.
TINY = 1e-12


def inner(A: np.ndarray, B: np.ndarray) -> float:
    """Return the sum of A ⊙ B. Each row is summed on its own, which keeps float32 accurate."""
    if A.flags.f_contiguous and B.flags.f_contiguous:
        A, B = A.T, B.T
    return float(np.vecdot(A, B).sum(dtype=np.float64))


def row_norms(X: np.ndarray) -> np.ndarray:
    """Return the L2 norm of each row, as a column."""
    return np.sqrt(np.vecdot(X, X))[:, None]


def image_blocks(V: np.ndarray) -> list[slice]:
    """Split V's columns into blocks, so that nothing else as large as V need be held."""
    width = max(2**17 // len(V), 256)
    return [slice(first, first + width) for first in range(0, V.shape[1], width)]


def relative_error(V: np.ndarray, W: np.ndarray, H: np.ndarray) -> float:
    """Return ‖V − WH‖ / ‖V‖."""
    squares = 0.0
    for block in image_blocks(V):
        residual = H[:, block].T @ W.T - V[:, block].T
        squares += inner(residual, residual)
    return math.sqrt(squares / inner(V, V))


def squared_error(
    total: float, X: np.ndarray, B: np.ndarray, G: np.ndarray, XXt: np.ndarray
) -> float:
    """Return ‖V − WH‖² / ‖V‖² from products that an update has already made.

    ‖V − WH‖² = ‖V‖² − 2⟨X, B⟩ + ⟨G, XXᵀ⟩, where `total` is ‖V‖² and (X, B, G) is either
    (H, WᵀV, WᵀW) or (Wᵀ, HVᵀ, HHᵀ). In float32, results below about 1e-6 are lost in rounding.
    """
    return 1 + (inner(G, XXt) - 2 * inner(X, B)) / total


def unit_codes(W: np.ndarray, H: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rescale each component so that its row of H has unit norm and W carries the scale."""
    norms = row_norms(H)
    norms[norms == 0] = 1
    return W * norms.T, H / norms


def random_start(V: np.ndarray, r: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return Wt and H with |normal| entries."""
    Wt, H = (np.abs(rng.standard_normal((r, d), dtype=np.float32)) for d in V.shape)
    return np.maximum(Wt, TINY), np.maximum(H, TINY)


def image_start(V: np.ndarray, r: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return `random_start`, with each row of Wt shaded by the square of a training image.

    Noise alone is nearly blind to how images differ, and is slow to leave rank 1. Images alone are
    so alike that several components settle on the same part.
    """
    Wt, H = random_start(V, r, rng)
    Wt *= (V.T[np.resize(rng.permutation(V.shape[1]), r)] + 0.05) ** 2
    return Wt, H


def multiply(X: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the multiplicative update X ⊙ numerator / denominator, kept above zero."""
    updated = numerator / np.maximum(denominator, TINY**2)
    updated *= X
    return np.maximum(updated, TINY, out=updated)


def least_squares_codes(V: np.ndarray, W: np.ndarray) -> np.ndarray:
    """Return W⁺V, from the normal equations in float64. Dependent columns share their code."""
    Wt = W.T.astype(np.float64)
    norms = np.maximum(row_norms(Wt), TINY)
    Wt /= norms
    inverse = np.linalg.inv(Wt @ Wt.T + 1e-11 * np.eye(len(Wt))) @ Wt
    return (inverse / norms).astype(V.dtype) @ V


def narrowed(V: np.ndarray, r: int) -> np.ndarray:
    """Return a cheaper stand-in for V, for methods that depend on it through VVᵀ alone.

    That is a square root of VVᵀ, where images far outnumber pixels and the rank r is high enough
    for iterations to repay its cost. Otherwise it is V.
    """
    n, m = V.shape
    if m < 2 * n or n > 50 * r:
        return V
    squares, axes = np.linalg.eigh(V @ V.T)
    return axes * np.sqrt(np.maximum(squares, 0))
