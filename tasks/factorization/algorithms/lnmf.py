"""Local NMF (Li, Hou, Zhang and Cheng, CVPR 2001)."""

from collections.abc import Iterator

import numpy as np

from tasks.factorization.algebra import TINY, inner, multiply
from tasks.factorization.divergence import basis_numerator, code_numerator
from tasks.factorization.fit import Fit
from tasks.factorization.initial import image_start
from tasks.factorization.stopping import MAX_ITER, TOL, Rule, Step
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm

RULE = Rule(max_iter=500, tol=1e-5)


@algorithm("lnmf", scale_in="H", max_iter=MAX_ITER, tol=TOL)
def lnmf(
    V: np.ndarray, r: int, rng: np.random.Generator, *, max_iter: int | None, tol: float | None
) -> Fit:
    """Find localised parts: non-negative columns of W that each sum to 1."""
    return RULE.run(steps(V, *image_start(Matrix(V), r, rng)), max_iter, tol)


def steps(V: np.ndarray, Wt: np.ndarray, H: np.ndarray) -> Iterator[Step]:
    """H ← √(H ⊙ Wᵀ(V/WH)); W ← W ⊙ ((V/WH)Hᵀ) / row sums of H; columns of W sum to 1.

    The square root loses V's scale, so each step reports H times the one number that fits V best.
    """
    total = inner(V, V)
    numerator, _, _ = code_numerator(V, Wt, H)
    while True:
        H = np.maximum(np.sqrt(H * numerator), TINY)
        Wt = multiply(Wt, basis_numerator(V, Wt, H), H.sum(axis=1, keepdims=True))
        Wt /= Wt.sum(axis=1, keepdims=True)
        numerator, overlap, squares = code_numerator(V, Wt, H)
        yield Step(Wt.T, H * (overlap / squares), 1 - overlap**2 / (squares * total))
