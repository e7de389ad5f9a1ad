"""Compare two methods on the same test images, seed by seed."""

from dataclasses import dataclass

import numpy as np

from dashboards.analysis.standings import Method
from dashboards.analysis.statistics import Estimate, over_splits, paired

LEVEL = 0.05
ENOUGH_SPLITS = 5  # for the test over splits to decide; with fewer it has next to no power


@dataclass(frozen=True)
class Comparison:
    """One rate minus another. Each test gives an interval and a p-value.

    Attributes:
        ahead: In how many of the `seeds` the first rate was the higher.
        splits: None unless several seeds drew different splits.
    """

    seeds: int
    ahead: int
    images: tuple[Estimate, float]
    splits: tuple[Estimate, float] | None

    @property
    def lead(self) -> float:
        return self.images[0].value

    @property
    def deciding(self) -> tuple[str, float]:
        """What the test that a headline goes by is taken over, and its p-value."""
        if self.splits and self.seeds >= ENOUGH_SPLITS:
            return "splits", self.splits[1]
        return "images", self.images[1]


def compare(first: Method, second: Method, condition: str, its_name: str = "") -> Comparison | None:
    """Compare on the seeds that both have, if any. `its_name` is the second's for `condition`."""
    ours, theirs = first.correct(condition), second.correct(its_name or condition)
    if not (seeds := [seed for seed in ours if seed in theirs]):
        return None
    a, b = [ours[seed] for seed in seeds], [theirs[seed] for seed in seeds]
    leads = [float(np.mean(x) - np.mean(y)) for x, y in zip(a, b, strict=True)]
    facts, splits = first.problem.facts, None
    if facts.redrawn and len(seeds) > 1:
        splits = over_splits(leads, facts.train, facts.test[condition])
    return Comparison(len(seeds), sum(lead > 0 for lead in leads), paired(a, b), splits)
