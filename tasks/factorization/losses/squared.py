"""The squared loss: over all entries, over the known ones, or over those that look sound."""

from dataclasses import replace

import numpy as np

from tasks.factorization.completion import complete
from tasks.factorization.fit import Fit
from tasks.factorization.solvers import Problem, SolvedLoss
from tasks.factorization.trust import Shape, spatial
from tasks.factorization.weighted import Weighted, rank_one


def _squared(problem: Problem) -> Fit:
    """Minimise Σ (V − WH)² over the known entries."""
    if problem.mask is None:
        return problem.least_squares()
    Y, known, shape = _images(problem)
    if shape is None:
        return Weighted(Y, known, rank_one(Y, known), 0).descend(problem)
    found = complete(Y, known, shape, problem.r, robust=False)
    return Weighted(Y, known, found.guess, found.variance).descend(problem)


def _robust(problem: Problem) -> Fit:
    """Minimise Σ T (V − WH)², where the trust T is the chance that an entry is sound."""
    Y, known, shape = _images(problem)
    found = complete(Y, known, shape, problem.r, robust=True)
    if found.like_damage:
        fit = _squared(problem)
        return replace(fit, objective=fit.errors, declined=True)
    fit = Weighted(Y, found.trust, found.guess, found.variance if shape else 0).descend(problem)
    return replace(fit, errors=(), objective=fit.errors)


def _images(problem: Problem) -> tuple[np.ndarray, np.ndarray, Shape]:
    """Return the images as rows, 1 where they are known, and their shape if they have one."""
    Y, mask = problem.V.whole().T, problem.mask
    known = np.ones_like(Y) if mask is None else np.ascontiguousarray(~mask.T, np.float32)
    return Y, known, spatial(problem.image_shape)


squared = SolvedLoss("squared", _squared)
masked = SolvedLoss("masked", _squared, gives_trust=True)
robust = SolvedLoss("robust", _robust, gives_trust=True)
