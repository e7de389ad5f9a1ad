"""Modified NMF (Soukup and Bajla, Computational Intelligence and Neuroscience, 2008).

Its codes H = W⁺V may be negative, so its error depends only on the span of W. That allows two very
different kinds of solution.

- *Local parts*: each column of W covers a small part of the image. At a high sparseness, r such
  parts cannot cover a whole image, and the error is large.
- *Spikes*: take any r − 2 dense columns, add a tall spike at one pixel to each, and add two more
  columns with which the codes can cancel the spikes. Such a W can have nearly any sparseness, and
  its error is about that of r − 2 principal components.

Descent never gets from the first kind to the second. So the default solver tries local parts, and
changes to spikes if those promise a much lower error.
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
from tasks.factorization.arrays import astype, copy, inverse, namespace, to_numpy
from tasks.factorization.coordinate import Descent, Restraint, Sweeps
from tasks.factorization.devices import uses_torch
from tasks.factorization.fit import Fit
from tasks.factorization.parallel import product
from tasks.factorization.problem import NMFProblem
from tasks.factorization.solvers import SETTINGS, solve
from tasks.factorization.sparseness import SPARSENESS, norm_ratio, project_rows
from tasks.factorization.stopping import RESOLUTION, Iterate
from tasks.factorization.targets import Matrix, Target, narrowed, sketch_rank
from tasks.methods.declarations import algorithm

_MANY_PIXELS = 2048  # Past this, a sketch of V is quicker to make than a square root of VVᵀ.
_RIDGE = 1e-4  # On WᵀW. It keeps W's unit columns from becoming nearly dependent.
_DAMPING_PER_RIDGE = 30  # While sweeps are damped, the ridge grows by the damping over this.
_SLOW_SPARSENESS = 0.3  # Above this, W converges more slowly than H, so it is updated twice.

_MILD_SPARSENESS = 0.5  # Up to this, local parts are always kept.
_TRIAL_SWEEPS = 12  # Sweeps that local parts get before they are compared with spikes.
_WORSE = 1.2  # They are given up if their error is then this many times that of spikes.
_LEAST_RATIO = 1.05  # Of ‖w‖₁/‖w‖₂. Nearer to a single spike, all columns would be nearly equal.
_DENSER = 1.5  # Spikes only add sparseness, so V's first axis must be this much denser than W.
_LIFT = 3.0  # Adding so much of the first axis, which is positive, makes the others mostly so.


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
    fit = solve(problem)
    if problem.s_w and fit.W.shape[1] < r:  # A weighted fit has changed to spikes.
        W = spiked(fit.W, problem.s_w)
        W, H = unit_codes(W, pseudo_inverse(W) @ fit.W @ fit.H)
        return replace(fit, W=W, H=H)
    return fit


class SignedProblem(NMFProblem):
    """The problem of modnmf, in which H may be negative."""

    def sweeps(self, V: Matrix) -> Sweeps:
        Wt, _ = coordinate.start(V, self.r, self.rng, self.s_w)
        return SignedSweeps(Wt, V, self.s_w)

    def least_squares(self) -> Fit:
        V, r = self.V, self.r
        if self.solver != "coordinate":
            steps = gradient.modnmf(V.whole(), r, self.rng, self.s_w)
            return self._with_codes(gradient.RULE.run(steps, self.max_iter, self.tol))
        with V.threaded():
            Wt, _ = coordinate.start(V, r, self.rng, self.s_w)
            sketched = V.shape[0] > _MANY_PIXELS and sketch_rank(V.shape, r)
            target = V if sketched or uses_torch(self.device) else narrowed(V, r)
            return self._with_codes(self.descend(SignedSweeps(Wt, target, self.s_w), target))

    def _with_codes(self, fit: Fit) -> Fit:
        """Add the spikes to W if it lacks them, and set H to exactly W⁺V."""
        W = spiked(fit.W, self.s_w) if self.s_w and fit.W.shape[1] < self.r else fit.W
        H = self.V.left(self.V.on_device(pseudo_inverse(W)))
        return replace(fit, W=W, H=to_numpy(H))


class SignedSweeps(Sweeps):
    """Alternate H = W⁺V with a sweep over W.

    After a change to spikes, W has r − 2 columns and no sparseness, until `spiked` completes it.
    """

    def __init__(self, Wt: np.ndarray, V: Target, s_w: float | None) -> None:
        self._s_w = s_w
        self._done = 0
        self._begin(Wt, V, s_w)

    def step(self, V: Target, *, restart: bool = False) -> Iterate:
        if self._done == _TRIAL_SWEEPS and (dense := self._better_start(V)) is not None:
            self._begin(dense, V, None)
            self.damping = 0  # No column of this start is in danger of falling to zero.
        self._done += 1
        return super().step(V, restart=restart)

    def _begin(self, Wt: np.ndarray, V: Target, s_w: float | None) -> None:
        r, n = Wt.shape
        basis = Descent(r, n, s_w, passes=2 if s_w and s_w > _SLOW_SPARSENESS else 1)
        super().__init__(Wt, V.left(Wt) / r + TINY, basis.sweep, _solve_codes)

    def _better_start(self, V: Target) -> np.ndarray | None:
        """Return r − 2 dense rows near V's principal axes, if those promise a much lower error."""
        r, n = self.Wt.shape
        if self._s_w is None or self._s_w <= _MILD_SPARSENESS or r < 3:
            return None
        xp = namespace(self.Wt)
        Qt = orthonormal_rows(V.right(self.H))
        QtV = V.left(Qt)
        squares, axes = xp.linalg.eigh(product(QtV, QtV.T))  # The largest come last.
        explained = xp.flip(squares, (0,))[: r - 2].sum()
        promised = max(1 - explained / V.total, RESOLUTION**2)
        principal = xp.flip(axes.T, (0,))[: r - 2] @ Qt
        first = abs(principal[0])
        feasible = _LEAST_RATIO < norm_ratio(n, self._s_w) < first.sum() / _DENSER
        if not feasible or self.error < _WORSE**2 * promised:
            return None
        Wt = copy(self.Wt[: r - 2])  # If V has a lower rank, the last rows stay as they are.
        Wt[: len(principal)] = (principal + _LIFT * first).clip(min=0)
        return Wt / row_norms(Wt)


def spiked(W: np.ndarray, s: float) -> np.ndarray:
    """Return two more columns than W has, all of sparseness s, whose span contains W's."""
    dense = W.T / row_norms(W.T.astype(np.float64))
    mean = dense.mean(axis=0)
    dense = np.vstack([dense + mean, mean, mean])  # Adding the mean leaves no column too sparse.
    pixels = np.argsort(mean)[-2:]
    dense[:, pixels] = 0

    # The last two columns have other spikes than the rest, so that codes can cancel all spikes.
    ratio = norm_ratio(len(W), s)
    spikes = np.tile([1.0, 0.0], (len(dense), 1))
    spikes[-2] = 0, 1
    spikes[-1] = 1, min((ratio - 1) / 2, 1)
    spikes /= row_norms(spikes)

    # A height a gives the sparseness if (dense_sum + a spike_sum)² = ratio² (dense_squares + a²).
    dense_sum, dense_squares = dense.sum(axis=1), np.vecdot(dense, dense)
    spike_sum = spikes.sum(axis=1)
    room = ratio**2 - spike_sum**2
    root = np.sqrt(np.maximum(dense_sum**2 - room * dense_squares, 0))
    heights = (dense_sum * spike_sum + ratio * root) / room
    dense[:, pixels] = heights[:, None] * spikes
    return project_rows(dense, s).astype(np.float32).T


def _solve_codes(H: np.ndarray, WtV: np.ndarray, WtW: np.ndarray, restraint: Restraint) -> None:
    """Set H to W⁺V, with a small ridge."""
    xp = namespace(H)
    ridge = _RIDGE + restraint.damping / _DAMPING_PER_RIDGE
    identity = xp.eye(len(H), dtype=xp.float64, device=H.device)
    H[:] = product(astype(inverse(WtW + ridge * identity), H.dtype), WtV)
    # A column of W may lie where V is all zero. Its codes must not be, as the next update divides.
    H[row_norms(H)[:, 0] < TINY] = TINY
