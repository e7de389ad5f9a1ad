"""The losses `masked` and `robust`, and masks, on matrices."""

import numpy as np
import pytest
from scipy.optimize import nnls

from tasks import Fit, algorithm, factorize
from tasks.errors import InputError
from tasks.factorization.sparseness import sparseness
from tasks.methods.catalogue import algorithms

pytestmark = pytest.mark.filterwarnings("error")

WEIGHING = ["nmf", "nmfsc", "modnmf"]


def low_rank(seed, shape=(120, 90), rank=4, hidden=0.3):
    rng = np.random.default_rng(seed)
    V = rng.random((shape[0], rank)) ** 2 @ rng.random((rank, shape[1])) ** 2
    return V, rng.random(shape) < hidden, rng


def error(fit, V, where=...):
    return np.linalg.norm((fit.W @ fit.H - V)[where]) / np.linalg.norm(V[where])


@pytest.mark.parametrize("name", WEIGHING)
@pytest.mark.parametrize("image_shape", [None, (12, 10)])
def test_a_low_rank_matrix_is_completed(name, image_shape):
    V, hidden, _ = low_rank(0)
    fit = factorize(np.where(hidden, 0, V), name, 4, mask=hidden, image_shape=image_shape)
    assert error(fit, V, hidden) < 0.02
    np.testing.assert_array_equal(fit.trust, ~hidden)
    assert fit.errors[-1] == pytest.approx(error(fit, V, ~hidden), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_masked_factors_are_scipys_best_for_each_other_on_the_known_entries(seed):
    V, hidden, rng = low_rank(seed, (40, 30))
    V += 0.2 * rng.random(V.shape)
    fit = factorize(V, "nmf", 3, seed=seed, mask=hidden, tol=0, max_iter=400)
    reached = np.linalg.norm((V - fit.W @ fit.H)[~hidden])
    for A, targets, masks in (fit.W, V.T, ~hidden.T), (fit.H.T, V, ~hidden):
        best = [nnls(A[known], y[known])[1] for y, known in zip(targets, masks, strict=True)]
        assert reached == pytest.approx(np.linalg.norm(best), rel=1e-3)
    assert fit.errors[-2] == pytest.approx(fit.errors[-1], rel=1e-2)


@pytest.mark.parametrize("loss", ["masked", "robust"])
@pytest.mark.parametrize("image_shape", [None, (12, 10)])
def test_every_way_to_mask_is_the_same_whatever_is_hidden(loss, image_shape):
    V, hidden, rng = low_rank(1)
    junk = np.where(hidden, rng.choice([-5, 1e30, np.inf, np.nan], V.shape), V)
    half = hidden & (rng.random(V.shape) < 0.5)
    options = {"loss": loss, "image_shape": image_shape, "max_iter": 10}
    expected = factorize(V, "nmf", 4, mask=hidden, **options)
    for given, more in [
        (junk, {"mask": hidden}),
        (np.ma.masked_array(junk, hidden), {}),
        (list(np.ma.masked_array(junk, hidden)), {}),
        (np.where(hidden, np.nan, V), {}),
        (np.ma.masked_array(junk, half), {"mask": hidden & ~half}),
        (np.ma.masked_array(junk, hidden)[:, ::-1], {"columns": np.arange(90)[::-1]}),
        (np.hstack([V, junk]), {"columns": np.arange(90, 180), "mask": hidden}),
    ]:
        fit = factorize(given, "nmf", 4, **options, **more)
        for part in "W", "H", "trust":
            np.testing.assert_array_equal(getattr(fit, part), getattr(expected, part))
    assert not expected.trust[hidden].any()
    np.testing.assert_array_equal(expected.repaired(junk), expected.repaired(V))


@pytest.mark.parametrize("name", algorithms())
def test_no_algorithm_ignores_a_mask(name):
    V, hidden, _ = low_rank(2, (30, 20))
    masked = np.ma.masked_array(np.where(hidden, 50, V), hidden)
    if name in WEIGHING:
        assert error(factorize(masked, name, 4), V) < 0.1
    else:
        with pytest.raises(InputError, match=f"{name} cannot leave masked entries out"):
            factorize(masked, name, 4)
    assert factorize(np.ma.masked_array(V, False), name, 2).trust is None


def test_a_plugin_that_asks_for_the_mask_gets_it():
    @algorithm("means")
    def means(V, r, rng, mask):
        return Fit(np.ma.masked_array(V, mask).mean(axis=1).data[:, None], np.ones((1, 3)))

    fit = factorize([[1, 3, 99], [4, 4, 4]], means, 1, mask=[[False, False, True], [False] * 3])
    np.testing.assert_allclose(fit.repaired(np.array([[1, 3, 99], [4, 4, 4]]))[0], [1, 3, 2])


@pytest.mark.parametrize("loss", ["masked", "robust"])
@pytest.mark.parametrize(
    ("name", "levels"),
    [("nmfsc", {"s_w": 0.3, "s_h": 0.6}), ("nmfsc", {"s_w": 0.9}), ("modnmf", {"s_w": 0.8})],
)
def test_sparseness_stays_exact(name, levels, loss):
    V, hidden, _ = low_rank(3)
    fit = factorize(V, name, 6, mask=hidden, loss=loss, image_shape=(12, 10), **levels)
    np.testing.assert_allclose(sparseness(fit.W), levels["s_w"], atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(fit.H, axis=1), 1, atol=1e-4)
    if "s_h" in levels:
        np.testing.assert_allclose(sparseness(fit.H, axis=1), levels["s_h"], atol=1e-4)


@pytest.mark.parametrize("loss", ["masked", "robust"])
@pytest.mark.parametrize("image_shape", [None, (12, 10)])
def test_a_row_or_column_with_nothing_known_comes_out_average(loss, image_shape):
    V, hidden, _ = low_rank(4, hidden=0.1)
    hidden[7], hidden[:, 5] = True, True
    fit = factorize(V, "nmf", 5, mask=hidden, loss=loss, image_shape=image_shape)
    product = fit.W @ fit.H
    assert np.linalg.norm(product[:, 5] - V.mean(axis=1)) < 0.2 * np.linalg.norm(V.mean(axis=1))
    assert product[7].mean() == pytest.approx(V.mean(), rel=0.3)
    assert error(fit, V, ~hidden) < 0.03


@pytest.mark.parametrize("size", [3, 30, 1000])
@pytest.mark.parametrize("shape", [(120, 90), (40, 600), (600, 40)])
def test_robust_sees_through_outliers_in_any_matrix(shape, size):
    V, wrong, rng = low_rank(5, shape, hidden=0.05)
    given = np.where(wrong, size * rng.random(shape), V + 0.01 * rng.random(shape))
    fit = factorize(given, "nmf", 4, loss="robust")
    assert error(fit, V) < 0.05 < 0.2 < error(factorize(given, "nmf", 4), V)
    assert fit.trust[~wrong].mean() > 0.97
    squares = np.sum(fit.trust * (given - fit.W @ fit.H) ** 2) / np.sum(fit.trust * given**2)
    assert fit.objective[-1] == pytest.approx(squares**0.5, abs=2e-3)
    np.testing.assert_allclose(fit.errors, [error(fit, given)], rtol=1e-5)


@pytest.mark.parametrize("kind", ["noisy", "counts", "uneven", "exact"])
def test_robust_costs_an_undamaged_matrix_little(kind):
    V, _, rng = low_rank(6)
    V = {
        "noisy": np.abs(V + rng.normal(0, 0.05, V.shape)),
        "counts": rng.poisson(V),
        "uneven": (V + 0.1 * rng.random(V.shape)) * rng.lognormal(0, 1, 90),
        "exact": V,
    }[kind]
    plain, robust = (factorize(V, "nmf", 4, loss=loss) for loss in ("squared", "robust"))
    assert error(robust, V) < 1.05 * error(plain, V) + 0.005


@pytest.mark.parametrize("seed", range(60))
def test_awkward_matrices_give_finite_feasible_fits(seed):
    rng = np.random.default_rng(seed)
    height, width, m, r = (int(size) for size in rng.choice([1, 2, 3, 4, 9], 4))
    V = rng.random((height * width, m)) * 10.0 ** rng.choice([-30, 0, 30])
    V = [V, np.full_like(V, V.max()), V * (0.8 * V.max() < V), 1 * (V.mean() < V)][seed % 4]
    hidden = rng.random(V.shape) < rng.choice([0, 0.3, 0.95])
    V[0, 0], hidden[0, 0] = V.max() or 1, False
    options = {"loss": rng.choice(["masked", "robust"]), "mask": hidden, "max_iter": 20}
    shape = (height, width) if seed % 5 else None
    fit = factorize(V, WEIGHING[seed % 3], r, image_shape=shape, **options)
    assert fit.W.min() >= 0
    assert np.isfinite(fit.errors).all()
    assert not fit.trust[hidden].any()
    assert 0 <= fit.repaired(V).min() <= fit.repaired(V).max() <= 10 * V.max()


def test_masked_with_nothing_hidden_is_the_squared_fit():
    V, _, _ = low_rank(7)
    plain, masked = factorize(V, "nmf", 3), factorize(V, "nmf", 3, loss="masked")
    np.testing.assert_array_equal(masked.W, plain.W)
    assert plain.trust is None
    assert plain.repaired(V) is V
    np.testing.assert_array_equal(masked.trust, np.ones(V.shape))


@pytest.mark.parametrize(
    ("V", "options", "message"),
    [
        ([[1, np.nan]], {}, 'loss="masked"'),
        ([[1, np.inf]], {"loss": "masked"}, "infinite"),
        ([[1, 2]], {"mask": [[True, True]]}, "every entry"),
        ([[0, 2]], {"mask": [[False, True]]}, "all zero"),
        ([[1, 2]], {"mask": [[0, 1]]}, "boolean"),
        ([[1, 2]], {"mask": [[False], [True]]}, r"\(1, 2\), not \(2, 1\)"),
        ([[1, 2]], {"mask": [[False], [True, True]]}, "differ in length"),
        ([[1, 2]], {"loss": "robust", "solver": "gradient"}, "loss robust needs solver coordinate"),
        ([[1, 2]], {"mask": [[False, True]], "solver": "gradient"}, "a mask needs solver"),
    ],
)
def test_bad_input_is_named(V, options, message):
    with pytest.raises(InputError, match=message):
        factorize(V, "nmf", 1, **options)
