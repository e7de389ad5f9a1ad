import numpy as np
import pytest

from tasks import factorize
from tasks.factorization.algorithms.modnmf import spiked
from tasks.factorization.sparseness import sparseness
from tests.cases import matrix


def least_error(V, r):
    return np.linalg.norm(np.linalg.svd(V, compute_uv=False)[r:]) / np.linalg.norm(V)


@pytest.mark.parametrize("s", [0.55, 0.9, 0.99])
@pytest.mark.parametrize("r", [1, 7])
def test_two_more_columns_give_any_sparseness_and_keep_the_span(r, s):
    dense = np.random.default_rng(r).random((200, r)) ** 3
    W = spiked(dense, s).astype(float)
    assert W.shape == (200, r + 2)
    assert W.min() >= 0
    np.testing.assert_allclose(sparseness(W), s, atol=1e-6)
    np.testing.assert_allclose(W @ np.linalg.pinv(W) @ dense, dense, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_modnmf_finds_the_better_basin_on_orl(seed, data_dir):
    V = matrix("orl", data_dir)
    fit = factorize(V, "modnmf", 50, s_w=0.9, seed=seed)
    assert least_error(V, 50) < fit.errors[-1] < 1.01 * least_error(V, 48) < 0.14
    assert fit.converged
    np.testing.assert_allclose(sparseness(fit.W), 0.9, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_a_tight_modnmf_is_feasible_and_its_error_is_true(seed):
    rng = np.random.default_rng(seed)
    n, m, r = rng.integers(20, 200), rng.integers(2, 60), rng.integers(3, 30)
    V = rng.random((n, m)) * (rng.random((n, 1)) < rng.uniform(0.3, 1))
    s = [0.6, 0.8, 0.95, 1][seed % 4]
    fit = factorize(V, "modnmf", r, s_w=s)
    assert fit.W.shape == (n, r)
    assert fit.W.min() >= 0
    np.testing.assert_allclose(sparseness(fit.W), s, atol=1e-4)
    assert fit.errors[-1] < fit.errors[:-1].min() + 2e-3


def test_parts_that_really_are_sparse_are_kept():
    W = np.kron(np.eye(12), np.ones((8, 1)))
    V = W @ np.random.default_rng(0).random((12, 150)) ** 4
    assert factorize(V, "modnmf", 12, s_w=float(sparseness(W[:, 0]))).errors[-1] < 5e-3
