"""Figures with the methods on shared axes: against r, and against each sweep's level."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dashboards.analysis.contests import Contest
from dashboards.analysis.settings import column
from dashboards.analysis.standings import Method, in_turns, tuned
from dashboards.drawing.figures import Figure, Grid, Plot, Series, columns_for
from dashboards.drawing.looks import PALETTE, Look
from dashboards.page.outline import Section
from dashboards.sections.curves import (
    RATE,
    curve,
    shown_conditions,
    varying,
    with_bands,
    with_chance,
)
from tasks import names

_MAX_CONTESTS = 6
_MAX_METHODS = 8
_MAX_CONDITIONS = 4
_MAX_SWEEPS = 12
_MAX_SETTING = 32  # characters, in a legend


def overlays(contests: Sequence[Contest]) -> Section:
    """Draw each contest's leading methods together."""
    section = Section("Methods on shared axes")
    for contest in section.first(contests, _MAX_CONTESTS, "datasets and kinds of damage"):
        section.items += _against_rank(contest, section) + _against_level(contest, section)
    return section


def _leading(contest: Contest, section: Section, methods: list[Method]) -> list[Method]:
    turns = in_turns(tuned(methods), lambda method: (method.problem, method.family))
    turns = in_turns(turns, lambda method: method.problem)
    if len(turns) > _MAX_METHODS:
        section.text = "The methods do not all fit, so each algorithm's best distance comes first."
    return section.first(turns, _MAX_METHODS, f"methods on {contest.name}")


def _entry(contest: Contest, method: Method, *without: str) -> str:
    """Name a method in a legend. A long name loses the axes that its algorithm never varies."""
    setting = method.label(without)
    if len(setting) > _MAX_SETTING:
        constant = method.problem.trials.constant(method.rows["algorithm"].iloc[0])
        setting = method.label([*without, *constant])
    return contest.label(method, f"{setting} with {method.distance}")


def _against_rank(contest: Contest, section: Section) -> list[Figure]:
    """A method that has no r, such as raw pixels, is a level line."""
    labels = {each: varying(each.trials, each.rows, "r") for each in contest.problems}
    ranks = [r for each, own in labels.items() for r in each.rows["r"][own.index]]
    if not ranks:
        return []
    candidates = []
    for problem, own in labels.items():
        drawable = {*own.index, *problem.rows.index[problem.rows["r"].isna()]}
        candidates += [method for method in problem.ranking() if method.standing.trial in drawable]
    methods = _leading(contest, section, candidates)
    if len(methods) < 2:
        return []

    first = contest.problems[0]
    title_of = {known.get(first): title for title, known in contest.conditions.items()}
    titles = dict.fromkeys([*map(title_of.get, shown_conditions(first)), *contest.conditions])
    shown = section.first(filter(None, titles), _MAX_CONDITIONS, "conditions against r")
    legend: dict[str, Look] = {}
    series: dict[str, list[Series]] = {title: [] for title in shown}
    for method, look in zip(methods, PALETTE, strict=False):
        problem, trial = method.problem, method.standing.trial
        if trial in (own := labels[problem]):
            rows = problem.rows.loc[own.index[own == own[trial]]]
        else:
            rows = pd.concat([method.rows.assign(r=r) for r in (min(ranks), max(ranks))])
            look = replace(look, marker="")
        legend[_entry(contest, method, "r")] = look
        for title in shown:
            if name := contest.conditions[title].get(problem):
                rates = rows[column(name, method.distance)].to_numpy(float)
                series[title] += curve(rows["r"].to_numpy(float), rates, look)
    panels = [Plot(title, "r", RATE, curves) for title, curves in series.items()]
    caption = (
        f"Test rates on {contest.name} against r. Each method's other axes are held at its best "
        "setting among those that ran at several r."
    )
    return [_figure(contest, "methods-by-rank", shown, caption, panels, legend)]


def _sweeps(contest: Contest) -> dict[str, dict[str, float]]:
    """Return each sweep's conditions with their levels, starting from the clean test set at 0."""
    clean: dict[str, str] = {}
    sweeps: dict[tuple[str, str], dict[str, float]] = {}
    for title, known in contest.conditions.items():
        problem, name = next(iter(known.items()))
        condition = problem.results.conditions[name]
        if condition.occlusion == names.CLEAN:
            clean[condition.set] = title
        elif condition.level is not None:
            shape = problem.results.launch.occlusions[condition.occlusion]["shape"]
            # Conditions that are listed singly go together too.
            kind = f"{shape}, {condition.fill}"
            kind = f"{condition.sweep} ({kind})" if condition.sweep else kind
            sweeps.setdefault((condition.set, kind), {})[title] = 100 * condition.level
    return {
        f"{test_set}\n{kind}".strip(): {clean[test_set]: 0.0} | levels
        for (test_set, kind), levels in sweeps.items()
        if len(levels) > 1
    }


def _against_level(contest: Contest, section: Section) -> list[Figure]:
    if not (sweeps := dict(section.first(_sweeps(contest).items(), _MAX_SWEEPS, "sweeps"))):
        return []
    shown = [title for levels in sweeps.values() for title in levels]
    occluded = (title for levels in sweeps.values() for title in levels if levels[title])
    swept = dict.fromkeys(problem for title in occluded for problem in contest.conditions[title])
    methods = _leading(contest, section, [method for each in swept for method in each.ranking()])
    looks = dict(zip(methods, PALETTE, strict=False))
    panels = []
    for sweep, levels in sweeps.items():
        series = []
        for method, look in looks.items():
            points = [
                (level, value)
                for title, level in levels.items()
                if (name := contest.conditions[title].get(method.problem))
                for value in method.values(name)
            ]
            x, y = np.reshape(points, (-1, 2)).T
            series += curve(x, y, look)
        panels.append(Plot(sweep, "covered share (%)", RATE, series, linear=True))
    legend = {_entry(contest, method): look for method, look in looks.items()}
    caption = (
        f"Test rates on {contest.name} against each sweep's level, for the settings in the table "
        "of methods. Share 0 is clean."
    )
    return [_figure(contest, "methods-by-level", shown, caption, panels, legend)]


def _figure(
    contest: Contest,
    name: str,
    conditions: list[str],
    caption: str,
    panels: list[Plot],
    legend: dict[str, Look],
) -> Figure:
    heading = with_chance(contest.name, [contest.chance(title) for title in conditions])
    body = Grid(panels, min(columns_for(len(panels)), 3), legend, RATE)
    caption = with_bands(caption, panels)
    return Figure(f"{name}-{contest.stem}", heading, caption, body, contest.notes)
