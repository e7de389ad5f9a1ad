"""Modified NMF (Soukup and Bajla, Computational Intelligence and Neuroscience, 2008).

Its codes are signed, so its error depends only on the span of W. That gives it a second basin: any
r − 2 dense columns, plus spikes at two pixels, span the same space as r columns of nearly any
sparseness. A fit with no constraint thus gives a feasible W, whose error is about that of r − 2
principal components. Descent from local parts never gets there.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tasks.factorization import coordinate, gradient
from tasks.factorization.algebra import (
    TINY,
    orthonormal_rows,
    pseudo_inverse,
    row_norms,
    unit_codes,
)
from tasks.factorization.coordinate import Descent, Restraint, Sweeps
from tasks.factorization.fit import Fit
from tasks.factorization.solvers import SETTINGS, Problem
from tasks.factorization.sparseness import SPARSENESS, norm_ratio, project_rows
from tasks.factorization.stopping import RESOLUTION, Iterate
from tasks.factorization.targets import Matrix, Target, narrowed, sketch_rank
from tasks.methods.declarations import algorithm

_NARROW = 2048  # Past this many pixels, a sketch is quicker to make than a root of VVᵀ.
_RIDGE = 1e-4
_TIGHT = 0.3  # Above this sparseness, W sets the pace, so it gets two passes for each of H.
_MILD = 0.5  # Up to this sparseness, local parts are kept.
_TRIAL = 12  # Sweeps that local parts get before they are compared.
_WORSE = 1.2  # They are given up if their error is then this many times the other basin's.
_LEAST_RATIO = 1.05  # Nearer to a single spike, the columns would be all but equal.
_DENSER = 1.5  # Spikes only add sparseness, so the first axis must be this much denser than W.
_LIFT = 3.0  # So much of the first axis, which has one sign, makes the others mostly positive.


@algorithm("modnmf", blockwise=True, s_w=SPARSENESS, **SETTINGS)
def modnmf(
    V: Matrix,
    r: int,
    rng: np.random.Generator,
    mask: np.ndarray | None = None,
    image_shape: tuple[int, ...] | None = None,
    **settings: Any,
) -> Fit:
    """Minimise the loss over W ≥ 0, with sparseness s_w in W's columns. H is W⁺V, so signed."""
    problem = SignedProblem(V, r, rng, mask, image_shape, **settings)
    fit = problem.solve()
    if problem.s_w and fit.W.shape[1] < r:
        W = spiked(fit.W, problem.s_w)
        W, H = unit_codes(W, pseudo_inverse(W) @ fit.W @ fit.H)
        return replace(fit, W=W, H=H)
    return fit


class SignedProblem(Problem):
    signed = True

    def sweeps(self, V: Matrix) -> Sweeps:
        return Projecting(coordinate.start(V, self.r, self.rng, self.s_w)[0], V, self.s_w)

    def least_squares(self) -> Fit:
        V, r = self.V, self.r
        if self.solver != "coordinate":
            steps = gradient.modnmf(V.whole(), r, self.rng, self.s_w)
            fit = gradient.RULE.run(steps, self.max_iter, self.tol)
        else:
            Wt, _ = coordinate.start(V, r, self.rng, self.s_w)
            target = V if V.shape[0] > _NARROW and sketch_rank(V.shape, r) else narrowed(V, r)
            fit = self.descend(Projecting(Wt, target, self.s_w), target)
        W = spiked(fit.W, self.s_w) if self.s_w and fit.W.shape[1] < r else fit.W
        return replace(fit, W=W, H=V.left(pseudo_inverse(W)))


class Projecting(Sweeps):
    """Alternate H = W⁺V with a sweep over W. It goes on with r − 2 free columns if that pays."""

    def __init__(self, Wt: np.ndarray, V: Target, s_w: float | None) -> None:
        self._s_w, self._count = s_w, 0
        self._begin(Wt, V, s_w)

    def step(self, V: Target, *, restart: bool = False) -> Iterate:
        self._count += 1
        if self._count == _TRIAL + 1 and (free := self._better_start(V)) is not None:
            self._begin(free, V, None)
            self.damping = 0  # No column of this start is in danger of dying.
        return super().step(V, restart=restart)

    def _begin(self, Wt: np.ndarray, V: Target, s_w: float | None) -> None:
        r, n = Wt.shape
        basis = Descent(r, n, s_w, 2 if s_w and s_w > _TIGHT else 1)
        super().__init__(Wt, V.left(Wt) / r + TINY, basis.sweep, _solve)

    def _better_start(self, V: Target) -> np.ndarray | None:
        """Return r − 2 dense rows near V's principal axes, if those leave far less error."""
        r, n = self.Wt.shape
        if self._s_w is None or self._s_w <= _MILD or r < 3:
            return None
        Qt = orthonormal_rows(V.right(self.H))
        QtV = V.left(Qt)
        squares, axes = np.linalg.eigh(QtV @ QtV.T)
        promised = max(1 - squares[::-1][: r - 2].sum() / V.total, RESOLUTION**2)
        Ut = axes.T[::-1][: r - 2] @ Qt
        first = np.abs(Ut[0])
        feasible = _LEAST_RATIO < norm_ratio(n, self._s_w) < first.sum() / _DENSER
        if not feasible or self.error < _WORSE**2 * promised:
            return None
        Wt = self.Wt[: r - 2].copy()  # Rows past V's rank stay as they are.
        Wt[: len(Ut)] = np.maximum(Ut + _LIFT * first, 0)
        return Wt / row_norms(Wt)


def spiked(W: np.ndarray, s: float) -> np.ndarray:
    """Return two more columns than W has, all of sparseness s, whose span contains W's."""
    dense = W.T / row_norms(W.T.astype(np.float64))
    mean = dense.mean(axis=0)
    dense = np.vstack([dense + mean, mean, mean])  # Adding the mean leaves no column too sparse.
    pixels = np.argsort(mean)[-2:]
    dense[:, pixels] = 0

    # The last two columns differ from the rest, so that codes can cancel the spikes alone.
    ratio = norm_ratio(len(W), s)
    spikes = np.tile([1.0, 0.0], (len(dense), 1))
    spikes[-2:] = [0, 1], [1, min((ratio - 1) / 2, 1)]
    spikes /= row_norms(spikes)

    # The height a solves (L + a l)² = ratio² (Q + a²), where L and l are sums and Q is ‖dense‖².
    L, Q, spread = dense.sum(axis=1), np.vecdot(dense, dense), spikes.sum(axis=1)
    room = ratio**2 - spread**2
    heights = (L * spread + ratio * np.sqrt(np.maximum(L**2 - room * Q, 0))) / room
    dense[:, pixels] = heights[:, None] * spikes
    return project_rows(dense, s).astype(np.float32).T


def _solve(H: np.ndarray, WtV: np.ndarray, WtW: np.ndarray, restraint: Restraint) -> None:
    """Set H to W⁺V, with a ridge that keeps W's unit columns from growing nearly dependent."""
    ridge = (_RIDGE + restraint.damping / 30) * np.eye(len(H))
    np.matmul(np.linalg.inv(WtW + ridge).astype(np.float32), WtV, out=H)
    H[row_norms(H)[:, 0] < TINY] = TINY  # A column may lie where V is all zero.
