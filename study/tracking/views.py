"""The charts that MLflow's UI opens on, in the format of its saved views."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

_VIEW = "study"
_STANDARD_AXES = ("dataset", "algorithm", "solver", "r", "s_w", "s_h", "seed", "projection")
# A tag's length is limited, and every chart slows the page.
_MAX_DISTANCES = 6
_MAX_AXES = 3
_MAX_RUNS = 1000

Chart = dict[str, Any]


def link(base_url: str, experiment_id: str) -> str:
    """Return the address that opens an experiment on its charts."""
    query = f"viewStateShareKey={_VIEW}&compareRunsMode=CHART&workflowType=machine_learning"
    return f"{base_url.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def experiment_tags(
    *,
    axes: Sequence[str],
    conditions: Iterable[str],
    distances: Iterable[str],
    objective: str | None,
) -> dict[str, str]:
    """Return the tags that give an experiment its saved view. `axes` are the runs' params."""
    sections = _sections(axes, list(conditions), list(distances), objective)
    state = {
        "runsHiddenMode": "SHOW_ALL",
        # In the default order, a search's runs are folded away and missing from the charts.
        "orderByKey": "params.`dataset`",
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
    view = {"name": "Study", "createdAt": 0, "state": json.dumps(state, ensure_ascii=False)}
    return {
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{_VIEW}": json.dumps(view, ensure_ascii=False),
    }


def _sections(
    axes: Sequence[str], conditions: list[str], distances: list[str], objective: str | None
) -> dict[str, list[Chart]]:
    """Return the charts that apply to this study, by the title of their section."""
    occluded = next((name for name in conditions if name != "clean"), "clean")
    condition, distance = objective.split("/") if objective else (occluded, distances[0])
    if condition != "clean":
        occluded = condition
    shown = list(dict.fromkeys([distance, *distances]))[:_MAX_DISTANCES]
    rate = f"rr/{condition}/{distance}"
    sections: dict[str, list[Chart]] = {}
    if "r" in axes:
        sections["RR against r"] = [
            _scatter(_param("r"), _metric(f"rr/{occluded}/{name}")) for name in shown
        ]
    if occluded != "clean":
        sections["Clean against occluded"] = [
            _scatter(_metric(f"rr/clean/{name}"), _metric(f"rr/{occluded}/{name}"))
            for name in shown
        ]
    plane = _metric("sparseness_w"), _metric("sparseness_h")
    sections["Sparseness plane"] = [
        {**_scatter(*plane), "type": "CONTOUR", "zaxis": _metric(rate)},
        *(_scatter(_param(axis), _metric(rate)) for axis in ("s_w", "s_h") if axis in axes),
    ]
    # This chart drops any run that lacks one of its keys, so each rarer axis gets its own.
    common = [axis for axis in ("dataset", "algorithm", "r") if axis in axes]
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
