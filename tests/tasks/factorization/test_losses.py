"""The reweighted losses, each against multiplicative updates written from its formula."""

import numpy as np
import pytest
from scipy import stats

from tasks import InputError, Number, factorize, loss
from tasks.factorization.sparseness import sparseness
from tasks.methods.catalogue import losses
from tests.loss_references import FORMULAS, reference

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
TRUTH = RNG.random((80, 4)) ** 2 @ RNG.random((4, 60)) ** 2
NOISY = np.abs(TRUTH + RNG.laplace(0, 0.02, TRUTH.shape))
SPIKED = np.where(RNG.random(TRUTH.shape) < 0.1, 3, NOISY)


@loss("welsch", width=Number(0.01, 1000, default=0.1))
def welsch(residuals, width):
    return np.exp(-((residuals / width) ** 2))


def error(fit, V=TRUTH):
    return np.linalg.norm(fit.W @ fit.H - V) / np.linalg.norm(V)


@pytest.mark.parametrize("name", FORMULAS)
def test_weights_and_objective_follow_the_formula(name):
    residuals = np.random.default_rng(1).standard_t(3, (51, 41))
    weights, objective = losses()[name](residuals.copy())
    expected, value = FORMULAS[name](residuals)
    np.testing.assert_allclose(weights, expected, rtol=1e-3, atol=1e-9)
    assert objective == pytest.approx(value, rel=1e-4)


def test_cauchys_objective_is_scipys_greatest_likelihood():
    residuals = np.random.default_rng(2).normal(0, 3, (50, 40))
    best = stats.cauchy(*stats.cauchy.fit(residuals.ravel(), floc=0))
    expected = -np.sum(best.logpdf(residuals) + np.log(np.pi))
    assert losses()["cauchy"](residuals)[1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_fit_reaches_the_references_objective_and_keeps_it_apart_from_the_error(name):
    V = 255 * SPIKED
    fit, formula = factorize(V, "nmf", 4, loss=name), FORMULAS[name]
    ours, theirs = V - fit.W @ fit.H, V - reference(V, 4, name)
    # Huber's objective grows with c, which is not chosen to lower it, so both get the same.
    scale = [np.median(np.abs(theirs))] if name == "huber" else []
    assert formula(ours, *scale)[1] < 1.002 * formula(theirs, *scale)[1]
    assert fit.objective[-1] == pytest.approx(formula(ours)[1], rel=1e-4)
    assert len(fit.objective) == len(fit.errors) > 10
    assert fit.errors[-1] == pytest.approx(error(fit, V), rel=1e-5)
    assert fit.errors[-2] == pytest.approx(fit.errors[-1], rel=1e-2)
    assert fit.trust is None


@pytest.mark.parametrize("algorithm", ["nmf", "modnmf"])
@pytest.mark.parametrize("name", ["l1", "huber", "cauchy", welsch])
def test_outliers_are_seen_through(name, algorithm):
    options = {"width": 0.5} if name is welsch else {}
    assert error(factorize(SPIKED, algorithm, 4, loss=name, **options)) < 0.05
    assert error(factorize(SPIKED, algorithm, 4)) > 0.5


def test_l21_discounts_whole_images():
    V = np.hstack([NOISY, 2 * np.random.default_rng(3).random((80, 4))])
    plain, fit = (factorize(V, "nmf", 4, loss=name) for name in ("squared", "l21"))
    sound = [np.linalg.norm(f.W @ f.H[:, :60] - TRUTH) for f in (fit, plain)]
    assert sound[0] < sound[1] / 3


@pytest.mark.parametrize("name", [*FORMULAS, welsch])
@pytest.mark.parametrize(
    ("algorithm", "levels"), [("nmfsc", {"s_w": 0.3, "s_h": 0.6}), ("modnmf", {"s_w": 0.7})]
)
def test_sparseness_stays_exact(name, algorithm, levels):
    fit = factorize(SPIKED, algorithm, 6, loss=name, max_iter=30, **levels)
    np.testing.assert_allclose(sparseness(fit.W), levels["s_w"], atol=1e-4)
    if "s_h" in levels:
        np.testing.assert_allclose(sparseness(fit.H, axis=1), levels["s_h"], atol=1e-4)


@pytest.mark.parametrize("name", losses())
def test_a_mask_is_honoured_even_if_it_hides_most(name):
    hidden = np.random.default_rng(4).random(TRUTH.shape) < 0.55
    fit = factorize(np.where(hidden, np.nan, NOISY), "nmf", 4, loss=name, mask=hidden)
    assert error(fit) < 0.15
    assert not fit.trust[hidden].any()
    assert name == "robust" or fit.trust[~hidden].all()


@pytest.mark.parametrize("scale", [2.0**8, 2.0**-70])
def test_a_users_width_is_in_the_units_of_v(scale):
    wide = loss("wide", width=Number(0))(welsch.function)
    small, large = (factorize(k * SPIKED, "nmf", 4, loss=wide, width=k / 2) for k in (1, scale))
    np.testing.assert_allclose(large.W @ large.H / scale, small.W @ small.H, atol=0.02)
    assert len(small.objective) == 0


@pytest.mark.parametrize("seed", range(40))
def test_awkward_matrices_give_finite_fits(seed):
    rng = np.random.default_rng(seed)
    n, m, r = (int(size) for size in rng.choice([1, 2, 3, 9], 3))
    V = rng.random((n, m)) * 10.0 ** rng.choice([-30, -5, 0, 30])
    V = [V, np.full_like(V, V.max()), V * (0.8 * V.max() < V), 1 * (V.mean() < V)][seed % 4]
    hidden = rng.random(V.shape) < rng.choice([0, 0.3, 0.95])
    V[0, 0], hidden[0, 0] = V.max() or 1, False
    fit = factorize(V, "nmf", r, loss=list(FORMULAS)[seed % 5], mask=hidden, max_iter=30)
    assert np.isfinite([fit.errors, fit.objective]).all()
    assert (fit.W @ fit.H).max() < 10 * V.max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hubber"}, "did you mean 'huber'"),
        ({"loss": "l1", "algorithm": "pca"}, "pca has no parameter 'loss'"),
        ({"loss": "l1", "solver": "gradient"}, "loss l1 needs solver coordinate"),
        ({"loss": "kl", "s_w": 0.5}, "cannot keep an exact sparseness"),
        ({"loss": "kl", "algorithm": "modnmf"}, "codes are signed"),
        ({"loss": "l1", "width": 1}, "no parameter 'width'"),
        ({"loss": welsch, "width": 0}, "width must be a number from 0.01"),
        ({"loss": loss("a", tol=Number(0))(np.abs)}, "can't call a parameter 'tol'"),
        ({"loss": loss("a")(lambda e: e)}, "finite weights of 0 or more"),
        ({"loss": loss("a")(lambda e: np.nan * e)}, "finite weights of 0 or more"),
        ({"loss": loss("a")(lambda e: 0 * e)}, "not all 0"),
        ({"loss": loss("a")(lambda e: np.abs(e.T))}, "a weight for each entry"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        factorize(SPIKED, r=2, **options)
