"""The figures and the claims of Soukup and Bajla (2008), on the trials that repeat them."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import inf
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from dashboards import claims
from dashboards.claims import ALGORITHMS, DATASETS, LEVELS, Check, Finding, Point, Rate
from dashboards.curves import BANDS, curve
from dashboards.escaping import file_stem
from dashboards.figures import Figure, Grid, Look, Looks, Plot, Series
from dashboards.page import Section
from dashboards.problems import Problem, notes, occlusion
from dashboards.record import samples
from dashboards.tables import Table
from study.results.ranked import title
from study.results.results import Results
from study.tracking.records import Record
from tasks import names
from tasks.conditions.conditions import Occlusion

PROTOCOLS = {"orl": ((58, 46), 222), "usps": ((16, 16), 2000), "cbcl": ((19, 19), 1620)}
"""Each database's height and width in the paper, and its number of training images."""

_MAX_VARIANTS = 4
_VARIED = ("algorithm", "r", "s_w", "s_h")
_AXES = np.kron(np.eye(3), [0, 1, 0])  # a line that runs out and back along each of three axes
_VIEW = np.array([[0.87, 0.5, 0], [-0.21, 0.37, 0.91]])  # from three dimensions to the page
_RULE = (
    "Each claim is a set of checks: a difference of rates, averaged over r and over the settings "
    "that the check does not name, and the range in which the claim puts it. A check holds if its "
    "95% interval lies inside that range, and fails if it lies outside. A claim holds if all its "
    "checks do. It partly holds if some fail but more hold, and fails if at least as many fail as "
    "hold. Otherwise it can't be told.\n"
    "The paper does not give the rectangles' sizes, the smoothing of the diffusion distance or the "
    "scale of the factors. A check may fail through our guess at one of them."
)
_INTERVALS = (
    f"With {claims.ENOUGH_SEEDS} seeds or more, an interval is Student's, over seeds: it covers "
    "the draw of splits, rectangles and starts on these very databases (CBCL has one split). With "
    "fewer, it is over the test images of one split, paired. Intervals are not adjusted for the "
    "number of checks."
)


def variants(results: Results) -> dict[str, list[Record]]:
    """Return the trials of figures 5 to 10, by what the paper doesn't vary, such as the solver."""
    found: dict[str, list[Record]] = {}
    for record in results.records.values():
        if record.stage == names.GRID and not record.cause and _repeats_the_paper(results, record):
            axes = results.settings[record.id]
            others = {axis: value for axis, value in axes.items() if axis not in _VARIED}
            found.setdefault(names.describe(others), []).append(record)
    if len(found) == 1:  # A lone variant needs no name.
        return {"": found.popitem()[1]}
    return {name or "default": records for name, records in found.items()}


def _repeats_the_paper(results: Results, record: Record) -> bool:
    """Return whether a trial has the data and the setting of a point of figures 5 to 10."""
    axes, dataset = results.settings[record.id], record.axes["dataset"]
    algorithm, s_w, s_h = axes["algorithm"], axes.get("s_w"), axes.get("s_h")
    in_5_to_7 = (algorithm, s_w) == ("nmfsc", 0.5) and s_h in LEVELS
    in_8_to_10 = algorithm in ALGORITHMS and s_w in LEVELS and s_h is None
    usual = {axis: value for axis, value in names.USUAL.items() if axis != "solver"}
    is_plain = all(axes.get(axis, value) == value for axis, value in usual.items())
    is_whole = axes.keys().isdisjoint({"classes", "labelled"})
    facts = results.datasets[dataset]
    same_data = bool(facts.test) and (tuple(facts.shape), facts.train) == PROTOCOLS.get(dataset)
    return (in_5_to_7 or in_8_to_10) and is_plain and is_whole and same_data


def _occluded(results: Results) -> str | None:
    """Return the condition that is the paper's two black rectangles, whatever its name."""
    theirs = Occlusion.parse({}).changes
    for name, condition in results.conditions.items():
        ours = None if condition.set else occlusion(results, condition.occlusion)
        if ours and ours.changes == theirs:
            return name
    return None


def _points(results: Results, records: list[Record]) -> dict[str, claims.Points]:
    """Return the rates of one variant's trials, by dataset, on the paper's own conditions."""
    conditions = {"clean": names.CLEAN, "occluded": _occluded(results) or ""}
    found: dict[str, claims.Points] = {}
    for record, (role, condition) in product(records, conditions.items()):
        axes = record.axes
        for distance in results.distances:
            metric = names.Metric(names.TEST, names.RATE, condition, distance)
            if metric.name in record.metrics:
                setting = axes["algorithm"], axes["s_w"], axes.get("s_h"), axes["r"]
                own = found.setdefault(axes["dataset"], {})
                by_seed = own.setdefault(Point(*setting, role, distance), {})
                by_seed[axes["seed"]] = _rate(results, record, metric)
    return found


def _rate(results: Results, record: Record, metric: names.Metric) -> Rate:
    answers = partial(results.judge.evidence.answers, record, metric.condition, metric.distance)
    return Rate(record.metrics[metric.name], lambda: answers().right, lambda: answers().unit)


def verdicts(problems: Sequence[Problem]) -> Section:
    """Tabulate the nine claims and all their checks, for each solver."""
    section, results = Section("The paper's claims", _RULE), problems[0].results
    if not (
        found := section.first(variants(results).items(), _MAX_VARIANTS, "variants", itemgetter(0))
    ):
        remark = "No finished trial repeats the paper's settings on its data, so none is judged."
        return Section(section.title, missing=[remark])
    if not _occluded(results):
        section.text += (
            "\nNo condition of this study is the paper's occlusion, two black rectangles of the "
            "default sizes. So the checks on occluded images were not run."
        )
    summary, details, noted = [], [], notes(problems)
    for variant, records in found:
        checked = claims.check_claims(_points(results, records))
        for place, (claim, findings) in enumerate(checked, 1):
            head = {"claim": place} | ({"variant": variant} if variant else {})
            said = {"the paper says": claim.says}
            measured: dict[str, Any] = {"checks": len(findings)}
            measured["hold"] = claims.tally(findings, claims.HOLDS)
            measured["fail"] = claims.tally(findings, claims.FAILS)
            measured["verdict"] = claims.verdict(findings)
            if noted:
                own = (f"{name}: {noted[name]}" for name in claim.datasets if name in noted)
                measured["note"] = " ".join(own)
            summary.append(head | said | measured)
            details += [head | _detail(finding) for finding in findings]
    table = pd.DataFrame(summary).sort_values("claim", kind="stable")
    caption = "The next table has what each check measured."
    section.items.append(Table("claims", "", caption, table, noted, hidden=["note"]))
    checks = pd.DataFrame(details)
    section.items.append(Table("checks", "Every check", _INTERVALS, checks, noted, folded=True))
    return section


def _detail(finding: Finding) -> dict[str, Any]:
    return {
        "dataset": finding.dataset,
        "check": finding.check.what,
        "claimed": _claimed(finding.check),
        **dict(zip(("measured", "low", "high"), finding.estimate or [np.nan] * 3, strict=False)),
        "seeds": finding.seeds,
        "verdict": finding.verdict,
    }


def _claimed(check: Check) -> str:
    if check.low == -inf:
        return f"≤ {check.high:g}"
    if check.high == inf:
        return f"≥ {check.low:g}"
    return f"±{check.high:g}" if check.low == -check.high else f"{check.low:g} to {check.high:g}"


def figures(problems: Sequence[Problem], looks: Looks) -> Section:
    """Draw the paper's figures as far as their trials ran."""
    section, results = Section("The paper's figures", BANDS), problems[0].results
    legend = looks.of(section.first(results.distances, 8, "distances"))
    section.items.append(_clusters(looks))
    by_name = {problem.dataset: problem for problem in reversed(problems)}
    for number, dataset in enumerate(DATASETS, 2):
        if dataset in by_name:
            problem, name = by_name[dataset], f"figure-{number:02}"
            caption = f"Figure {number}. Test images under each condition."
            section.items += samples(section, problem, name, caption, problem.conditions())
    if not (occluded := _occluded(results)):
        return section
    found = section.first(variants(results).items(), _MAX_VARIANTS // 2, "variants", itemgetter(0))
    points = {variant: _points(results, records) for variant, records in found}
    by_s_h = [("nmfsc", 0.5, s_h, role) for s_h in LEVELS for role in ("clean", "occluded")]
    by_s_w = [(name, s_w, None, "occluded") for s_w in LEVELS for name in ALGORITHMS]
    for number, variant in product(range(5, 11), points):
        dataset, panels = DATASETS[(number - 5) % 3], []
        for algorithm, s_w, s_h, role in by_s_h if number < 8 else by_s_w:
            series = []
            for distance, look in legend.items():
                own = (
                    (point.r, [rate.value for rate in by_seed.values()])
                    for point, by_seed in points[variant].get(dataset, {}).items()
                    if point == (algorithm, s_w, s_h, point.r, role, distance)
                )
                series += curve(own, look)
            words = f"{role}, s_h={s_h}" if s_h else f"{algorithm}, s_w={s_w}"
            panels.append(Plot(words, "r", title(names.RATE), series))
        if any(panel.series for panel in panels):
            held = "nmfsc, s_w=0.5" if number < 8 else f"{occluded}, s_h unset"
            where = ", ".join(filter(None, [dataset, held, variant]))
            name = f"figure-{number:02}" + (f"-{file_stem(variant, points)}" if variant else "")
            caption, body = f"Figure {number}. Test rates on {where}.", Grid(panels, 2, legend)
            section.items.append(Figure(name, where, caption, body, by_name[dataset].notes))
    return section


def _clusters(looks: Looks) -> Figure:
    """Figure 1, which is the same for every study: two clusters in three dimensions, at r = 2."""
    from tasks.factorization.fitting import factorize  # Only this figure needs the solvers.

    centres = np.repeat([[0.75, 0.25, 0.45], [0.25, 0.75, 0.55]], 20, axis=0)
    V = (centres + np.random.default_rng(0).normal(0, 0.08, centres.shape)).clip(0, 1).T
    fit, named = factorize(V, "nmfsc", r=2, s_w=0.5, s_h=0.3), looks.of(["cluster 1", "cluster 2"])
    legend = {name: look._replace(dashes=None) for name, look in named.items()}

    def clouds(points: np.ndarray) -> list[Series]:
        halves = zip(np.hsplit(points, 2), legend.values(), strict=True)
        return [Series(x, y, look) for (x, y), look in halves]

    a, b = (fit.W / np.linalg.norm(fit.W, axis=0)).T
    outlines = [(_AXES, "0.7"), (np.c_[0 * a, a, a + b, b, 0 * a], "black")]
    space = [Series(_VIEW[0] @ line, _VIEW[1] @ line, Look(colour)) for line, colour in outlines]
    components = "first component", "second component"
    panels = [
        Plot("data, and the plane of W", "", "", [*space, *clouds(_VIEW @ V)]),
        Plot("codes in H", *components, clouds(fit.H)),
        Plot("orthogonal projections", *components, clouds(np.linalg.pinv(fit.W) @ V)),
    ]
    caption = (
        "Figure 1. Two clusters in three dimensions, with the two vectors of an r = 2 basis and "
        "the plane that they span. The codes in H are constrained, and so differ from the same "
        "points' orthogonal projections, h = W⁺v, which recognition uses."
    )
    return Figure("figure-01", "", caption, Grid(panels, 3, legend))
