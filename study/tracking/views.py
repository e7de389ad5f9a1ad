"""The charts that MLflow's UI opens on, in the format of its saved views."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from study.tracking.records import Launch
from tasks import names

_PREFIX = "mlflow.sharedViewState."
_FORMAT_1_VIEW = "study"
_OWN_VIEW = re.compile(rf"{re.escape(_PREFIX)}launch-(\w+)-\d+")
_STANDARD_AXES = {*names.LEADING, *names.USUAL}
LOADED_RUNS = 100
"""The UI loads, and so charts, this many runs. No link or view can ask for more."""
KEPT_LAUNCHES = 10
# A tag's length is limited, and every chart slows the page.
_MAX_DISTANCES = 6
_MAX_AXES = 3
_MAX_RUNS = 1000

Chart = dict[str, Any]
Points = Sequence[tuple[Mapping[str, Any], int]]
"""The axes of each grid point or search, with the number of its trials."""


def member_tag(launch: str) -> str:
    """Return the tag of the runs that are part of a launch, whichever launch ran them."""
    return f"launch.{launch}"


def membership(launch: Launch, dataset: str) -> tuple[str, str]:
    """Return that tag, and its value for a dataset: its name, if a filter can quote that."""
    plain = re.sub(r"[^\w .-]", "_", dataset)
    number = list(launch.datasets).index(dataset) + 1
    return member_tag(launch.id), plain if plain == dataset else f"{plain}:{number}"


def experiment_tags(launch: Launch, points: Points, time: float) -> dict[str, str]:
    """Return the tags that give each of a launch's datasets its saved view."""
    tags = {"mlflow.experimentKind": "custom_model_development"}
    for number, dataset in enumerate(launch.datasets):
        own = [(axes, count) for axes, count in points if axes["dataset"] == dataset]
        trials = sum(count for _, count in own)
        used = {axis: None for axes, _ in own for axis, value in axes.items() if value is not None}
        sections = _sections(launch, dataset, list(used))
        if trials > LOADED_RUNS:
            (title, charts), *others = sections.items()
            sections = dict([(f"{title} ({_shortfall(trials)})", charts), *others])
        key, value = membership(launch, dataset)
        state = _state(sections, f"tags.`{key}` = '{value}' and attributes.status = 'FINISHED'")
        view = {
            "name": f"{dataset}, launch {launch.id}",
            "createdAt": round(1000 * time),
            "state": json.dumps(state, ensure_ascii=False),
            "dataset": dataset,
            "trials": trials,
        }
        tags[f"{_PREFIX}launch-{launch.id}-{number}"] = json.dumps(view, ensure_ascii=False)
    return tags


def outdated(tags: Mapping[str, str]) -> list[str]:
    """Return the views of all but the latest launches. MLflow reads every tag for each new run."""
    views = {key: match[1] for key in tags if (match := _OWN_VIEW.fullmatch(key))}
    times = {launch: json.loads(tags[key]).get("createdAt", 0) for key, launch in views.items()}
    kept = sorted(times, key=times.__getitem__)[-KEPT_LAUNCHES:]
    return [key for key, launch in views.items() if launch not in kept]


def links(server: str, experiment: str, tags: Mapping[str, str], launch: str) -> list[str]:
    """Return a line with the address of each of a launch's views, and what to know of them."""
    page = f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"
    charts = f"{page}&compareRunsMode=CHART&viewStateShareKey="
    lines = []
    for key in sorted(key for key in tags if key.startswith(f"{_PREFIX}launch-{launch}-")):
        view = json.loads(tags[key])
        lines.append(f"{view.get('dataset', view['name'])}: {charts}{key.removeprefix(_PREFIX)}")
        if view.get("trials", 0) > LOADED_RUNS:
            lines.append(f"  ({_shortfall(view['trials'])})")
    if not lines:
        return [charts + _FORMAT_1_VIEW if _PREFIX + _FORMAT_1_VIEW in tags else page]
    return [*lines, 'Reload or Back drops these charts, unless you press "Override saved view".']


def _shortfall(trials: int) -> str:
    return (
        f"only {LOADED_RUNS} of the {trials:,} trials are charted, "
        'until you raise "Runs per request" under the table'
    )


def _state(sections: Mapping[str, list[Chart]], condition: str) -> dict[str, Any]:
    return {
        "searchFilter": condition,
        "runsHiddenMode": "SHOW_ALL",
        # In the default order, a search's runs are folded away and missing from the charts.
        "orderByKey": "params.`stage`",
        "orderByAsc": True,
        "isAccordionReordered": True,
        "compareRunSections": [
            {
                "uuid": f"section-{i}",
                "name": name,
                "display": True,
                "isReordered": True,
                "columns": min(len(charts), 3 if len(charts) > 4 else 2),
            }
            for i, (name, charts) in enumerate(sections.items())
        ],
        "compareRunCharts": [
            {
                "uuid": f"chart-{i}-{j}",
                "metricSectionId": f"section-{i}",
                "runsCountToCompare": _MAX_RUNS,
                **chart,
            }
            for i, charts in enumerate(sections.values())
            for j, chart in enumerate(charts)
        ],
    }


def _sections(launch: Launch, dataset: str, axes: Sequence[str]) -> dict[str, list[Chart]]:
    """Return the charts that apply to a dataset, by the title of their section."""
    objective = launch.objective
    tested = {name: launch.conditions[name] for name in launch.datasets[dataset].test}
    sets = [condition.set for condition in tested.values()]
    test_set = launch.test_set if launch.test_set in sets else sets[0]
    occlusions = [c.occlusion for c in tested.values() if c.occlusion != names.CLEAN]
    occluded = next((o for o in (objective.condition, *occlusions) if o in occlusions), names.CLEAN)
    preferred = [objective.distance] if objective.distance in launch.distances else []
    shown = list(dict.fromkeys([*preferred, *launch.distances]))[:_MAX_DISTANCES]

    def rr(occlusion: str, distance: str) -> str:
        condition = names.condition(test_set, occlusion)
        return names.Metric(names.TEST, names.RATE, condition, distance).name

    rate = rr(objective.condition, shown[0])
    sections: dict[str, list[Chart]] = {}
    if "r" in axes:
        sections["RR against r"] = [_scatter(_param("r"), _metric(rr(occluded, d))) for d in shown]
    if occluded != names.CLEAN:
        sections["Clean against occluded"] = [
            _scatter(_metric(rr(names.CLEAN, d)), _metric(rr(occluded, d))) for d in shown
        ]
    plane = _metric("sparseness_w"), _metric("sparseness_h")
    sections["Sparseness plane"] = [
        {**_scatter(*plane), "type": "CONTOUR", "zaxis": _metric(rate)},
        *(_scatter(_param(axis), _metric(rate)) for axis in ("s_w", "s_h") if axis in axes),
    ]
    # This chart drops any run that lacks one of its keys, so each rarer axis gets its own.
    common = [axis for axis in ("algorithm", "r") if axis in axes]
    rarer = [axis for axis in axes if axis not in _STANDARD_AXES][:_MAX_AXES]
    sections["Parallel coordinates"] = [
        _parallel(common, ["sparseness_w", "sparseness_h", rate]),
        *(_parallel([*common, axis], [rate]) for axis in rarer),
    ]
    return sections


def _parallel(params: list[str], metrics: list[str]) -> Chart:
    return {
        "type": "PARALLEL",
        "selectedParams": params,
        "selectedMetrics": metrics,
        "showAllRuns": True,
    }


def _scatter(x: dict[str, str], y: dict[str, str]) -> Chart:
    return {"type": "SCATTER", "xaxis": x, "yaxis": y}


def _param(key: str) -> dict[str, str]:
    return {"key": key, "type": "PARAM"}


def _metric(key: str) -> dict[str, str]:
    return {"key": key, "type": "METRIC"}
