"""Semi-NMF (Ding, Li and Jordan, TPAMI 32, 2010)."""

from collections.abc import Iterator

import numpy as np

from tasks.factorization import algebra
from tasks.factorization.fit import Fit
from tasks.factorization.initial import random_start
from tasks.factorization.stopping import MAX_ITER, TOL, Rule, Step
from tasks.methods.declarations import algorithm

RULE = Rule(max_iter=500, tol=1e-4)


@algorithm("seminmf", max_iter=MAX_ITER, tol=TOL)
def seminmf(
    V: np.ndarray, r: int, rng: np.random.Generator, *, max_iter: int | None, tol: float | None
) -> Fit:
    """Minimise ‖V − WH‖² over H ≥ 0 and W of any sign."""
    fit = RULE.run(steps(V, random_start(V, r, rng)[1]), max_iter, tol)
    return Fit(*algebra.unit_codes(fit.W, fit.H), fit.errors, fit.converged)


def steps(V: np.ndarray, H: np.ndarray) -> Iterator[Step]:
    """W ← VH⁺; H ← H ⊙ √(((WᵀV)⁺ + (WᵀW)⁻H) / ((WᵀV)⁻ + (WᵀW)⁺H)).

    H⁺ is the pseudo-inverse. Elsewhere A⁺ and A⁻ are the positive and negative parts of A.
    """
    total = algebra.inner(V, V)
    while True:
        Wt = algebra.pseudo_inverse(H.T) @ V.T
        WtV, WtW = Wt @ V, Wt @ Wt.T
        up = np.maximum(WtV, 0) + np.maximum(-WtW, 0) @ H
        down = np.maximum(-WtV, 0) + np.maximum(WtW, 0) @ H
        H = algebra.multiply(H, np.sqrt(up), np.sqrt(down))
        yield Step(Wt.T, H, algebra.squared_error(total, H, WtV, WtW, H @ H.T))
