"""Plain NMF (Lee and Seung, Nature 401, 1999, and NIPS 13, 2001)."""

import numpy as np

from tasks.factorization.algebra import unit_codes
from tasks.factorization.interface import Fit, algorithm
from tasks.factorization.solvers import SOLVER, SOLVERS
from tasks.factorization.stopping import MAX_ITER, TOL


@algorithm("nmf", solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def nmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise ‖V − WH‖² over W, H ≥ 0. Here `gradient` is Lee and Seung's multiplicative rule."""
    chosen = SOLVERS[solver]
    fit = chosen.rule(r).run(chosen.nmfsc(V, r, rng, None, None), max_iter, tol)
    return Fit(*unit_codes(fit.W, fit.H), fit.errors, fit.converged)
