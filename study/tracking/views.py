"""How a launch looks in MLflow's UI: the names and colours of its runs, and its saved views.

A *view* is a filter, a table and some charts, which MLflow keeps in a tag of the experiment. The
format is the UI's own, so tests/study/test_browser.py checks it in a real browser.

Every chart is a scatter plot with one point for each trial. MLflow's other charts would mislead:
a contour keeps one arbitrary trial of those at the same place, and parallel coordinates drop each
trial that lacks one of the axes.
"""

import base64
import json
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from study.config.axes import is_searched
from study.planning.plan import MAX_TRIALS, Plan, Point
from study.tracking.records import Launch
from tasks import names
from tasks.trial.steps import step_key

LONGEST_TAG = 5000
"""All that MLflow's API guarantees, although newer servers take more."""
KEPT_LAUNCHES = 10
COLOUR_TAG, ALGORITHMS_TAG = "mlflow.runColor", "study.algorithms"

_PREFIX = "mlflow.sharedViewState."
_FORMAT_1_VIEW = "study"
_OWN_VIEW = re.compile(rf"{re.escape(_PREFIX)}launch-(\w+)-(\d+)(-link)?")
_LOADED_RUNS = 100  # The UI loads, and so charts, this many at first. No view can ask for more.
_MOST_COLUMNS = 12  # Of axes, and of measures. The user can add others.
_LONGEST_DATASET, _LONGEST_NAME = 80, 250
_NAME_PIXELS, _COLUMN_PIXELS, _LETTER_PIXELS = 260, 90, 7
_LEADING_AXES = ("s_w", "s_h", "algorithm", "r")
# The first seven are Okabe and Ito's, which people with colour blindness can tell apart.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442"),
    *("#7f7f7f", "#882255", "#332288", "#999933", "#8c564b"),
)


class _Chart(NamedTuple):
    """A metric against an axis."""

    axis: str
    metric: names.Metric


class _Problem(NamedTuple):
    """The trials that may share a chart: one dataset, with one value of each `fixed` axis."""

    dataset: str
    fixed: tuple[tuple[str, Any], ...]


class Views:
    """The look of one launch.

    Parameters
    ----------
    tags : mapping
        The experiment's tags. They list its algorithms, so that each keeps its colour for good.
    """

    def __init__(self, launch: Launch, plan: Plan, tags: Mapping[str, str]) -> None:
        self._launch = launch
        # Each point comes with its number of trials. A search ends with a refit of its best.
        self._points = [(point, 1) for point in plan.grid]
        self._points += [(cell.axes, cell.points + 1) for cell in plan.cells]
        self._varied = _varied_axes([point for point, _ in self._points])
        earlier = json.loads(tags.get(ALGORITHMS_TAG, "[]"))
        self._algorithms = list(dict.fromkeys([*earlier, *plan.values("algorithm")]))

    def run_name(self, axes: Mapping[str, Any], suffix: str = "") -> str:
        """Name a run. The UI cuts names short, so what differs between the runs comes first."""
        ordered = {axis: axes.get(axis) for axis in ("algorithm", *self._varied, *axes)}
        setting = names.describe(ordered | {"dataset": None}, digits=3)
        return f"{setting}{suffix} on {axes['dataset']} [{self._launch.id}]"[:_LONGEST_NAME]

    def colour(self, algorithm: str) -> str:
        """Return the colour of an algorithm's runs."""
        return _COLOURS[self._algorithms.index(algorithm) % len(_COLOURS)]

    def experiment_tags(self, started: float) -> dict[str, str]:
        """Return the tags that hold the launch's views. None is longer than `LONGEST_TAG`."""
        tags = {
            "mlflow.experimentKind": "custom_model_development",
            ALGORITHMS_TAG: json.dumps(self._algorithms),
        }
        views = (
            view
            for problem, points in self._problems().items()
            for view in self._views(problem, points, started)
        )
        for number, view in enumerate(views):
            key = f"{_PREFIX}launch-{self._launch.id}-{number}"
            # The menu of views lists only the first form, and older servers open only the second.
            tags[key], tags[f"{key}-link"] = json.dumps(view), view["state"]
        return tags

    def _problems(self) -> dict[_Problem, list[tuple[Point, int]]]:
        """Group the points, so that no chart mixes an easier problem with a harder one."""
        problems = defaultdict(list)
        for dataset in self._launch.datasets:
            own = [(point, count) for point, count in self._points if point["dataset"] == dataset]
            varied = _varied_axes([point for point, _ in own])
            dividing = [
                axis
                for axis in names.PROBLEM_AXES
                if axis in varied and all(point.get(axis) is not None for point, _ in own)
            ]
            for point, count in own:
                fixed = tuple((axis, point[axis]) for axis in dividing)
                problems[_Problem(dataset, fixed)].append((point, count))
        return problems

    def _views(
        self, problem: _Problem, points: list[tuple[Point, int]], started: float
    ) -> Iterator[dict[str, Any]]:
        """Yield the view of a problem, or several if its charts don't fit into one tag."""
        launch, trials = self._launch, sum(count for _, count in points)
        varied = _varied_axes([point for point, _ in points])
        metrics = _charted_metrics(launch, problem.dataset)
        charts = _charts(launch, [point for point, _ in points], varied, metrics)
        table = _table(launch, problem, varied, metrics)
        fixed = (f"{axis}={value}" for axis, value in problem.fixed)
        title = " ".join([problem.dataset[:_LONGEST_DATASET], *fixed])
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(started))

        def view(part: int, shown: Sequence[_Chart]) -> dict[str, Any]:
            label = f"{title} (part {part})" if part > 1 else title
            return {
                "name": f"{label}: {trials:,} trials; {when}, launch {launch.id}",
                "createdAt": round(1000 * started),
                "state": _compressed(table | _layout(shown)),
                "dataset": label,
                "trials": trials,
            }

        part = 1
        while charts:
            count = len(charts)
            while count > 1 and len(json.dumps(view(part, charts[:count]))) > LONGEST_TAG:
                count = count * 3 // 4
            yield view(part, charts[:count])
            part, charts = part + 1, charts[count:]


def member_tag(launch: str) -> str:
    """Return the tag of the runs that are part of a launch, whichever launch computed them."""
    return f"launch.{launch}"


def membership(launch: Launch, dataset: str) -> tuple[str, str]:
    """Return that tag, and its value for a dataset: its name, in a form that filters can quote."""
    plain = re.sub(r"[^\w .-]", "_", dataset)
    number = list(launch.datasets).index(dataset) + 1
    return member_tag(launch.id), plain if plain == dataset else f"{plain}:{number}"


def outdated(tags: Mapping[str, str]) -> list[str]:
    """Return the views of all but the latest launches. MLflow reads every tag for each new run."""
    views = {key: match for key in tags if (match := _OWN_VIEW.fullmatch(key))}
    times = {
        match[1]: json.loads(tags[key]).get("createdAt", 0)
        for key, match in views.items()
        if not match[3]
    }
    kept = sorted(times, key=times.__getitem__)[-KEPT_LAUNCHES:]
    return [key for key, match in views.items() if match[1] not in kept]


def links(server: str, experiment: str, tags: Mapping[str, str], launch: str) -> list[str]:
    """Return a line with the address of each of a launch's views, and then some advice."""
    page = f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"
    charts = f"{page}&compareRunsMode=CHART&viewStateShareKey="
    matches = filter(None, map(_OWN_VIEW.fullmatch, tags))
    keys = {int(match[2]): match[0] for match in matches if match[1] == launch and not match[3]}
    if not keys:
        return [charts + _FORMAT_1_VIEW if _PREFIX + _FORMAT_1_VIEW in tags else page]

    lines, most_trials = [], 0
    for _, key in sorted(keys.items()):
        view = json.loads(tags[key])
        linked = f"{key}-link" if f"{key}-link" in tags else key
        lines.append(f"{view.get('dataset', view['name'])}: {charts}{linked.removeprefix(_PREFIX)}")
        most_trials = max(most_trials, view.get("trials", 0))
    lines.append("Each point is a finished trial, and each algorithm has its own colour.")
    if most_trials > _LOADED_RUNS:
        lines.append(
            f"MLflow charts only the first {_LOADED_RUNS} of {most_trials:,} trials. Below the "
            'list of runs, set "Runs per request" to 500, or press "Load more".'
        )
    return [*lines, 'To keep the charts after Reload or Back, press "Override saved view".']


def _varied_axes(points: Sequence[Point]) -> list[str]:
    """Return the axes that take several values, or are searched. Sparseness comes first."""
    values = defaultdict(set)
    for point in points:
        for axis, value in point.items():
            if value is not None and axis != "dataset":
                values[axis].add(value)
    return [
        axis
        for axis in dict.fromkeys([*_LEADING_AXES, *values])
        if len(values[axis]) > 1 or any(map(is_searched, values[axis]))
    ]


def _charted_metrics(launch: Launch, dataset: str) -> list[names.Metric]:
    """Return the metrics worth charting, with those most like the objective first."""
    objective, conditions = launch.objective, launch.datasets[dataset].test

    def unlikeness(metric: names.Metric) -> tuple[bool, ...]:
        condition = launch.conditions[metric.condition]
        return (
            condition.occlusion != objective.condition,
            condition.occlusion == names.CLEAN,
            condition.set != launch.test_set,
            metric.measure != objective.measure,
            metric.distance != objective.distance,
        )

    metrics = [
        metric
        for metric in launch.metrics()
        if metric.side == names.TEST and metric.condition in conditions
        # Each other measure of labels would add a chart for every distance.
        if metric.measure in (objective.measure, names.RATE)
        or metric.distance not in launch.distances
    ]
    return sorted(metrics, key=unlikeness)


def _charts(
    launch: Launch, points: list[Point], varied: list[str], metrics: list[names.Metric]
) -> list[_Chart]:
    """Return a chart of each metric against each axis that can change it, by condition."""
    axes = [axis for axis in varied if axis != "seed"]
    of_fit = {"algorithm"}
    for algorithm in {point["algorithm"] for point in points}:
        of_fit.update(launch.scoring.get(step_key("algorithm", algorithm), {}).values())
    # A distance that ignores the fit would seem to vary with it, as searches train on fewer images.
    steps = [point.get(step) for point in points for step in ("loss", "projection")]
    chooses_repair = any(map(is_searched, steps))
    unaffected = {
        distance
        for distance in launch.distances
        if not chooses_repair and all(launch.ignores_fit(point, distance) for point in points)
    }
    charts = [
        _Chart(axis, metric)
        for condition in dict.fromkeys(metric.condition for metric in metrics)
        for axis in axes
        for metric in metrics
        if metric.condition == condition and not (axis in of_fit and metric.distance in unaffected)
    ]
    return charts or [_Chart("algorithm", metric) for metric in metrics]


def _table(
    launch: Launch, problem: _Problem, axes: list[str], metrics: list[names.Metric]
) -> dict[str, Any]:
    """Return the part of a view that says which runs it has, in which order and columns."""
    tag, dataset = membership(launch, problem.dataset)
    filters = [f"tags.`{tag}` = '{dataset}'", "attributes.status = 'FINISHED'"]
    filters += [f"params.`{axis}` = '{value}'" for axis, value in problem.fixed]
    params = [*axes[:_MOST_COLUMNS], "stage"] if launch.cells else axes[:_MOST_COLUMNS]
    columns = [f"params.`{axis}`" for axis in params]
    columns += [f"metrics.`{metric.name}`" for metric in metrics[:_MOST_COLUMNS]]
    widths = {"attributes.`Run Name`": _NAME_PIXELS}
    widths |= {column: max(_COLUMN_PIXELS, _LETTER_PIXELS * len(column)) for column in columns}
    return {
        "searchFilter": " and ".join(filters),
        # The best runs are loaded first. Any order also unfolds the runs of a search.
        "orderByKey": f"metrics.`{metrics[0].name}`",
        "orderByAsc": names.merit(metrics[0].measure, 1) < 0,
        "selectedColumns": columns,
        "columnOrder": list(widths),
        "columnWidths": widths,
        "runsHiddenMode": "SHOW_ALL",
        # These are the defaults, which the UI of an older server does not fill in.
        **{key: [] for key in ("runsPinned", "runsHidden")},
        **{key: {} for key in ("runsExpanded", "runsVisibilityMap", "groupsExpanded")},
    }


def _layout(charts: Sequence[_Chart]) -> dict[str, Any]:
    """Return the part of a view that has its charts, in a section for each axis and condition."""
    sections: dict[str, list[_Chart]] = defaultdict(list)
    for chart in charts:
        sections[f"By {chart.axis}: {chart.metric.condition}"].append(chart)
    headings, cards = [], []
    for number, (title, members) in enumerate(sections.items()):
        section = f"section-{number}"
        heading = {"uuid": section, "name": title, "display": True, "isReordered": True}
        headings.append(heading | {"columns": 2 if len(members) <= 4 else 3})
        cards += [
            {
                "uuid": f"chart-{number}-{place}",
                "metricSectionId": section,
                "type": "SCATTER",
                "runsCountToCompare": MAX_TRIALS,
                "xaxis": {"type": "PARAM", "key": chart.axis},
                "yaxis": {"type": "METRIC", "key": chart.metric.name},
            }
            for place, chart in enumerate(members)
        ]
    return {"isAccordionReordered": True, "compareRunSections": headings, "compareRunCharts": cards}


def _compressed(state: Mapping[str, Any]) -> str:
    """Pack a view as the UI's own Share button does."""
    return "deflate;" + base64.b64encode(zlib.compress(json.dumps(state).encode())).decode()
