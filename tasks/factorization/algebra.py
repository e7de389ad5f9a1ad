"""The matrix arithmetic that algorithms share.

Solvers hold the basis transposed, as Wt, so that every component of either factor is a row.
"""

import numpy as np

from tasks.factorization.arrays import astype, is_numpy, namespace
from tasks.factorization.parallel import product

TINY = 1e-12
"""Multiplicative updates keep entries and divisors above this. It is far below the precision of
float32 for data in [0, 1], yet products of such entries do not become slow denormal numbers."""

_BLOCK_ENTRIES = 2**22  # The most entries of V in a block: 16 MB in float32.
_CACHED_ENTRIES = 2**17  # A block of this size stays in the processor's cache.
_GOOD_WIDTH, _LEAST_WIDTH = 256, 16  # Images in a block. BLAS is slow on narrow blocks.
_RIDGE = 1e-11  # It makes the Gram matrix of unit vectors invertible in float64.
_NEGLIGIBLE = 1e-13  # An eigenvalue below this share of the largest is rounding error.


def inner(A: np.ndarray, B: np.ndarray) -> float:
    """Return ⟨A, B⟩, the sum of A ⊙ B."""
    return float(inner_on_device(A, B))


def inner_on_device(A: np.ndarray, B: np.ndarray) -> float:
    """Return ⟨A, B⟩ as a scalar of A's own library, so that nothing waits for a GPU.

    Each row is summed by itself, and the rows are added in float64. That keeps float32 accurate.
    """
    if is_numpy(A) and A.flags.f_contiguous and B.flags.f_contiguous:
        A, B = A.T, B.T
    xp = namespace(A)
    return xp.linalg.vecdot(A, B).sum(dtype=xp.float64)


def row_norms(X: np.ndarray) -> np.ndarray:
    """Return the L2 norm of each row, as a column."""
    xp = namespace(X)
    return xp.sqrt(xp.linalg.vecdot(X, X))[:, None]


def image_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Split V's columns into blocks, so that no temporary array need be as large as V."""
    n, m = shape
    affordable = min(_BLOCK_ENTRIES // n, _GOOD_WIDTH)
    width = max(_CACHED_ENTRIES // n, affordable, _LEAST_WIDTH)
    return [slice(first, first + width) for first in range(0, m, width)]


def squared_error(
    total: float, X: np.ndarray, B: np.ndarray, G: np.ndarray, XXt: np.ndarray
) -> float:
    """Return ‖V − WH‖² / ‖V‖² from products that an update has already made.

    ‖V − WH‖² = ‖V‖² − 2⟨X, B⟩ + ⟨G, XXᵀ⟩, where `total` is ‖V‖² and (X, B, G) is either
    (H, WᵀV, WᵀW) or (Wᵀ, HVᵀ, HHᵀ). In float32, results below about 1e-6 are lost in rounding.
    """
    return 1 + (inner_on_device(G, XXt) - 2 * inner_on_device(X, B)) / total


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
    inverse = product(np.linalg.inv(product(Wt, Wt.T) + _RIDGE * np.eye(len(Wt))), Wt)
    return (inverse / norms).astype(W.dtype)


def orthonormal_rows(X: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the span of X's rows, with fewer rows if need be."""
    xp = namespace(X)
    rows = astype(X, xp.float64)
    rows /= row_norms(rows).clip(min=TINY)
    squares, axes = xp.linalg.eigh(product(rows, rows.T))
    kept = squares > _NEGLIGIBLE * squares[-1]
    whitening = (axes[:, kept] / xp.sqrt(squares[kept])).T
    return astype(product(whitening, rows), X.dtype)
