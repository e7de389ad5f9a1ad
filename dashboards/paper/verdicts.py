"""Measure the checks of the paper's claims, and say whether each claim holds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dashboards.paper.claims import CLAIMS, DISTANCES, Check, Claim, Where
from dashboards.settings import Trials, column
from dashboards.statistics import Estimate, over_images, over_seeds, rate_interval

HOLDS, FAILS, OPEN = "holds", "fails", "can't be told"
ENOUGH_SEEDS = 3  # for an interval over seeds


class Point(NamedTuple):
    """A point of one of a dataset's curves."""

    algorithm: str
    s_w: float
    s_h: float | None
    r: int
    condition: str
    distance: str


class Rate(NamedTuple):
    """A point's rate under one seed, and where to find which images it recognised."""

    value: float
    trial: str
    column: str


Points = dict[Point, dict[int, Rate]]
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


def verdict(outcomes: Iterable[Outcome]) -> str:
    """A claim fails if any of its checks does, and holds if all do."""
    verdicts = {outcome.verdict for outcome in outcomes}
    return FAILS if FAILS in verdicts else OPEN if OPEN in verdicts else HOLDS


def judge(trials: Trials, rows: pd.DataFrame) -> list[tuple[Claim, list[Outcome]]]:
    """Measure every claim on `rows`: trials of the paper's figures, all with one solver."""
    points = _points(rows)
    judged = []
    for claim in CLAIMS:
        outcomes = []
        for dataset in claim.datasets:
            for check in claim.checks(dataset, sorted({point.r for point in points[dataset]})):
                terms = _terms(points[dataset], check)
                outcomes.append(Outcome(dataset, check, _estimate(trials, terms), len(terms)))
        judged.append((claim, outcomes))
    return judged


def _points(rows: pd.DataFrame) -> dict[str, Points]:
    points: dict[str, Points] = defaultdict(dict)
    records: list[Any] = rows.to_dict("records")
    for row, condition, distance in product(records, ("clean", "occluded"), DISTANCES):
        name = column(condition, distance)
        if pd.notna(row.get(name)):
            s_h = None if pd.isna(row["s_h"]) else row["s_h"]
            point = Point(row["algorithm"], row["s_w"], s_h, int(row["r"]), condition, distance)
            rates = points[row["dataset"]].setdefault(point, {})
            rates[row["seed"]] = Rate(row[name], row["trial"], name)
    return points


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


def _estimate(trials: Trials, terms: Terms) -> Estimate | None:
    if len(terms) >= ENOUGH_SEEDS:
        gaps = ([a.value - (b.value if b else 0) for a, b in each] for each in terms.values())
        return over_seeds([float(np.mean(each)) for each in gaps])
    rates = [rate for each in terms.values() for pair in each for rate in pair if rate]
    if not rates or any(rate.column not in trials.hits(rate.trial) for rate in rates):
        return None

    def hits(rate: Rate | None) -> np.ndarray | float:
        return trials.hits(rate.trial)[rate.column].astype(float) if rate else 0.0

    by_seed = [np.mean([hits(a) - hits(b) for a, b in each], axis=0) for each in terms.values()]
    if all(b is None for each in terms.values() for _, b in each):
        return rate_interval([rate.value for rate in rates], by_seed[0].size)
    return over_images(by_seed)
