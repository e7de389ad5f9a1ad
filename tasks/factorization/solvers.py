"""The problem that nmf, nmfsc and modnmf pose, and how it is solved under each loss."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, ClassVar

import numpy as np

from tasks.errors import InputError
from tasks.factorization import coordinate, gradient
from tasks.factorization.algebra import unit_codes
from tasks.factorization.fit import Fit
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.factorization.targets import Matrix, sketch, sketch_rank
from tasks.factorization.weighted import Reweighted
from tasks.methods import catalogue
from tasks.methods.declarations import LOSS, Loss
from tasks.methods.parameters import Choice

SETTINGS: dict[str, Any] = {
    "loss": LOSS,
    "solver": Choice(("coordinate", "gradient", "published")),
    "max_iter": MAX_ITER,
    "tol": TOL,
}

# A stand-in has served once a sweep on V itself moves the error by less than both of these: a
# share of the error, and an amount. It has this many sweeps in which to show it.
_SHARE, _AMOUNT, _CHECKS = 0.0025, 4e-4, 2


@dataclass(frozen=True)
class SolvedLoss(Loss):
    """A loss whose function takes the whole `Problem` and returns its `Fit`, not weights.

    One that `gives_trust` takes NaN for an unknown entry, and its fit always has a trust.
    """

    gives_trust: bool = False


@dataclass(frozen=True)
class Problem:
    """Find W, H ≥ 0 of least loss, with the sparseness s_w in W's columns and s_h in H's rows."""

    V: Matrix
    r: int
    rng: np.random.Generator
    mask: np.ndarray | None
    image_shape: tuple[int, ...] | None
    loss: catalogue.Step
    solver: str
    max_iter: int | None
    tol: float | None
    s_w: float | None = None
    s_h: float | None = None
    signed: ClassVar[bool] = False  # Whether H may be negative.

    def solve(self) -> Fit:
        """Return the fit, with rows of H of unit norm."""
        name = self.loss.method.name
        if self.solver != "coordinate" and (name != "squared" or self.mask is not None):
            cause = "a mask" if name == "squared" else f"loss {name}"
            raise InputError(f"{cause} needs solver coordinate; gradient weighs all entries alike")
        if isinstance(self.loss.method, SolvedLoss):
            fit = self.loss(self)
        else:
            fit = Reweighted(self).descend()
        W, H = unit_codes(fit.W, fit.H)
        return replace(fit, W=W, H=H)

    def sweeps(self, V: Matrix) -> coordinate.Sweeps:
        """Begin a coordinate descent, from a start that suits V."""
        start = coordinate.start(V, self.r, self.rng, self.s_w, self.s_h)
        return coordinate.alternating(*start, self.s_w, self.s_h)

    def least_squares(self) -> Fit:
        """Minimise ‖V − WH‖², with every entry counted in full."""
        if self.solver == "coordinate":
            return self.descend(self.sweeps(self.V), self.V)
        steps = gradient.nmfsc(self.V.whole(), self.r, self.rng, self.s_w, self.s_h)
        return gradient.RULE.run(steps, self.max_iter, self.tol)

    def descend(self, sweeps: coordinate.Sweeps, V: Matrix) -> Fit:
        """Sweep until the rule is met.

        Under the default rule, a large V is first replaced by a low-rank stand-in. Sweeps on V then
        show whether the stand-in left out anything of use, and if so they go on to the end.
        """
        rule, rank = coordinate.rule(self.r), sketch_rank(V.shape, self.r)
        if rank is None or self.max_iter is not None or self.tol is not None:
            return rule.run(map(sweeps.step, repeat(V)), self.max_iter, self.tol)
        rough = rule.run(map(sweeps.step, repeat(sketch(V, rank, self.rng))), None, None)
        errors = list(rough.errors)
        for number in range(_CHECKS):
            check = sweeps.step(V, restart=number == 0)
            errors.append(check.error)
            if abs(errors[-1] - errors[-2]) < max(min(_SHARE * check.error, _AMOUNT), rule.tol):
                return Fit(check.W, check.H, errors, rough.converged)
        exact = rule.run(map(sweeps.step, repeat(V)), None, None)
        return replace(exact, errors=[*errors, *exact.errors])
