"""The default solvers: exact block coordinate descent, one column of W or row of H at a time.

Plain descent lets the first components take everything and leaves others dead. So the basis starts
from training images, early sweeps are damped by a proximal term, and no component may shrink below
a floor. Between sweeps the factors are extrapolated, with a restart whenever the error rises (Ang
and Gillis, Neural Computation 31, 2019).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tasks.factorization import algebra
from tasks.factorization.algebra import TINY, inner, row_norms
from tasks.factorization.sparseness import norm_ratio, project_rows
from tasks.factorization.stopping import Iterate, Rule
from tasks.factorization.targets import Matrix, Target

_BLOCK = 32
_DAMPING, _DECAY = 3.0, 0.8
_FLOOR = 0.25  # Times the relative error and the mean size of a component.
_MOMENTUM = 0.9


def rule(r: int) -> Rule:
    """Return the default limits. Above r = 50, sweeps cost more and must buy more."""
    return Rule(max_iter=500, tol=1e-4 * min(max(r / 50, 1) ** 1.5, 10))


class Restraint(NamedTuple):
    """What holds one sweep back: the weight of the proximal term, and a component's least size."""

    damping: float
    floor: float


class Descent:
    """Coordinate descent on r rows of d entries, which keep the sparseness s if it is set."""

    def __init__(self, r: int, d: int, s: float | None, passes: int = 1) -> None:
        self.ratio = 0.0 if s is None else norm_ratio(d, s)
        self.thresholds = np.zeros(r)
        self.passes = passes

    def sweep(self, X: np.ndarray, B: np.ndarray, G: np.ndarray, restraint: Restraint) -> float:
        """Lower ⟨G, XXᵀ⟩ − 2⟨X, B⟩ in place, and return its change.

        Taking rows in blocks leaves most of the work to matrix products.
        """
        from tasks.factorization.kernels import descend

        change = 0.0
        for first in [*range(0, len(X), _BLOCK)] * self.passes:
            rows = slice(first, first + _BLOCK)
            products = B[rows], G[rows] @ X, G[rows, rows].copy()
            change += descend(X[rows], *products, *restraint, self.ratio, self.thresholds[rows])
        return change


class Sweeps:
    """A fit under way. Each `step` names its target, which may therefore change between steps.

    Attributes:
        Wt: The basis so far, with unit rows.
        H: Its codes.
        ahead: The extrapolated Wt and H, which the next sweep updates in place.
        error: ‖V − WH‖² / ‖V‖² for the last target. A sweep that ends above it is taken back.
        damping: The weight of the next sweep's proximal term.
    """

    def __init__(
        self,
        Wt: np.ndarray,
        H: np.ndarray,
        update_basis: Callable[[np.ndarray, np.ndarray, np.ndarray, Restraint], float],
        update_codes: Callable[[np.ndarray, np.ndarray, np.ndarray, Restraint], object],
    ) -> None:
        self.Wt, self.H, self.error, self.damping = Wt, H, 1.0, _DAMPING
        self._update_basis, self._update_codes = update_basis, update_codes
        self._streak = 0
        self._restart()

    def step(self, V: Target, *, restart: bool = False) -> Iterate:
        """Update H, then W, from a point beyond the last iterate.

        With `restart`, the sweep begins at that iterate, and stands whatever its error.
        """
        from tasks.factorization.kernels import advance

        if restart:
            self._restart()
        Wt, H = self.ahead
        floor = _FLOOR * min(max(self.error, 1e-6), 1) ** 0.5 * float(row_norms(self.H).mean())
        restraint = Restraint(self.damping, floor)
        self.damping *= _DECAY

        WtW = Wt @ Wt.T
        self._update_codes(H, V.left(Wt), WtW, restraint)
        HVt, HHt = V.right(H), H @ H.T
        error = algebra.squared_error(V.total, Wt, HVt, HHt, WtW)
        error += self._update_basis(Wt, HVt, HHt, restraint) / V.total

        if error > self.error and self._streak:
            self._restart()
        else:
            self.error, self._streak = error, self._streak + 1
            momentum = min(_MOMENTUM, self._streak / (self._streak + 3))
            norms = row_norms(Wt)[:, 0]
            advance(self.Wt, Wt, 1 / norms, momentum)
            advance(self.H, H, norms, momentum)
        return Iterate(self.Wt.T, self.H, self.error)

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Wt and H that the next sweep should end near. One move is no trend."""
        return self.ahead if self._streak > 1 else (self.Wt, self.H)

    def _restart(self) -> None:
        self.ahead, self._streak = (self.Wt.copy(), self.H.copy()), 0


def random_start(
    V: np.ndarray | Matrix, r: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wt and H with |normal| entries."""
    Wt, H = (np.abs(rng.standard_normal((r, d), dtype=np.float32)) for d in V.shape)
    return np.maximum(Wt, TINY), np.maximum(H, TINY)


def image_start(V: Matrix, r: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return `random_start`, with each row of Wt shaded by the square of a training image.

    Noise alone is nearly blind to how images differ, and is slow to leave rank 1. Images alone are
    so alike that several components settle on the same part.
    """
    Wt, H = random_start(V, r, rng)
    Wt *= (V.images(np.resize(rng.permutation(V.shape[1]), r)) + 0.05) ** 2
    return Wt, H


def start(
    V: Matrix, r: int, rng: np.random.Generator, s_w: float | None, s_h: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a feasible Wt with unit rows, and a feasible random H at V's scale."""
    Wt, H = image_start(V, r, rng)
    Wt = Wt / row_norms(Wt) if s_w is None else project_rows(Wt, s_w)
    H = H if s_h is None else project_rows(H, s_h)
    H *= np.sqrt(V.total / inner(Wt @ Wt.T, H @ H.T))
    return Wt, H


def alternating(Wt: np.ndarray, H: np.ndarray, s_w: float | None, s_h: float | None) -> Sweeps:
    """Begin to alternate sweeps over H and W, as nmf and nmfsc do."""
    (r, n), m = Wt.shape, H.shape[1]
    # A second pass over much the smaller factor costs little beside the products with V.
    basis = Descent(r, n, s_w, 2 if 4 * n <= m else 1)
    codes = Descent(r, m, s_h, 2 if 4 * m <= n else 1)
    return Sweeps(Wt, H, basis.sweep, codes.sweep)
