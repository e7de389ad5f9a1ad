"""The problem that nmf, nmfsc and modnmf pose, and its solution under the plain squared loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from tasks.factorization import coordinate, gradient
from tasks.factorization.arrays import to_numpy
from tasks.factorization.coordinate import Sweeps
from tasks.factorization.fit import Fit
from tasks.factorization.stopping import Iterate
from tasks.factorization.targets import Matrix, sketch, sketch_rank, tangent
from tasks.methods import catalogue

# A sketch was good enough if a sweep on V changes the error by less than both this share of the
# error and this amount. It has `_CHECKS` sweeps in which to show that.
_SHARE, _AMOUNT = 0.0025, 4e-4
_CHECKS = 2

_REUSE = 5  # Sweeps on each tangent approximation. With more, fits end at a higher error.
# Those sweeps must gain this many times as much as the first of them alone. Pictures give 1.5 to
# 3, and random sparse matrices 1.0 to 1.2.
_LEAST_GAIN = 1.3


@dataclass(frozen=True)
class NMFProblem:
    """Find the W, H ≥ 0 of least loss, with sparseness s_w in W's columns and s_h in H's rows.

    The fields are the arguments of the algorithm, as `factorize` describes them.
    """

    V: Matrix
    r: int
    rng: np.random.Generator
    mask: np.ndarray | None
    image_shape: tuple[int, ...] | None
    loss: catalogue.Step
    solver: str
    max_iter: int | None
    tol: float | None
    device: str | None = None  # `factorize` has already put V there.
    s_w: float | None = None
    s_h: float | None = None

    def sweeps(self, V: Matrix) -> Sweeps:
        """Begin a coordinate descent, from a start that suits V."""
        start = coordinate.start(V, self.r, self.rng, self.s_w, self.s_h)
        return coordinate.alternating(*start, self.s_w, self.s_h)

    def least_squares(self) -> Fit:
        """Minimise ‖V − WH‖², with every entry counted in full."""
        if self.solver != "coordinate":
            steps = gradient.nmfsc(self.V.whole(), self.r, self.rng, self.s_w, self.s_h)
            return gradient.RULE.run(steps, self.max_iter, self.tol)
        with self.V.threaded():
            return self.descend(self.sweeps(self.V), self.V)

    def descend(self, sweeps: Sweeps, V: Matrix) -> Fit:
        """Sweep until the stopping rule is met. If the user set that rule, every sweep reads V."""
        rank = sketch_rank(V.shape, self.r)
        if rank is not None and self.max_iter is None and self.tol is None:
            fit = self._descend_approximately(sweeps, V, rank)
        else:
            steps = map(sweeps.step, repeat(V))
            fit = coordinate.rule(self.r).run(steps, self.max_iter, self.tol)
        return Fit(to_numpy(fit.W), to_numpy(fit.H), fit.errors, fit.converged)

    def _descend_approximately(self, sweeps: Sweeps, V: Matrix, rank: int) -> Fit:
        """Fit a sketch of V, check on V whether that was enough, and refine the fit if not."""
        rule = coordinate.rule(self.r)
        rough = rule.run(map(sweeps.step, repeat(sketch(V, rank, self.rng))), None, None)
        errors = list(rough.errors)
        for number in range(_CHECKS):
            check = sweeps.step(V, restart=number == 0)
            errors.append(check.error)
            negligible = max(min(_SHARE * check.error, _AMOUNT), rule.tol)
            if abs(errors[-1] - errors[-2]) < negligible:
                return Fit(check.W, check.H, errors, rough.converged)
        refined = rule.run(_refining_steps(sweeps, V), None, None)
        return Fit(refined.W, refined.H, [*errors, *refined.errors], refined.converged)


def _refining_steps(sweeps: Sweeps, V: Matrix) -> Iterator[Iterate]:
    """Sweep on a `tangent` approximation of V, which is made anew after every few sweeps.

    On data that is far from low rank, only the first sweep on each approximation gains much. The
    remaining sweeps then read V itself.
    """
    while True:
        target = tangent(V, *sweeps.expected())
        before, gains = sweeps.error, []
        for _ in range(_REUSE):
            yield sweeps.step(target)
            gains.append(before - sweeps.error)
        if gains[-1] < _LEAST_GAIN * gains[0]:
            break
    yield from map(sweeps.step, repeat(V))
