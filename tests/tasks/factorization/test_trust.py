"""The parts of the trust model, each against a slow reference."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import ndimage, stats
from sklearn.linear_model import Ridge

from tasks.factorization.completion import predicted
from tasks.factorization.mixture import compare, find_boxes, propagate
from tasks.factorization.trust import best_guess, flat_values


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_the_best_box_is_that_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    h, w = rng.integers(3, 10, size=2)
    gain, level, upright = normal(rng, h, w), normal(rng, h + 1, w), normal(rng, w + 1, h)
    scores = {
        (t, b, s, e): gain[t:b, s:e].sum() + level[[t, b], s:e].sum() + upright[[s, e], t:b].sum()
        for (t, b), (s, e) in product(combinations(range(h + 1), 2), combinations(range(w + 1), 2))
        if b - t >= 3
    }
    top, bottom, left, right = best = max(scores, key=scores.get)
    expected = np.zeros((1, h, w), bool)
    expected[0, top:bottom, left:right] = True
    stacks = gain[None], level[None], upright[None]
    np.testing.assert_array_equal(find_boxes(*stacks, float(scores[best]) - 0.01, 1), expected)
    assert not find_boxes(*stacks, float(scores[best]) + 0.01, 1).any()


@pytest.mark.parametrize("shape", [(1, 8), (8, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_propagation_is_exact_on_a_chain(shape, seed):
    rng, (h, w) = np.random.default_rng(seed), shape
    odds = normal(rng, 1, h, w)
    level, upright = np.abs(normal(rng, 1, h + 1, w)), np.abs(normal(rng, 1, w + 1, h))
    labels = np.array(list(product([0, 1], repeat=8)))
    costs = (level if h > 1 else upright).ravel()[1:-1]
    scores = labels @ odds.ravel() - np.abs(np.diff(labels)) @ costs
    expected = [scores[column == 1].max() - scores[column == 0].max() for column in labels.T]
    propagate(odds, level, upright, 2)
    np.testing.assert_allclose(odds.ravel(), expected, atol=1e-5)


def test_a_sound_pixel_follows_scipys_truncated_student():
    rng = np.random.default_rng(0)
    Y, fitted = rng.random((2, 1, 200), np.float32)
    variance = rng.uniform(0.001, 0.1, 200).astype(np.float32)
    ratio, peak, trust = np.ones((3, 1, 200), np.float32)
    uniform = np.ones((1, 2), np.float32)
    compare(Y, fitted, variance, np.ones(1, np.float32), 0 * Y, uniform, trust, ratio, peak)
    student = stats.t(5, fitted, np.sqrt(variance * 3 / 5))
    np.testing.assert_allclose(ratio, student.pdf(Y) / (student.cdf(1) - student.cdf(0)), rtol=0.07)


@pytest.mark.parametrize("shape", [(12, 40), (30, 8)])
def test_each_prediction_is_scikit_learns_ridge_on_the_other_images(shape):
    Y = np.random.default_rng(1).random(shape, np.float32)
    ridge = np.linalg.svd(Y - Y.mean(axis=0), compute_uv=False)[2] ** 2
    for i, prediction in enumerate(predicted(Y, 3)):
        others = np.delete(Y, i, axis=0)
        mean = others.mean(axis=0)
        # The intercept is the others' mean, and the ridge pulls towards it.
        model = Ridge(ridge, fit_intercept=False).fit((others - mean).T, Y[i] - mean)
        np.testing.assert_allclose(prediction, mean + model.predict((others - mean).T), atol=1e-4)


def test_a_guess_takes_up_the_residual_of_trusted_neighbours():
    Y, fitted, trust = np.random.default_rng(2).random((3, 2, 5, 7), np.float32)
    ring = np.ones((1, 3, 3)) - np.pad([[[1]]], ((0, 0), (1, 1), (1, 1)))
    shift, count = (
        ndimage.convolve(X, ring, mode="constant") for X in (trust * (Y - fitted), trust)
    )
    guess = best_guess(*(X.reshape(2, 35) for X in (Y, fitted, trust)), (5, 7))
    expected = np.clip(fitted + shift / (count + 1), 0, 1)
    np.testing.assert_allclose(guess, expected.reshape(2, 35), atol=1e-6)


def test_a_fill_is_flat_but_common_grey_levels_are_not():
    rng = np.random.default_rng(3)
    Y = (np.rint(rng.normal(128, 6, (2, 2000))) / 255).astype(np.float32)
    Y[0, :100], Y[0, 100:150], Y[1, :500] = 0, 0.9, np.nan
    expected = np.zeros(Y.shape)
    expected[0, :150] = 1
    np.testing.assert_array_equal(flat_values(Y), expected)
