"""Plain NMF (Lee and Seung, Nature 401, 1999, and NIPS 13, 2001)."""

from typing import Any

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.problem import NMFProblem
from tasks.factorization.solvers import SETTINGS, solve
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm


@algorithm("nmf", blockwise=True, **SETTINGS)
def nmf(
    V: Matrix,
    r: int,
    rng: np.random.Generator,
    mask: np.ndarray | None = None,
    image_shape: tuple[int, ...] | None = None,
    **settings: Any,
) -> Fit:
    """Minimise the loss over W, H ≥ 0. The solver `gradient` is Lee and Seung's update."""
    return solve(NMFProblem(V, r, rng, mask, image_shape, **settings))
