"""Modified NMF (Soukup and Bajla, Computational Intelligence and Neuroscience, 2008)."""

import numpy as np

from tasks.factorization.algebra import least_squares_codes, unit_codes
from tasks.factorization.fit import Fit
from tasks.factorization.solvers import SOLVER, SOLVERS
from tasks.factorization.sparseness import SPARSENESS
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.methods.declarations import algorithm


@algorithm("modnmf", s_w=SPARSENESS, solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def modnmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    s_w: float | None,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise ‖V − W W⁺ V‖² over W ≥ 0, with sparseness s_w in W's columns. H is W⁺V."""
    chosen = SOLVERS[solver]
    fit = chosen.rule(r).run(chosen.modnmf(V, r, rng, s_w), max_iter, tol)
    return Fit(*unit_codes(fit.W, least_squares_codes(V, fit.W)), fit.errors, fit.converged)
