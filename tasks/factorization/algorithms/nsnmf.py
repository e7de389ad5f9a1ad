"""Non-smooth NMF (Pascual-Montano, Carazo, Kochi, Lehmann and Pascual-Marqui, TPAMI 28, 2006)."""

from collections.abc import Iterator

import numpy as np

from tasks.factorization.algebra import inner, multiply, unit_codes
from tasks.factorization.divergence import basis_numerator, code_numerator
from tasks.factorization.fit import Fit
from tasks.factorization.initial import image_start
from tasks.factorization.stopping import MAX_ITER, TOL, Rule, Step
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm
from tasks.methods.parameters import Number

RULE = Rule(max_iter=500, tol=1e-4)


@algorithm("nsnmf", theta=Number(0, 1, default=0.5), max_iter=MAX_ITER, tol=TOL)
def nsnmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    theta: float,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Fit V ≈ WSH, where S = (1 − θ)I + (θ/r)11ᵀ smooths, so that W and H must be sparse.

    The basis is W, and the codes are SH.
    """
    fit = RULE.run(steps(V, *image_start(Matrix(V), r, rng), theta), max_iter, tol)
    return Fit(*unit_codes(fit.W, fit.H), fit.errors, fit.converged)


def steps(V: np.ndarray, Wt: np.ndarray, H: np.ndarray, theta: float) -> Iterator[Step]:
    """Take Lee and Seung's divergence step for H against WS, then for W against SH.

    W's columns are then scaled to sum to 1, so each step reports SH at the scale that fits V best.
    """

    def smooth(X: np.ndarray) -> np.ndarray:
        return (1 - theta) * X + theta * X.mean(axis=0)

    total = inner(V, V)
    numerator, _, _ = code_numerator(V, Wt, smooth(H))
    while True:
        H = multiply(H, smooth(numerator), smooth(Wt.sum(axis=1, keepdims=True)))
        SH = smooth(H)
        Wt = multiply(Wt, basis_numerator(V, Wt, SH), SH.sum(axis=1, keepdims=True))
        Wt /= Wt.sum(axis=1, keepdims=True)
        numerator, overlap, squares = code_numerator(V, Wt, SH)
        yield Step(Wt.T, SH * (overlap / squares), 1 - overlap**2 / (squares * total))
