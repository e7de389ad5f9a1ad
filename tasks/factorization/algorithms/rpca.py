"""Robust PCA by principal component pursuit (Candès, Li, Ma and Wright, JACM 58, 2011)."""

import numpy as np

from tasks.factorization.algebra import inner
from tasks.factorization.fit import Fit
from tasks.factorization.stopping import MAX_ITER, TOL, Rule
from tasks.methods.declarations import algorithm

RULE = Rule(max_iter=500, tol=2e-4)
_FIRST_THRESHOLD = 1 / 8  # As a share of ‖V‖. It leaves only the largest singular values at first.
_SHRINKING = 1.5  # The threshold is divided by this in each iteration.
_RELAXATION = 1.6  # ADMM is usually quickest with a value from 1.5 to 1.8.


@algorithm("rpca", scale_in="H", max_iter=MAX_ITER, tol=TOL)
def rpca(
    V: np.ndarray, r: int, rng: np.random.Generator, *, max_iter: int | None, tol: float | None
) -> Fit:
    """Split V into a low-rank L and sparse outliers, and return r principal components of L."""
    tall = V.shape[0] > V.shape[1]
    tol = RULE.tol if tol is None else tol
    L, axes, objective, converged = pursue(V.T if tall else V, max_iter or RULE.max_iter, tol)
    U = axes[:, :r]
    if tall:  # The axes are then right singular vectors.
        L = L.T
        U = np.linalg.qr(L @ U)[0]
    U[:, U.sum(axis=0) < 0] *= -1
    W = np.pad(U, ((0, 0), (0, r - U.shape[1])))
    return Fit(W, W.T @ L, converged=converged, objective=objective)


def pursue(
    V: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, np.ndarray, list[float], bool]:
    """Minimise ‖L‖⁎ + λ‖S‖₁ where L + S = V and λ = 1/√columns, for a V that is not tall.

    This is over-relaxed ADMM. Its threshold 1/μ starts large, falls to the mean of V, and stays
    there. If it went on falling, L would stop moving before it reached the minimum.

    Returns
    -------
    L, axes : ndarray
        The low-rank part, and its left singular vectors.
    objective : list of float
        The objective after each iteration, relative to that of L = 0.
    converged : bool
        Whether ‖V − L − S‖ / ‖V‖ fell below `tol`.
    """
    weight = V.shape[1] ** -0.5
    mean, norm = float(V.mean(dtype=np.float64)), inner(V, V) ** 0.5
    threshold = max(_FIRST_THRESHOLD * norm, mean)
    objective = []
    S, dual = np.zeros_like(V), np.zeros_like(V)
    for _ in range(max_iter):
        L, axes, nuclear = _shrink(V - S + dual, threshold)
        residual = V - L
        outliers = float(np.abs(residual).sum(dtype=np.float64))
        objective.append((nuclear / weight + outliers) / (mean * V.size))
        S += _RELAXATION * (residual - S) + dual
        dual = np.clip(S, -weight * threshold, weight * threshold)
        S -= dual
        residual -= S
        if inner(residual, residual) ** 0.5 < tol * norm:
            return L, axes, objective, True
        lower = max(threshold / _SHRINKING, mean)
        dual, threshold = dual * (lower / threshold), lower
    return L, axes, objective, False


def _shrink(X: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Lower X's singular values by `threshold`, but not below 0.

    Returns
    -------
    shrunk, axes : ndarray
        The result, and its left singular vectors, the greatest first.
    nuclear_norm : float
        The sum of its singular values.
    """
    exact = X.astype(np.float64)
    squares, axes = np.linalg.eigh(exact @ exact.T)
    kept = squares > threshold**2
    values, U = np.sqrt(squares[kept]), axes[:, kept].astype(X.dtype)
    scaled = U * (1 - threshold / values).astype(X.dtype)
    shrunk = np.linalg.multi_dot([scaled, U.T, X]) if kept.any() else np.zeros_like(X)
    return shrunk, axes[:, ::-1].astype(X.dtype), float((values - threshold).sum())
