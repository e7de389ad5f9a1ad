"""When an iterative solver stops: on its progress or on a count, and never on the clock."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tasks.factorization.fit import Fit
from tasks.methods.parameters import Number

# Unset, each takes the solver's own value.
MAX_ITER = Number(1, 1_000_000_000, integer=True)
TOL = Number(0, 1)
WINDOW = 10
# Solvers cannot tell smaller errors apart, as they work them out from float32 Gram matrices.
RESOLUTION = 1e-3


class Iterate(NamedTuple):
    """Where a solver stands after an iteration. The arrays are valid until its next one."""

    W: np.ndarray
    H: np.ndarray
    squared_error: float  # ‖V − WH‖² / ‖V‖²
    objective: float | None = None  # What it minimises, if not that, and also relative to V.

    @property
    def error(self) -> float:
        """‖V − WH‖ / ‖V‖."""
        return math.sqrt(max(self.squared_error, 0))


Step = Iterate  # The old name, until every algorithm has the new one.


class Rule(NamedTuple):
    """Stop when `WINDOW` iterations move the relative error by under `tol`, or at `max_iter`.

    Where steps have an objective, its square root takes the error's place.
    """

    max_iter: int
    tol: float

    def run(self, steps: Iterator[Iterate], max_iter: int | None, tol: float | None) -> Fit:
        """Take `steps` until the rule is met. None stands for this rule's own value."""
        tol = self.tol if tol is None else tol
        errors, objective, watched = [], [], []
        for step in islice(steps, max_iter or self.max_iter):
            errors.append(step.error)
            if step.objective is not None:
                objective.append(step.objective)
            watched.append(math.sqrt(max(objective[-1], 0)) if objective else step.error)
            recent = watched[-1 - WINDOW :]
            span = max(recent) - max(min(recent), RESOLUTION)
            if converged := tol > 0 and len(errors) > WINDOW and span < tol:
                break
        return Fit(step.W, step.H, errors, converged, objective=objective)
