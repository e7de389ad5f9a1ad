"""The squared loss: over all entries, over the known ones, or over those that look undamaged."""

from dataclasses import replace

import numpy as np

from tasks.factorization.completion import complete
from tasks.factorization.fit import Fit
from tasks.factorization.problem import NMFProblem
from tasks.factorization.solvers import SolvedLoss
from tasks.factorization.trust import Shape, spatial
from tasks.factorization.weighted import Weighted, rank_one


def _squared(problem: NMFProblem) -> Fit:
    """Minimise Σ (V − WH)² over the known entries."""
    if problem.mask is None:
        return problem.least_squares()
    Y, known, shape = _images(problem)
    if shape is None:
        return Weighted(Y, known, rank_one(Y, known), 0).descend(problem)
    found = complete(Y, known, shape, problem.r, robust=False)
    return Weighted(Y, known, found.guess, found.variance).descend(problem)


def _robust(problem: NMFProblem) -> Fit:
    """Minimise Σ T (V − WH)², where the trust T is the chance that an entry is undamaged."""
    Y, known, shape = _images(problem)
    found = complete(Y, known, shape, problem.r, robust=True)
    if found.like_damage:
        fit = _squared(problem)
        return replace(fit, objective=fit.errors, declined=True)
    variance = found.variance if shape else 0  # Without neighbours, the guess is only a start.
    fit = Weighted(Y, found.trust, found.guess, variance).descend(problem)
    return replace(fit, errors=(), objective=fit.errors)


def _images(problem: NMFProblem) -> tuple[np.ndarray, np.ndarray, Shape]:
    """Return the images as rows, 1 where they are known, and their shape if they have one."""
    Y, mask = problem.V.whole().T, problem.mask
    known = np.ones_like(Y) if mask is None else np.ascontiguousarray(~mask.T, np.float32)
    return Y, known, spatial(problem.image_shape)


squared = SolvedLoss("squared", _squared)
masked = SolvedLoss("masked", _squared, gives_trust=True)
robust = SolvedLoss("robust", _robust, gives_trust=True)
