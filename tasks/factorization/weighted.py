"""Weighted fits on the coordinate solver: under a fixed trust, or under a loss's changing weights.

With weights T from 0 to 1, a sweep on T ⊙ V + (1 − T) ⊙ WH lowers Σ T (V − WH)², and it keeps
whatever constraints a sweep keeps. So the solver is the same, and only its target moves. Images are
rows here.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, repeat
from typing import TYPE_CHECKING

import numpy as np

from tasks.errors import InputError
from tasks.factorization import coordinate
from tasks.factorization.algebra import TINY, inner, orthonormal_rows
from tasks.factorization.coordinate import Sweeps
from tasks.factorization.fit import Fit, blend
from tasks.factorization.stopping import Iterate
from tasks.factorization.targets import LowRank, Matrix, Target

if TYPE_CHECKING:
    from tasks.factorization.solvers import Problem

_SETTLING = 4  # Sweeps before WH is a better fill than the first guess.
_ROUGH = 40  # Sweeps on the stand-in.
_ROUNDS, _GUIDED_ROUNDS = 8, 2  # Rounds that make it: without a completion, and with one.
_HELD, _RARELY = 0.2, 4  # Above this pull, one refill serves this many sweeps.
_GROWTH = 1.03  # Of the cap on a loss's weights, in a round.


class Weighted:
    """V, with what is distrusted in it filled in. This is a `Target` that follows the fit.

    A distrusted entry is also drawn towards the `guess`, with the weight that a second
    measurement would get: the fit's error variance over the guess's. That keeps W and H from
    swinging where nothing holds them, and it fades as a fit becomes exact.
    """

    def __init__(
        self, Y: np.ndarray, trust: np.ndarray, guess: np.ndarray, variance: float
    ) -> None:
        self._trust, self._guess, self._variance = trust, guess, variance
        # A row or a column with nothing trusted has only the guess to go by.
        unseen = ~trust.any(axis=0) | ~trust.any(axis=1, keepdims=True)
        if unseen.any():
            Y, trust = np.where(unseen, self._guess, Y), np.maximum(trust, unseen)
            Y.flags.writeable = False  # As V is, so that one compiled kernel serves both.
        self._Y, self._weights = Y, trust
        self._count = float(trust.sum(dtype=np.float64))
        self._squares = max(inner(trust * Y, Y), TINY)
        self._filled = blend(Y, trust, guess)
        self.total = max(inner(self._filled, self._filled), TINY)
        self._pull = 1.0 if self._variance else 0.0
        self._excess = 0.0  # Of the filled matrix's squared error over the weighted one.

    def left(self, Wt: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._filled @ Wt.T).T)  # BLAS is quicker this way round.

    def right(self, H: np.ndarray) -> np.ndarray:
        return H @ self._filled

    def descend(self, problem: "Problem") -> Fit:
        """Sweep until the rule is met. Errors are the weighted ones, as the sweeps bound them.

        Early sweeps mostly turn W within its span. A stand-in of rank r serves for those, at a
        third of the cost.
        """
        r, rule, tol = problem.r, coordinate.rule(problem.r), problem.tol
        sweeps = problem.sweeps(Matrix(self._filled.T))
        limit = problem.max_iter or rule.max_iter
        rough = min(_ROUGH, 3 * limit // 4) if 3 * r <= min(self._Y.shape) else 0
        errors = []
        if rough >= _SETTLING:
            steps = map(self._sweep, repeat(sweeps), repeat(self._stand_in(r, problem.rng)))
            errors = list(rule.run(steps, rough, tol).errors)
        fit = rule.run(self._steps(sweeps, len(errors)), limit - len(errors), tol)
        return Fit(fit.W, fit.H, [*errors, *fit.errors], fit.converged, self._trust.T)

    def _steps(self, sweeps: Sweeps, done: int) -> Iterator[Iterate]:
        """Refill and sweep in turn."""
        for number in count(done):
            # Where the guess holds the fill, it moves too slowly to need a pass every time.
            if number >= _SETTLING and number % (_RARELY if self._pull > _HELD else 1) == 0:
                before = self.total
                self._refill(*sweeps.expected())
                sweeps.error *= before / self.total
            yield self._sweep(sweeps, self)

    def _sweep(self, sweeps: Sweeps, target: Target) -> Iterate:
        step = sweeps.step(target)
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
        from tasks.factorization.kernels import refill

        np.matmul(H.T, Wt, out=self._filled)
        parts = self._filled, self._Y, self._weights, self._guess
        total, moved, error = refill(*parts, np.float32(self._pull))
        self.total, self._excess = max(total, TINY), moved - error
        if self._variance:
            self._pull = min(error / self._count / self._variance, 1)


class Reweighted:
    """Iteratively reweighted least squares, for any loss that gives weights from residuals.

    A few huge weights, such as L1's, would leave the other entries no say in a sweep. So weights
    are capped at a typical one at first, and the cap rises until it cuts none. The first weights
    are for the median image, since a squared fit would already have learnt the outliers.
    """

    def __init__(self, problem: "Problem") -> None:
        self._problem, self._Y = problem, problem.V.whole().T
        self._errors: list[float] = []
        self._objective: list[float] = []
        self._hidden = self._donors = np.empty(0, int)
        if problem.mask is not None:
            # A loss sees known residuals of the same image there, so its scale is of those alone.
            hidden = problem.mask.T
            rows, columns = np.nonzero(hidden)
            picks = problem.rng.integers(np.maximum(np.sum(~hidden, axis=1), 1)[rows])
            donors = np.argsort(hidden, axis=1, kind="stable")[rows, picks]
            self._hidden, self._donors = (rows * hidden.shape[1] + i for i in (columns, donors))

    def descend(self) -> Fit:
        """Reweigh and sweep in turn, until the rule is met."""
        problem = self._problem
        fit = coordinate.rule(problem.r).run(self._steps(), problem.max_iter, problem.tol)
        return replace(fit, errors=self._errors[1:], objective=self._objective[1:])

    def _steps(self) -> Iterator[Iterate]:
        from tasks.factorization.kernels import refill

        Y, mask = self._Y, self._problem.mask
        guess = Y if mask is None else np.where(mask.T, rank_one(Y, ~mask.T), Y)
        fitted = np.tile(np.median(guess, axis=0) + 1e-6, (len(Y), 1)).astype(np.float32)
        filled = blend(Y, self._weigh(fitted, 1), fitted)
        target = Matrix(filled.T)  # It follows `filled`, which changes in place.
        sweeps = self._problem.sweeps(target)
        for _ in range(_SETTLING):
            sweeps.step(target)
        for number in count(1):
            step = sweeps.step(target)
            np.matmul(step.H.T, step.W.T, out=fitted)
            weights = self._weigh(fitted, _GROWTH ** min(number, 1000))
            Wt, H = sweeps.expected()
            np.matmul(H.T, Wt, out=filled)
            target.total = max(refill(filled, Y, weights, fitted, np.float32(0))[0], TINY)
            fitted -= filled
            sweeps.error = inner(fitted, fitted) / target.total
            yield step

    def _weigh(self, fitted: np.ndarray, cap: float) -> np.ndarray:
        """Note the error, and return weights up to 1, cut at `cap` times a typical one."""
        residuals = self._Y - fitted
        residuals.put(self._hidden, residuals.take(self._donors))
        weights = self._ask(residuals)
        residuals.put(self._hidden, 0)
        self._errors.append((inner(residuals, residuals) / self._problem.V.total) ** 0.5)
        pulls, most = weights * residuals, float(weights.max())
        cap = min(cap * inner(pulls, pulls) / (inner(pulls, residuals) or 1), most) or most
        capped = np.divide(np.minimum(weights, cap, out=pulls), cap, out=residuals)
        capped.put(self._hidden, 0)
        return capped

    def _ask(self, residuals: np.ndarray) -> np.ndarray:
        """Ask the loss, in V's own units, and check its answer: a plugin may return anything."""
        loss, exponent = self._problem.loss, self._problem.V.exponent
        precision = np.float32 if abs(exponent) < 20 else np.float64  # Squares must not overflow.
        weights = loss(np.ldexp(residuals.T, exponent, dtype=precision))
        try:
            if isinstance(weights, tuple):
                self._objective.append(float(weights[1]))
                weights = weights[0]
            weights = np.broadcast_to(np.asarray(weights, precision), residuals.T.shape).T
        except (TypeError, ValueError, IndexError):
            raise InputError(f"{loss.method.title} must return a weight for each entry") from None
        if not 0 <= weights.min() <= weights.max() < np.inf or not weights.any():
            raise InputError(
                f"{loss.method.title} must give finite weights of 0 or more, and not all 0; "
                "its residuals are in V's own units, and may be exactly 0"
            )
        return weights


def rank_one(Y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each pixel's mean times each image's brightness. What was never seen is average."""
    overall = Y.sum() / known.sum()
    means = (Y.sum(axis=0) + overall) / (known.sum(axis=0) + 1)
    return np.outer((Y.sum(axis=1) + overall) / (known @ means + overall), means)
