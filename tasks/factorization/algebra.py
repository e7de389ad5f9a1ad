"""The matrix arithmetic that algorithms share.

Solvers hold the basis transposed, as Wt, so that every component of either factor is a row.
"""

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


def image_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Split V's columns into blocks, so that nothing else as large as V need be held."""
    n, m = shape
    width = max(2**17 // n, min(2**22 // n, 256), 16)
    return [slice(first, first + width) for first in range(0, m, width)]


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


def multiply(X: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the multiplicative update X ⊙ numerator / denominator, kept above zero."""
    updated = numerator / np.maximum(denominator, TINY**2)
    updated *= X
    return np.maximum(updated, TINY, out=updated)


def pseudo_inverse(W: np.ndarray) -> np.ndarray:
    """Return W⁺, from the normal equations in float64. Dependent columns share their code."""
    Wt = W.T.astype(np.float64)
    norms = np.maximum(row_norms(Wt), TINY)
    Wt /= norms
    inverse = np.linalg.inv(Wt @ Wt.T + 1e-11 * np.eye(len(Wt))) @ Wt
    return (inverse / norms).astype(W.dtype)


def orthonormal_rows(X: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the span of X's rows, less what is lost in their rounding."""
    rows = X.astype(np.float64)
    rows /= np.maximum(row_norms(rows), TINY)
    squares, axes = np.linalg.eigh(rows @ rows.T)
    kept = squares > 1e-13 * squares[-1]
    return ((axes[:, kept] / np.sqrt(squares[kept])).T @ rows).astype(X.dtype)
