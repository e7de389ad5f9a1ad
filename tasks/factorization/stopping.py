"""When an iterative solver stops: on its progress or on a count, and never on the clock."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tasks.factorization.interface import Fit
from tasks.parameters import Number

MAX_ITER = Number(1, integer=True)
TOL = Number(0, 1)
WINDOW = 10


class Step(NamedTuple):
    """Where a solver stands after an iteration. The arrays are valid until its next one."""

    W: np.ndarray
    H: np.ndarray
    error: float


@dataclass(frozen=True)
class Rule:
    """A solver's default limits.

    It has converged once its last `WINDOW` iterations together lowered its least error by less than
    the share `tol` of that error. No test is made during the first `warm_up` iterations.
    """

    max_iter: int
    tol: float
    warm_up: int = 0

    def run(self, steps: Iterator[Step], max_iter: int | None, tol: float | None) -> Fit:
        """Take `steps` until they converge or reach the limit. None means this rule's own value."""
        tol = self.tol if tol is None else tol
        errors: list[float] = []
        least: list[float] = []
        converged = False
        while not converged and len(errors) < (max_iter or self.max_iter):
            W, H, error = next(steps)
            errors.append(error)
            least.append(min(error, least[-1]) if least else error)
            if tol > 0 and len(errors) > self.warm_up + WINDOW:
                converged = least[-1 - WINDOW] - least[-1] <= tol * least[-1]
        return Fit(W, H, errors, converged)
