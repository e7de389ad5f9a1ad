"""Figures 1 to 10 of Soukup and Bajla (2008), and the tables of their claims."""

from dataclasses import replace
from itertools import product
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from dashboards.drawing.figures import Figure, Grid, Panel, Plot, Series, Space
from dashboards.drawing.looks import PALETTE
from dashboards.escaping import file_stem
from dashboards.paper import verdicts
from dashboards.paper.claims import ALGORITHMS, DATASETS, LEVELS, Check
from dashboards.paper.verdicts import Outcome
from dashboards.results import Toy
from dashboards.sections.curves import BANDS, RATE, legend, rate_plot
from dashboards.sections.pictures import sample_figure
from dashboards.sections.section import Section
from dashboards.settings import Trials
from dashboards.tables import Table

_MAX_VARIANTS = 2


def paper_rows(trials: Trials) -> pd.DataFrame:
    """Return the trials that belong in the paper's figures 5 to 10."""
    rows = trials.scored
    first = (rows["algorithm"] == "nmfsc") & (rows["s_w"] == 0.5) & rows["s_h"].isin(LEVELS)
    second = rows["algorithm"].isin(ALGORITHMS) & rows["s_w"].isin(LEVELS) & rows["s_h"].isna()
    return rows[(first | second) & rows["dataset"].isin(DATASETS) & (rows["stage"] == "grid")]


def _variants(trials: Trials, section: Section) -> list[tuple[str, pd.DataFrame]]:
    """Split the paper's trials by what the paper does not vary, such as the solver."""
    rows = paper_rows(trials)
    groups = rows.groupby(trials.labels(rows, ("algorithm", "r", "s_w", "s_h")), sort=False)
    named = [
        (str(label or ("default" if len(groups) > 1 else "")), group) for label, group in groups
    ]
    return section.first(named, _MAX_VARIANTS, "solvers and other variants")


def claims(trials: Trials) -> Section:
    """Tabulate the nine claims and all their checks, for each solver."""
    section = Section(
        "The paper's claims",
        "Each claim is a set of checks: a difference of rates, averaged over r and over the "
        "settings that the check does not name, and the range in which the claim puts it. A check "
        "holds if its 95% interval lies inside that range, and fails if it lies outside. A claim "
        "holds if all its checks hold, fails if any fails, and otherwise can't be told.",
    )
    taken_over = (
        f"With {verdicts.ENOUGH_SEEDS} seeds or more, an interval is Student's, over seeds: it "
        "covers the draw of splits, rectangles and starts on these very databases (CBCL has one "
        "split). With fewer, it is over the test images of one split, paired. Intervals are not "
        "adjusted for the number of checks."
    )
    summary, details = [], []
    for variant, rows in _variants(trials, section):
        for number, (claim, outcomes) in enumerate(verdicts.judge(trials, rows), 1):
            head = {"claim": number} | ({"variant": variant} if variant else {})
            said = {"the paper says": claim.says, "rule": claim.rule}
            found = {"we measure": _measured(outcomes), "verdict": verdicts.verdict(outcomes)}
            summary.append(head | said | found)
            details += [head | _detail(outcome) for outcome in outcomes]
    if summary:
        notes = trials.notes(paper_rows(trials)["dataset"])
        table = pd.DataFrame(summary).sort_values("claim", kind="stable")
        caption = f"For each dataset, the claim's worst check, with its interval. {taken_over}"
        section.items.append(Table("claims", "Claims", caption, table, notes=notes))
        checks = pd.DataFrame(details)
        section.items.append(Table("checks", "Every check", taken_over, checks, {}, notes, True))
    return section


def _measured(outcomes: list[Outcome]) -> str:
    lines = []
    for dataset in dict.fromkeys(outcome.dataset for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.dataset == dataset]
        order = [verdicts.FAILS, verdicts.OPEN, verdicts.HOLDS]
        worst = min(own, key=lambda outcome: (order.index(outcome.verdict), outcome.slack))
        held = sum(outcome.verdict == verdicts.HOLDS for outcome in own)
        if all(outcome.estimate is None for outcome in own):
            lines.append(f"{dataset}: not run.")
            continue
        value = "was not run"
        if found := worst.estimate:
            form = "+.3f" if worst.check.against else ".3f"
            value = f"is {found.value:{form}} [{found.low:{form}}, {found.high:{form}}]"
        count = f" ({held} of {len(own)} checks hold)" if len(own) > 1 else ""
        what = worst.check.what
        lines.append(f"{dataset}: {worst.verdict}{count}; {what} {value}.".replace("-0.", "−0."))
    return "\n".join(lines)


def _detail(outcome: Outcome) -> dict[str, Any]:
    found = outcome.estimate
    return {
        "dataset": outcome.dataset,
        "check": outcome.check.what,
        "claimed": _claimed(outcome.check),
        "measured": found.value if found else np.nan,
        "low": found.low if found else np.nan,
        "high": found.high if found else np.nan,
        "seeds": outcome.seeds,
        "verdict": outcome.verdict,
    }


def _claimed(check: Check) -> str:
    if check.low == -inf:
        return f"≤ {check.high:g}"
    if check.high == inf:
        return f"≥ {check.low:g}"
    return f"±{check.high:g}" if check.low == -check.high else f"{check.low:g} to {check.high:g}"


def figures(trials: Trials, toy: Toy) -> Section:
    """Draw the paper's figures, as far as their trials ran."""
    section = Section("The paper's figures", items=[_clusters(toy)])
    for number, dataset in enumerate(DATASETS, 2):
        if dataset in trials.results.datasets:
            for figure in sample_figure(trials, section, dataset, f"figure-{number:02}"):
                section.items.append(replace(figure, caption=f"Figure {number}. {figure.caption}"))
    if not {"clean", "occluded"} <= set(trials.results.conditions):
        return section
    variants = _variants(trials, section)
    for number, (variant, rows) in product(range(5, 11), variants):
        dataset = DATASETS[(number - 5) % 3]
        rows = rows[(rows["dataset"] == dataset) & (rows["s_h"].notna() == (number < 8))]
        if rows.empty:
            continue
        looks = legend(trials, section)
        if number < 8:
            heading = f"{dataset}, nmfsc, s_w=0.5"
            panels = [
                rate_plot(f"{name}, s_h={s}", rows[rows["s_h"] == s], "r", name, looks)
                for s, name in product(LEVELS, ("clean", "occluded"))
            ]
        else:
            heading = f"{dataset}, occluded, s_h unset"
            panels = [
                rate_plot(f"{name}, s_w={s}", own, "r", "occluded", looks)
                for s, name in product(LEVELS, ALGORITHMS)
                for own in [rows[(rows["s_w"] == s) & (rows["algorithm"] == name)]]
            ]
        heading += f", {variant}" if variant else ""
        name = f"figure-{number:02}" + (f"-{file_stem(variant)}" if variant else "")
        caption = f"Figure {number}. Test rates on {heading}. {BANDS}"
        body = Grid(panels, 2, looks, RATE)
        section.items.append(Figure(name, heading, caption, body, trials.notes([dataset])))
    return section


def _clusters(toy: Toy) -> Figure:
    members = [toy.cluster == name for name in np.unique(toy.cluster)]
    looks = [replace(look, dashes=None) for look in PALETTE[: len(members)]]
    clusters = list(zip(members, looks, strict=True))
    panels: list[Panel] = [
        Space("data, and the plane of W", [(toy.V[:, own], look) for own, look in clusters], toy.W)
    ]
    for title, h in (
        ("codes in H", toy.H),
        ("orthogonal projections", np.linalg.pinv(toy.W) @ toy.V),
    ):
        series = [Series(h[0, own], h[1, own], look) for own, look in clusters]
        panels.append(Plot(title, "first component", "second component", series, linear=True))
    caption = (
        "Figure 1. Two clusters in three dimensions, with the two vectors of an r = 2 basis and "
        "the plane that they span. The codes in H are constrained, and so differ from the same "
        "points' orthogonal projections, h = W⁺v, which recognition uses."
    )
    names = {f"cluster {i}": look for i, look in enumerate(looks, 1)}
    return Figure("figure-01", "", caption, Grid(panels, 3, names, "second component"))
