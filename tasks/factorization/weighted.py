"""Fits in which each entry of V has a weight: a fixed trust, or the changing weights of a loss.

With weights T from 0 to 1, a sweep on T ⊙ V + (1 − T) ⊙ WH lowers Σ T (V − WH)². So the coordinate
solver serves unchanged, with all of its constraints. Only its target is *refilled* from the latest
WH between sweeps. In this file, Y is Vᵀ, which has an image in each row.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, repeat

import numpy as np

from tasks.errors import InputError
from tasks.factorization import coordinate
from tasks.factorization.algebra import TINY, inner, orthonormal_rows
from tasks.factorization.coordinate import Sweeps
from tasks.factorization.fit import Fit, blend
from tasks.factorization.problem import NMFProblem
from tasks.factorization.stopping import Iterate
from tasks.factorization.targets import LowRank, Matrix, Target

_SETTLING = 4  # Sweeps before WH is a better fill than the first guess.
_ROUGH_SWEEPS = 40  # Sweeps on the low-rank approximation, at most.
_ROUGH_SHARE = 0.75  # They take at most this share of `max_iter`.
_ROUGH_SAVING = 3  # The approximation is used if r is this many times below both sides of V.
_ROUNDS, _GUIDED_ROUNDS = 8, 2  # Rounds that make the approximation, without and with a good guess.
_RIDGE = 1e-7  # Relative to the mean eigenvalue, in those rounds. It is float32's precision.
# Above this pull the fill hardly moves, so it is renewed only once in this many sweeps.
_STRONG_PULL, _SWEEPS_PER_REFILL = 0.2, 4
# The cap on a loss's weights grows by this factor in each sweep, until it is far above any weight.
_GROWTH, _GROWING_SWEEPS = 1.03, 1000
_ABOVE_ZERO = 1e-6  # It is added to the median image, which may be all zero.
_FLOAT32_EXPONENT = 20  # If V's scale is beyond 2 to this power, a loss's squares need float64.


class Weighted:
    """A `Target` for a fit under a fixed trust: V, with its distrusted entries filled in.

    Parameters
    ----------
    Y, trust : ndarray
        The images, and the weight of each of their entries.
    guess : ndarray
        A guess at the true value of every entry. It is the first fill.
    variance : float
        The variance of the guess's error, or 0 if the guess should serve only as a start. Later
        fills are WH, pulled towards the guess by the fit's error variance over this one. That keeps
        W and H steady where no data holds them, and the pull fades as a fit becomes exact.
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
        self._excess = 0.0  # The filled matrix's squared error, less the weighted squared error.

    def left(self, Wt: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._filled @ Wt.T).T)  # BLAS is quicker this way round.

    def right(self, H: np.ndarray) -> np.ndarray:
        return H @ self._filled

    def descend(self, problem: NMFProblem) -> Fit:
        """Sweep until the stopping rule is met. The errors are bounds on the weighted error.

        Early sweeps mostly turn W within its span. So they fit an approximation of rank r, at a
        third of the cost.
        """
        r, rule, tol = problem.r, coordinate.rule(problem.r), problem.tol
        sweeps = problem.sweeps(Matrix(self._filled.T))
        limit = problem.max_iter or rule.max_iter
        rough = min(_ROUGH_SWEEPS, int(_ROUGH_SHARE * limit))
        errors = []
        if rough >= _SETTLING and _ROUGH_SAVING * r <= min(self._Y.shape):
            steps = map(self._sweep, repeat(sweeps), repeat(self._approximation(r, problem.rng)))
            errors = list(rule.run(steps, rough, tol).errors)
        fit = rule.run(self._steps(sweeps, len(errors)), limit - len(errors), tol)
        return Fit(fit.W, fit.H, [*errors, *fit.errors], fit.converged, self._trust.T)

    def _steps(self, sweeps: Sweeps, done: int) -> Iterator[Iterate]:
        """Refill and sweep in turn."""
        for number in count(done):
            period = _SWEEPS_PER_REFILL if self._pull > _STRONG_PULL else 1
            if number >= _SETTLING and number % period == 0:
                before = self.total
                self._refill(*sweeps.expected())
                sweeps.error *= before / self.total
            yield self._sweep(sweeps, self)

    def _sweep(self, sweeps: Sweeps, target: Target) -> Iterate:
        step = sweeps.step(target)
        weighted = step.squared_error * target.total - self._excess
        return step._replace(squared_error=weighted / self._squares)

    def _approximation(self, r: int, rng: np.random.Generator) -> LowRank:
        """Return a fit of rank r with no constraints, by alternating least squares and refills."""
        codes = orthonormal_rows(rng.standard_normal((r, len(self._Y)), np.float32))
        for number in range(_GUIDED_ROUNDS if self._variance else _ROUNDS):
            Bt = self.right(codes)
            gram = (Bt @ Bt.T).astype(np.float64)
            gram += (_RIDGE * gram.trace() / r + TINY) * np.eye(len(gram))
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

    Under a few huge weights, such as those of L1, a sweep would ignore all other entries. So the
    weights are first capped at a typical one, and the cap then rises until it cuts none. The first
    weights come from the median image, because a squared fit would already have learnt the
    outliers.
    """

    def __init__(self, problem: NMFProblem) -> None:
        self._problem, self._Y = problem, problem.V.whole().T
        self._errors: list[float] = []
        self._objective: list[float] = []
        self._hidden = self._donors = np.empty(0, int)
        if problem.mask is not None:
            # A loss must estimate its scale from known entries alone. So in place of each unknown
            # residual, it is shown a random known one of the same image, which is the donor.
            hidden = problem.mask.T
            rows, columns = np.nonzero(hidden)
            known_counts = np.maximum(np.sum(~hidden, axis=1), 1)
            known_first = np.argsort(hidden, axis=1, kind="stable")
            donors = known_first[rows, problem.rng.integers(known_counts[rows])]
            self._hidden = np.ravel_multi_index((rows, columns), hidden.shape)
            self._donors = np.ravel_multi_index((rows, donors), hidden.shape)

    def descend(self) -> Fit:
        """Reweigh and sweep in turn, until the rule is met."""
        problem = self._problem
        fit = coordinate.rule(problem.r).run(self._steps(), problem.max_iter, problem.tol)
        return replace(fit, errors=self._errors[1:], objective=self._objective[1:])

    def _steps(self) -> Iterator[Iterate]:
        from tasks.factorization.kernels import refill

        Y, mask = self._Y, self._problem.mask
        guess = Y if mask is None else np.where(mask.T, rank_one(Y, ~mask.T), Y)
        fitted = np.tile(np.median(guess, axis=0) + _ABOVE_ZERO, (len(Y), 1)).astype(np.float32)
        filled = blend(Y, self._weigh(fitted, 1), fitted)
        target = Matrix(filled.T)  # It follows `filled`, which changes in place.
        sweeps = self._problem.sweeps(target)
        for _ in range(_SETTLING):
            sweeps.step(target)
        for number in count(1):
            step = sweeps.step(target)
            np.matmul(step.H.T, step.W.T, out=fitted)
            weights = self._weigh(fitted, _GROWTH ** min(number, _GROWING_SWEEPS))
            Wt, H = sweeps.expected()
            np.matmul(H.T, Wt, out=filled)
            total, _, _ = refill(filled, Y, weights, fitted, np.float32(0))
            target.total = max(total, TINY)
            fitted -= filled
            sweeps.error = inner(fitted, fitted) / target.total
            yield step

    def _weigh(self, fitted: np.ndarray, cap: float) -> np.ndarray:
        """Record the error, and return weights from 0 to 1, cut at `cap` times a typical one."""
        residuals = self._Y - fitted
        residuals.put(self._hidden, residuals.take(self._donors))
        weights = self._ask(residuals)
        residuals.put(self._hidden, 0)
        self._errors.append((inner(residuals, residuals) / self._problem.V.total) ** 0.5)
        pulls, most = weights * residuals, float(weights.max())
        # The typical weight is the mean of the weights, each counted by its share of the loss.
        weighted_error = inner(pulls, residuals) or 1
        cap = min(cap * inner(pulls, pulls) / weighted_error, most)
        cap = cap or most  # The fit may be exact.
        capped = np.divide(np.minimum(weights, cap, out=pulls), cap, out=residuals)
        capped.put(self._hidden, 0)
        return capped

    def _ask(self, residuals: np.ndarray) -> np.ndarray:
        """Ask the loss, in V's own units, and check its answer: a plugin may return anything."""
        loss, exponent = self._problem.loss, self._problem.V.exponent
        precision = np.float32 if abs(exponent) < _FLOAT32_EXPONENT else np.float64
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
    """Guess each entry of Y as its pixel's mean times its image's brightness.

    Each mean counts the overall mean as one more entry, so a pixel that is never known gets that.
    """
    overall = Y.sum() / known.sum()
    means = (Y.sum(axis=0) + overall) / (known.sum(axis=0) + 1)
    brightness = (Y.sum(axis=1) + overall) / (known @ means + overall)
    return np.outer(brightness, means)
