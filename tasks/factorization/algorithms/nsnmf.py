"""Non-smooth NMF (Pascual-Montano, Carazo, Kochi, Lehmann and Pascual-Marqui, TPAMI 28, 2006)."""

from dataclasses import replace

import numpy as np

from tasks.factorization.algebra import TINY, inner, unit_codes
from tasks.factorization.divergence import quotients, updated_basis
from tasks.factorization.fit import Fit
from tasks.factorization.multiplicative import SOLVER, Update, solve, uniform_start, unit_sums
from tasks.factorization.stopping import MAX_ITER, TOL, Iterate
from tasks.methods.declarations import algorithm
from tasks.methods.parameters import Number


@algorithm("nsnmf", theta=Number(0, 1, default=0.5), solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def nsnmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    theta: float,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise D(V‖WSH), where S = (1 − θ)I + (θ/r)11ᵀ smooths, so that W and H must be sparse.

    The basis is W, and the codes are SH.
    """
    mass, total = float(V.sum(dtype=np.float64)), inner(V, V)

    def smoothed(X: np.ndarray) -> np.ndarray:
        """Return SX."""
        return (1 - theta) * X + theta * X.mean(axis=0)

    def update(Wt: np.ndarray, H: np.ndarray) -> Update:
        """Take Lee and Seung's update of H in the basis WS, and then of W for the codes SH."""
        Wt, SH = unit_sums(Wt), smoothed(H)
        found = quotients(V, Wt, SH)
        fit = Iterate(Wt.T, SH, found.squares / total, (found.logs + found.excess) / mass)
        H = H * smoothed(found.codes) + TINY  # The divisor is 1, as columns of WS sum to 1.
        return fit, (updated_basis(V, Wt, smoothed(H)), H)

    fit = solve(update, uniform_start(V.shape, r, rng), solver, max_iter, tol)
    W, H = unit_codes(fit.W, fit.H)
    return replace(fit, W=W, H=H)
