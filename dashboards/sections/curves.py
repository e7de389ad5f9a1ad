"""Figures of the recognition rate against r, the other parameters and the covered share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dashboards.drawing.figures import Figure, Grid, Heatmap, Plot, Series, columns_for
from dashboards.drawing.looks import Look, distance_looks
from dashboards.escaping import file_stem
from dashboards.sections.section import Section
from dashboards.settings import Trials, best_of_each, column, spell

RATE = "recognition rate"
BANDS = "Points are means over seeds, and a band runs from the lowest seed to the highest."

_MAX_DISTANCES = 8
_MAX_CONDITIONS = 4
_MAX_PANELS = 20
_MAX_PARAMETER_PANELS = 8
_MAX_CELLS = 9  # along a heat map's side


def legend(trials: Trials, section: Section) -> dict[str, Look]:
    """Return the looks of the distances that get a curve."""
    looks = distance_looks(trials.results.distances)
    return dict(section.first(looks.items(), _MAX_DISTANCES, "distances"))


def rate_plot(
    title: str, rows: pd.DataFrame, axis: str, condition: str, looks: Mapping[str, Look]
) -> Plot:
    """Plot a curve for each distance against `axis`, from rows that differ in it and the seed."""
    x = rows[axis].to_numpy(float)
    rates = [rows[column(condition, distance)].to_numpy(float) for distance in looks]
    return Plot(title, axis, RATE, _curves(x, rates, looks))


def _curves(x: np.ndarray, rates: list[np.ndarray], looks: Mapping[str, Look]) -> list[Series]:
    curves = []
    for y, look in zip(rates, looks.values(), strict=True):
        known = np.isfinite(x + y)
        if known.any():
            places = np.unique(x[known])
            groups = [y[known & (x == place)] for place in places]
            low, mean, high = np.array([(g.min(), g.mean(), g.max()) for g in groups]).T
            curves.append(Series(places, mean, look, (low, high) if (low < high).any() else None))
    return curves


def _sweeps(trials: Trials, rows: pd.DataFrame, *axes: str) -> list[tuple[str, pd.DataFrame]]:
    """Return the groups of rows in which `axes` take several values and nothing else changes."""
    rows = rows.loc[
        np.array([set(axes).isdisjoint(trials.searched(c)) for c in rows["cell"]], bool)
    ]
    labels = trials.labels(rows, without=axes)
    varied = (rows[list(axes)].groupby(labels).transform("nunique") > 1).all(axis=1)
    return trials.ranked(rows[varied], labels[varied]) if varied.any() else []


def against_rank(trials: Trials, rows: pd.DataFrame) -> Section:
    """Plot the rates of `rows` against r."""
    section = Section("Recognition rate against r")
    conditions = trials.results.conditions
    single = [name for name, condition in conditions.items() if condition.share is None]
    wanted = dict.fromkeys(name for name in ["clean", trials.focus, *single] if name in conditions)
    for dataset, group in section.datasets(rows):
        if not (sweeps := _sweeps(trials, group, "r")):
            continue
        looks = legend(trials, section)
        room = min(_MAX_CONDITIONS, len(wanted), max(2, _MAX_PANELS // len(sweeps)))
        shown = section.first(wanted | dict.fromkeys(conditions), room, "conditions")
        sweeps = section.first(sweeps, _MAX_PANELS // room, f"settings on {dataset}")
        panels = [
            rate_plot(f"{label}\n{condition}", sweep, "r", condition, looks)
            for label, sweep in sorted(sweeps, key=lambda sweep: sweep[0])
            for condition in shown
        ]
        columns = columns_for(len(panels)) if room == 1 else 4 if room == 2 < len(sweeps) else room
        body = Grid(panels, columns, looks, RATE)
        name, caption = f"rank-{file_stem(dataset)}", f"Test rates on {dataset}. {BANDS}"
        section.items.append(Figure(name, dataset, caption, body, trials.notes([dataset])))
    return section


def against_parameters(trials: Trials) -> Section:
    """Show the grid's rates over the plane of s_w and s_h, and along each other numeric axis."""
    section = Section(
        "Recognition rate over sparseness and other parameters",
        "In each panel, the other axes are held where that algorithm's test rate peaks.",
    )
    grid = trials.scored[trials.scored["stage"] == "grid"]
    numeric = [a for a in trials.axes if a != "r" and pd.api.types.is_numeric_dtype(grid[a])]
    for dataset, rows in section.datasets(grid):
        heading, notes = f"{dataset}, {trials.focus}", trials.notes([dataset])
        if planes := best_of_each(_sweeps(trials, rows, "s_w", "s_h")):
            name = f"sparseness-{file_stem(dataset)}"
            caption = f"Test rates on {heading}, as means over seeds. Blank cells were not run."
            body = _planes(trials, section, section.first(planes, 2, f"algorithms on {dataset}"))
            section.items.append(Figure(name, heading, caption, body, notes))
        lines = [(a, *sweep) for a in numeric for sweep in best_of_each(_sweeps(trials, rows, a))]
        if lines := section.first(lines, _MAX_PARAMETER_PANELS, f"sweeps on {dataset}"):
            looks = legend(trials, section)
            panels = [rate_plot(label, sweep, a, trials.focus, looks) for a, label, sweep in lines]
            body = Grid(panels, columns_for(len(panels)), looks, RATE)
            name, caption = f"parameters-{file_stem(dataset)}", f"Test rates on {heading}. {BANDS}"
            section.items.append(Figure(name, heading, caption, body, notes))
    return section


def _planes(trials: Trials, section: Section, planes: list[tuple[str, pd.DataFrame]]) -> Grid:
    panels = []
    distances = legend(trials, section)
    for label, rows in planes:
        keys = [rows[axis].astype(float).fillna(-np.inf) for axis in ("s_h", "s_w")]
        y, x = (section.spread(np.unique(k), _MAX_CELLS, f"values of {k.name}") for k in keys)
        names = [[spell(round(v, 3) if v > -np.inf else None) for v in side] for side in (x, y)]
        means = rows[[column(trials.focus, name) for name in distances]].groupby(keys).mean()
        span = means.min().min(), means.max().max()
        for distance, name in zip(distances, means, strict=True):
            rates = means[name].unstack().reindex(index=y, columns=x).to_numpy(float)
            title = f"{label}\n{distance}"
            panels.append(Heatmap(title, "s_w", "s_h", names[0], names[1], rates, span))
    crowded = max(len(panel.x_values) for panel in panels) > 4
    return Grid(
        panels, min(len(panels), 2) if crowded else min(len(panels), 4 - (len(panels) == 5))
    )


def against_share(trials: Trials) -> Section:
    """Plot the rates against the share of the image that one square covers."""
    section = Section(
        "Recognition rate against the covered share",
        f"Each algorithm is shown at its best test rate under {trials.focus}. Share 0 is clean.",
    )
    sweeps: dict[str | None, dict[str, float]] = {}
    for name, condition in trials.results.conditions.items():
        if condition.share is not None:
            sweeps.setdefault(condition.fill, {"clean": 0.0})[name] = 100 * condition.share
    if not sweeps:
        return section
    for dataset, rows in section.datasets(trials.scored):
        looks = legend(trials, section)
        settings = best_of_each(trials.ranked(rows, trials.labels(rows)))
        panels = []
        for label, group in section.first(settings, 4, f"algorithms on {dataset}"):
            for fill, shares in section.first(sweeps.items(), 3, "fills"):
                x = np.tile(list(shares.values()), len(group))
                names = [[column(name, distance) for name in shares] for distance in looks]
                rates = [group.reindex(columns=each).to_numpy(float).ravel() for each in names]
                title = f"{label}\n{fill} square"
                panels.append(Plot(title, "covered share (%)", RATE, _curves(x, rates, looks)))
        body = Grid(panels, columns_for(len(panels)), looks, RATE)
        name, caption = f"share-{file_stem(dataset)}", f"Test rates on {dataset}. {BANDS}"
        section.items.append(Figure(name, dataset, caption, body, trials.notes([dataset])))
    return section
