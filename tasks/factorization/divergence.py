"""Fits of the Kullback-Leibler divergence, D(V‖WH) = Σ V log(V / WH) − V + WH.

`fit_divergence` solves `loss: kl`. One pass over V gives the multipliers of both factors. Updating
both at once is expectation maximisation (Hofmann's PLSA), which has the fixed points of Lee and
Seung's alternating rule. `lnmf` and `nsnmf` build their own updates from the same passes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tasks.factorization.algebra import TINY, image_blocks, inner, row_norms, unit_codes
from tasks.factorization.coordinate import Descent, Restraint, Sweeps
from tasks.factorization.fit import Fit
from tasks.factorization.multiplicative import Update, cluster_start, unit_sums, with_momentum
from tasks.factorization.stopping import Iterate, Rule
from tasks.factorization.targets import Matrix

RULE = Rule(max_iter=500, tol=4e-4)

# The start is a rough least-squares fit.
_SWEEPS = 12  # Its sweeps of coordinate descent.
_THINNING = 6  # They see one in this many of the pixels or of the images, whichever are more.
_DAMPING = 0.3  # They begin at clusters, so they need less damping than from a random start.
_RIDGE = 0.04  # It steadies the first solution on all of V, before negative entries are cut off.
_LIFT = 0.01  # This share of a component's mean is added to it, as no update can move a zero.


class Quotients(NamedTuple):
    """What one pass finds of Q = V/WH, which is 1 where V is unknown."""

    basis: np.ndarray  # HQᵀ
    codes: np.ndarray  # WᵀQ
    logs: float  # Σ V log Q
    excess: float  # Σ WH − V
    squares: float  # ‖V − WH‖²


def quotients(
    V: np.ndarray, Wt: np.ndarray, H: np.ndarray, mask: np.ndarray | None = None
) -> Quotients:
    """Make one pass over V, a block of images at a time."""
    basis, codes = np.zeros_like(Wt), np.empty_like(H)
    logs = excess = squares = 0.0
    for images in image_blocks(V.shape):
        fitted = H[:, images].T @ Wt
        block = V.T[images] if mask is None else np.where(mask.T[images], fitted, V.T[images])
        Q = block / fitted
        basis += H[:, images] @ Q
        codes[:, images] = Wt @ Q.T
        Q += TINY
        logs += inner(block, np.log(Q, out=Q))
        fitted -= block
        excess += float(fitted.sum())
        squares += inner(fitted, fitted)
    return Quotients(basis, codes, logs, excess, squares)


def updated_basis(V: np.ndarray, Wt: np.ndarray, H: np.ndarray) -> np.ndarray:
    """Return Wt after Lee and Seung's update, W ← W ⊙ (V/WH)Hᵀ, with columns of W summing to 1."""
    multiplier = np.zeros_like(Wt)
    for images in image_blocks(V.shape):
        fitted = H[:, images].T @ Wt
        multiplier += H[:, images] @ np.divide(V.T[images], fitted, out=fitted)
    return np.maximum(unit_sums(Wt * multiplier + TINY), TINY)


def fit_divergence(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    max_iter: int | None,
    tol: float | None,
    mask: np.ndarray | None = None,
) -> Fit:
    """Minimise D(V‖WH) / ΣV over W, H ≥ 0.

    V holds 0 where `mask` is True, and those entries are left out.
    """
    mass, total = float(V.sum(axis=0).sum(dtype=np.float64)), inner(V, V)

    def update(Wt: np.ndarray, H: np.ndarray) -> Update:
        Wt = unit_sums(Wt)
        found = quotients(V, Wt, H, mask)
        fit = Iterate(Wt.T, H, found.squares / total, (found.logs + found.excess) / mass)
        return fit, (unit_sums(Wt * found.basis + TINY), H * found.codes + TINY)

    filled = V
    if mask is not None:
        means = V.sum(axis=1) / np.maximum((~mask).sum(axis=1, dtype=np.float32), 1)
        filled = np.where(mask, means[:, None], V)
    fit = RULE.run(with_momentum(update, *_squared_start(filled, r, rng)), max_iter, tol)
    W, H = unit_codes(fit.W, fit.H)
    return replace(fit, W=W, H=H)


def _squared_start(V: np.ndarray, r: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return a rough least-squares Wt and H, as exact sweeps go much further than multipliers.

    Most sweeps see only a sample of V's longer side. Then each factor is solved for on all of V.
    """
    tall, longer = V.shape[0] > V.shape[1], max(V.shape)
    kept = np.sort(rng.permutation(longer)[: max(longer // _THINNING, 4 * r, 256)])
    sample = Matrix((V[kept] if tall else V[:, kept]) + np.float32(1e-6))
    Wt, H = cluster_start(sample.whole(), r, rng, candidates=2 * r + 64, rounds=1, spread=12)
    basis, codes = (Descent(r, side, None, passes=2).sweep for side in sample.shape)
    sweeps = Sweeps(Wt / row_norms(Wt), H * row_norms(Wt), basis, codes)
    sweeps.damping = _DAMPING
    for _ in range(_SWEEPS):
        sweeps.step(sample)

    # The sample gave the factor of V's shorter side. Solve for the other, and then refine both.
    if tall:
        wide, small = V.T, sweeps.H / row_norms(sweeps.H)
    else:
        wide, small = V, sweeps.Wt
    B, G = small @ wide, small @ small.T
    large = np.maximum(np.linalg.inv(G + _RIDGE * np.eye(r, dtype=np.float32)) @ B, 0)
    free = Restraint(damping=0.0, floor=1e-6)
    Descent(r, longer, None, passes=3).sweep(large, B, G, free)
    Descent(r, len(wide), None, passes=3).sweep(small, large @ wide.T, large @ large.T, free)
    Wt, H = (large, small) if tall else (small, large)
    Wt, H = (X + _LIFT * X.mean(axis=1, keepdims=True) for X in (Wt, H))
    return [unit_sums(Wt), H * Wt.sum(axis=1, keepdims=True) / (1 + _LIFT) ** 2]
