"""The quality of default fits on the real databases."""

import numpy as np
import pytest

from tasks import factorize
from tasks.factorization.sparseness import sparseness
from tests.cases import CASES, matrix


def assert_healthy(fit, s_w, s_h, least_size):
    """The sparseness is met, no component is dead, and no two columns are the same."""
    assert fit.converged
    np.testing.assert_allclose(sparseness(fit.W), s_w, atol=1e-4)
    if s_h is not None:
        np.testing.assert_allclose(sparseness(fit.H, axis=1), s_h, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(fit.H, axis=1), 1, rtol=1e-5)
    sizes = np.linalg.norm(fit.W, axis=0)
    assert sizes.min() > least_size * np.median(sizes)
    assert np.linalg.cond(fit.W.astype(float) / sizes) < 1e5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", CASES, ids=str)
def test_default_fits_come_within_one_percent_of_the_best_known(case, seed, data_dir):
    fit = factorize(matrix(case.dataset, data_dir), r=case.r, s_w=case.s_w, s_h=case.s_h, seed=seed)
    assert fit.errors[-1] <= 1.01 * case.best
    assert_healthy(fit, case.s_w, case.s_h, least_size=0.1)


@pytest.mark.parametrize(
    ("dataset", "name", "r", "s_w", "s_h"),
    [
        ("usps", "nmfsc", 100, 0.1, 0.9),
        ("usps", "nmfsc", 100, 0.5, 0.1),
        ("usps", "modnmf", 250, 0.1, None),
        ("orl", "nmfsc", 250, 0.5, 0.1),
        ("orl", "modnmf", 250, 0.1, None),
    ],
)
def test_no_component_dies_where_few_are_needed(dataset, name, r, s_w, s_h, data_dir):
    fit = factorize(matrix(dataset, data_dir), name, r, s_w=s_w, s_h=s_h)
    assert_healthy(fit, s_w, s_h, least_size=0.02)


@pytest.mark.parametrize("dataset", ["orl", "usps"])
def test_modnmf_with_a_mild_constraint_nears_the_least_possible_error(dataset, data_dir):
    V = matrix(dataset, data_dir)
    least = np.linalg.norm(np.linalg.svd(V, compute_uv=False)[50:]) / np.linalg.norm(V)
    assert least <= factorize(V, "modnmf", 50, s_w=0.1).errors[-1] <= 1.01 * least
