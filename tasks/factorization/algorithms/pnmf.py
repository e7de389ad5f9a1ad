"""Projective NMF (Yuan and Oja, SCIA 2005)."""

from dataclasses import replace

import numpy as np

from tasks.factorization.algebra import TINY, inner
from tasks.factorization.fit import Fit
from tasks.factorization.multiplicative import SOLVER, Update, solve, uniform_start
from tasks.factorization.stopping import MAX_ITER, TOL, Iterate
from tasks.factorization.targets import Matrix, narrowed
from tasks.methods.declarations import algorithm


@algorithm("pnmf", scale_in="H", solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def pnmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise ‖V − WWᵀV‖² over W ≥ 0. H is WᵀV."""
    total = inner(V, V)
    narrow = narrowed(Matrix(V), r).whole()  # It has the same VVᵀ, and may have fewer columns.

    def update(Wt: np.ndarray) -> Update:
        """Rescale W to its best scale; then, with A = VVᵀW, W ← W ⊙ 2A / (WWᵀA + AWᵀW)."""
        H = Wt @ narrow
        At, HHt, WtW = H @ narrow.T, H @ H.T, Wt @ Wt.T
        explained = inner(H, H)
        scale = (explained / inner(HHt, WtW)) ** 0.5
        fit = Iterate(scale * Wt.T, scale * H, 1 - scale**2 * explained / total)

        denominator = scale**2 * (HHt @ Wt + WtW @ At)
        multiplier = np.maximum(2 * At, 0) / np.maximum(denominator, TINY**2)
        if solver == "momentum":
            # The published step overshoots, so the lengths of W's columns swing from side to
            # side. Momentum would amplify that. Half a step has the same fixed points.
            multiplier = np.sqrt(multiplier)
        return fit, (scale * Wt * multiplier + TINY,)

    Wt, _ = uniform_start(V.shape, r, rng)
    fit = solve(update, (Wt,), solver, max_iter, tol)
    return replace(fit, H=fit.W.T @ V)
