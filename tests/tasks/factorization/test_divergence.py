"""The Kullback-Leibler solver against scikit-learn's, and against the formulas in float64."""

import numpy as np
import pytest
from scipy.special import kl_div
from sklearn.decomposition import NMF

from tasks.factorization.divergence import fit_divergence
from tests.cases import matrix

RNG = np.random.default_rng(0)
CLEAN = np.float32(RNG.random((300, 4)) ** 3 @ RNG.random((4, 700)) ** 3 / 3)
COUNTS = np.float32(RNG.poisson(20 * CLEAN) / 20)  # Many are 0. It is taken in two blocks.


def fit(V, r, max_iter=None, tol=None, **keywords):
    return fit_divergence(V, r, np.random.default_rng(0), max_iter, tol, **keywords)


def divergence(V, W, H, known=...):
    return kl_div(V, W.astype(float) @ H)[known].sum() / V[known].sum()


@pytest.mark.parametrize("V", [COUNTS, COUNTS.T], ids=["wide", "tall"])
def test_it_ends_where_the_slope_is_zero_and_its_curves_are_true(V):
    found = fit(V, 4, 200, 0)
    W, H = found.W.astype(float), found.H
    assert found.objective[-1] == pytest.approx(divergence(V, W, H), rel=1e-4)
    assert found.errors[-1] == pytest.approx(np.linalg.norm(V - W @ H) / np.linalg.norm(V), 1e-4)
    slope = 1 - V / (W @ H)
    assert abs(W * (slope @ H.T)).sum() + abs(H * (W.T @ slope)).sum() < 2e-4 * V.sum()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dataset", ["orl", "usps"])
def test_ten_iterations_match_the_200_of_scikit_learn(dataset, data_dir):
    V = matrix(dataset, data_dir)
    peer = NMF(30, solver="mu", beta_loss="kullback-leibler", random_state=0)
    H = peer.fit_transform(V.T).T
    assert fit(V, 30, 10).objective[-1] < divergence(V, peer.components_.T, H)


def test_masked_entries_are_left_out_and_recovered():
    mask = np.random.default_rng(1).random(CLEAN.shape) < 0.3
    found = fit(np.where(mask, 0, COUNTS), 4, mask=mask)
    assert found.objective[-1] == pytest.approx(divergence(COUNTS, found.W, found.H, ~mask), 1e-4)
    missed = (found.W @ found.H - CLEAN)[mask]
    assert np.linalg.norm(missed) < 0.3 * np.linalg.norm((COUNTS - CLEAN)[mask])


@pytest.mark.filterwarnings("error")
def test_a_pixel_or_an_image_may_be_wholly_masked():
    mask = np.zeros((30, 20), bool)
    mask[3] = mask[:, 5] = True
    found = fit(np.where(mask, 0, CLEAN[:30, :20]), 4, mask=mask)
    assert (found.W @ found.H).max() < 2 * CLEAN.max()
    assert found.errors[-1] < 0.02


@pytest.mark.filterwarnings("error")
def test_the_sample_of_the_start_may_miss_all_that_v_holds():
    V = np.zeros((20, 5000), np.float32)
    V[3, 17] = V[8, 4000] = 1
    assert fit(V, 3).errors[-1] < 1e-3
