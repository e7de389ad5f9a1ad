"""The nine claims of Soukup and Bajla (2008), as checks on measured rates, and their verdicts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product
from math import inf
from typing import Any, NamedTuple

import numpy as np

from study.results import crossfit
from study.results.statistics import Estimate, over_images, over_seeds, rate_interval

DATASETS = ("orl", "usps", "cbcl")
LEVELS = (0.1, 0.5, 0.9)
ALGORITHMS = ("nmfsc", "modnmf")
PLAIN = ("euclidean", "diffusion")
METRIC = ("riemannian", "arc")
DISTANCES = PLAIN + METRIC

HOLDS, PARTLY, FAILS, OPEN = "holds", "partly holds", "fails", "can't be told"
ENOUGH_SEEDS = 5  # for an interval over seeds; with fewer, it is wider than one seed's

# What the paper's words are taken to mean, as differences of rates.
SAME, ABOUT, FAR = 0.02, 0.05, 0.10

Where = Mapping[str, Any]
"""Values of dataset, algorithm, s_w, s_h, r, condition and distance. A tuple means any of them."""

FIGURES_5_TO_7: Where = {"algorithm": "nmfsc", "s_w": 0.5, "s_h": LEVELS}
FIGURES_8_TO_10: Where = {"algorithm": ALGORITHMS, "s_w": LEVELS, "s_h": None}
_OCCLUDED = {**FIGURES_8_TO_10, "condition": "occluded"}


class Check(NamedTuple):
    """A quantity, and the range in which the claim puts it.

    The quantity is the mean, over the rates that match `where`, of the rate minus the rate with
    the values `against` put in. With nothing against, it is the cross-fitted best of those rates.
    """

    what: str
    where: Where
    against: Where | None
    low: float = -inf
    high: float = inf


Checks = Callable[[str, Sequence[int]], Iterator[Check]]


class Claim(NamedTuple):
    """What the paper says, of which datasets, and its checks given a dataset's ranks."""

    says: str
    datasets: tuple[str, ...]
    checks: Checks


CLAIMS: list[Claim] = []  # in the paper's order


def _claim(says: str, *datasets: str) -> Callable[[Checks], None]:
    """Add a function's checks to `CLAIMS`, with the paper's words and the datasets concerned."""
    return lambda checks: CLAIMS.append(Claim(says, datasets or DATASETS, checks))


def _gap(what: str, where: Where, axis: str, a: object, b: object, **bounds: float) -> Check:
    """Return a check of the rate with the value `a` of an axis, minus the rate with `b`."""
    first, second = (value if isinstance(value, str) else f"{axis}={value}" for value in (a, b))
    return Check(f"{first} minus {second} ({what})", {**where, axis: a}, {axis: b}, **bounds)


def _within(margin: float) -> dict[str, float]:
    return {"low": -margin, "high": margin}


@_claim("On clean images, Riemannian and ARC are best, and level off by about r = 50.")
def _best_when_clean(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    clean = {**FIGURES_5_TO_7, "condition": "clean"}
    for metric, plain in product(METRIC, PLAIN):
        yield _gap("clean", clean, "distance", metric, plain, low=0)
    for metric in METRIC:
        where = {**clean, "distance": metric}
        yield _gap(f"clean, {metric}", where, "r", max([100, *ranks]), 50, **_within(SAME))


@_claim("ARC does not differ from Riemannian.")
def _arc_is_riemannian(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    panels = [
        (f"{condition}, s_h={s_h}", {**FIGURES_5_TO_7, "condition": condition, "s_h": s_h})
        for condition, s_h in product(("clean", "occluded"), LEVELS)
    ] + [
        (f"occluded, {algorithm}, s_w={s_w}", {**_OCCLUDED, "algorithm": algorithm, "s_w": s_w})
        for algorithm, s_w in product(ALGORITHMS, LEVELS)
    ]
    for what, where in panels:
        yield _gap(what, where, "distance", "arc", "riemannian", **_within(SAME))


@_claim("On USPS with nmfsc, Euclidean and diffusion are far lower and fall as r grows.", "usps")
def _nmfsc_collapses(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    smallest = min([50, *ranks])
    for condition, plain in product(("clean", "occluded"), PLAIN):
        where = {**FIGURES_5_TO_7, "condition": condition}
        yield _gap(condition, where, "distance", "riemannian", plain, low=FAR)
        where = {**where, "distance": plain}
        yield _gap(f"{condition}, {plain}", where, "r", max([100, *ranks]), smallest, high=0)


@_claim("On USPS, modnmf lifts Euclidean and diffusion close to Riemannian.", "usps")
def _modnmf_lifts(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    for plain in PLAIN:
        yield _gap(plain, {**_OCCLUDED, "distance": plain}, "algorithm", "modnmf", "nmfsc", low=0)
        where = {**_OCCLUDED, "algorithm": "modnmf"}
        yield _gap("modnmf", where, "distance", "riemannian", plain, high=ABOUT)


@_claim("On occluded ORL, Euclidean and diffusion beat Riemannian and ARC.", "orl")
def _plain_wins(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    figures = {"figure 5": {**FIGURES_5_TO_7, "condition": "occluded"}, "figure 8": _OCCLUDED}
    for (what, where), plain, metric in product(figures.items(), PLAIN, METRIC):
        yield _gap(what, where, "distance", plain, metric, low=0)


@_claim("On occluded ORL, nmfsc and modnmf do about equally well.", "orl")
def _algorithms_tie(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    for distance in DISTANCES:
        where = {**_OCCLUDED, "distance": distance}
        yield _gap(distance, where, "algorithm", "modnmf", "nmfsc", **_within(ABOUT))


@_claim("s_h has little influence.")
def _s_h_is_idle(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    pairs = combinations(LEVELS, 2)
    for condition, distance, (a, b) in product(("clean", "occluded"), DISTANCES, pairs):
        where = {**FIGURES_5_TO_7, "condition": condition, "distance": distance}
        yield _gap(f"{condition}, {distance}", where, "s_h", b, a, **_within(ABOUT))


@_claim(
    "The best and worst s_w under occlusion are: ORL, nmfsc 0.5 and 0.9; CBCL, nmfsc 0.5 and "
    "0.1; modnmf on both, 0.1 and 0.9. On USPS, s_w doesn't matter."
)
def _s_w_is_ordered(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    best_first = {("orl", "nmfsc"): (0.5, 0.1, 0.9), ("cbcl", "nmfsc"): (0.5, 0.9, 0.1)}
    bounds = _within(ABOUT) if dataset == "usps" else {"low": 0.0}
    for algorithm in ALGORITHMS:
        where = {**_OCCLUDED, "algorithm": algorithm, "distance": DISTANCES}
        for a, b in combinations(best_first.get((dataset, algorithm), LEVELS), 2):
            yield _gap(algorithm, where, "s_w", a, b, **bounds)


@_claim("The best occluded rates are below 0.7 on ORL, about 0.75 on USPS and about 0.3 on CBCL.")
def _best_rates(dataset: str, ranks: Sequence[int]) -> Iterator[Check]:
    level = {"usps": 0.75, "cbcl": 0.3}.get(dataset)
    low, high = (level - ABOUT, level + ABOUT) if level else (-inf, 0.7)
    where = {"condition": "occluded", "distance": DISTANCES}
    yield Check("the best occluded rate", where, None, low, high)


class Point(NamedTuple):
    """A point of one of a dataset's curves. Its `condition` is `clean` or `occluded`."""

    algorithm: str
    s_w: float
    s_h: float | None
    r: int
    condition: str
    distance: str


class Rate(NamedTuple):
    """A point's rate under one seed, with calls that give its test images and which were right."""

    value: float
    correct: Callable[[], np.ndarray]
    images: Callable[[], np.ndarray]


Points = dict[Point, dict[int, Rate]]  # by seed
Terms = dict[int, list[tuple[Rate, Rate | None]]]  # by seed: rates, and what is taken from each


class Finding(NamedTuple):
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


def tally(findings: Sequence[Finding], wanted: str) -> int:
    """Count the checks with one verdict."""
    return sum(finding.verdict == wanted for finding in findings)


def verdict(findings: Sequence[Finding]) -> str:
    """A claim with failed checks fails if they are at least half of those that are decided."""
    held, failed = tally(findings, HOLDS), tally(findings, FAILS)
    if failed:
        return FAILS if failed >= held else PARTLY
    return HOLDS if held == len(findings) else OPEN


def check_claims(points: Mapping[str, Points]) -> list[tuple[Claim, list[Finding]]]:
    """Measure every claim on the points of the paper's figures, given by dataset."""
    checked = []
    for claim in CLAIMS:
        findings = []
        for dataset in claim.datasets:
            own = points.get(dataset, {})
            for check in claim.checks(dataset, sorted({point.r for point in own})):
                terms = _terms(own, check)
                findings.append(Finding(dataset, check, _estimate(terms), len(terms)))
        checked.append((claim, findings))
    return checked


def _matching(points: Points, where: Where) -> list[Point]:
    found = list(points)
    for axis, wanted in where.items():
        values = wanted if isinstance(wanted, tuple) else (wanted,)
        found = [point for point in found if getattr(point, axis) in values]
    return found


def _terms(points: Points, check: Check) -> Terms:
    """Return, for each seed, the pairs of rates whose differences a check averages."""
    found = _matching(points, check.where)
    if check.against is None and found:
        best = _fair_best([points[point] for point in found])
        return {seed: [(rate, None)] for seed, rate in best.items()}
    terms: Terms = {}
    for point in found:
        others = points.get(point._replace(**check.against or {}), {})
        for seed in points[point].keys() & others.keys():
            terms.setdefault(seed, []).append((points[point][seed], others[seed]))
    return terms


def _fair_best(points: Sequence[Mapping[int, Rate]]) -> dict[int, Rate]:
    """Return each seed's rate of the best point, which is chosen on other images and seeds."""
    any_rate = {seed: rate for point in points for seed, rate in point.items()}
    tested = np.unique(np.concatenate([rate.images() for rate in any_rate.values()]))
    folds = {seed: crossfit.folds_of(rate.images(), tested) for seed, rate in any_rate.items()}
    scores = np.full((len(points), len(folds), crossfit.FOLDS), np.nan)
    sizes = np.zeros(scores.shape[1:])
    for column, seed in enumerate(folds):
        outside = crossfit.outside(folds[seed])
        sizes[column] = outside.sum(axis=1)
        for place, point in enumerate(points):
            if seed in point:
                scores[place, column] = outside @ point[seed].correct().astype(int) / sizes[column]
    best = {}
    for seed, picks in zip(folds, crossfit.choose(scores, sizes), strict=True):
        correct = np.choose(folds[seed], [points[pick][seed].correct() for pick in picks])
        best[seed] = Rate(float(correct.mean()), correct.view, any_rate[seed].images)
    return best


def _estimate(terms: Terms) -> Estimate | None:
    """Return the mean, with an interval over seeds if there are enough, and else over images."""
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
