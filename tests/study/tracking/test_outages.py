"""A real `mlflow server` that goes away, and a real disk that fills up."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import requests
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal

from study import export, report
from study.tracking import database
from tests import namespaces, support

STUDY = ("power={low: 0.5, high: 2}", "pause=0.2")


@contextmanager
def server(folder, port):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", database.prepare(folder, create=True)]
    command += ["--artifacts-destination", folder / "served"]
    variables = support.environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    process = psutil.Popen(command, env=variables, cwd=folder, stderr=subprocess.DEVNULL)

    def answers():
        assert process.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health").ok

    try:
        support.until(answers)
        yield MlflowClient(f"http://127.0.0.1:{port}")
    finally:
        for member in [*process.children(recursive=True), process]:
            member.kill()
        process.wait()


def test_a_study_waits_for_its_tracking_server(launch, invoke, small, out, tmp_path):
    port = support.free_port()
    uri = f"http://127.0.0.1:{port}"
    with server(tmp_path / "server", port) as mlflow:
        arguments = small, *STUDY, "--out", out, "--workers", 0
        process = support.start("launch", *arguments, MLFLOW_TRACKING_URI=uri)
        assert "14 to run" in process.stdout.readline()
        support.until(lambda: len(support.runs(mlflow, "small")) > 3)
    assert "waiting for it" in process.stdout.readline()
    with server(tmp_path / "server", port) as mlflow:
        done = support.finish(process)
        assert (done.returncode, done.stderr) == (0, "")
        assert [run.info.status for run in support.runs(mlflow, "small")] == ["FINISHED"] * 16
        elsewhere = "--out", tmp_path / "laptop", "--tracking-uri", uri
        invoke(report, *elsewhere)
        assert "models:/" in invoke(export, "small", tmp_path / "model.npz", *elsewhere)

    assert not (out / "mlflow.db").exists()
    launch(*STUDY, out=tmp_path / "embedded")
    for folder in (out, tmp_path / "laptop"):
        expected = support.outcome(tmp_path / "embedded", "small")
        assert_frame_equal(support.outcome(folder, "small"), expected)


def test_a_server_that_is_not_there_is_named_without_its_password(launch):
    where = f"127.0.0.1:{support.free_port()}"
    said = launch("--tracking-uri", f"http://me:secret@{where}", status=2)
    assert where in said
    assert "secret" not in said
    assert "not a tracking address" in launch("--tracking-uri", where, status=2)


def test_a_full_disk_stops_the_study_and_loses_nothing(launch, small, out, tmp_path):
    namespaces.require()
    study = f"seed={list(range(40))}"
    launch()
    size = sum(file.stat().st_size for file in out.rglob("*")) + 4_000_000
    (disk := tmp_path / "disk").mkdir()
    with namespaces.Host("laptop") as host:
        host.run("mount", "-t", "tmpfs", "-o", f"size={size}", "none", disk)
        host.run("cp", "-r", out, disk)
        arguments = small, study, "--out", disk / "out", "--workers", 0
        done = support.run("launch", *arguments, prefix=host.prefix)
        host.run("cp", "-r", disk / "out", roomy := tmp_path / "roomy")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "run the same command to go on" in done.stderr
    assert "disk is full" in done.stderr or "No space left" in done.stderr

    assert "80 trials, 2 reused" not in launch(study, out=roomy)
    assert [r.info.status for r in support.runs(support.client(roomy), "small")] == [
        "FINISHED"
    ] * 80
