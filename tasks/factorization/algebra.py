"""The matrix arithmetic that algorithms share.

Solvers hold the basis transposed, as Wt, so that every component of either factor is a row.
"""

import math

import numpy as np

# Multiplicative updates keep entries and divisors above this. It is far below float32's precision
# for data in [0, 1], yet products of such entries do not become slow denormal numbers.
TINY = 1e-12
_BLOCK = 2**18


def inner(A: np.ndarray, B: np.ndarray) -> float:
    """Return the sum of A ⊙ B. Each row is summed on its own, which keeps float32 accurate."""
    if A.flags.f_contiguous and B.flags.f_contiguous:
        A, B = A.T, B.T
    return float(np.vecdot(A, B).sum(dtype=np.float64))


def row_norms(X: np.ndarray) -> np.ndarray:
    """Return the L2 norm of each row, as a column."""
    return np.sqrt(np.vecdot(X, X))[:, None]


def relative_error(V: np.ndarray, W: np.ndarray, H: np.ndarray) -> float:
    """Return ‖V − WH‖ / ‖V‖, a block of images at a time."""
    width = max(_BLOCK // len(V), 256)
    squares = 0.0
    for first in range(0, V.shape[1], width):
        block = slice(first, first + width)
        residual = H[:, block].T @ W.T - V[:, block].T
        squares += inner(residual, residual)
    return math.sqrt(squares / inner(V, V))


def gram_error(total: float, X: np.ndarray, B: np.ndarray, G: np.ndarray, XXt: np.ndarray) -> float:
    """Return the relative error from products that an update has already made.

    ‖V − WH‖² = ‖V‖² − 2⟨X, B⟩ + ⟨G, XXᵀ⟩, where `total` is ‖V‖² and (X, B, G) is either
    (H, WᵀV, WᵀW) or (Wᵀ, HVᵀ, HHᵀ). In float32, errors below about 0.001 are lost in rounding.
    """
    return math.sqrt(max(total - 2 * inner(X, B) + inner(G, XXt), 0) / total)


def unit_codes(W: np.ndarray, H: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rescale each component so that its row of H has unit norm and W carries the scale."""
    norms = row_norms(H)
    norms[norms == 0] = 1
    return W * norms.T, H / norms


def random_start(V: np.ndarray, r: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return Wt and H with |normal| entries."""
    Wt, H = (np.abs(rng.standard_normal((r, d), dtype=np.float32)) for d in V.shape)
    return np.maximum(Wt, TINY), np.maximum(H, TINY)


def multiply(X: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the multiplicative update X ⊙ numerator / denominator, kept above zero."""
    updated = numerator / np.maximum(denominator, TINY**2)
    updated *= X
    return np.maximum(updated, TINY, out=updated)


def least_squares_codes(V: np.ndarray, W: np.ndarray) -> np.ndarray:
    """Return W⁺V. The inverse is taken in float64, as W is often ill-conditioned."""
    return np.linalg.pinv(W.astype(np.float64)) @ V
