"""modnmf's second basin, where all columns of W get their sparseness from the same two pixels.

Its codes are signed, so its error depends only on the span of W. Any r − 2 dense columns, plus
spikes at two pixels, span the same space as r columns of nearly any sparseness. A fit with no
constraint thus gives a feasible W, whose error is about that of r − 2 principal components. Descent
from local parts never gets there.
"""

import numpy as np

from tasks.factorization import coordinate
from tasks.factorization.algebra import orthonormal_rows, row_norms
from tasks.factorization.sparseness import norm_ratio, project_rows
from tasks.factorization.stopping import RESOLUTION, Step
from tasks.factorization.targets import Target

_MILD = 0.5  # Up to this sparseness, local parts are kept.
_TRIAL = 12  # Sweeps that local parts get before they are compared.
_WORSE = 1.2  # They are given up if their error is then this many times the other basin's.
_LEAST_RATIO = 1.05  # Nearer to a single spike, the columns would be all but equal.
_DENSER = 1.5  # Spikes only add sparseness, so the first axis must be this much denser than W.
_LIFT = 3.0  # So much of the first axis, which has one sign, makes the others mostly positive.


class EitherBasin:
    """Sweeps towards local parts, which change to r − 2 free columns if those promise far more."""

    def __init__(self, sweeps: coordinate.Sweeps, s_w: float | None) -> None:
        self._sweeps, self._s_w, self._count = sweeps, s_w, 0

    def step(self, V: Target, *, restart: bool = False) -> Step:
        self._count += 1
        if self._count == _TRIAL + 1 and (free := self._better_start(V)) is not None:
            self._sweeps = coordinate.projecting(free, V, None)
            self._sweeps.damping = 0  # No column of this start is in danger of dying.
        return self._sweeps.step(V, restart=restart)

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        return self._sweeps.expected()

    def rescale(self, factor: float) -> None:
        self._sweeps.rescale(factor)

    def _better_start(self, V: Target) -> np.ndarray | None:
        """Return r − 2 dense rows near V's principal axes, if those leave far less error."""
        r, n = self._sweeps.Wt.shape
        if self._s_w is None or self._s_w <= _MILD or r < 3:
            return None
        Qt = orthonormal_rows(V.right(self._sweeps.H))
        QtV = V.left(Qt)
        squares, axes = np.linalg.eigh(QtV @ QtV.T)
        promised = max(1 - squares[::-1][: r - 2].sum() / V.total, RESOLUTION**2)
        Ut = axes.T[::-1][: r - 2] @ Qt
        first = np.abs(Ut[0])
        feasible = _LEAST_RATIO < norm_ratio(n, self._s_w) < first.sum() / _DENSER
        if not feasible or self._sweeps.error < _WORSE**2 * promised:
            return None
        Wt = self._sweeps.Wt[: r - 2].copy()  # Rows past V's rank stay as they are.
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
