"""Modified NMF (Soukup and Bajla, Computational Intelligence and Neuroscience, 2008)."""

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.solvers import SOLVER, fit_basis
from tasks.factorization.sparseness import SPARSENESS
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.factorization.targets import Matrix
from tasks.factorization.weighted import LOSS, weigh
from tasks.methods.declarations import algorithm


@algorithm(
    "modnmf", blockwise=True, s_w=SPARSENESS, loss=LOSS, solver=SOLVER, max_iter=MAX_ITER, tol=TOL
)
def modnmf(
    V: Matrix,
    r: int,
    rng: np.random.Generator,
    *,
    s_w: float | None,
    loss: str,
    solver: str,
    max_iter: int | None,
    tol: float | None,
    mask: np.ndarray | None = None,
    image_shape: tuple[int, int] | None = None,
) -> Fit:
    """Minimise ‖V − W W⁺ V‖² over W ≥ 0, with sparseness s_w in W's columns. H is W⁺V."""
    weighted = weigh(V, r, loss, solver, mask, image_shape)
    return fit_basis(V, r, rng, s_w, solver, max_iter, tol, weighted)
