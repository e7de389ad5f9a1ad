"""When an iterative solver stops: on its progress or on a count, and never on the clock."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tasks.factorization.fit import Fit
from tasks.methods.parameters import Number

# The parameters `max_iter` and `tol`. If one is left unset, the solver's own `Rule` gives it.
MAX_ITER = Number(1, 1_000_000_000, integer=True)
TOL = Number(0, 1)

WINDOW = 10
"""Progress is measured over this many iterations, because a single one may stall by chance."""

RESOLUTION = 1e-3
"""Smaller errors count as equal. Solvers compute them from float32 Gram matrices, which is too
coarse to tell them apart."""


class Iterate(NamedTuple):
    """The state of a solver after an iteration. Its next iteration may overwrite the arrays."""

    W: np.ndarray
    H: np.ndarray
    squared_error: float  # ‖V − WH‖² / ‖V‖²
    objective: float | None = None  # What the solver minimises, if not that. Also relative to V.

    @property
    def error(self) -> float:
        """‖V − WH‖ / ‖V‖."""
        return math.sqrt(max(self.squared_error, 0))


class Rule(NamedTuple):
    """Stop when `WINDOW` iterations change the relative error by less than `tol`, or at `max_iter`.

    If the solver has an objective, its square root is watched in place of the error. No fit counts
    as converged during its first `min_iter` iterations.
    """

    max_iter: int
    tol: float
    min_iter: int = WINDOW

    def run(self, steps: Iterator[Iterate], max_iter: int | None, tol: float | None) -> Fit:
        """Take `steps` until the rule is met. A limit of None stands for this rule's own."""
        tol = self.tol if tol is None else tol
        errors, objective, watched = [], [], []
        for step in islice(steps, max_iter or self.max_iter):
            errors.append(step.error)
            if step.objective is None:
                watched.append(step.error)
            else:
                objective.append(step.objective)
                watched.append(math.sqrt(max(step.objective, 0)))
            recent = watched[-1 - WINDOW :]
            change = max(recent) - max(min(recent), RESOLUTION)
            converged = tol > 0 and len(errors) > self.min_iter and change < tol
            if converged:
                break
        return Fit(step.W, step.H, errors, converged, objective=objective)
