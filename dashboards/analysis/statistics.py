"""Intervals and tests for rates that were measured under several seeds.

Seeds redraw their splits from the same images, and a dataset may have one test set for them all.
So k seeds of n test images are not k·n images. They count as n, and as fewer where the seeds
disagree: an effective sample size in the manner of Korn and Graubard (1998).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import betainc, ndtri, stdtr, stdtrit

Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def rate_interval(rates: Sequence[float] | np.ndarray, images: int) -> Estimate:
    """Return the mean of each seed's rate on `images` test images, with Wilson's interval."""
    p = fmean(rates)
    n = images * _discount(p * (1 - p) / images, np.asarray(rates))
    centre = (p + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * (p * (1 - p) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    return Estimate(p, min(p, max(0.0, centre - half)), max(p, min(1.0, centre + half)))


def paired(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> tuple[Estimate, float]:
    """Compare two methods by which test images each recognised, given for each seed.

    Returns:
        The difference of their rates with Agresti and Min's (2005) interval, and the two-sided
        p-value of McNemar's exact test. Both use the mean counts of one seed, discounted.
    """
    pairs = [(np.asarray(a, bool), np.asarray(b, bool)) for a, b in zip(first, second, strict=True)]
    wins = np.array([np.mean(a & ~b) for a, b in pairs])
    losses = np.array([np.mean(b & ~a) for a, b in pairs])
    images = float(np.mean([a.size for a, _ in pairs]))
    difference = float(np.mean(wins - losses))
    n = images * _discount((np.mean(wins + losses) - difference**2) / images, wins - losses)
    won, lost = n * float(wins.mean()), n * float(losses.mean())
    centre = (won - lost) / (n + 2)
    half = Z * (won + lost + 1 - (won - lost) ** 2 / (n + 2)) ** 0.5 / (n + 2)
    low, high = max(-1.0, centre - half), min(1.0, centre + half)
    p = 1.0 if won == lost else 2 * betainc(max(won, lost), min(won, lost) + 1, 0.5)
    return Estimate(difference, min(low, difference), max(high, difference)), min(1.0, float(p))


def over_splits(leads: Sequence[float], train: int, test: int) -> tuple[Estimate, float]:
    """Compare two methods by the difference of their rates on each of k random splits.

    This is Nadeau and Bengio's (2003) corrected resampled t-test. The splits overlap, so the
    variance of the mean is s²(1/k + test/train), and not s²/k.

    Returns:
        The mean difference with its interval, and the two-sided p-value.
    """
    k, mean = len(leads), float(np.mean(leads))
    # Rates are whole numbers of images, so equal leads do not mean that there is no spread.
    variance = max(float(np.var(leads, ddof=1)), 1 / (12 * test**2))
    error = (variance * (1 / k + test / train)) ** 0.5
    half = float(stdtrit(k - 1, 0.975)) * error
    return Estimate(mean, mean - half, mean + half), float(2 * stdtr(k - 1, -abs(mean) / error))


def _discount(sampling: float, by_seed: np.ndarray) -> float:
    """Return the share of one seed's images that a mean over seeds is worth.

    The variance is `sampling`, that of one test set, plus s²/k from the k seeds. As s² is itself
    uncertain, the share shrinks by (z/t)², with Satterthwaite's degrees of freedom for t.
    """
    k = len(by_seed)
    spread = float(np.var(by_seed, ddof=1)) / k if k > 1 else 0.0
    if spread < 1e-12:
        return 1.0
    total = sampling + spread
    t = stdtrit((k - 1) * (total / spread) ** 2, 0.975)
    return float(sampling / total * (Z / t) ** 2)


def over_seeds(by_seed: Sequence[float]) -> Estimate:
    """Return the mean with Student's interval, which takes the dataset's images as given."""
    k, mean = len(by_seed), float(np.mean(by_seed))
    half = float(stdtrit(k - 1, 0.975) * np.std(by_seed, ddof=1)) / k**0.5
    return Estimate(mean, mean - half, mean + half)


def over_images(scores: Sequence[np.ndarray]) -> Estimate:
    """Return the mean of each seed's score per test image, with one test set's normal interval."""
    mean = float(np.mean([score.mean() for score in scores]))
    half = Z * float(np.mean([score.var() / max(1, score.size - 1) for score in scores])) ** 0.5
    return Estimate(mean, mean - half, mean + half)


def holm(p: Sequence[float]) -> np.ndarray:
    """Adjust p-values for being tested together (Holm 1979)."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)
