import numpy as np
import pytest
from scipy import stats

from dashboards.analysis.statistics import (
    holm,
    over_images,
    over_seeds,
    over_splits,
    paired,
    rate_interval,
)


@pytest.mark.parametrize(("right", "images"), [(0, 151), (1, 3), (66, 151), (809, 809)])
def test_one_seed_gets_wilsons_interval(right, images):
    expected = stats.binomtest(right, images).proportion_ci(method="wilson")
    found = rate_interval([right / images], images)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


def test_seeds_never_narrow_an_interval_and_widen_it_when_they_disagree():
    one, agreeing = rate_interval([0.6], 151), rate_interval([0.6] * 5, 151)
    disagreeing = rate_interval([0.5, 0.55, 0.6, 0.65, 0.7], 151)
    assert (agreeing.low, agreeing.high) == pytest.approx((one.low, one.high))
    assert disagreeing.low < one.low - 0.01
    assert disagreeing.high > one.high + 0.01


def shared_test_set(rng, seeds, spread, difficulty):
    """Seeds differ in skill, and all see the same images. The true rate is 0.5."""
    return rng.normal(0, spread, (seeds, 1)) + rng.normal(0, 0.3, (seeds, 200)) > difficulty


@pytest.mark.parametrize(("seeds", "spread"), [(1, 0), (5, 0), (3, 0.1), (5, 0.3)])
def test_intervals_and_tests_keep_their_level_when_seeds_share_their_images(seeds, spread):
    rng = np.random.default_rng(0)
    missed = rejected = excluded = 0
    for _ in range(600):
        common = rng.normal(size=200)
        a, b = (shared_test_set(rng, seeds, spread, common + rng.normal(size=200)) for _ in "ab")
        rate, (difference, p) = rate_interval(a.mean(axis=1), 200), paired(a, b)
        missed += not rate.low <= 0.5 <= rate.high
        excluded += not difference.low <= 0 <= difference.high
        rejected += p < 0.05
    assert max(missed, excluded, rejected) / 600 < 0.075


@pytest.mark.parametrize(("won", "lost"), [(12, 3), (0, 6), (5, 5), (5, 4), (0, 0)])
def test_one_seed_gets_mcnemars_exact_test(won, lost):
    first = np.repeat([True, False, True], [won, lost, 40])
    second = np.repeat([False, True, True], [won, lost, 40])
    difference, p = paired([first], [second])
    assert p == pytest.approx(stats.binomtest(won, won + lost).pvalue if won + lost else 1)
    assert difference.value == pytest.approx(first.mean() - second.mean())
    assert paired([first] * 5, [second] * 5)[1] == pytest.approx(p)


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
    lead, p = over_splits(list(leads), train=222, test=151)
    assert p == pytest.approx(2 * stats.t.sf(abs(t), 9))
    assert (lead.low, lead.high) == pytest.approx(
        stats.t.interval(0.95, 9, lead.value, lead.value / t)
    )
    assert over_splits([0.0] * 5, 222, 151)[1] == 1
    assert over_splits([1 / 151] * 2, 222, 151)[1] > 0.05


def test_the_test_over_splits_keeps_its_level_where_students_does_not():
    """Two methods are equally good, but not on the 150 images that all the splits share."""
    rng = np.random.default_rng(0)
    corrected = naive = 0
    for _ in range(300):
        by_image = rng.choice([-1, 0, 1], 150, p=[0.1, 0.8, 0.1])
        leads = [rng.permutation(by_image)[:60].mean() for _ in range(10)]
        corrected += over_splits(leads, 90, 60)[1] < 0.05
        naive += stats.ttest_1samp(leads, 0).pvalue < 0.05
    assert corrected / 300 < 0.1 < 0.3 < naive / 300


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])
