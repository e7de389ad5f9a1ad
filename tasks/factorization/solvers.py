"""The two solvers by name. Each module offers `nmfsc`, `modnmf` and its stopping `rule`."""

import numpy as np

from tasks.factorization import coordinate, gradient
from tasks.factorization.algebra import unit_codes
from tasks.factorization.fit import Fit
from tasks.methods.parameters import Choice

SOLVERS = {"coordinate": coordinate, "gradient": gradient}
SOLVER = Choice(tuple(SOLVERS))


def fit_both(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    s_w: float | None,
    s_h: float | None,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Fit non-negative W and H, each with its sparseness if one is set. Rows of H get unit norm."""
    chosen = SOLVERS[solver]
    fit = chosen.rule(r).run(chosen.nmfsc(V, r, rng, s_w, s_h), max_iter, tol)
    return Fit(*unit_codes(fit.W, fit.H), fit.errors, fit.converged)
