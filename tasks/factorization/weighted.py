"""Weighted fits on the coordinate solver, for the losses `masked` and `robust`.

With a trust T in each entry, a sweep on T ⊙ V + (1 − T) ⊙ WH lowers Σ T (V − WH)², and it keeps
whatever constraints a sweep keeps. So the solver is the same, and only its target moves.
"""

from collections.abc import Iterator
from itertools import count, repeat
from typing import Protocol

import numpy as np

from tasks.errors import InputError
from tasks.factorization import coordinate
from tasks.factorization.algebra import TINY, inner, orthonormal_rows
from tasks.factorization.completion import Completion, complete
from tasks.factorization.fit import Fit
from tasks.factorization.stopping import Step
from tasks.factorization.targets import LowRank, Matrix, Target
from tasks.factorization.trust import spatial
from tasks.methods.parameters import Choice

LOSS = Choice(("squared", "masked", "robust"))

_SETTLING = 4  # Sweeps before WH is a better fill than the first guess.
_ROUGH = 40  # Sweeps on the stand-in.
_ROUNDS, _GUIDED_ROUNDS = 8, 2  # Rounds that make it: without a completion, and with one.
_HELD, _RARELY = 0.2, 4  # Above this pull, one refill serves this many sweeps.


class Solver(Protocol):
    """A fit under way, as `coordinate.Sweeps` is."""

    def step(self, V: Target) -> Step: ...

    def expected(self) -> tuple[np.ndarray, np.ndarray]: ...

    def rescale(self, factor: float) -> None: ...


class Weighted:
    """V, with what is distrusted in it filled in. This is a `Target` that follows the fit.

    A distrusted entry is also drawn towards the completion's guess, with the weight that a second
    measurement would get: the fit's error variance over the guess's. That keeps W and H from
    swinging where nothing holds them, and it fades as a fit becomes exact.

    Attributes:
        trust: Pixels by images.
    """

    def __init__(self, Y: np.ndarray, completion: Completion) -> None:
        trust, self._guess, self._variance = completion
        self.trust = trust.T
        # A row or a column with nothing trusted has only the guess to go by.
        unseen = ~trust.any(axis=0) | ~trust.any(axis=1, keepdims=True)
        if unseen.any():
            Y, trust = np.where(unseen, self._guess, Y), np.maximum(trust, unseen)
            Y.flags.writeable = False  # As V is, so that one compiled kernel serves both.
        self._Y, self._weights = Y, trust
        self._count = float(trust.sum(dtype=np.float64))
        self._squares = max(inner(trust * Y, Y), TINY)
        self._filled = self._guess + trust * (Y - self._guess)
        self.total = max(inner(self._filled, self._filled), TINY)
        self._pull = 1.0 if self._variance else 0.0
        self._excess = (
            0.0  # By how much the filled matrix's squared error exceeds the weighted one.
        )

    def matrix(self) -> Matrix:
        """Return the filled matrix as it stands."""
        return Matrix(self._filled.T)

    def left(self, Wt: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._filled @ Wt.T).T)  # BLAS is quicker this way round.

    def right(self, H: np.ndarray) -> np.ndarray:
        return H @ self._filled

    def descend(
        self,
        solver: Solver,
        r: int,
        rng: np.random.Generator,
        max_iter: int | None,
        tol: float | None,
    ) -> Fit:
        """Sweep until the rule is met. Errors are the weighted ones, as the sweeps bound them.

        Early sweeps mostly turn W within its span. A stand-in of rank r serves for those, at a
        third of the cost.
        """
        rule = coordinate.rule(r)
        limit = max_iter or rule.max_iter
        rough = min(_ROUGH, 3 * limit // 4) if 3 * r <= min(self._Y.shape) else 0
        errors = []
        if rough >= _SETTLING:
            stand_in = self._stand_in(r, rng)
            errors = list(
                rule.run(map(self._sweep, repeat(solver), repeat(stand_in)), rough, tol).errors
            )
        fit = rule.run(self._steps(solver, len(errors)), limit - len(errors), tol)
        return Fit(fit.W, fit.H, [*errors, *fit.errors], fit.converged, self.trust)

    def _steps(self, solver: Solver, done: int) -> Iterator[Step]:
        """Refill and sweep in turn."""
        for number in count(done):
            # Where the guess holds the fill, it moves too slowly to need a pass every time.
            if number >= _SETTLING and number % (_RARELY if self._pull > _HELD else 1) == 0:
                before = self.total
                self._refill(*solver.expected())
                solver.rescale(before / self.total)
            yield self._sweep(solver, self)

    def _sweep(self, solver: Solver, target: Target) -> Step:
        step = solver.step(target)
        weighted = step.squared_error * target.total - self._excess
        return step._replace(squared_error=weighted / self._squares)

    def _stand_in(self, r: int, rng: np.random.Generator) -> LowRank:
        """Return a fit of rank r with no constraints, by alternating least squares and refills."""
        codes = orthonormal_rows(rng.standard_normal((r, len(self._Y)), np.float32))
        for number in range(_GUIDED_ROUNDS if self._variance else _ROUNDS):
            Bt = self.right(codes)
            gram = (Bt @ Bt.T).astype(np.float64)
            gram += (1e-7 * gram.trace() / r + TINY) * np.eye(len(gram))
            H = np.linalg.solve(gram, self.left(Bt)).astype(np.float32)
            codes = orthonormal_rows(H)
            if number:
                self._refill(Bt, H)
        return LowRank(self.right(codes), codes, self.total)

    def _refill(self, Wt: np.ndarray, H: np.ndarray) -> None:
        from tasks.factorization.refilling import refill

        np.matmul(H.T, Wt, out=self._filled)
        parts = self._filled, self._Y, self._weights, self._guess
        total, moved, error = refill(*parts, np.float32(self._pull))
        self.total, self._excess = max(total, TINY), moved - error
        if self._variance:
            self._pull = min(error / self._count / self._variance, 1)


def weigh(
    V: Matrix,
    r: int,
    loss: str,
    solver: str,
    mask: np.ndarray | None,
    image_shape: tuple[int, int] | None,
) -> Weighted | None:
    """Return the target for a loss, or None where every entry counts in full."""
    if loss == "squared" and mask is None:
        return None
    if solver != "coordinate":
        cause = "a mask" if loss == "squared" else f"loss {loss}"
        raise InputError(f"{cause} needs solver coordinate; {solver} weighs all entries alike")
    if loss != "robust" and (mask is None or not mask.any()):
        return None
    Y, shape = V.whole().T, spatial(image_shape)
    known = np.ones_like(Y) if mask is None else np.ascontiguousarray(~mask.T, np.float32)
    if loss != "robust" and shape is None:
        return Weighted(Y, Completion(known, _rank_one(Y, known), 0))
    completion = complete(Y, known, shape, r, robust=loss == "robust")
    return Weighted(Y, completion if shape else completion._replace(variance=0))


def _rank_one(Y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each pixel's mean times each image's brightness. What was never seen is average."""
    overall = Y.sum() / known.sum()
    means = (Y.sum(axis=0) + overall) / (known.sum(axis=0) + 1)
    return np.outer((Y.sum(axis=1) + overall) / (known @ means + overall), means)
