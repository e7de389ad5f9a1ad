"""Projective NMF (Yuan and Oja, SCIA 2005)."""

from collections.abc import Iterator

import numpy as np

from tasks.factorization.algebra import inner, multiply
from tasks.factorization.fit import Fit
from tasks.factorization.initial import image_start
from tasks.factorization.sketching import narrowed
from tasks.factorization.stopping import MAX_ITER, TOL, Rule, Step
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm

RULE = Rule(max_iter=1000, tol=1e-5)


@algorithm("pnmf", scale_in="H", max_iter=MAX_ITER, tol=TOL)
def pnmf(
    V: np.ndarray, r: int, rng: np.random.Generator, *, max_iter: int | None, tol: float | None
) -> Fit:
    """Minimise ‖V − WWᵀV‖² over W ≥ 0. H is WᵀV."""
    Wt, _ = image_start(Matrix(V), r, rng)
    fit = RULE.run(steps(narrowed(Matrix(V), r).whole(), Wt), max_iter, tol)
    return Fit(fit.W, fit.W.T @ V, fit.errors, fit.converged)


def steps(V: np.ndarray, Wt: np.ndarray) -> Iterator[Step]:
    """Rescale W to its best scale; then, with A = VVᵀW, W ← W ⊙ 2A / (WWᵀA + AWᵀW).

    That rule can swing for ever between two states. So once the error has risen, the multiplier's
    cube root is taken instead, which damps the swing.
    """
    total = inner(V, V)
    least, damped = 1.0, False
    while True:
        H = Wt @ V
        At, HHt, WtW = H @ V.T, H @ H.T, Wt @ Wt.T
        explained = inner(H, H)
        square = explained / inner(HHt, WtW)
        scale = square**0.5
        error = 1 - square * explained / total
        yield Step(scale * Wt.T, scale * H, error)
        least, damped = min(least, error), damped or error > least + 1e-6
        up, down = 2 * At, square * (HHt @ Wt + WtW @ At)
        Wt = multiply(scale * Wt, *(np.cbrt([up, down]) if damped else (up, down)))
