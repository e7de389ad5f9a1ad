"""Measure the checks of the paper's claims, and say how far each claim holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from dashboards.analysis.claims import CLAIMS, Check, Claim, Where
from dashboards.analysis.statistics import Estimate, over_images, over_seeds, rate_interval

HOLDS, PARTLY, FAILS, OPEN = "holds", "partly holds", "fails", "can't be told"
ENOUGH_SEEDS = 3  # for an interval over seeds


class Point(NamedTuple):
    """A point of one of a dataset's curves. Its `condition` is `clean` or `occluded`."""

    algorithm: str
    s_w: float
    s_h: float | None
    r: int
    condition: str
    distance: str


class Rate(NamedTuple):
    """A point's rate under one seed, and a call that says which images it recognised."""

    value: float
    correct: Callable[[], np.ndarray]


Points = dict[Point, dict[int, Rate]]  # by seed
Terms = dict[int, list[tuple[Rate, Rate | None]]]  # by seed: rates, and what is taken from each


@dataclass(frozen=True)
class Outcome:
    """A measured check. It has no estimate if its trials did not run."""

    dataset: str
    check: Check
    estimate: Estimate | None
    seeds: int

    @property
    def verdict(self) -> str:
        """Whether the interval lies inside the claimed range, outside it, or across its edge."""
        if self.estimate is None:
            return OPEN
        if self.check.low <= self.estimate.low and self.estimate.high <= self.check.high:
            return HOLDS
        outside = self.estimate.high < self.check.low or self.check.high < self.estimate.low
        return FAILS if outside else OPEN

    @property
    def slack(self) -> float:
        """How far inside the claimed range the measured value is."""
        if self.estimate is None:
            return inf
        return min(self.estimate.value - self.check.low, self.check.high - self.estimate.value)


def tally(outcomes: Sequence[Outcome], wanted: str) -> int:
    """Count the checks with one verdict."""
    return sum(outcome.verdict == wanted for outcome in outcomes)


def verdict(outcomes: Sequence[Outcome]) -> str:
    """A claim with failed checks fails if they are at least half of those that are decided."""
    held, failed = tally(outcomes, HOLDS), tally(outcomes, FAILS)
    if failed:
        return FAILS if failed >= held else PARTLY
    return HOLDS if held == len(outcomes) else OPEN


def check_claims(points: Mapping[str, Points]) -> list[tuple[Claim, list[Outcome]]]:
    """Measure every claim on the points of the paper's figures, given by dataset."""
    checked = []
    for claim in CLAIMS:
        outcomes = []
        for dataset in claim.datasets:
            own = points.get(dataset, {})
            for check in claim.checks(dataset, sorted({point.r for point in own})):
                terms = _terms(own, check)
                outcomes.append(Outcome(dataset, check, _estimate(terms), len(terms)))
        checked.append((claim, outcomes))
    return checked


def _matching(points: Points, where: Where) -> list[Point]:
    found = list(points)
    for axis, wanted in where.items():
        values = wanted if isinstance(wanted, tuple) else (wanted,)
        found = [point for point in found if getattr(point, axis) in values]
    return found


def _terms(points: Points, check: Check) -> Terms:
    found = _matching(points, check.where)
    if check.against is None and found:
        best = max(found, key=lambda point: np.mean([r.value for r in points[point].values()]))
        return {seed: [(rate, None)] for seed, rate in points[best].items()}
    terms: Terms = {}
    for point in found:
        others = points.get(point._replace(**check.against or {}), {})
        for seed in points[point].keys() & others.keys():
            terms.setdefault(seed, []).append((points[point][seed], others[seed]))
    return terms


def _estimate(terms: Terms) -> Estimate | None:
    if not terms:
        return None
    if len(terms) >= ENOUGH_SEEDS:
        gaps = ([a.value - (b.value if b else 0) for a, b in each] for each in terms.values())
        return over_seeds([float(np.mean(each)) for each in gaps])
    pairs = [pair for each in terms.values() for pair in each]
    if all(other is None for _, other in pairs):
        return rate_interval([rate.value for rate, _ in pairs], pairs[0][0].correct().size)
    by_seed = [
        np.mean([a.correct().astype(np.int8) - b.correct() for a, b in each if b], axis=0)
        for each in terms.values()
    ]
    return over_images(by_seed)
