"""Figures with a curve for each distance: the rate against r, and against other parameters."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dashboards.analysis.settings import DAMAGE, Trials, column, spell
from dashboards.analysis.standings import Problem, best_of_each
from dashboards.drawing.figures import Figure, Grid, Heatmap, Plot, Series, columns_for
from dashboards.drawing.looks import Look, distance_looks
from dashboards.page.outline import MAX_DATASETS, Section
from tasks import names

RATE = "recognition rate"

_MAX_DISTANCES = 8
_MAX_CONDITIONS = 4
_MAX_PANELS = 20
_MAX_PARAMETER_PANELS = 8
_MAX_CELLS = 9  # along a heat map's side
_MAX_TIES = 4

Sweep = tuple[str, pd.DataFrame]


def legend(trials: Trials, section: Section) -> dict[str, Look]:
    """Return the looks of the distances that get a curve."""
    looks = distance_looks(trials.results.distances)
    return dict(section.first(looks.items(), _MAX_DISTANCES, "distances"))


def with_chance(heading: str, chances: Sequence[float]) -> str:
    """Add the rate of guessing to a figure's heading."""
    ends = dict.fromkeys(f"{chance:.3f}" for chance in (min(chances), max(chances)))
    return f"{heading} (chance: {'–'.join(ends)})"


def with_bands(caption: str, plots: Sequence[Plot]) -> str:
    """Add to a caption what the bands are, if there are any."""
    if all(series.band is None for plot in plots for series in plot.series):
        return caption
    return f"{caption} Points are means over seeds; a band runs from the lowest to the highest."


def curve(x: np.ndarray, y: np.ndarray, look: Look) -> list[Series]:
    """Return the mean of `y` at each `x`, with its range, unless there is none."""
    known = np.isfinite(x + y)
    if not known.any():
        return []
    places = np.unique(x[known])
    groups = [y[known & (x == place)] for place in places]
    low, mean, high = np.array([(g.min(), g.mean(), g.max()) for g in groups]).T
    return [Series(places, mean, look, (low, high) if (low < high).any() else None)]


def rate_plot(
    title: str, rows: pd.DataFrame, axis: str, condition: str, looks: Mapping[str, Look]
) -> Plot:
    """Plot a curve for each distance against `axis`, from rows that differ in it and the seed."""
    x, series = rows[axis].to_numpy(float), []
    for distance, look in looks.items():
        series += curve(x, rows[column(condition, distance)].to_numpy(float), look)
    return Plot(title, axis, RATE, series)


def varying(trials: Trials, rows: pd.DataFrame, *axes: str) -> pd.Series:
    """Label the rows in whose group `axes` take several values while nothing else changes."""
    given = [set(axes).isdisjoint(trials.searched(cell)) for cell in rows["cell"]]
    rows = rows.loc[np.array(given, bool)]
    labels = trials.labels(rows, without=[*axes, DAMAGE])
    return labels[(rows[list(axes)].groupby(labels).transform("nunique") > 1).all(axis=1)]


def shown_conditions(problem: Problem) -> list[str]:
    """Return the conditions, with the first, the winner's and those in no sweep at the front."""
    single = (name for name in problem.conditions if problem.results.conditions[name].level is None)
    return list(dict.fromkeys([problem.conditions[0], problem.focus, *single, *problem.conditions]))


def against_rank(problems: Sequence[Problem], drawn: Sequence[str]) -> Section:
    """Plot each setting's rates against r, but for the trials that are `drawn` elsewhere."""
    section = Section("Each setting against r")
    for problem in section.first(problems, MAX_DATASETS, "datasets and kinds of damage"):
        rows = problem.rows.drop(drawn, errors="ignore")
        if (labels := varying(problem.trials, rows, "r")).empty:
            continue
        sweeps = problem.groups(rows.loc[labels.index], labels)
        looks = legend(problem.trials, section)
        room = min(_MAX_CONDITIONS, max(2, _MAX_PANELS // len(sweeps)))
        shown = section.first(shown_conditions(problem), room, "conditions")
        sweeps = section.first(sweeps, _MAX_PANELS // len(shown), f"settings on {problem.name}")
        panels = [
            rate_plot(f"{label}\n{condition}", sweep, "r", condition, looks)
            for label, sweep in sorted(sweeps, key=lambda sweep: sweep[0])
            for condition in shown
        ]
        columns = len(shown) if len(shown) > 2 else columns_for(len(panels))
        if len(shown) == 2 and columns == 3:  # A setting's two panels stay side by side.
            columns = 2
        heading = with_chance(problem.name, [problem.facts.chance[name] for name in shown])
        caption = with_bands(f"Test rates on {problem.name}.", panels)
        body = Grid(panels, columns, looks, RATE)
        section.items.append(Figure(f"rank-{problem.stem}", heading, caption, body, problem.notes))
    return section


def against_parameters(problems: Sequence[Problem], drawn: Sequence[str]) -> Section:
    """Show the grid's rates over the plane of s_w and s_h, and along each other numeric axis."""
    section = Section(
        "Sparseness and other parameters",
        "In each panel, the other axes are held at that algorithm's best setting.",
    )
    for problem in section.first(problems, MAX_DATASETS, "datasets and kinds of damage"):
        trials, where = problem.trials, f"{problem.name}, {problem.focus}"
        rows = problem.rows[problem.rows["stage"] == names.GRID].drop(drawn, errors="ignore")
        heading = with_chance(where, [problem.facts.chance[problem.focus]])
        planes, ties = _held(problem, rows, "s_w", "s_h")
        if planes:
            body = _planes(problem, section, section.first(planes, 2, f"algorithms on {where}"))
            caption = f"Test rates on {where}, as means over seeds. Blank cells were not run."
            name, caption = f"sparseness-{problem.stem}", " ".join([caption, *ties])
            section.items.append(Figure(name, heading, caption, body, problem.notes))
        lines, remarks = [], []
        for axis in (axis for axis in trials.numeric if axis != "r"):
            sweeps, ties = _held(problem, rows, axis)
            lines += [(label, sweep, axis) for label, sweep in sweeps]
            remarks += ties
        if lines := section.first(lines, _MAX_PARAMETER_PANELS, f"sweeps on {problem.name}"):
            looks = legend(trials, section)
            panels = [rate_plot(*line, problem.focus, looks) for line in lines]
            body = Grid(panels, columns_for(len(panels)), looks, RATE)
            name = f"parameters-{problem.stem}"
            caption = " ".join([with_bands(f"Test rates on {where}.", panels), *remarks])
            section.items.append(Figure(name, heading, caption, body, problem.notes))
    return section


def _held(problem: Problem, rows: pd.DataFrame, *axes: str) -> tuple[list[Sweep], list[str]]:
    """Return each algorithm's best sweep of `axes`, and a sentence for each that only ties."""
    if (labels := varying(problem.trials, rows, *axes)).empty:
        return [], []
    rows = rows.loc[labels.index]
    sweeps = best_of_each(problem.groups(rows, labels), lambda s: s[1]["algorithm"].iloc[0])
    remarks = []
    for label, sweep in sweeps:
        if tied := problem.ties(labels[rows["algorithm"] == sweep["algorithm"].iloc[0]], label):
            others = "; ".join(tied[:_MAX_TIES]) + ("; and more" if tied[_MAX_TIES:] else "")
            remarks.append(f"{label} is no peak: it ties with {others}.")
    return sweeps, remarks


def _planes(problem: Problem, section: Section, planes: list[Sweep]) -> Grid:
    panels = []
    distances = legend(problem.trials, section)
    for label, rows in planes:
        keys = [rows[axis].astype(float).fillna(-np.inf) for axis in ("s_h", "s_w")]
        y, x = (section.spread(np.unique(k), _MAX_CELLS, f"values of {k.name}") for k in keys)
        ticks = [[spell(round(v, 3) if v > -np.inf else None) for v in side] for side in (x, y)]
        means = rows[[column(problem.focus, name) for name in distances]].groupby(keys).mean()
        span = means.min().min(), means.max().max()
        for distance, name in zip(distances, means, strict=True):
            rates = means[name].unstack().reindex(index=y, columns=x).to_numpy(float)
            title = f"{label}\n{distance}"
            panels.append(Heatmap(title, "s_w", "s_h", ticks[0], ticks[1], rates, span))
    crowded = max(len(panel.x_values) for panel in panels) > 4
    return Grid(panels, min(len(panels), 2) if crowded else columns_for(len(panels)))
