import base64
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

import study
from study.cli import summary
from study.config.loading import load
from study.planning.plan import expand
from study.tracking import views
from tasks.names import Metric
from tests import support


@pytest.fixture(autouse=True)
def _no_summary(monkeypatch):
    monkeypatch.setattr(summary, "show", lambda results: None)


def states(tags):
    """Each saved view's state, by its launch and its title."""
    found = {}
    for key, value in tags.items():
        if re.fullmatch(r"mlflow\.sharedViewState\.launch-\w+-\d+", key):
            view = json.loads(value)
            assert tags[f"{key}-link"] == view["state"]
            packed = base64.b64decode(view["state"].removeprefix("deflate;"))
            found[view["name"].split()[-1], view["dataset"]] = json.loads(zlib.decompress(packed))
    return found


def shown(out):
    """Each view's state by its title, with the runs that it finds, in its order."""
    mlflow = support.client(out)
    experiment = mlflow.get_experiment_by_name("small")
    found = {}
    for (_, title), state in states(experiment.tags).items():
        order = [f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"]
        runs = mlflow.search_runs([experiment.experiment_id], state["searchFilter"], order_by=order)
        found[title] = state, runs
    return found


def charted(state):
    return [(chart["xaxis"]["key"], chart["yaxis"]["key"]) for chart in state["compareRunCharts"]]


def test_a_view_has_its_launchs_trials_on_its_dataset_and_no_others(launch, out, tmp_path):
    images = np.random.default_rng(0).random((24, 6, 6))
    np.savez(own := tmp_path / "it's `mine`.npz", images=images, labels=np.arange(24) % 2)
    grid = "grid=[{}, {r: 4, power: {low: 1, high: 2}}]"
    tables = {}
    for ranks in ("r=[2, 3]", "r=[3, 5]"):
        launch(f'dataset=[digits, "{own}"]', grid, ranks, "search.trials=2")
        results = study.load(out=out)
        tables[results.launch.id] = results.table
    mlflow = support.client(out)
    experiment = mlflow.get_experiment_by_name("small")
    found = states(experiment.tags)
    assert len(found) == 4
    for id, table in tables.items():
        for dataset, trials in table.groupby("dataset"):
            state = found[id, dataset]
            runs = mlflow.search_runs([experiment.experiment_id], state["searchFilter"])
            assert sorted(run.info.run_id for run in runs) == sorted(trials["run_id"])
            assert {metric for _, metric in charted(state)} <= runs[0].data.metrics.keys()
    assert all(run.info.run_name.startswith("faulty r=") for run in runs)


def test_each_varied_axis_has_a_column_and_a_chart_for_every_rate(launch, out):
    occlusions = "occlusions={small: {square: 0.1}, large: {square: 0.4}}"
    searched = "projection={choose: [orthogonal, nnls]}", "search.objective=large/riemannian"
    launch("algorithm=[faulty, nmfsc]", "r=3", "s_w=[0.3, 0.6]", occlusions, *searched)
    ((state, runs),) = shown(out).values()
    axes = "s_w", "algorithm", "projection"
    conditions, distances = ("large", "small", "clean"), ("riemannian", "euclidean")
    expected = [(axis, f"rr/{c}/{d}") for c in conditions for axis in axes for d in distances]
    assert charted(state) == expected
    columns = {column.split("`")[1] for column in state["selectedColumns"]}
    assert columns == {"stage", *axes, *(rate for _, rate in expected)}

    best_first = sorted(support.table(out, "small")["rr/large/riemannian"], reverse=True)
    assert [run.data.metrics["rr/large/riemannian"] for run in runs] == pytest.approx(best_first)
    assert {run.info.run_name[:13] for run in runs} >= {"nmfsc s_w=0.3", "nmfsc s_w=0.6"}


def test_a_distance_that_ignores_the_fit_is_not_charted_against_it(launch, out):
    launch("distances=[euclidean, robust]", "dataset={path: digits, classes: 2}")
    ((state, _),) = shown(out).values()
    assert charted(state) == [("r", "rr/occluded/euclidean"), ("r", "rr/clean/euclidean")]
    assert "metrics.`rr/occluded/robust`" in state["selectedColumns"]


def test_an_algorithm_keeps_its_colour_from_launch_to_launch(launch, out):
    launch("r=3")
    launch("r=[3, 4]", "algorithm=[pca, faulty]")
    runs = support.runs(support.client(out), "small")
    pairs = {(run.data.params["algorithm"], run.data.tags[views.COLOUR_TAG]) for run in runs}
    assert len(pairs) == len({colour for _, colour in pairs}) == 2


def test_no_chart_mixes_two_problems(launch, out):
    launch("train_occlusion=[clean, occluded]", "dataset={path: digits, classes: [3, 5]}")
    found = shown(out)
    assert len(found) == 4
    for title, (state, runs) in found.items():
        assert {axis for axis, _ in charted(state)} == {"r"}
        assert len(runs) == 2
        for axis in ("train_occlusion", "classes"):
            assert all(f"{axis}={run.data.params[axis]}" in title for run in runs)


def test_a_study_without_test_images_charts_its_own_measures(launch, out):
    axes = "algorithm=nmf", "r=4", "loss=[squared, l1]", "features=[grey, colour]"
    fitted = "dataset={path: digits, test_share: 0}", "measures=[purity, nmi]", "max_iter=3"
    launch(*axes, *fitted, "search.objective=nmi/train/kmeans")
    ((state, runs),) = shown(out).values()
    measures = "nmi/train/kmeans", "purity/train/kmeans"
    assert set(charted(state)) == {(axis, y) for axis in ("loss", "features") for y in measures}
    assert all(set(measures) <= run.data.metrics.keys() for run in runs)


def test_a_restored_run_is_not_charted_beside_the_one_that_replaced_it(launch, out):
    launch()
    mlflow = support.client(out)
    mlflow.delete_run(deleted := support.table(out, "small")["run_id"][0])
    launch()
    assert mlflow.get_run(deleted).info.lifecycle_stage == "deleted"
    mlflow.restore_run(deleted)
    found = sorted(run.info.run_id for run in shown(out)["digits"][1])
    assert found == sorted(study.load(out=out).table["run_id"])


def test_every_distance_is_charted_in_views_that_fit_into_tags(launch, small, out):
    launch()
    rng = np.random.default_rng(0)
    long = [rng.bytes(30).hex() for _ in range(100)]  # Such names can hardly be compressed.
    objective = Metric("val", "rr", "occluded", long[80])
    stored = replace(study.load(out=out).launch, distances=long, objective=objective)
    plan = expand(load(small, [f"seed={list(range(60))}"]))
    tags = views.Views(stored, plan, {}).experiment_tags(0)
    assert max(map(len, tags.values())) <= 5000
    charts = [chart for state in states(tags).values() for chart in charted(state)]
    assert charts[0] == ("r", f"rr/occluded/{long[80]}")
    rates = [f"rr/{condition}/{name}" for condition in ("clean", "occluded") for name in long]
    assert sorted(charts) == sorted(("r", rate) for rate in rates)
    lines = views.links("http://host", "1", tags, stored.id)
    assert sum("viewStateShareKey" in line for line in lines) == len(states(tags)) > 1
    assert 'of 120 trials. Below the list of runs, set "Runs per request"' in lines[-2]


@pytest.mark.parametrize("error", [MlflowException("too long"), NotImplementedError("too long")])
def test_a_refused_view_stops_nothing(launch, out, monkeypatch, error):
    original = MlflowClient.set_experiment_tag

    def refusing(client, experiment, key, value):
        if "sharedViewState" in key:
            raise error
        original(client, experiment, key, value)

    monkeypatch.setattr(MlflowClient, "set_experiment_tag", refusing)
    assert "MLflow refused a view of the charts (too long)" in launch()
    results = study.load(out=out)
    assert results.table["status"].tolist() == ["finished"] * 2
    (link,) = results.store.links(results.launch.id, "http://host")
    assert "viewStateShareKey" not in link


def test_only_the_latest_launches_keep_their_views(launch, small, out):
    launch()
    stored, plan, tags = study.load(out=out).launch, expand(load(small, [])), {}
    for age in range(views.KEPT_LAUNCHES + 1):
        tags |= views.Views(replace(stored, id=f"id{age}"), plan, {}).experiment_tags(1000 - age)
    oldest = f"mlflow.sharedViewState.launch-id{views.KEPT_LAUNCHES}-0"
    assert views.outdated(tags) == [oldest, f"{oldest}-link"]
