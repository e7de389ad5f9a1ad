"""Weighted fits on the coordinate solver, for the losses `masked` and `robust`.

With a trust T in each entry, a sweep on T ⊙ V + (1 − T) ⊙ WH lowers Σ T (V − WH)², and it keeps
whatever constraints a sweep keeps. So the solver is the same, and only its target moves.
"""

from collections.abc import Iterator
from itertools import count
from typing import Protocol

import numpy as np

from tasks.errors import InputError
from tasks.factorization.algebra import TINY, inner
from tasks.factorization.completion import Completion, complete
from tasks.factorization.stopping import Step
from tasks.factorization.targets import Matrix, Target
from tasks.methods.parameters import Choice

LOSS = Choice(("squared", "masked", "robust"))

_SETTLING = 4  # Sweeps before WH is a better fill than the first guess.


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
        unseen = ~trust.any(axis=0) | ~trust.any(axis=1)[:, None]
        if unseen.any():
            Y, trust = np.where(unseen, self._guess, Y), np.maximum(trust, unseen)
            Y.flags.writeable = False  # As V is, so that one compiled kernel serves both.
        self._Y, self._weights = Y, trust
        self._count = float(trust.sum(dtype=np.float64))
        self._squares = max(inner(trust * Y, Y), TINY)
        self._filled = self._guess + trust * (Y - self._guess)
        self.total = max(inner(self._filled, self._filled), TINY)

    def matrix(self) -> Matrix:
        """Return the filled matrix as it stands."""
        return Matrix(self._filled.T)

    def left(self, Wt: np.ndarray) -> np.ndarray:
        return Wt @ self._filled.T

    def right(self, H: np.ndarray) -> np.ndarray:
        return H @ self._filled

    def steps(self, solver: Solver) -> Iterator[Step]:
        """Refill and sweep in turn. Errors are Σ T (V − WH)² / Σ T V², as the sweeps bound it."""
        from tasks.factorization.refilling import refill

        pull, excess = 1.0, 0.0
        for number in count():
            if number >= _SETTLING:
                Wt, H = solver.expected()
                np.matmul(H.T, Wt, out=self._filled)
                parts = self._filled, self._Y, self._weights, self._guess
                total, moved, error = refill(*parts, np.float32(pull if self._variance else 0))
                solver.rescale(self.total / max(total, TINY))
                self.total, excess = max(total, TINY), moved - error
                pull = min(error / self._count / (self._variance + TINY), 1)
            step = solver.step(self)
            yield step._replace(
                squared_error=(step.squared_error * self.total - excess) / self._squares
            )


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
    Y = V.whole().T
    known = np.ones_like(Y) if mask is None else np.ascontiguousarray(~mask.T, np.float32)
    if loss != "robust" and image_shape is None:
        return Weighted(Y, Completion(known, _rank_one(Y, known), 0))
    completion = complete(Y, known, image_shape, r, robust=loss == "robust")
    return Weighted(Y, completion if image_shape else completion._replace(variance=0))


def _rank_one(Y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each pixel's mean times each image's brightness. What was never seen is average."""
    overall = Y.sum() / known.sum()
    means = (Y.sum(axis=0) + overall) / (known.sum(axis=0) + 1)
    return np.outer((Y.sum(axis=1) + overall) / (known @ means + overall), means)
