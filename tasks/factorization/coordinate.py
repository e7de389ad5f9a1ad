"""The default solver: exact block coordinate descent, one column of W or row of H at a time.

A *sweep* updates every row of H, and then every column of W. This is HALS, with two changes.

- In plain HALS, the first components take everything and others fall to zero. So here W starts
  from training images, early sweeps take shorter steps, and no component may shrink below a floor.
- Each sweep starts from an extrapolation of the last two iterates. If its error rises, it is
  undone and the extrapolation starts again (Ang and Gillis, Neural Computation 31, 2019).

The same code runs on NumPy arrays and on PyTorch tensors. Only the innermost loops differ, which
are in `kernels.py` and `torch_backend.py`.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tasks.factorization import parallel
from tasks.factorization.algebra import TINY, inner, row_norms, squared_error
from tasks.factorization.arrays import copy, is_numpy, to_numpy
from tasks.factorization.parallel import product
from tasks.factorization.sparseness import norm_ratio, project_rows
from tasks.factorization.stopping import RESOLUTION, Iterate, Rule
from tasks.factorization.targets import Matrix, Target

_BLOCK = 32  # Rows that share one matrix product, which is much quicker than one for each.
_CACHED_ENTRIES = 2**18  # A part of a factor that has this size stays in the processor's cache.
_ENTRY_WORK = 32  # Reading and writing an entry takes about as long as so many multiplications.

_DAMPING = 3.0  # The first sweep goes only 1 / (1 + this) of the way to each best row.
_DECAY = 0.8  # The damping shrinks by this factor in each sweep, so it is gone after about 20.
_FLOOR = 0.25  # A component's least size, as a share of the mean size times the relative error.
_MOMENTUM = 0.9  # The most that a sweep extrapolates, as a share of the last move.
_MOMENTUM_DELAY = 3  # After k good sweeps the momentum is k / (k + this), as in Nesterov's method.
_LOPSIDED = 4  # A factor this many times smaller than the other is cheap enough to update twice.
_BLACK = 0.05  # It is added to the images that W starts from, so that no pixel starts at zero.


def rule(r: int) -> Rule:
    """Return the default stopping rule. Above r = 50 a sweep costs more, so it must gain more."""
    growth = max(r / 50, 1) ** 1.5
    return Rule(max_iter=500, tol=1e-4 * min(growth, 10))


class Restraint(NamedTuple):
    """What keeps the components of one sweep alive.

    Attributes
    ----------
    damping : float
        The weight of a penalty on each row's move (a proximal term), relative to its curvature.
    floor : float
        The least size ‖w‖‖h‖ of a component. A row that would fall below it takes its best
        direction at that size, so it can still become useful later.
    """

    damping: float
    floor: float


def _backend(X: np.ndarray) -> Any:
    """Return the module that has the innermost loops for X. Both are slow to import."""
    if is_numpy(X):
        import tasks.factorization.kernels as kernels

        return kernels
    import tasks.factorization.torch_backend as torch_backend

    return torch_backend


class Descent:
    """Coordinate descent on one factor X, which is H or Wᵀ.

    Parameters
    ----------
    r, d : int
        The number of rows of X, and the length of each.
    s : float or None
        The sparseness that every row keeps. With None, rows need only be non-negative.
    passes : int
        How often a sweep updates each row.
    """

    def __init__(self, r: int, d: int, s: float | None, passes: int = 1) -> None:
        self._ratio = 0.0 if s is None else norm_ratio(d, s)
        self._blocks = [slice(first, first + _BLOCK) for first in range(0, r, _BLOCK)] * passes
        self._update_rows: Any = None

    def sweep(self, X: np.ndarray, B: np.ndarray, G: np.ndarray, restraint: Restraint) -> float:
        """Lower ⟨G, XXᵀ⟩ − 2⟨X, B⟩ in place, and return its change.

        For X = H, B is WᵀV and G is WᵀW. For X = Wᵀ, B is HVᵀ and G is HHᵀ.
        """
        if self._update_rows is None:
            self._update_rows = _backend(X).RowUpdate(X, self._ratio)
        if parallel.is_threaded() and not self._ratio:
            return self._sweep_in_parts(X, B, G, restraint)
        return self._update(self._blocks, X, B, G, restraint)

    def _update(
        self,
        blocks: Iterable[slice],
        X: np.ndarray,
        B: np.ndarray,
        G: np.ndarray,
        restraint: Restraint,
    ) -> float:
        """Update these blocks of rows in turn, and return the change in the objective."""
        change = 0.0
        for rows in blocks:
            GX = product(G[rows], X)
            change += self._update_rows(rows, X[rows], B[rows], GX, G[rows, rows], *restraint)
        return change

    def _sweep_in_parts(
        self, X: np.ndarray, B: np.ndarray, G: np.ndarray, restraint: Restraint
    ) -> float:
        """Sweep a factor that has no sparseness, with its columns shared among threads.

        Only the floor links one column to another. So the parts are swept without it, and then
        the few rows that have fallen below it are updated again as a whole.
        """
        r, d = X.shape
        no_floor = restraint._replace(floor=0.0)

        def sweep_part(columns: slice) -> float:
            part = X[:, columns].copy()
            change = self._update(self._blocks, part, B[:, columns].copy(), G, no_floor)
            X[:, columns] = part
            return change

        widest = max(_CACHED_ENTRIES // r, 512)
        parts = parallel.parts(d, work=X.size * (r + _ENTRY_WORK), longest=widest)
        change = sum(parallel.each(sweep_part, parts))
        sizes = row_norms(X)[:, 0] * np.sqrt(G.diagonal())
        too_small = [slice(k, k + 1) for k in np.flatnonzero(sizes < restraint.floor)]
        return change + self._update(too_small, X, B, G, restraint)


class Sweeps:
    """A fit in progress. Each `step` is given its target, so the target may change between steps.

    Parameters
    ----------
    Wt, H : ndarray
        The start.
    update_basis, update_codes : callable
        Each updates its factor in place, and is called like `Descent.sweep`. `update_basis`
        returns the change in the objective.

    Attributes
    ----------
    Wt, H : ndarray
        The factors so far. The rows of Wt have unit norm.
    ahead : tuple of ndarray
        The extrapolated Wt and H, which the next sweep updates in place.
    error : float
        ‖V − WH‖² / ‖V‖² for the last target. A sweep that ends above it is undone.
    damping : float
        The damping of the next sweep.
    """

    def __init__(
        self,
        Wt: np.ndarray,
        H: np.ndarray,
        update_basis: Callable[[np.ndarray, np.ndarray, np.ndarray, Restraint], float],
        update_codes: Callable[[np.ndarray, np.ndarray, np.ndarray, Restraint], object],
    ) -> None:
        self.Wt, self.H = Wt, H
        self.error = 1.0
        self.damping = _DAMPING
        self._update_basis, self._update_codes = update_basis, update_codes
        self._restart()

    def step(self, V: Target, *, restart: bool = False) -> Iterate:
        """Sweep from the extrapolated factors, and keep the result unless the error rose.

        With `restart`, the sweep begins at the last iterate, and is kept whatever its error.
        """
        if restart:
            self._restart()
        relative_error = min(max(self.error, RESOLUTION**2), 1) ** 0.5
        mean_size = float(row_norms(self.H).mean())
        restraint = Restraint(self.damping, floor=_FLOOR * relative_error * mean_size)
        self.damping *= _DECAY

        error = float(self.sweep(V, restraint))
        if error > self.error and self._good_sweeps:
            self._restart()
        else:
            self.error = error
            self._accept()
        return Iterate(self.Wt.T, self.H, self.error)

    def sweep(self, V: Target, restraint: Restraint) -> float:
        """Update the factors `ahead` in place, and return their ‖V − WH‖² / ‖V‖².

        Nothing here reads a value back from a GPU, so all of the work is queued without waiting.
        """
        Wt, H = self.ahead
        WtW = product(Wt, Wt.T)
        self._update_codes(H, V.left(Wt), WtW, restraint)
        HVt, HHt = V.right(H), product(H, H.T)
        before = squared_error(V.total, Wt, HVt, HHt, WtW)
        return before + self._update_basis(Wt, HVt, HHt, restraint) / V.total

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Wt and H that the next sweep should end near.

        After a single good sweep, the extrapolation is not yet a better guess than the iterate.
        """
        return self.ahead if self._good_sweeps > 1 else (self.Wt, self.H)

    def _accept(self) -> None:
        """Make the swept factors the iterate, with unit rows in Wt, and extrapolate again."""
        self._good_sweeps += 1
        momentum = min(_MOMENTUM, self._good_sweeps / (self._good_sweeps + _MOMENTUM_DELAY))
        Wt, H = self.ahead
        norms = row_norms(Wt)[:, 0]
        _advance(self.Wt, Wt, 1 / norms, momentum)
        _advance(self.H, H, norms, momentum)

    def _restart(self) -> None:
        self.ahead = copy(self.Wt), copy(self.H)
        self._good_sweeps = 0


def _advance(X: np.ndarray, new: np.ndarray, scales: np.ndarray, momentum: float) -> None:
    """Move X to `new` with its rows scaled, and put `new` further on by `momentum` × that move."""
    advance = _backend(X).advance
    if not parallel.is_threaded():
        advance(X, new, scales, momentum)
        return
    parts = parallel.parts(len(X), work=X.size * _ENTRY_WORK)
    parallel.run(lambda rows: advance(X[rows], new[rows], scales[rows], momentum), parts)


def random_start(
    V: np.ndarray | Matrix, r: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wt and H with the absolute values of normal random numbers."""
    Wt, H = (np.abs(rng.standard_normal((r, d), dtype=np.float32)) for d in V.shape)
    return np.maximum(Wt, TINY), np.maximum(H, TINY)


def start(
    V: Matrix, r: int, rng: np.random.Generator, s_w: float | None, s_h: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a start that meets the constraints: Wt with unit rows, and a random H at V's scale.

    Each row of Wt is noise times the square of a training image. From noise alone, a fit is slow
    to learn how the images differ. From images alone, several components become the same part.
    """
    Wt, H = random_start(V, r, rng)
    chosen = np.resize(rng.permutation(V.shape[1]), r)
    Wt *= (to_numpy(V.images(chosen)) + _BLACK) ** 2
    Wt = Wt / row_norms(Wt) if s_w is None else project_rows(Wt, s_w)
    H = H if s_h is None else project_rows(H, s_h)
    H *= np.sqrt(V.total / inner(product(Wt, Wt.T), product(H, H.T)))
    return V.on_device(Wt), V.on_device(H)


def alternating(Wt: np.ndarray, H: np.ndarray, s_w: float | None, s_h: float | None) -> Sweeps:
    """Begin to sweep H and W in turn, as nmf and nmfsc do."""
    (r, n), m = Wt.shape, H.shape[1]
    basis = Descent(r, n, s_w, passes=2 if _LOPSIDED * n <= m else 1)
    codes = Descent(r, m, s_h, passes=2 if _LOPSIDED * m <= n else 1)
    return Sweeps(Wt, H, basis.sweep, codes.sweep)
