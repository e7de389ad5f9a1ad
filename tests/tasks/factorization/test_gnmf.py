"""gnmf against its objective, written plainly and handed to SciPy."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from tasks import factorize
from tasks.factorization.algorithms.gnmf import laplacian

RNG = np.random.default_rng(0)
V = RNG.random((15, 3)) ** 3 @ RNG.random((3, 24)) + 0.2 * RNG.random((15, 24))
LABELS = np.array([*"aaaaaaaaaabbbbbbbbbbcccd"])


def plain_laplacian(labels, k):
    apart = cdist(V.T, V.T)
    apart[(labels[:, None] != labels) | np.eye(24, dtype=bool)] = np.inf
    near = (apart <= np.sort(apart)[:, [k - 1]]) & np.isfinite(apart)
    joined = near | near.T
    degrees = joined.sum(axis=1).clip(1)
    A = joined / np.maximum.outer(degrees, degrees)
    return np.diag(A.sum(axis=1)) - A


@pytest.mark.parametrize("labels", [LABELS, np.zeros(24), np.arange(24)], ids=["4", "1", "24"])
def test_the_graph_joins_the_nearest_images_of_a_class(labels):
    found = laplacian(V.T, labels, 4).toarray()
    np.testing.assert_allclose(found, plain_laplacian(labels, 4), atol=1e-6)


def test_it_reaches_the_minimum_that_scipy_finds():
    L = plain_laplacian(LABELS, 5)

    def objective(x):
        W, H = x[:45].reshape(15, 3), x[45:].reshape(3, 24)
        unit = H * np.linalg.norm(W, axis=0)[:, None]
        return np.sum((V - W @ H) ** 2) + 0.5 * np.trace(unit @ L @ unit.T)

    start = np.random.default_rng(1).random(117)
    best = minimize(objective, start, bounds=[(0, None)] * 117, options={"maxfun": 40_000}).fun
    for limits, slack in ({}, 1e-2), ({"tol": 0, "max_iter": 1000}, 1e-4):
        fit = factorize(V, "gnmf", 3, labels=LABELS, graph_weight=0.5, **limits)
        assert objective(np.append(fit.W, fit.H)) == pytest.approx(best, rel=slack)


def test_an_unsupervised_graph_ignores_the_labels():
    ignoring = factorize(V, "gnmf", 3, labels=LABELS, graph="unsupervised")
    np.testing.assert_array_equal(ignoring.W, factorize(V, "gnmf", 3).W)
    np.testing.assert_array_equal(ignoring.W, factorize(V, "gnmf", 3, labels=np.ones(24)).W)
