"""The default solvers: exact block coordinate descent, one column of W or row of H at a time.

Plain descent lets the first components take everything and leaves others dead. So the basis starts
from training images, early sweeps are damped by a proximal term, and no component may shrink below
a floor. Between sweeps the factors are extrapolated, with a restart whenever the error rises (Ang
and Gillis, Neural Computation 31, 2019).
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from tasks.factorization import algebra
from tasks.factorization.algebra import inner, row_norms
from tasks.factorization.sparseness import norm_ratio, project_rows
from tasks.factorization.stopping import Rule, Step

_BLOCK = 32
_DAMPING, _DECAY = 3.0, 0.8
_FLOOR = 0.25  # Times the relative error and the mean size of a component.
_MOMENTUM = 0.9
_RIDGE = 1e-4


def rule(r: int) -> Rule:
    """Return the default limits. Above r = 50, sweeps cost more and must buy more."""
    return Rule(max_iter=500, tol=1e-4 * min(max(r / 50, 1) ** 1.5, 10))


class _Restraint(NamedTuple):
    """What holds one sweep back: the weight of the proximal term, and a component's least size."""

    damping: float
    floor: float


class _Descent:
    """Coordinate descent on r rows of d entries, which keep the sparseness s if it is set."""

    def __init__(self, r: int, d: int, s: float | None, other_d: int) -> None:
        self.ratio = 0.0 if s is None else norm_ratio(d, s)
        self.thresholds = np.zeros(r)
        # A second pass over much the smaller factor costs little beside the products with V.
        self.passes = 2 if 4 * d <= other_d else 1

    def sweep(self, X: np.ndarray, B: np.ndarray, G: np.ndarray, restraint: _Restraint) -> float:
        """Lower ⟨G, XXᵀ⟩ − 2⟨X, B⟩ in place, and return its change.

        Taking rows in blocks leaves most of the work to matrix products.
        """
        from tasks.factorization.kernels import descend

        change = 0.0
        for first in [*range(0, len(X), _BLOCK)] * self.passes:
            rows = slice(first, first + _BLOCK)
            products = B[rows], G[rows] @ X, G[rows, rows].copy()
            change += descend(X[rows], *products, *restraint, self.ratio, self.thresholds[rows])
        return change


def nmfsc(
    V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None, s_h: float | None
) -> Iterator[Step]:
    """Alternate sweeps over H and W."""
    n, m = V.shape
    Wt, H = _start(V, r, rng, s_w)
    if s_h is not None:
        H = project_rows(H, s_h)
    H *= np.sqrt(inner(V, V) / inner(Wt @ Wt.T, H @ H.T))
    return _alternate(V, Wt, H, _Descent(r, n, s_w, m), _Descent(r, m, s_h, n).sweep)


def modnmf(V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None) -> Iterator[Step]:
    """Alternate H = W⁺V with a sweep over W. The steps' H may code a stand-in for V."""
    Wt, _ = _start(V, r, rng, s_w)
    V = algebra.narrowed(V, r)
    n, m = V.shape
    return _alternate(V, Wt, Wt @ V / r + algebra.TINY, _Descent(r, n, s_w, m), _solve)


def _solve(H: np.ndarray, WtV: np.ndarray, WtW: np.ndarray, restraint: _Restraint) -> None:
    """Set H to W⁺V, with a ridge that keeps W's unit columns from growing nearly dependent."""
    ridge = (_RIDGE + restraint.damping / 30) * np.eye(len(H))
    np.matmul(np.linalg.inv(WtW + ridge).astype(np.float32), WtV, out=H)
    H[row_norms(H)[:, 0] < algebra.TINY] = algebra.TINY  # A column may lie where V is all zero.


def _start(
    V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a feasible Wt with unit rows, and a random H."""
    Wt, H = algebra.image_start(V, r, rng)
    return Wt / row_norms(Wt) if s_w is None else project_rows(Wt, s_w), H


def _alternate(
    V: np.ndarray,
    Wt: np.ndarray,
    H: np.ndarray,
    basis: _Descent,
    update_codes: Callable[[np.ndarray, np.ndarray, np.ndarray, _Restraint], object],
) -> Iterator[Step]:
    """Update H, then W, from a point beyond the last iterate. The rows of Wt keep unit norm."""
    from tasks.factorization.kernels import advance

    total = inner(V, V)
    new_Wt, new_H = Wt.copy(), H.copy()
    error, streak = 1.0, 0
    for sweep in count():
        floor = _FLOOR * min(max(error, 1e-6), 1) ** 0.5 * float(row_norms(H).mean())
        restraint = _Restraint(_DAMPING * _DECAY**sweep, floor)
        WtW = new_Wt @ new_Wt.T
        update_codes(new_H, new_Wt @ V, WtW, restraint)
        HVt, HHt = new_H @ V.T, new_H @ new_H.T
        new_error = algebra.squared_error(total, new_Wt, HVt, HHt, WtW)
        new_error += basis.sweep(new_Wt, HVt, HHt, restraint) / total
        if new_error > error and streak:
            new_Wt, new_H, streak = Wt.copy(), H.copy(), 0
        else:
            error, streak = new_error, streak + 1
            momentum = min(_MOMENTUM, streak / (streak + 3))
            norms = row_norms(new_Wt)[:, 0]
            advance(Wt, new_Wt, 1 / norms, momentum)
            advance(H, new_H, norms, momentum)
        yield Step(Wt.T, H, error)
