"""Which parameters matter: their importance, the measure along each, and a heat map of two."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dashboards import glossary
from dashboards.curves import BANDS, curve
from dashboards.figures import (
    BEST,
    TRIED,
    Bars,
    Figure,
    Grid,
    Look,
    Looks,
    Plot,
    Series,
    Surface,
)
from dashboards.page import MAX_DATASETS, Section
from dashboards.problems import Problem
from dashboards.tradeoffs import tradeoffs
from study.results.landscape import Axis, Landscape, Observation, in_order, is_number
from study.results.ranked import STAND_INS, Ranked, title, with_distance
from tasks import names

_MAX_LINES = 8
_MAX_PANELS = 6
_MAX_BARS = 12
_MAX_BASELINES = 3
_UNEVEN = 30  # the ratio of a grid's widest step to its narrowest, beyond which no scale fits
_FRAME = 0.48 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])  # around a cell
_BEST, _TRIED = "the best setting", "other settings tried"


class LandscapeView:
    """A problem's landscape around its best factorization, and the figures that show it.

    Attributes
    ----------
    best
        The best factorization, or the winner if there is none.
    whole
        The landscape of all the factorizations, under the distance of `best`.
    shares
        Each parameter's importance, greatest first.
    """

    def __init__(self, problem: Problem, best: Ranked) -> None:
        self.problem, self.best = problem, best
        self.whole = Landscape.around(problem.results, best, problem.trials)
        self.shares = self.whole.importance()
        self.measure, self._heading = title(problem.measure), problem.name
        if self.whole.metric.side == names.VALIDATION:
            self.measure = f"validation {'rate' if problem.measure == names.RATE else self.measure}"
        if problem.focus != names.TRAIN:
            self._heading += f", {problem.focus}"

    @cached_property
    def lines(self) -> dict[str, Landscape]:
        """The best method's landscape, and those that change only its algorithm or distance."""
        best, problem = self.best, self.problem
        rivals = [row for row in problem.rows() if row.factorizes]
        algorithms = [row for row in rivals if row.distance == best.distance]
        distances = [row for row in rivals if row.axes["algorithm"] == best.axes["algorithm"]]
        lines: dict[str, Landscape] = {}
        for row in [best, *algorithms, *distances]:
            if (name := _line_name(row)) not in lines:
                whole = Landscape.around(problem.results, row, problem.trials)
                own = (self.whole if row is best else whole).within("algorithm")
                if own.held([]):  # A baseline beside a search has no value on validation images.
                    lines[name] = own
        return lines

    @property
    def parameters(self) -> list[str]:
        """The parameters that some line varies: the best method's first, then by importance."""
        every = [line.axes for line in list(self.lines.values())[:_MAX_LINES]]
        varied = [name for name in self.shares if any(name in own for own in every)]
        return sorted(varied, key=lambda name: name not in every[0])

    def importance(self, section: Section) -> list[Figure]:
        """Draw each parameter's share of the variance, if several vary and anything changes."""
        if len(self.shares) < 2 or not any(self.shares.values()):
            return []
        shown = section.first(self.shares, _MAX_BARS, "parameters in the importances")
        values = [point.mean for point in self.whole.points]
        caption = (
            f"Look for the longest bar. Over the {len(values)} settings that were tried, the "
            f"{self.measure} runs from {min(values):.3f} to {max(values):.3f}, and a bar is the "
            "share of that variation which is due to one parameter. It holds only within "
            "the values that were tried."
        )
        bars = {glossary.axis(name): self.shares[name] for name in shown}
        body = Bars(f"share of the variance in the {self.measure}", bars)
        return [self._figure("importance", self.best.distance, caption, body)]

    def leading(self, section: Section, looks: Looks) -> list[Figure]:
        """Draw the parameter that matters most to the best method, beside the baselines."""
        if not (parameters := self.parameters):
            return []
        legend = self._legend(section, looks)
        plot = self._along(parameters[0], legend)
        verdict = self.problem.verdict()
        if verdict and self.whole.metric.side == names.TEST:
            baselines = {_line_name(lead.second): lead.second for lead in verdict.baselines}
            shown = section.first(baselines, _MAX_BASELINES, "baselines in the figure")
            every = np.concatenate([series.x for series in plot.series])
            ends = np.array([every.min(), every.max()])
            given = looks.of([*legend, *shown])
            legend |= {name: given[name]._replace(marker="") for name in shown}
            levels = [Series(ends, np.full(2, baselines[n].value), legend[n]) for n in shown]
            plot = plot._replace(series=[*levels, *plot.series])
        caption = (
            f"Look for where the curves peak as {glossary.axis(parameters[0])} changes. "
            + self._how_drawn([plot])
        )
        return [self._figure("answer", "", caption, Grid([plot], 1, _keys(legend, [plot])))]

    def slices(self, section: Section, looks: Looks, shown: Collection[str]) -> list[Figure]:
        """Draw the measure against each parameter, unless a figure that is `shown` has them all."""
        parameters = self.parameters
        if not parameters or (len(parameters) == 1 and f"answer-{self.problem.stem}" in shown):
            return []
        legend = self._legend(section, looks)
        parameters = section.first(parameters, _MAX_PANELS, "parameters in the curves")
        plots = [self._along(name, legend) for name in parameters]
        caption = (
            "A steep curve marks a parameter that must be set with care, and a flat one a "
            f"parameter that hardly matters. {self._how_drawn(plots)}"
        )
        return [self._figure("parameters", "", caption, Grid(plots, 0, _keys(legend, plots)))]

    def heat_map(self) -> list[Figure]:
        """Draw the two parameters that matter most, for the best algorithm that has two."""
        for name, line in self.lines.items():
            own = line.branch()
            axes = [own.axes[axis] for axis in self.shares if axis in own.axes]
            if len(axes) > 1 and line.metric == self.whole.metric:
                plot = _heat_map(own, axes[0], axes[1], self.measure)
                caption = (
                    "Look for the dark region, and for whether it runs along or across an axis."
                )
                if own.searched:
                    caption += (
                        " The colours are estimated from the settings that were tried (dots), so "
                        "trust them only near those. The star is the best."
                    )
                else:
                    caption += f" A cell has one setting's {self.measure}. The best is framed."
                if len(axes) > 2:
                    caption += " The other parameters are held at the best setting."
                heading = f"{self._heading}: {name}"
                stem, notes = f"heat-map-{self.problem.stem}", self.problem.notes
                return [Figure(stem, heading, caption, Grid([plot]), notes)]
        return []

    def _figure(self, stem: str, distance: str, caption: str, body: Grid | Bars) -> Figure:
        problem, heading = self.problem, self._heading
        if distance not in ("", *STAND_INS):
            heading += f", with {distance}"
        return Figure(f"{stem}-{problem.stem}", heading, caption, body, problem.notes)

    def _legend(self, section: Section, looks: Looks) -> dict[str, Look]:
        legend = looks.of(section.first(self.lines, _MAX_LINES, "methods in the curves"))
        own = _line_name(self.best)
        return {
            name: look._replace(width=2) if name == own else look for name, look in legend.items()
        }

    def _how_drawn(self, plots: Sequence[Plot]) -> str:
        words = "Each curve holds the other parameters at its own best setting."
        every = [series for plot in plots for series in plot.series]
        if any(len(s.x) > 2 and not s.look.marker and s.band is None for s in every):
            words += (
                " A search moves all its parameters at once, so a curve without markers is "
                "estimated from the settings that were tried."
            )
        has_bands = any(series.band is not None for series in every)
        return f"{words} {BANDS}" if has_bands else words

    def _along(self, name: str, legend: dict[str, Look]) -> Plot:
        """Plot each line's slice along one parameter, and mark the best setting."""
        lines = {label: self.lines[label] for label in legend if name in self.lines[label].axes}
        axes = [line.branch().axes.get(name) or line.axes[name] for line in lines.values()]
        scale = _Scale(axes)
        tried: list[Series] = []
        curves: list[Series] = []
        best: list[Series] = []
        for label, line in lines.items():
            levels, values, estimated = line.slice(name)
            look = legend[label]._replace(marker="") if estimated else legend[label]
            pairs = zip(levels, values, strict=True)
            curves += curve(((scale.place(x), ys) for x, ys in pairs if scale.has(x)), look)
            if line.searched and not tried:  # More than one cloud would hide the curves.
                tried = _dots(line.branch().points, scale, None, TRIED)
            if line.best == self.whole.best and line.metric == self.whole.metric:
                best = _dots(line.held([]), scale, None, BEST)
        series = [*tried, *reversed(curves), *best]
        return Plot("", scale.label, self.measure, series, "x" * scale.log, scale.words)


class _Scale:
    """Where the values of a parameter go along an axis: to scale, or evenly spaced as words."""

    def __init__(self, axes: Sequence[Axis], *, evenly: bool = False) -> None:
        self.name, self.label = axes[0].name, glossary.axis(axes[0].name)
        self._levels = in_order(level for axis in axes for level in axis.levels)
        self.log = any(axis.log for axis in axes)
        to_scale = any(axis.continuous for axis in axes)
        if not evenly and all(axis.numeric for axis in axes):
            # A grid such as 0, 0.01, 1, 100 fits neither a linear scale nor a logarithmic one.
            gaps = np.diff(self._levels)
            to_scale |= self.log or gaps.max() < _UNEVEN * gaps.min()
        self.words = [] if to_scale else list(map(glossary.value, self._levels))

    def has(self, value: Any) -> bool:
        return value in self._levels if self.words else is_number(value)

    def place(self, value: Any) -> float:
        return self._levels.index(value) if self.words else value


def landscape(views: Sequence[LandscapeView], looks: Looks, shown: Collection[str]) -> Section:
    """Show for each dataset which parameters matter, and what a better value costs.

    `shown` has the names of the figures on the first screen.
    """
    section = Section(
        "Which parameters matter",
        "These figures show each setting's own value. The highest of many values is partly luck, "
        "so it may lie above the fair value on the first screen.",
    )
    for view in section.first(views, MAX_DATASETS, "datasets", lambda t: t.problem.dataset):
        section.items += view.importance(section) + view.heat_map()
        section.items += view.slices(section, looks, shown)
        section.items += tradeoffs(view.problem, view.best, section, looks)
    return section


def _line_name(row: Ranked) -> str:
    return with_distance(row.axes["algorithm"], row.distance) if row.reads_fit else row.distance


def _keys(legend: dict[str, Look], plots: Sequence[Plot]) -> dict[str, Look]:
    """Return the legend of what was really drawn."""
    drawn = {series.look for plot in plots for series in plot.series}
    keys = {}
    for name, look in (legend | {_BEST: BEST, _TRIED: TRIED}).items():
        for form in (look._replace(marker=""), look):  # An estimated curve has no markers.
            if form in drawn:
                keys[name] = form
    return keys


def _dots(points: Sequence[Observation], x: _Scale, y: _Scale | None, look: Look) -> list[Series]:
    """Place settings by one parameter and their value, or by two parameters."""
    points = [p for p in points if all(s.has(p.setting.get(s.name)) for s in (x, y) if s)]
    xs = [x.place(point.setting.get(x.name)) for point in points]
    ys = [y.place(point.setting.get(y.name)) if y else point.mean for point in points]
    return [Series(np.array(xs), np.array(ys), look)] if points else []


def _heat_map(own: Landscape, across: Axis, up: Axis, measure: str) -> Plot:
    """Colour the plane of two parameters: as measured for a grid, or as estimated for a search."""
    x, y = _Scale([across], evenly=True), _Scale([up], evenly=True)
    xs, ys = across.steps(), up.steps()
    if own.searched:
        values = own.estimate({up.name: ys, across.name: xs})
        tried = TRIED._replace(colour="black", fill="white", size=5)
        series = _dots(own.points, x, y, tried) + _dots(own.held([]), x, y, BEST)
    else:
        values = np.full((len(ys), len(xs)), np.nan)
        for point in own.held([x.name, y.name]):
            row, column = (int(scale.place(point.setting.get(scale.name))) for scale in (y, x))
            values[row, column] = point.mean
        frame = _FRAME + np.array([scale.place(own.best.get(scale.name)) for scale in (x, y)])
        series = [Series(frame[:, 0], frame[:, 1], Look(BEST.fill, width=2.2))]
    best = max(values[np.isfinite(values)], key=lambda v: names.merit(own.metric.measure, v))
    places = [np.array([scale.place(v) for v in steps]) for scale, steps in ((x, xs), (y, ys))]
    surface = Surface(places[0], places[1], values, measure, best, own.searched)
    logarithmic = "x" * x.log + "y" * y.log
    return Plot("", x.label, y.label, series, logarithmic, x.words, y.words, surface)
