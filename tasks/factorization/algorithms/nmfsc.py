"""NMF with sparseness constraints (Hoyer, JMLR 5, 2004)."""

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.solvers import SOLVER, fit_both
from tasks.factorization.sparseness import SPARSENESS
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm


@algorithm(
    "nmfsc",
    blockwise=True,
    s_w=SPARSENESS,
    s_h=SPARSENESS,
    solver=SOLVER,
    max_iter=MAX_ITER,
    tol=TOL,
)
def nmfsc(
    V: Matrix,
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
    return fit_both(V, r, rng, s_w, s_h, solver, max_iter, tol)
