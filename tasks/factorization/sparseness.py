"""Hoyer's sparseness, and the projection onto the vectors that have a given one.

Hoyer, "Non-negative matrix factorization with sparseness constraints", JMLR 5, 2004.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tasks.errors import InputError
from tasks.methods.parameters import Number

SPARSENESS = Number(0, 1)


def sparseness(X: ArrayLike, axis: int = 0) -> np.ndarray:
    """Return s(x) = (√d − ‖x‖₁/‖x‖₂) / (√d − 1) for each vector of d entries along `axis`.

    It is 0 for a flat vector and 1 for a single spike. A zero vector, and a vector of one entry,
    count as flat.

    Examples
    --------
    >>> sparseness([[1, 1, 1, 1], [0, 0, 5, 0]], axis=1)
    array([0., 1.])
    """
    sizes = np.abs(np.asarray(X, dtype=np.float64))
    root = math.sqrt(sizes.shape[axis])
    # Dividing by the largest entry keeps the squares from overflowing.
    largest = sizes.max(axis, keepdims=True)
    sizes = np.divide(sizes, largest, out=np.ones_like(sizes), where=largest != 0)
    ratio = sizes.sum(axis) / np.linalg.norm(sizes, axis=axis)
    span = root - 1 if root > 1 else 1
    return np.clip((root - ratio) / span, 0, 1)


def norm_ratio(d: int, s: float) -> float:
    """Return ‖x‖₁/‖x‖₂ for a vector x of d entries and sparseness s."""
    if d == 1 and s > 0:
        raise InputError(f"a vector of one entry cannot have sparseness {s:g}; leave it unset")
    return max(math.sqrt(d) - s * (math.sqrt(d) - 1), 1.0)


def project(x: ArrayLike, s: float, norm: float | None = None) -> np.ndarray:
    """Return the non-negative vector nearest to x that has sparseness s and L2 norm `norm`.

    By default x keeps its norm. Where several vectors are equally near, as for a flat x, earlier
    entries are the larger ones.

    Examples
    --------
    >>> project([1, 2, 3, 4], s=0.5, norm=1).round(4)
    array([0.    , 0.1464, 0.5   , 0.8536])
    """
    x = np.asarray(x, dtype=np.float64)
    if x.ndim != 1 or x.size == 0 or not np.isfinite(x).all():
        raise InputError("x must be a vector of one or more finite numbers")
    if SPARSENESS.check("s", s) is None:
        raise InputError("s must be a number from 0 to 1, not None")
    largest = np.abs(x).max() or 1.0
    x = x / largest
    if norm is None:
        norm = float(largest * np.linalg.norm(x))
    if not 0 < norm < math.inf:
        raise InputError(f"a vector of norm {norm:g} has no sparseness; give a positive norm")
    return norm * project_rows(x[None], s)[0]


def project_rows(X: np.ndarray, s: float) -> np.ndarray:
    """Return each row of X projected to sparseness s and unit norm, in X's own precision."""
    from tasks.factorization.kernels import align_rows

    rows = np.array(X, dtype=np.float64, order="C")
    align_rows(rows, norm_ratio(X.shape[1], s))
    return rows.astype(X.dtype, copy=False)
