"""What a better value costs: in the value on clean images, and in time."""

from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dashboards.figures import BEST, TRIED, Figure, Grid, Look, Looks, Plot, Series
from dashboards.page import Section
from dashboards.problems import Problem
from dashboards.wording import chosen, method, seconds, trial_seconds, tried
from study.results.ranked import Ranked, title
from study.tracking.records import Record
from tasks import names

_MAX_NAMED = 8
_FEWEST = 3  # dots that are worth a plot
_FRONT = Look("0.25", dashes=(3, 2), width=0.8)


class _Dot(NamedTuple):
    """A setting with one distance. What is not known of it is NaN."""

    name: str
    value: float
    clean: float
    seconds: float


def tradeoffs(problem: Problem, best: Ranked, section: Section, looks: Looks) -> list[Figure]:
    """Plot every setting's value against its value on clean images, and against its time."""
    measure, sign = title(problem.measure), names.merit(problem.measure, 1)
    labels = {"clean": f"{measure}, clean images", "seconds": "seconds to fit and to score"}
    every, clouds, fronts = _dots(problem), {}, {}
    for x, direction in {"clean": sign, "seconds": -1}.items():
        dots = [dot for dot in every if np.isfinite(getattr(dot, x))]
        if len(dots) >= _FEWEST:
            merits = np.array([(direction * getattr(dot, x), sign * dot.value) for dot in dots])
            clouds[x], fronts[x] = dots, [dots[place] for place in pareto_front(merits)]
    if not clouds:
        return []

    leaders = sorted(chain(*fronts.values()), key=lambda dot: -sign * dot.value)
    others = dict.fromkeys(dot.name for dot in leaders if dot.name != chosen(best))
    named = looks.of(section.first(others, _MAX_NAMED, "labels on the Pareto fronts"))
    legend = {chosen(best): BEST}
    legend |= {name: look._replace(dashes=None, size=5.5) for name, look in named.items()}

    plots, y_label = [], measure + f", {problem.focus}" * (problem.focus != names.TRAIN)
    for x, dots in clouds.items():
        series = [_series(dots, x, TRIED), _series(fronts[x], x, _FRONT)]
        for name, look in reversed(legend.items()):
            own = dots if look == BEST else fronts[x]
            series.append(_series([dot for dot in own if dot.name == name][:1], x, look))
        logarithmic = "x" if x == "seconds" else ""
        plots.append(Plot("", labels[x], y_label, series, logarithmic))
    caption = (
        "Each dot is a setting with one distance. Look along the dashed line, the Pareto front: "
        "every other setting is beaten in both ways by one that lies on it. The star is the best "
        "factorization."
    )
    if "seconds" in clouds:
        caption += " Times are rough, since trials may have shared the machine."
    body = Grid(plots, 0, legend | {"Pareto front": _FRONT})
    return [Figure(f"trade-offs-{problem.stem}", problem.name, caption, body, problem.notes)]


def pareto_front(merits: np.ndarray) -> list[int]:
    """Return the rows that no other row equals or beats in both columns. More is better."""
    front, highest = [], -np.inf
    for place in np.lexsort((-merits[:, 1], -merits[:, 0])).tolist():
        if merits[place, 1] > highest:
            front.append(place)
            highest = merits[place, 1]
    return front


def _dots(problem: Problem) -> list[_Dot]:
    """Return the settings that are ranked, and the points that the searches tried."""
    results = problem.results
    tested = results.conditions[problem.focus]
    is_occluded = tested.occlusion not in (names.CLEAN, names.TRAIN)
    conditions = problem.focus, names.condition(tested.set, names.CLEAN) if is_occluded else ""

    def dot(name: str, records: Sequence[Record], distance: str, time: float) -> _Dot:
        keys = (names.Metric(names.TEST, problem.measure, c, distance).name for c in conditions)
        value, clean = (fmean(r.metrics.get(key, np.nan) for r in records) for key in keys)
        return _Dot(name, value, clean, time)

    dots = [dot(chosen(s), s.records, s.distance, seconds(results, s)) for s in problem.settings()]
    distances = results.judge.measured(problem.dataset, problem.measure)[problem.focus]
    for record in (results.records[trial] for trial in problem.trials):
        if record.stage == names.SEARCH and not record.cause:
            axes = tried(results, record)
            for distance in distances:
                if not results.launch.ignores_fit(record.axes, distance):
                    time = trial_seconds([record], distance)
                    dots.append(dot(method(axes, distance), [record], distance, time))
    return [each for each in dots if np.isfinite(each.value)]


def _series(dots: Sequence[_Dot], x: str, look: Look) -> Series:
    return Series(np.array([getattr(d, x) for d in dots]), np.array([d.value for d in dots]), look)
