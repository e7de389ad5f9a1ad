"""NMF with sparseness constraints (Hoyer, JMLR 5, 2004)."""

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.solvers import SOLVER, fit_both
from tasks.factorization.sparseness import SPARSENESS
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.factorization.targets import Matrix
from tasks.factorization.weighted import LOSS, weigh
from tasks.methods.declarations import algorithm


@algorithm(
    "nmfsc",
    blockwise=True,
    s_w=SPARSENESS,
    s_h=SPARSENESS,
    loss=LOSS,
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
    loss: str,
    solver: str,
    max_iter: int | None,
    tol: float | None,
    mask: np.ndarray | None = None,
    image_shape: tuple[int, int] | None = None,
) -> Fit:
    """Minimise ‖V − WH‖² over W, H ≥ 0, with sparseness s_w in W's columns and s_h in H's rows."""
    weighted = weigh(V, r, loss, solver, mask, image_shape)
    return fit_both(V, r, rng, s_w, s_h, solver, max_iter, tol, weighted)
