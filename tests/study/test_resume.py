"""Launching again runs what is missing, and nothing else."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal

from study import report
from study.execution import runner
from study.tracking import database, store
from tasks.trial.artifacts import FACTORS
from tests import support

SEARCH = "power={low: 0.5, high: 2}"


def test_more_of_any_axis_runs_only_the_new_trials(launch, out):
    assert "2 trials, 0 reused" in launch()
    first = support.table(out, "small")
    assert "6 trials, 2 reused" in launch("r=[3, 5, 4]", "seed=[0, 1]")
    assert "2 trials, 2 reused" in launch("r=[3.0, 5]")
    assert_frame_equal(support.table(out, "small"), first)
    assert len(support.runs(support.client(out), "small")) == 6


def test_search_trials_are_a_total(launch, out, tmp_path):
    launch(SEARCH, "r=3", "search.trials=9")
    launch(SEARCH, "r=3", "search.trials=13")
    launch(SEARCH, "r=3", "search.trials=13", out=tmp_path / "fresh")
    assert_frame_equal(support.outcome(out, "small"), support.outcome(tmp_path / "fresh", "small"))
    stages = [run.data.params.get("stage") for run in support.runs(support.client(out), "small")]
    assert (stages.count("search"), stages.count(None)) == (13, 1)


def test_a_finished_study_starts_no_workers(launch, monkeypatch):
    launch(SEARCH)
    monkeypatch.delattr(runner, "open_pool")
    assert "14 reused, 0 to run" in launch(SEARCH)


def test_changed_settings_and_data_are_never_stale(launch, tmp_path):
    images, labels = np.random.default_rng(0).random((24, 5, 5)), np.arange(24) % 2
    np.savez(path := tmp_path / "own.npz", images=images, labels=labels)
    launch(f"dataset={path}")
    assert "0 reused" in launch(f"dataset={path}", "occlusions.occluded.fill=white")
    images[0, 0, 0] /= 2
    np.savez(path, images=images, labels=labels)
    assert "0 reused" in launch(f"dataset={path}")


def test_editing_a_plugin_reruns_only_its_own_trials(launch, out, tmp_path):
    plugin = shutil.copy(support.FAULTY, tmp_path / "mine.py")
    arguments = f"plugins={plugin}", "algorithm=[faulty, pca]"
    launch(*arguments)
    before = support.table(out, "small")
    plugin.write_text(plugin.read_text().replace("** power", "** (3 * power)"))
    assert "4 trials, 2 reused" in launch(*arguments)
    changed = support.table(out, "small")["error"] != before["error"]
    assert changed.tolist() == (before["algorithm"] == "faulty").tolist()
    assert len(support.runs(support.client(out), "small")) == 6


def test_a_failed_trial_is_tried_again(launch, out, monkeypatch):
    launch("fault=[none, raise]", status=1)
    monkeypatch.setenv("MENDED", "1")
    assert "2 reused, 2 to run" in launch("fault=[none, raise]")
    assert set(support.table(out, "small")["status"]) == {"finished"}


@pytest.mark.parametrize("step", ["log_batch", "set_terminated"])
@pytest.mark.parametrize("calls", [0, 4])
def test_a_half_written_run_never_counts(launch, out, tmp_path, monkeypatch, step, calls):
    class Killed(BaseException):
        pass

    original, allowed = getattr(MlflowClient, step), iter(range(calls))

    def dying(*arguments, **keywords):
        if next(allowed, None) is None:
            raise Killed
        return original(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, step, dying)
        with pytest.raises(Killed):
            launch(SEARCH, "r=3")
    assert "RUNNING" in {run.info.status for run in support.runs(support.client(out), "small")}
    launch(SEARCH, "r=3")
    statuses = [run.info.status for run in support.runs(support.client(out), "small")]
    assert statuses == ["FINISHED"] * (7 + 1)


def test_a_deleted_run_is_run_again(launch, out):
    launch()
    before = support.outcome(out, "small")
    support.client(out).delete_run(support.table(out, "small")["run_id"][0])
    assert "1 reused, 1 to run" in launch()
    assert_frame_equal(support.outcome(out, "small"), before)


def test_a_run_whose_files_were_lost_in_a_power_cut_is_run_again(launch, out):
    launch()
    for pattern in ("details.npz", "datasets/*.npz", "plan.json"):
        next(out.rglob(pattern)).write_bytes(b"")
    assert "1 reused, 1 to run" in launch()
    assert "2 reused" in launch()
    assert next(out.rglob("datasets/*.npz")).stat().st_size > 0


def test_a_deleted_experiment_starts_afresh_and_stays_deleted(launch, out):
    launch()
    mlflow = support.client(out)
    mlflow.delete_experiment(deleted := mlflow.get_experiment_by_name("small").experiment_id)
    assert "0 reused, 2 to run" in launch()
    assert mlflow.get_experiment(deleted).lifecycle_stage == "deleted"


def test_every_page_of_runs_is_read(launch, monkeypatch):
    monkeypatch.setattr(store, "PAGE", 3)
    launch("seed=[0, 1, 2, 3, 4]")
    assert "10 reused" in launch("seed=[0, 1, 2, 3, 4]")


def test_a_second_launch_is_refused_but_another_study_is_not(launch, out):
    with runner.exclusive(out / "small"):
        assert "already running" in launch(status=2)
        launch("name=other")
    assert "0 reused" in launch()


def test_a_moved_folder_resumes_and_shows_its_artifacts(launch, invoke, tmp_path):
    first, second = tmp_path / "a b%20c?é#", tmp_path / "laptop" / "50% ü?x=1"
    launch(SEARCH, out=first)
    before = support.table(first, "small")
    shutil.copytree(first, second)
    shutil.rmtree(first)
    shutil.rmtree(second / "small")
    invoke(report, "--out", second)
    assert_frame_equal(support.table(second, "small"), before)
    files = support.client(second).list_artifacts(before["run_id"][0])
    assert {file.path for file in files} == {*FACTORS, "details.npz", "plugins"}
    assert "14 reused" in launch(SEARCH, "seed=[0, 1]", out=second)
    assert {path.name for path in tmp_path.iterdir()} == {"laptop", "small.yaml"}


def test_a_store_leaves_wal_mode_on_a_network_file_system(launch, out, tmp_path, monkeypatch):
    launch()
    shutil.copytree(out, shared := tmp_path / "nfs")
    mount = database.psutil.disk_partitions(all=True)[0]._replace(mountpoint=shared.as_posix())
    mounts = [*database.psutil.disk_partitions(all=True), mount._replace(fstype="nfs4")]
    monkeypatch.setattr(database.psutil, "disk_partitions", lambda all: mounts)
    assert "2 reused, 2 to run" in launch("seed=[0, 1]", out=shared)
    with closing(sqlite3.connect(shared / "mlflow.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_damaged_store_is_named_and_left_alone(launch, out):
    out.mkdir()
    (out / "mlflow.db").write_text("not a database" * 100)
    assert "cannot use the MLflow store" in launch(status=2)
    assert (out / "mlflow.db").read_text() == "not a database" * 100


def test_a_study_from_a_newer_release_is_refused(launch, out):
    launch()
    mlflow = support.client(out)
    mlflow.set_experiment_tag(
        mlflow.get_experiment_by_name("small").experiment_id, "study.format", 9
    )
    assert "newer nmf-study" in launch(status=2)
