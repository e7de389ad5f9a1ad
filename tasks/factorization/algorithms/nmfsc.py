"""NMF with sparseness constraints (Hoyer, JMLR 5, 2004)."""

from typing import Any

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.problem import NMFProblem
from tasks.factorization.solvers import SETTINGS, solve
from tasks.factorization.sparseness import SPARSENESS
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm


@algorithm("nmfsc", blockwise=True, s_w=SPARSENESS, s_h=SPARSENESS, **SETTINGS)
def nmfsc(
    V: Matrix,
    r: int,
    rng: np.random.Generator,
    mask: np.ndarray | None = None,
    image_shape: tuple[int, ...] | None = None,
    **settings: Any,
) -> Fit:
    """Minimise the loss over W, H ≥ 0, with sparseness s_w in W's columns and s_h in H's rows."""
    return solve(NMFProblem(V, r, rng, mask, image_shape, **settings))
