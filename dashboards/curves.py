"""Each method's value as the problem gets harder: more occlusion, more damage or more classes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dashboards.escaping import file_stem
from dashboards.figures import Figure, Grid, Look, Looks, Plot, Series
from dashboards.page import Section
from dashboards.problems import Problem, describe, in_turns, notes, occlusion
from study.results.ranked import DAMAGE, Ranked, title
from tasks import names
from tasks.conditions.conditions import COVERED_SHARE, Occlusion
from tasks.methods import catalogue

_MAX_FIGURES = 6  # of each kind
_MAX_CURVES = 12
_MAX_SWEEPS = 12
_ERRORS = {names.RECOVERY: "recovery error", names.PSNR: "PSNR (dB)"}
_COUNTS = {"classes": "number of classes", "labelled": "share of the labels that are seen"}

BANDS = "A point is a mean over seeds, and a band runs from the lowest seed to the highest."

Points = Iterable[tuple[float, Collection[float]]]
"""Each x, with its value for each seed."""


class _Step(NamedTuple):
    """One place along a sweep: a problem, tested under one condition."""

    level: float
    problem: Problem
    condition: str


Sweeps = dict[tuple[str, str], list[_Step]]
"""The steps of each panel, by its title and the quantity that is swept."""


def curves(problems: Sequence[Problem], looks: Looks) -> Section:
    """Draw the methods of one or several studies together, against each level that was swept."""
    section = Section("Curves", BANDS)
    problems = [problem for problem in problems if problem.rows()]
    for axis in (DAMAGE, *_COUNTS, None):
        swept = []
        for group in _groups(problems, axis):
            if sweeps := _across(group, axis) if axis else _within(group):
                swept.append((group, sweeps))
        for group, sweeps in section.first(swept, _MAX_FIGURES, "figures", lambda s: s[0][0].name):
            figure = _figure(group, axis, sweeps, section, looks, _has_several(problems))
            if any(figure.name == other.name for other in section.items):
                figure = replace(figure, name=f"{figure.name}-{len(section.items)}")
            section.items.append(figure)
    return section


def curve(points: Points, look: Look) -> list[Series]:
    """Return the mean at each x, with the range of the seeds, unless there are no values."""
    known = sorted((x, min(ys), fmean(ys), max(ys)) for x, ys in points if ys)
    if not known:
        return []
    x, low, mean, high = np.array(known, float).T
    return [Series(x, mean, look, (low, high) if (low < high).any() else None)]


def _has_several(problems: Sequence[Problem]) -> bool:
    return len({problem.results for problem in problems}) > 1


def _groups(problems: Sequence[Problem], axis: str | None) -> list[list[Problem]]:
    """Group the problems that have the same images and measure, and differ only in one axis."""
    alike: dict[tuple, list[Problem]] = {}
    for problem in problems:
        others = tuple(item for item in problem.axes.items() if item[0] != axis)
        tested = problem.focus if axis else None
        key = problem.facts.digest, problem.dataset, problem.measure, tested, others
        alike.setdefault(key, []).append(problem)
    return list(alike.values())


def _across(problems: Sequence[Problem], axis: str) -> Sweeps:
    """Return the sweeps whose steps are different problems."""
    if axis == DAMAGE:
        return _by_level([("", p.damage, _Step(0, p, p.focus)) for p in problems])
    steps = [_Step(p.axes[axis], p, p.focus) for p in problems if axis in p.axes]
    return {("", _COUNTS[axis]): steps} if len({step.level for step in steps}) > 1 else {}


def _within(problems: Sequence[Problem]) -> Sweeps:
    """Return the sweeps whose steps are the conditions of a problem's test images."""
    steps = []
    for problem in problems:
        for name in problem.conditions():
            condition = problem.results.conditions[name]
            if name != names.TRAIN:
                steps.append((condition.set, condition.occlusion, _Step(0, problem, name)))
    return _by_level(steps)


def _by_level(steps: Sequence[tuple[str, str, _Step]]) -> Sweeps:
    """Sort steps into sweeps, given the test set and the occlusion of each."""
    clean: dict[str, list[_Step]] = {}
    sweeps: dict[tuple[str, str, str], list[_Step]] = {}
    own_zero = set()
    for test_set, name, step in steps:
        found = occlusion(step.problem.results, name)
        if found is None:
            clean.setdefault(test_set, []).append(step)
        elif found.level is not None and found.quantity:
            # Conditions that are listed singly go together too.
            words = ", ".join(filter(None, [found.shape.replace("shift", "move"), found.fill]))
            named = found.sweep and found.sweep != words
            key = test_set, f"{found.sweep} ({words})" if named else words, found.quantity
            scale = 100 if found.quantity.endswith("(%)") else 1
            sweeps.setdefault(key, []).append(step._replace(level=scale * found.level))
            if found.level == 0 or not _clean_at_zero(found):
                own_zero.add(key)
    found_sweeps: Sweeps = {}
    for key, own in sweeps.items():
        test_set, words, quantity = key
        if len({step.level for step in own}) > 1:
            start = [] if key in own_zero else clean.get(test_set, [])
            found_sweeps[f"{test_set}\n{words}".strip(), quantity] = start + own
    return found_sweeps


def _clean_at_zero(occlusion: Occlusion) -> bool:
    """Whether level 0 would change nothing. That isn't known of a plugin's own quantity."""
    change, *others = occlusion.changes
    if others:
        return False
    if change.name not in catalogue.occlusions():
        return occlusion.quantity == COVERED_SHARE
    numbers_in_use = sum(bool(value) for _, value in occlusion.values)
    return change.fill is not None or numbers_in_use == 1


def _figure(
    problems: Sequence[Problem],
    axis: str | None,
    sweeps: Sweeps,
    section: Section,
    looks: Looks,
    several: bool,
) -> Figure:
    """Against the training damage, each sweep has a row: the measure, and the fits' errors."""
    first = problems[0]

    def name(problem: Problem, row: Ranked) -> str:
        words = f"{row.family} (sees labels)" if row.supervised else row.family
        return f"{problem.results.name}: {words}" if several else words

    rows = {p: {name(p, row): row for row in p.rows()} for p in problems}
    owners = {own: (p.results, row) for p in problems[::-1] for own, row in rows[p].items()}
    # Each problem's winner comes first. Then the studies and the algorithms take turns.
    winners = [next(iter(own)) for own in rows.values()]
    order = list(dict.fromkeys(own for problem in problems for own in rows[problem]))
    order = in_turns(order, lambda own: (owners[own][0], owners[own][1].axes.get("algorithm")))
    order = list(dict.fromkeys(winners + in_turns(order, lambda own: owners[own][0])))
    legend = looks.of(section.first(order, _MAX_CURVES, f"methods on {first.dataset}"))

    measures = {first.measure: title(first.measure)}
    if axis == DAMAGE:
        measures |= {key: label for key, label in _ERRORS.items() if key in first.results.table}
    panels = []
    for key in section.first(sweeps, _MAX_SWEEPS, f"sweeps on {first.dataset}", lambda k: k[0]):
        for measure, y_label in measures.items():
            series = []
            for own, look in legend.items():
                series += curve(_values(sweeps[key], rows, own, measure), look)
            panels.append(Plot(*key, y_label, series))

    heading, stem = first.name, f"methods-by-level-{first.stem}"
    tuned = f"the setting that was chosen under {first.focus}"
    if axis:
        others = [describe(a, v) for a, v in first.axes.items() if a != axis and v != names.CLEAN]
        tested = [f"tested on {first.focus}"] if first.focus != names.TRAIN else []
        heading = ", ".join([first.dataset, *others, *tested])
        stem = "-".join([first.dataset_stem, *map(file_stem, others)])
        stem = f"methods-by-{'damage' if axis == DAMAGE else axis}-{stem}"
        tuned = "a setting that is chosen anew at each point"
    caption = (
        f"Look for the curves that stay high as the task gets harder. Each method has {tuned}."
    )
    if len(measures) > 1:
        caption += " The recovery error and the PSNR compare WH with the undamaged images."
    body = Grid(panels, len(measures) if len(measures) > 1 else 0, legend)
    return Figure(stem, heading, caption, body, notes(problems))


def _values(
    steps: Sequence[_Step], rows: Mapping[Problem, Mapping[str, Ranked]], name: str, measure: str
) -> Points:
    """Yield one method's values along a sweep."""
    for level, problem, condition in steps:
        if row := rows[problem].get(name):
            if measure not in _ERRORS:
                yield level, problem.under(row, condition).values
            elif row.reads_fit:
                yield level, [r.metrics[measure] for r in row.records if measure in r.metrics]
