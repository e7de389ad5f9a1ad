"""Exact block coordinate descent, one column of W or row of H at a time."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tasks.factorization import algebra
from tasks.factorization.algebra import inner, row_norms
from tasks.factorization.sparseness import norm_ratio, project_rows
from tasks.factorization.stopping import Rule, Step

RULE = Rule(max_iter=500, tol=1e-3, warm_up=30)
BLOCK = 16


class Descent:
    """Coordinate descent on the rows of one factor, which keep the sparseness s if it is set."""

    def __init__(self, r: int, d: int, s: float | None) -> None:
        self.ratio = 0.0 if s is None else norm_ratio(d, s)
        self.thresholds = np.zeros(r)

    def sweep(self, X: np.ndarray, B: np.ndarray, G: np.ndarray, damping: float) -> None:
        """Lower ½⟨G, XXᵀ⟩ − ⟨X, B⟩ in place, solving for each row of X once."""
        from tasks.factorization.kernels import descend

        for first in range(0, len(X), BLOCK):
            rows = slice(first, first + BLOCK)
            R = G[rows] @ X
            np.subtract(B[rows], R, out=R)
            descend(X[rows], R, G[rows, rows].copy(), damping, self.ratio, self.thresholds[rows])


def nmfsc(
    V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None, s_h: float | None
) -> Iterator[Step]:
    """Alternate sweeps over H and W."""
    total = inner(V, V)
    basis, codes = Descent(r, V.shape[0], s_w), Descent(r, V.shape[1], s_h)
    Wt, H = algebra.random_start(V, r, rng)
    if s_w is not None:
        Wt = project_rows(Wt, s_w)
    H *= V.mean() / (Wt.mean(axis=1) @ H.mean(axis=1))
    for sweep in count():
        damping = 30 * 0.9**sweep
        norms = row_norms(Wt)
        Wt, H = Wt / norms, H * norms
        codes.sweep(H, Wt @ V, Wt @ Wt.T, damping)
        HVt, HHt = H @ V.T, H @ H.T
        basis.sweep(Wt, HVt, HHt, damping)
        yield Step(Wt.T, H, algebra.gram_error(total, Wt, HVt, HHt, Wt @ Wt.T))


def modnmf(V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None) -> Iterator[Step]:
    """Alternate H = W⁺V with a sweep over W."""
    total = inner(V, V)
    basis = Descent(r, len(V), s_w)
    Wt = project_rows(algebra.random_start(V, r, rng)[0], s_w or 0.3 * (len(V) > 1))
    while True:
        Wt /= row_norms(Wt)
        H = np.linalg.inv(Wt @ Wt.T + 1e-4 * np.eye(r)).astype(np.float32) @ (Wt @ V)
        HVt, HHt = H @ V.T, H @ H.T
        basis.sweep(Wt, HVt, HHt, 0.1)
        yield Step(Wt.T, H, algebra.gram_error(total, Wt, HVt, HHt, Wt @ Wt.T))
