"""Choose among settings, so that no value is scored on what chose it.

The best of many settings owes part of its lead to luck: to test images that happen to suit it, and
to a good random start. Neither will come again. So the test images are put into folds, and the
setting for one fold of one seed is the one that did best on the *other* folds of the *other* seeds.
This is called cross-fitting. It needs no new fit, only the labels that the trials stored.

In every array here, more is better, and NaN stands for a trial that failed or has not run.
"""

import numpy as np

FOLDS = 10
"""So a choice is made on nine tenths of the images, and is nearly the choice made on all."""

_DECIMALS = 10  # Means that agree this far are a tie, whatever the order of their sums.
_LAST_RESORT = -1e100  # The merit of a setting that has nothing to be judged on.


def folds_of(units: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return the fold of each image or group, given the sorted ones that any seed tested.

    They are dealt out in turn, like cards. So the folds are of equal size, classes are spread over
    them, and an image is in the same fold under every seed.
    """
    return np.searchsorted(tested, units) % FOLDS


def outside(folds: np.ndarray) -> np.ndarray:
    """Return a row for each fold, which is True at the images that are not in it."""
    return folds != np.arange(FOLDS)[:, None]


def seed_levels(scores: np.ndarray) -> np.ndarray:
    """Return how easy each seed is, from scores by setting and seed, and possibly by fold.

    It is the mean score of the settings that finished on every seed, or 0 if none did. Taking it
    away lets no setting gain by lacking the hard seeds.
    """
    complete = ~np.isnan(scores).reshape(len(scores), -1).any(axis=1)
    return scores[complete].mean(axis=0) if complete.any() else np.zeros(scores.shape[1:])


def best_on_all(scores: np.ndarray, sizes: np.ndarray) -> int:
    """Return the setting to recommend: the best on all the evidence. A tie goes to the first.

    Parameters
    ----------
    scores
        By setting and seed.
    sizes
        How much each seed counts.
    """
    finished = ~np.isnan(scores)
    gains = np.nan_to_num(scores - seed_levels(scores))
    merits = (gains @ sizes) / (finished @ sizes)
    if has_other_seeds(scores):  # As in `choose`, a setting with one seed can't be judged.
        merits[finished.sum(axis=1) < 2] = _LAST_RESORT
    return int(merits.round(_DECIMALS).argmax())


def has_other_seeds(scores: np.ndarray) -> bool:
    """Return whether any setting finished on two seeds, given scores by setting and seed."""
    return bool(((~np.isnan(scores)).sum(axis=1) > 1).any())


def choose(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the setting that labels each fold of each seed. A tie goes to the first.

    Where there is only one seed, the choice is made on its own other folds.

    Parameters
    ----------
    scores
        By setting, seed and fold: the score on that seed's images *outside* the fold. A measure
        that can't be split by image, such as a clustering's, has one fold with the whole score.
    sizes
        By seed and fold: the number of images that those scores were taken on.
    """
    finished = ~np.isnan(scores)
    counts = finished * sizes
    gains = np.nan_to_num(scores - seed_levels(scores)) * sizes
    if has_other_seeds(scores[..., 0]):
        counts = counts.sum(axis=1, keepdims=True) - counts
        gains = gains.sum(axis=1, keepdims=True) - gains
    merits = np.divide(gains, counts, out=np.full(gains.shape, _LAST_RESORT), where=counts > 0)
    return np.where(finished, merits.round(_DECIMALS), -np.inf).argmax(axis=0)
