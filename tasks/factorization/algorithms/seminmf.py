"""Semi-NMF (Ding, Li and Jordan, TPAMI 32, 2010)."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from tasks.factorization.algebra import TINY, inner, pseudo_inverse, squared_error, unit_codes
from tasks.factorization.fit import Fit
from tasks.factorization.multiplicative import Update, solve
from tasks.factorization.stopping import MAX_ITER, TOL, Iterate
from tasks.methods.declarations import algorithm
from tasks.methods.parameters import Choice

_LIFT = 0.2  # The paper adds this to every entry of the start, since no update can move a zero.


# Many factors reach the same error, so the path decides the codes, and momentum changes them.
@algorithm("seminmf", solver=Choice(("published", "momentum")), max_iter=MAX_ITER, tol=TOL)
def seminmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise ‖V − WH‖² over H ≥ 0 and W of any sign."""
    start = (_memberships(V, r, rng) + _LIFT,)
    fit = solve(partial(_update, V, inner(V, V)), start, solver, max_iter, tol)
    W, H = unit_codes(fit.W, fit.H)
    return replace(fit, W=W, H=H)


def _memberships(V: np.ndarray, r: int, rng: np.random.Generator) -> np.ndarray:
    """Return an H that is 1 where k-means puts an image in a cluster, and 0 elsewhere."""
    from sklearn.cluster import KMeans  # It is slow to import.
    from sklearn.exceptions import ConvergenceWarning

    kmeans = KMeans(min(r, V.shape[1]), n_init=1, random_state=int(rng.integers(2**31)))
    # V may have fewer distinct images than clusters, which does no harm.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = kmeans.fit_predict(V.T)
    return (clusters == np.arange(r)[:, None]).astype(np.float32)


def _update(V: np.ndarray, total: float, H: np.ndarray) -> Update:
    """W ← V pinv(H); then H ← H ⊙ √((B⁺ + G⁻H) / (B⁻ + G⁺H)), with B = WᵀV and G = WᵀW.

    Here ⁺ and ⁻ are the positive and the negative part of a matrix. `total` is ‖V‖².
    """
    Wt = pseudo_inverse(H.T) @ V.T
    B, G = Wt @ V, Wt @ Wt.T
    fit = Iterate(Wt.T, H, squared_error(total, H, B, G, H @ H.T))
    numerator = np.maximum(B, 0) + np.maximum(-G, 0) @ H
    denominator = np.maximum(-B, 0) + np.maximum(G, 0) @ H
    return fit, (H * np.sqrt(numerator / np.maximum(denominator, TINY**2)) + TINY,)
