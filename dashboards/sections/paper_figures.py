"""Figures 1 to 10 of Soukup and Bajla (2008)."""

from collections.abc import Mapping, Sequence
from itertools import product

import pandas as pd

from dashboards.analysis import reproduction
from dashboards.analysis.claims import ALGORITHMS, DATASETS, LEVELS
from dashboards.analysis.settings import Trials
from dashboards.analysis.standings import Problem
from dashboards.drawing import toy
from dashboards.drawing.figures import Figure, Grid, Plot
from dashboards.drawing.looks import Look
from dashboards.escaping import file_stem
from dashboards.page.outline import Section
from dashboards.sections.curves import RATE, legend, rate_plot, with_bands, with_chance
from dashboards.sections.mosaics import add_samples
from tasks import names

_MAX_VARIANTS = 2
_CLUSTERS = (
    "Figure 1. Two clusters in three dimensions, with the two vectors of an r = 2 basis and "
    "the plane that they span. The codes in H are constrained, and so differ from the same "
    "points' orthogonal projections, h = W⁺v, which recognition uses."
)


def figures(trials: Trials, problems: Sequence[Problem]) -> tuple[Section, list[str]]:
    """Draw the paper's figures as far as their trials ran, and return those trials too."""
    section = Section("The paper's figures")
    section.items.append(Figure("figure-01", "", _CLUSTERS, toy.clusters))
    drawn: list[str] = []
    for problem in problems:
        if problem.dataset in DATASETS:
            number = 2 + DATASETS.index(problem.dataset)
            add_samples(section, problem, f"figure-{number:02}", f"Figure {number}. ")
    if not (occluded := reproduction.occluded(trials)):
        return section, drawn
    variants = section.first(reproduction.variants(trials), _MAX_VARIANTS, "variants")
    for number, (variant, rows) in product(range(5, 11), variants):
        dataset, by_s_h = DATASETS[(number - 5) % 3], number < 8
        rows = rows[(rows["dataset"] == dataset) & (rows["s_h"].notna() == by_s_h)]
        if rows.empty:
            continue
        looks = legend(trials, section)
        panels = (_by_s_h if by_s_h else _by_s_w)(rows, occluded, looks)
        where = f"{dataset}, nmfsc, s_w=0.5" if by_s_h else f"{dataset}, {occluded}, s_h unset"
        where += f", {variant}" if variant else ""
        name = f"figure-{number:02}" + (f"-{file_stem(variant)}" if variant else "")
        heading = with_chance(where, [trials.results.datasets[dataset].chance[occluded]])
        caption = with_bands(f"Figure {number}. Test rates on {where}.", panels)
        body = Grid(panels, 2, looks, RATE)
        section.items.append(Figure(name, heading, caption, body, trials.notes([dataset])))
        drawn += list(rows.index)
    return section, drawn


def _by_s_h(rows: pd.DataFrame, occluded: str, looks: Mapping[str, Look]) -> list[Plot]:
    return [
        rate_plot(f"{name}, s_h={s_h}", rows[rows["s_h"] == s_h], "r", name, looks)
        for s_h, name in product(LEVELS, (names.CLEAN, occluded))
    ]


def _by_s_w(rows: pd.DataFrame, occluded: str, looks: Mapping[str, Look]) -> list[Plot]:
    panels = []
    for s_w, name in product(LEVELS, ALGORITHMS):
        own = rows[(rows["s_w"] == s_w) & (rows["algorithm"] == name)]
        panels.append(rate_plot(f"{name}, s_w={s_w}", own, "r", occluded, looks))
    return panels
