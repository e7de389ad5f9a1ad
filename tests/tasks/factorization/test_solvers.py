from itertools import islice

import numpy as np
import pytest

from tasks import factorize
from tasks.factorization import coordinate, gradient
from tasks.factorization.coordinate import random_start
from tasks.factorization.sparseness import project, sparseness
from tasks.factorization.stopping import Iterate, Rule

RNG = np.random.default_rng(0)
V = RNG.random((40, 8)) ** 3 @ RNG.random((8, 90)) ** 3 + 0.05 * RNG.random((40, 90))
V /= V.max()
SOLVERS = pytest.mark.parametrize("solver", ["coordinate", "gradient"])


@pytest.mark.parametrize("s", [None, 0.2, 0.8])
def test_a_sweep_in_blocks_solves_for_each_row_in_turn(s):
    rng = np.random.default_rng(1)
    W, H = rng.random((40, 37)) ** 4, rng.random((37, 90)) / 40
    X, B, G = (matrix.astype(np.float32) for matrix in (H, W.T @ V, W.T @ W))
    change = coordinate.Descent(37, 90, s).sweep(X, B, G, coordinate.Restraint(2.0, 1e-6))

    before = np.sum((V - W @ H) ** 2)
    for k, w in enumerate(W.T):
        c = H[k] + w @ (V - W @ H) / (3 * w @ w)
        H[k] = np.maximum(c, 0) if s is None else (u := project(c, s, 1)) * max(u @ c, 0)
    np.testing.assert_allclose(X, H, atol=1e-5)
    assert change == pytest.approx(np.sum((V - W @ H) ** 2) - before, rel=1e-3)


def published(name, r, s_w, s_h, iterations):
    """The published algorithm in float64, with every error taken from V − WH itself."""
    Wt, H = (X.astype(float) for X in random_start(V, r, np.random.default_rng(0)))
    H /= np.linalg.norm(H, axis=1, keepdims=True)
    W = (Wt if s_w is None else np.array([project(w, s_w, 1) for w in Wt])).T
    H = H if s_h is None else np.array([project(h, s_h, 1) for h in H])
    sizes = {"W": 1.0, "H": 1.0}

    def descend(factor, X, Y, target, s, norm):
        while True:
            moved = X - sizes[factor] * Y @ (Y.T @ X - target)
            trial = np.maximum(moved, 0) if s is None else [project(x, s, norm) for x in moved]
            if np.linalg.norm(target - Y.T @ trial) <= np.linalg.norm(target - Y.T @ X):
                sizes[factor] *= 1.2
                return np.array(trial)
            sizes[factor] /= 2

    for _ in range(iterations):
        if s_h is None:
            H = np.linalg.pinv(W) @ V if name == "modnmf" else H * (W.T @ V) / (W.T @ W @ H)
            norms = np.linalg.norm(H, axis=1)
            W, H = W * norms, H / norms[:, None]
        else:
            H = descend("H", H, W.T, V, s_h, 1)
        if s_w is None and name == "nmfsc":
            W = W * (V @ H.T) / (W @ H @ H.T)
        else:
            W = descend("W", W.T, H, V.T, s_w, None).T
    return W, H


@pytest.mark.parametrize(
    ("name", "levels"),
    [("nmfsc", (s_w, s_h)) for s_w in (None, 0.6) for s_h in (None, 0.4)]
    + [("modnmf", (None,)), ("modnmf", (0.6,))],
)
def test_the_gradient_solver_takes_the_published_steps(name, levels):
    steps = getattr(gradient, name)(V.astype(np.float32), 4, np.random.default_rng(0), *levels)
    step = list(islice(steps, 12))[-1]
    W, H = published(name, 4, *(*levels, None)[:2], iterations=12)
    np.testing.assert_allclose(step.W, W, atol=1e-3)
    np.testing.assert_allclose(step.H, H, atol=1e-3)


@SOLVERS
@pytest.mark.parametrize("s", [0, 0.01, 0.99, 1])
@pytest.mark.parametrize(("name", "key"), [("nmfsc", "s_w"), ("nmfsc", "s_h"), ("modnmf", "s_w")])
def test_extreme_sparseness_is_met(name, key, s, solver):
    fit = factorize(V, name, 5, solver=solver, max_iter=40, **{key: s})
    np.testing.assert_allclose(sparseness(fit.W if key == "s_w" else fit.H.T), s, atol=1e-4)
    assert fit.W.any(axis=0).all()
    assert fit.errors[-1] < 1


@SOLVERS
@pytest.mark.parametrize(("name", "s_h"), [("nmfsc", None), ("nmfsc", 0.5), ("modnmf", None)])
def test_the_error_falls(name, s_h, solver):
    errors = factorize(V, name, 6, s_w=0.5, s_h=s_h, solver=solver).errors
    assert np.diff(errors).max() < 1e-4
    assert errors[-1] < 0.8 * errors[0]


@SOLVERS
def test_the_codes_of_modnmf_are_the_orthogonal_projection(solver):
    fit = factorize(V, "modnmf", 6, s_w=0.5, solver=solver)
    np.testing.assert_allclose(fit.H, np.linalg.pinv(fit.W) @ V, atol=1e-5)
    assert fit.errors[-1] < factorize(V, "nmfsc", 6, s_w=0.5, solver=solver).errors[-1]


@pytest.mark.parametrize("seed", range(3))
def test_planted_parts_are_found(seed):
    W = np.kron(np.eye(4), np.ones((5, 1))) * [1, 0.8, 0.6, 0.4]
    H = np.random.default_rng(0).random((4, 80)) ** 4
    fit = factorize(W @ H, "nmfsc", 4, s_w=float(sparseness(W[:, 0])), seed=seed)
    assert fit.errors[-1] < 5e-3
    assert fit.converged


@pytest.mark.parametrize(
    ("max_iter", "tol", "count", "converged"),
    [(None, None, 18, True), (17, None, 17, False), (18, None, 18, True), (None, 0, 50, False)],
)
def test_the_stopping_rule(max_iter, tol, count, converged):
    # Errors are 2⁻ᵏ from k = 0, and 2⁻⁷ is the first below the tolerance.
    steps = (Iterate(V, V, 4.0**-k) for k in range(100))
    fit = Rule(max_iter=50, tol=0.01).run(steps, max_iter, tol)
    assert (len(fit.errors), fit.converged) == (count, converged)
