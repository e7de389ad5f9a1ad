"""Stores that are not the installed MLflow's own: an old server, and those behind plugins."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal

from study import export, report
from study.system import processes
from tests import support
from tests.study import browser

LOADER = """
def build(store_uri, artifact_uri=None):
    import service  # MLflow loads this file before it has finished its own import.
    return service.build(store_uri)
"""
PLUGIN = """
import os
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

class ArtifactsForRunsOnly(SqlAlchemyStore):
    def get_experiment(self, experiment_id):
        return without_artifacts(super().get_experiment(experiment_id))

    def get_experiment_by_name(self, name):
        return without_artifacts(super().get_experiment_by_name(name))

    def create_run(self, *arguments, **keywords):
        return build("arn").create_run(*arguments, **keywords)

def without_artifacts(experiment):
    if experiment:
        experiment._artifact_location = ""
    return experiment

def build(uri):
    home = os.environ["SERVICE"]
    kind = ArtifactsForRunsOnly if uri.startswith("azureml") else SqlAlchemyStore
    return kind(f"sqlite:///{home}/mlflow.db", f"file://{home}/files")
"""
SCRIPT = """
import sys, study
from study.api import publishing

publishing.write_report = lambda studies, folder: folder
for number, uri in enumerate(sys.argv[2:]):
    study.run(sys.argv[1], f"name=study{number}", tracking_uri=uri, workers=0)
    print("stored:", *study.load().table["status"])
"""
ADDRESSES = {
    "azureml://region.invalid/mlflow/v1.0/subscriptions/1/workspaces/lab": "azureml-mlflow",
    "arn:aws:sagemaker:region:1:mlflow-tracking-server/lab": "sagemaker-mlflow",
}


@pytest.mark.parametrize(("address", "package"), ADDRESSES.items())
def test_an_address_without_its_plugin_names_the_package(launch, address, package):
    assert f"pip install {package}" in launch("--tracking-uri", address, status=2)


def test_an_address_that_a_plugin_knows_is_left_to_it(small, empty_store, tmp_path):
    (plugins := tmp_path / "site" / "service-1.dist-info").mkdir(parents=True)
    (plugins / "METADATA").write_text("Name: service\nVersion: 1\n")
    entries = "[mlflow.tracking_store]\nazureml = loader:build\narn = loader:build\n"
    (plugins / "entry_points.txt").write_text(entries)
    (plugins.parent / "service.py").write_text(PLUGIN)
    (plugins.parent / "loader.py").write_text(LOADER)
    for folder in ("service", "desk"):
        (tmp_path / folder).mkdir()
    (tmp_path / "service/mlflow.db").write_bytes((empty_store / "mlflow.db").read_bytes())

    path = f"{support.ROOT}:{plugins.parent}"
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, small, *ADDRESSES],
        env=support.environment(PYTHONPATH=path, SERVICE=tmp_path / "service"),
        cwd=tmp_path / "desk",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("stored: finished finished") == 2
    assert all(f"in the UI of {address}" in done.stdout for address in ADDRESSES)
    assert [path.name for path in (tmp_path / "desk").iterdir()] == ["runs"]
    assert len(list((tmp_path / "service").rglob("details.npz"))) == 4
    assert not list((tmp_path / "service").rglob("basis.npy"))


@contextmanager
def oldest_server(home):
    if not (environment := os.environ.get("STUDY_OLDEST_MLFLOW")):
        pytest.skip("set STUDY_OLDEST_MLFLOW to a virtual environment that has mlflow==3.10.0")
    home.mkdir()
    url = f"http://127.0.0.1:{(port := support.free_port())}"
    command = [Path(environment, "bin/mlflow"), "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///mlflow.db"]
    variables = support.environment(PYTHONPATH=None, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    process = subprocess.Popen(command, cwd=home, env=variables)

    def version():
        assert process.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/version").text

    try:
        assert support.until(version) == "3.10.0"
        yield url
    finally:
        processes.end(process)


@pytest.mark.xdist_group("browser")
def test_the_oldest_server_takes_a_whole_study_and_shows_it(launch, invoke, out, tmp_path):
    distances = "distances=[euclidean, riemannian, arc, diffusion, l1, cosine, parts]"
    study = distances, "grid=[{}, {r: 3, power: {low: 1, high: 2}}]", "search.trials=2"
    with oldest_server(tmp_path / "server") as url:
        there = "--tracking-uri", url
        said = launch(*study, *there, "--upload-images")
        assert "refused" not in said
        table = support.table(out, "small")
        assert "5 reused" in launch(*study, *there)

        elsewhere = "--out", tmp_path / "laptop", *there
        invoke(report, "small", *elsewhere)
        assert_frame_equal(support.table(tmp_path / "laptop", "small"), table)
        logged = invoke(export, "small", tmp_path / "m.npz", "--upload-images", *elsewhere)
        model = MlflowClient(url).get_logged_model(logged.partition("models:/")[2].split()[0])
        assert model.status == "READY"

        with browser.new_page() as page:
            page.goto(browser.link_in(said))
            plotted = browser.plotted(page, "By r: occluded", "r", "rr/occluded/euclidean")
        assert sorted(plotted["y"]) == pytest.approx(sorted(table["rr/occluded/euclidean"]))
