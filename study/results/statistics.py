"""Intervals and tests for values that were measured under several seeds.

Seeds draw their splits from the same images, and a dataset may have one test set for them all. So
five seeds of 150 test images are not 750 images: an image counts once, however many seeds tested
it. `python -m benchmarks significance` simulates how often each test is wrong.
"""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri, stdtr, stdtrit

Z = float(ndtri(0.975))
"""A normal value lies within this many standard deviations of its mean 95% of the time."""

LUCK_OF_A_START = 0.0009
"""What one method's random start adds to the `luck` of `paired`.

A good start stays good on fresh images, so more test images do not average its luck away. We
measured it between starts of one NMF on ORL, USPS and digits. Where two starts disagree on a share
d of the images, the difference of their true rates has a variance of up to about 0.0018 d. Half of
that is each start's.
"""

_SHUFFLES = 9999


class Estimate(NamedTuple):
    """A value, its 95% interval, and for a difference the two-sided p-value of its being 0."""

    value: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan

    def moved_to(self, value: float) -> "Estimate":
        """Return the same estimate, with its interval around a more exact value."""
        shift = value - self.value
        return Estimate(value, float(self.low + shift), float(self.high + shift), self.p)


def rate_interval(rates: Sequence[float], images: float) -> Estimate:
    """Return the mean of each seed's rate, with Wilson's interval for one test set of `images`.

    The interval is widened where the seeds differ by more than the draw of images explains.
    """
    rate = fmean(rates)
    sampling = rate * (1 - rate) / images
    n = images * sampling / _with_seeds(sampling, rates) if sampling else images
    centre = (rate + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * (rate * (1 - rate) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Estimate(rate, min(low, rate), max(high, rate))


def independent_images(units: np.ndarray, right: np.ndarray) -> float:
    """Return how many independent images a test set is worth, since those of a unit are alike.

    This is the number of images over Kish's design effect.
    """
    errors = right - right.mean()
    if not errors.any():
        return len(np.unique(units))
    design_effect = np.square(np.bincount(units, errors)).sum() / np.square(errors).sum()
    return len(right) / max(1.0, design_effect)


def paired(
    units: Sequence[np.ndarray], leads: Sequence[np.ndarray], luck: float = 0, inflation: float = 1
) -> Estimate:
    """Compare two recognisers image by image.

    The test is McNemar's, with the leads summed over each unit and over the seeds that tested it.
    Seeds that all favour one method are at least as significant together as the weakest alone.
    Seeds that favour different methods must also pass Student's test over seeds.

    Parameters
    ----------
    units
        For each seed, the index of each test image, or its group where there are groups.
    leads
        For each of those, 1 if only the first method recognised it, −1 if only the second did.
    luck
        The variance that the fits' random starts add to one seed's lead, divided by the share of
        the images on which the two disagree.
    inflation
        What the variance from the draw of images is multiplied by.
    """
    test = partial(_mcnemar, luck=luck, inflation=inflation)
    pooled = test(units, leads)
    by_seed = [float(np.mean(lead)) for lead in leads]
    if min(by_seed) < 0 < max(by_seed):
        seeds = over_seeds(by_seed)
        low, high = max(-1, min(pooled.low, seeds.low)), min(1, max(pooled.high, seeds.high))
        return Estimate(pooled.value, low, high, max(pooled.p, seeds.p))
    alone = (test([unit], [lead]) for unit, lead in zip(units, leads, strict=True))
    return pooled._replace(p=min(pooled.p, max(each.p for each in alone)))


def _mcnemar(
    units: Sequence[np.ndarray], leads: Sequence[np.ndarray], luck: float, inflation: float
) -> Estimate:
    """Return the mean lead with Agresti and Min's (2005) interval, and McNemar's exact p-value.

    Both count the images that each method alone recognised. Where those are not independent, the
    counts are shrunk until their variance is right.
    """
    every_unit, every_lead = np.concatenate(units), np.concatenate(leads)
    sums = np.bincount(every_unit, every_lead)
    sizes = np.abs(sums) if sums.any() else np.bincount(every_unit)
    variance = np.square(sizes).sum()
    if any(not np.array_equal(units[0], other) for other in units):
        # One seed's test images train another, which about doubles the covariance between seeds.
        within_seeds = sum(np.square(sum_).sum() for sum_ in map(np.bincount, units, leads))
        variance += max(0, variance - within_seeds)
    from_starts = luck * sum(len(lead) * np.count_nonzero(lead) for lead in leads)

    share = sizes.sum() / (inflation * variance + from_starts)
    won, lost = share * sums[sums > 0].sum(), -share * sums[sums < 0].sum()
    n = share * len(every_lead)
    value, centre = float(np.mean(every_lead)), (won - lost) / (n + 2)
    half = Z * (won + lost + 1 - (won - lost) ** 2 / (n + 2)) ** 0.5 / (n + 2)
    low, high = max(-1.0, centre - half), min(1.0, centre + half)
    p = 1.0 if won == lost else 2 * betainc(max(won, lost), min(won, lost) + 1, 0.5)
    return Estimate(value, min(low, value), max(high, value), min(1.0, float(p)))


def over_seeds(values: Sequence[float], overlap: float = 0) -> Estimate:
    """Return the mean with Student's interval and test. Values that don't vary get no test.

    Where seeds redraw a split, `overlap` is the number of test images for each training image, and
    the mean of k seeds has Nadeau and Bengio's (2003) variance, s²(1/k + overlap).
    """
    k, mean = len(values), fmean(values)
    if k < 2:
        return Estimate(mean)
    error = float(np.var(values, ddof=1) * (1 / k + overlap)) ** 0.5
    half = float(stdtrit(k - 1, 0.975)) * error
    p = 2 * stdtr(k - 1, -abs(mean) / error) if error > 1e-12 else np.nan
    return Estimate(mean, mean - half, mean + half, float(p))


def over_images(scores: Sequence[np.ndarray]) -> Estimate:
    """Return the mean of each seed's score per test image, with one test set's normal interval."""
    means = [float(score.mean()) for score in scores]
    sampling = fmean(score.var() / max(1, score.size - 1) for score in scores)
    mean, half = fmean(means), Z * _with_seeds(sampling, means) ** 0.5
    return Estimate(mean, mean - half, mean + half)


def _with_seeds(sampling: float, by_seed: Sequence[float]) -> float:
    """Add to one test set's variance that of the seeds, as far as sampling doesn't explain it."""
    spread = float(np.var(by_seed, ddof=1)) if len(by_seed) > 1 else 0.0
    return sampling + max(0.0, spread - sampling) / len(by_seed)


def holm(p: Sequence[float]) -> np.ndarray:
    """Adjust p-values for being tested together (Holm 1979). Missing ones stay missing."""
    given = np.asarray(p, float)
    order = np.argsort(given)[: np.isfinite(given).sum()]
    adjusted = np.full(len(given), np.nan)
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def ranks(merits: np.ndarray) -> np.ndarray:
    """Rank methods (columns) within each dataset (rows). The highest is 1, and ties share."""
    return pd.DataFrame(merits.round(12)).rank(axis=1, ascending=False).to_numpy()


def friedman(merits: np.ndarray) -> tuple[float, float]:
    """Test whether methods (columns) differ in their ranks over several datasets (rows).

    Returns
    -------
    chi2 : float
        Friedman's statistic, corrected for ties.
    p : float
        From shuffling each dataset's ranks. Unlike the usual p-value, it holds for few datasets.
    """
    centred = ranks(merits) - (merits.shape[1] + 1) / 2
    if not centred.any():
        return 0.0, 1.0
    spread = np.square(centred.sum(axis=0)).sum()
    chi2 = float((merits.shape[1] - 1) * spread / np.square(centred).sum())
    rng = np.random.default_rng(0)
    sums = sum(rng.permuted(np.tile(row, (_SHUFFLES, 1)), axis=1) for row in centred)
    beyond = int((np.square(sums).sum(axis=1) >= spread).sum())
    return chi2, (beyond + 1) / (_SHUFFLES + 1)
