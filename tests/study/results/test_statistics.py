import numpy as np
import pytest
from scipy import stats

from study.results.statistics import (
    friedman,
    holm,
    independent_images,
    over_images,
    over_seeds,
    paired,
    ranks,
    rate_interval,
)
from tests.study.results.simulated import rejections


@pytest.mark.parametrize(("right", "images"), [(0, 151), (1, 3), (66, 151), (809, 809)])
def test_one_seed_gets_wilsons_interval(right, images):
    expected = stats.binomtest(right, images).proportion_ci(method="wilson")
    found = rate_interval([right / images], images)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


def test_seeds_never_narrow_an_interval_and_widen_it_when_they_disagree():
    one, agreeing = rate_interval([0.6], 151), rate_interval([0.6] * 5, 151)
    disagreeing = rate_interval([0.4, 0.5, 0.6, 0.7, 0.8], 151)
    assert (agreeing.low, agreeing.high) == pytest.approx((one.low, one.high))
    assert disagreeing.low < one.low - 0.01
    assert disagreeing.high > one.high + 0.01


def leads(won, lost, images=151):
    return np.repeat([1, -1, 0], [won, lost, images - won - lost])


@pytest.mark.parametrize(("won", "lost"), [(12, 3), (0, 6), (5, 5), (5, 4), (0, 0)])
def test_one_seed_gets_mcnemars_exact_test_and_its_copies_add_nothing(won, lost):
    found = paired([np.arange(151)], [leads(won, lost)])
    assert found.p == pytest.approx(stats.binomtest(won, won + lost).pvalue if won + lost else 1)
    assert found.value == pytest.approx((won - lost) / 151)
    assert paired([np.arange(151)] * 5, [leads(won, lost)] * 5) == pytest.approx(found)


def test_seeds_with_their_own_images_pool_their_counts():
    found = paired([np.arange(151), 151 + np.arange(151)], [leads(44, 1), leads(32, 7)])
    assert found.p == pytest.approx(stats.binomtest(76, 84).pvalue, rel=1e-6, abs=0)


@pytest.mark.parametrize("pool", [151, 373])
def test_seeds_that_agree_are_never_weaker_than_the_weakest(pool):
    rng = np.random.default_rng(0)
    for _ in range(200):
        seeds = rng.integers(2, 6)
        images = [np.sort(rng.permutation(pool)[:151]) for _ in range(seeds)]
        own = [leads(lost + rng.integers(1, 50), lost) for lost in rng.integers(10, size=seeds)]
        alone = [paired([a], [b]).p for a, b in zip(images, own, strict=True)]
        assert paired(images, own).p <= max(alone)
    assert paired(images[:2], [leads(44, 1), leads(32, 7)]).p < 1e-5


def test_a_group_of_copies_counts_as_one_image():
    alone, units = paired([np.arange(151)], [leads(12, 3)]), np.arange(151).repeat(7)
    assert paired([units], [leads(12, 3).repeat(7)]) == pytest.approx(alone)
    right = np.arange(151) % 3 > 0
    assert independent_images(units, right.repeat(7)) == pytest.approx(151)
    assert independent_images(np.arange(151), right) == pytest.approx(151)


def test_luck_shrinks_the_counts_by_the_design_effect():
    found = paired([np.arange(151)], [leads(36, 15)], luck=2 / 151)  # 1 + 151 luck is 3.
    assert found.p == pytest.approx(stats.binomtest(12, 17).pvalue)


def test_seeds_that_disagree_show_nothing():
    assert paired([np.arange(151)] * 2, [leads(60, 0), leads(0, 10)[::-1]]).p > 0.05


@pytest.mark.parametrize(
    ("world", "gain"), [("one test set", 0.1), ("redrawn splits", 0.1), ("nearest neighbours", 0)]
)
def test_the_test_keeps_its_level_and_gains_power_from_seeds(world, gain):
    assert all(rejections(world, k, 0, 200)["images"] < 0.085 for k in (1, 2, 3, 5, 10))
    one, three = (rejections(world, k, 0.08, 200)["images"] for k in (1, 3))
    assert three > one + gain


@pytest.mark.parametrize("world", ["one test set", "redrawn splits, lucky seeds"])
def test_a_rates_interval_covers_it(world):
    assert rejections(world, 3, 0, 200)["covered"] > 0.93


def test_friedmans_test_matches_scipy_and_the_exact_count():
    merits = np.random.default_rng(0).integers(6, size=(30, 4)) + np.arange(4) / 2
    (chi2, shuffled), expected = friedman(merits), stats.friedmanchisquare(*merits.T)
    assert chi2 == pytest.approx(expected.statistic)
    assert ranks(merits) == pytest.approx(stats.rankdata(-merits, axis=1))
    assert shuffled == pytest.approx(expected.pvalue, abs=0.01)
    assert friedman(np.tile([2.0, 1], (4, 1)))[1] == pytest.approx(2 / 2**4, abs=0.01)
    assert friedman(np.ones((3, 3))) == (0, 1)


def test_means_over_seeds_and_images_match_scipy():
    values = np.random.default_rng(0).normal(size=500)
    few, many = over_seeds(list(values[:5])), over_images([values])
    assert (few.low, few.high) == pytest.approx(
        stats.ttest_1samp(values[:5], 0).confidence_interval()
    )
    assert (many.low, many.high) == pytest.approx(
        stats.norm.interval(0.95, values.mean(), stats.sem(values))
    )


def test_the_test_over_splits_is_students_with_a_larger_variance():
    leads = np.random.default_rng(0).normal(0.02, 0.02, 10)
    t = stats.ttest_1samp(leads, 0).statistic / np.sqrt(1 + 10 * 151 / 222)
    lead = over_seeds(list(leads), 151 / 222)
    assert lead.p == pytest.approx(2 * stats.t.sf(abs(t), 9))
    assert (lead.low, lead.high) == pytest.approx(
        stats.t.interval(0.95, 9, lead.value, lead.value / t)
    )
    assert np.isnan(over_seeds([0.1] * 5).p)


def test_the_test_over_splits_keeps_its_level_where_students_does_not():
    """Two methods are equally good, but not on the 150 images that all the splits share."""
    rng = np.random.default_rng(0)
    corrected = naive = 0
    for _ in range(300):
        by_image = rng.choice([-1, 0, 1], 150, p=[0.1, 0.8, 0.1])
        leads = [rng.permutation(by_image)[:60].mean() for _ in range(10)]
        corrected += over_seeds(leads, 60 / 90).p < 0.05
        naive += stats.ttest_1samp(leads, 0).pvalue < 0.05
    assert corrected / 300 < 0.1 < 0.3 < naive / 300


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])
    assert holm([np.nan, 0.01, 0.02]) == pytest.approx([np.nan, 0.02, 0.02], nan_ok=True)
