"""What a launch leaves behind, read through MLflow's own client."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from study import report, ui
from tasks.data.sources import Source, load
from tests import support

DISTANCES = ("euclidean", "diffusion", "riemannian", "arc", "parts", "robust")
RATES = [f"rr/{c}/{d}" for c in ("clean", "occluded") for d in DISTANCES]


def test_results_have_a_row_for_each_trial(quick_study):
    table = support.table(quick_study, "quick")
    assert table["stage"].value_counts().to_dict() == {"search": 24, "grid": 13, "best": 2}
    assert table["trial"].is_unique
    assert set(table["status"]) == {"finished"}
    assert table[[*RATES, "fit_seconds"]].gt(0).all(axis=None)
    assert table["error"].gt(0).tolist() == (table["algorithm"] != "pixels").tolist()
    assert table["val/occluded/arc"].notna().tolist() == (table["stage"] != "grid").tolist()
    assert table["rr/clean/riemannian"].min() > 0.85 > table["rr/occluded/riemannian"].max()


def test_each_trial_is_one_whole_run(quick_study):
    mlflow = support.client(quick_study)
    runs = {run.info.run_id: run for run in support.runs(mlflow, "quick")}
    assert len({run.info.run_name for run in runs.values()}) == len(runs) == 39 + 2
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    for row in support.table(quick_study, "quick").to_dict("records"):
        data = runs[row["run_id"]].data
        assert [data.metrics[rate] for rate in RATES] == pytest.approx([row[r] for r in RATES])
        if row["algorithm"] != "pixels":
            wanted = float(data.params["s_w"])
            assert data.metrics["sparseness_w"] == pytest.approx(wanted, abs=1e-4)
            assert (data.params["r"], "s_h" in data.params) == (f"{row['r']:g}", False)
        assert f"numpy {np.__version__}" in data.tags["versions"]
        parent = runs.get(data.tags.get("mlflow.parentRunId"))
        assert (parent is None) == (row["stage"] == "grid")
        assert parent is None or row["algorithm"] in parent.info.run_name


def test_a_logged_rate_follows_from_the_logged_basis(quick_study, tmp_path):
    row = support.table(quick_study, "quick").iloc[0]
    mlflow = support.client(quick_study)
    W = np.load(mlflow.download_artifacts(row["run_id"], "basis.npy", tmp_path)).astype(float)
    digits = load(Source("digits"), None)
    train, test = digits.split(0)
    codes = np.linalg.lstsq(W, digits.images.reshape(-1, 64).T)[0].T
    nearest = ((codes[test, None] - codes[train]) ** 2).sum(axis=2).argmin(axis=1)
    rate = np.mean(digits.labels[train][nearest] == digits.labels[test])
    assert row["rr/clean/euclidean"] == pytest.approx(rate, abs=1e-12)

    curve = mlflow.get_metric_history(row["run_id"], "error_curve")
    assert 5 < len(curve) <= 30
    assert max(curve, key=lambda point: point.step).value == pytest.approx(row["error"])
    with Image.open(mlflow.download_artifacts(row["run_id"], "basis.png", tmp_path)) as picture:
        assert picture.getextrema() == (0, 255)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        *(([name, "--help"], {"numpy", "rich"}) for name in ("launch", "report", "ui", "export")),
        (
            ["launch", "s_w=0.5", "--dry-run", "--out", "nowhere"],
            {"numba", "scipy", "pandas", "optuna"},
        ),
    ],
)
def test_quick_answers_import_nothing_slow(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", f"study.{arguments[0]}", *arguments[1:]]
    done = subprocess.run(command, env=support.environment(), capture_output=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "click" in imported
    assert not imported & {"ray", "mlflow", *unwanted}


def test_a_name_that_the_terminal_cannot_show_is_spelled_out():
    done = support.run("launch", "name=café", "--dry-run", PYTHONIOENCODING="ascii")
    assert "caf\\xe9: 39 trials" in done.stdout


@pytest.mark.parametrize("command", [report, ui])
def test_an_empty_folder_is_named(invoke, tmp_path, command):
    assert f"no study in {tmp_path}" in invoke(command, "--out", tmp_path, status=2)
    assert not list(tmp_path.iterdir())


def test_a_wrong_study_name_gets_the_nearest(invoke, quick_study):
    assert "did you mean 'quick'" in invoke(report, "quik", "--out", quick_study, status=2)


def test_a_busy_port_is_named(invoke, quick_study):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        said = invoke(ui, "--out", quick_study, "--port", port, status=2)
    assert f"cannot use port {port}" in said


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "RuntimeError: no [bold]luck[/bold]"),
        ("exit", "SystemExit: 3"),
        ("nan", "W that is not all finite"),
        ("shape", "63"),
        ("hang", "time limit of 2 s"),
    ],
)
def test_a_bad_trial_fails_alone(launch, out, fault, cause):
    said = launch(f"fault=[none, {fault}]", "r=3", "time_limit=2", status=1)
    table = support.table(out, "small")
    assert table["status"].tolist() == ["finished", "failed"]
    assert cause in table["cause"][1]
    assert f"fault={fault}" in said
    assert cause in said
    assert support.client(out).get_run(table["run_id"][1]).info.status == "FAILED"


def test_a_study_that_only_fails_stops_early(launch, out):
    said = launch("fault=raise", f"seed={list(range(30))}", status=1)
    assert "Stopped early" in said
    assert len(support.table(out, "small")) == 10
