"""NMF with sparseness constraints (Hoyer, JMLR 5, 2004)."""

import numpy as np

from tasks.factorization.algebra import unit_codes
from tasks.factorization.interface import Fit, algorithm
from tasks.factorization.solvers import SOLVER, SOLVERS
from tasks.factorization.sparseness import SPARSENESS
from tasks.factorization.stopping import MAX_ITER, TOL


@algorithm("nmfsc", s_w=SPARSENESS, s_h=SPARSENESS, solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def nmfsc(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    s_w: float | None,
    s_h: float | None,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise ‖V − WH‖² over W, H ≥ 0, with sparseness s_w in W's columns and s_h in H's rows."""
    chosen = SOLVERS[solver]
    fit = chosen.rule(r).run(chosen.nmfsc(V, r, rng, s_w, s_h), max_iter, tol)
    return Fit(*unit_codes(fit.W, fit.H), fit.errors, fit.converged)
