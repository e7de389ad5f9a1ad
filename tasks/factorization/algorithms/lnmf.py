"""Local NMF (Li, Hou, Zhang and Cheng, CVPR 2001)."""

import math
from functools import partial

import numpy as np

from tasks.factorization.algebra import TINY, inner
from tasks.factorization.divergence import quotients, updated_basis
from tasks.factorization.fit import Fit
from tasks.factorization.multiplicative import SOLVER, Update, solve, uniform_start, unit_sums
from tasks.factorization.stopping import MAX_ITER, TOL, Iterate
from tasks.methods.declarations import algorithm


@algorithm("lnmf", scale_in="H", solver=SOLVER, max_iter=MAX_ITER, tol=TOL)
def lnmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Find localised parts: non-negative columns of W that each sum to 1."""
    update = partial(_update, V, float(V.sum(dtype=np.float64)), inner(V, V))
    return solve(update, uniform_start(V.shape, r, rng), solver, max_iter, tol)


def _update(V: np.ndarray, mass: float, total: float, Wt: np.ndarray, H: np.ndarray) -> Update:
    """H ← √(H ⊙ Wᵀ(V/WH)); then W ← W ⊙ (V/WH)Hᵀ, with its columns scaled to sum to 1.

    These updates lower D(V‖cWH) / ΣV + log(rms(H) / mean(H)), where c gives cWH the sum of V. That
    leaves the scale of H free, so the fit is reported at the scale of the least squared error.
    `mass` is ΣV, and `total` is ‖V‖².
    """
    Wt = unit_sums(Wt)
    found = quotients(V, Wt, H)
    objective = found.logs / mass + math.log(math.sqrt(H.size * inner(H, H)) / mass)
    squares = inner(Wt @ Wt.T, H @ H.T)  # ‖WH‖²
    overlap = (total + squares - found.squares) / 2  # ⟨V, WH⟩
    best_scale = overlap / squares
    fit = Iterate(Wt.T, best_scale * H, 1 - best_scale * overlap / total, objective)

    H = np.sqrt(H * found.codes) + TINY
    return fit, (updated_basis(V, Wt, H), H)
