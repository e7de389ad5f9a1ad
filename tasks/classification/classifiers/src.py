"""Sparse representation classification (Wright, Yang, Ganesh, Sastry and Ma, TPAMI 31, 2009)."""

from collections.abc import Callable

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.dictionary import Dictionary, ridge_inverse, unit_rows
from tasks.methods.declarations import classifier
from tasks.methods.parameters import Number
from tasks.projection.basis import product

ITERATIONS = 100
# These three set only how soon the iteration converges, and not what it converges to.
_X_STEP = 0.05  # The scale of the soft threshold of x.
_E_STEP = 0.15  # The scale of the soft threshold of e.
_RELAXATION = 1.7  # Each step is lengthened by this factor, which must be below 2.


@classifier("src", src_iterations=Number(1, 100_000, integer=True))
def src(
    train: Batch, rng: np.random.Generator, *, src_iterations: int | None
) -> Callable[[Batch], np.ndarray]:
    """Minimise ‖x‖₁ + ‖e‖₁ subject to y = Ax + e. The least ‖y − e − Aδ(x)‖ wins."""
    dictionary = train.once(Dictionary)
    solve = sparse_coder(dictionary.atoms, src_iterations or ITERATIONS)

    def scores(test: Batch) -> np.ndarray:
        X = solve(unit_rows(test.codes))
        repaired = product(X, dictionary.atoms)
        return -dictionary.residuals(repaired, dictionary.overlaps(repaired), X)

    return scores


def sparse_coder(atoms: np.ndarray, iterations: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that finds x for each unit row y, by Douglas-Rachford splitting (ADMM).

    Each iteration shrinks x and e, and projects them back onto y = Ax + e. That takes two products
    with the atoms, which all rows share. Their number is fixed, so no row depends on another.
    """
    m, r = atoms.shape
    e_step, x_step = _E_STEP / r**0.5, _X_STEP * min(r / m, 1) ** 0.5
    weight = e_step / x_step
    inverse = ridge_inverse(atoms if m <= r else atoms.T, weight).astype(np.float32)
    A = atoms.astype(np.float32)

    def project(P: np.ndarray, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the x that minimises ‖Ax − p‖² + weight ‖x − q‖², and Ax."""
        if m <= r:
            X = product(product(P, A.T) + weight * Q, inverse)
            return X, product(X, A)
        dual = product(P - product(Q, A), inverse)
        return Q + product(dual, A.T), P - weight * dual

    def solve(Y: np.ndarray) -> np.ndarray:
        Y = Y.astype(np.float32)
        E, Z = np.zeros_like(Y), np.zeros((len(Y), m), np.float32)
        for _ in range(iterations):
            e_cut, x_cut = E.clip(-e_step, e_step), Z.clip(-x_step, x_step)
            explained, sparse = Y - E + e_cut, Z - x_cut
            X, fitted = project(explained + e_cut, sparse - x_cut)
            E += _RELAXATION * (explained - fitted)
            Z += _RELAXATION * (X - sparse)
        return X

    return solve
