"""Plain NMF (Lee and Seung, Nature 401, 1999, and NIPS 13, 2001)."""

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.solvers import SOLVER, fit_both
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.factorization.targets import Matrix
from tasks.factorization.weighted import LOSS, weigh
from tasks.methods.declarations import algorithm


@algorithm("nmf", blockwise=True, loss=LOSS, solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def nmf(
    V: Matrix,
    r: int,
    rng: np.random.Generator,
    *,
    loss: str,
    solver: str,
    max_iter: int | None,
    tol: float | None,
    mask: np.ndarray | None = None,
    image_shape: tuple[int, int] | None = None,
) -> Fit:
    """Minimise ‖V − WH‖² over W, H ≥ 0. Here `gradient` is Lee and Seung's multiplicative rule."""
    weighted = weigh(V, r, loss, solver, mask, image_shape)
    return fit_both(V, r, rng, None, None, solver, max_iter, tol, weighted)
