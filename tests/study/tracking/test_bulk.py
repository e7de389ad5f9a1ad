"""The embedded store is written in SQL, so MLflow's own client is the reference for every row."""

import math
import shutil
import sqlite3
from contextlib import closing

import pytest
from mlflow.exceptions import MlflowException

from study.tracking import bulk
from study.tracking.connection import connect
from study.tracking.experiments import open_study
from study.tracking.runs import WRITE_TAG, ClientRuns, NewRun

RUNS = [
    NewRun("parent", {"a": "b"}, 5, 6),
    NewRun(
        "it's é",
        {"cause": "'); DROP TABLE runs; --"},
        10,
        20,
        "FAILED",
        params={"r": "1.0", "empty": ""},
        metrics={"rr/a/b": 0.1 + 0.2, "nan": math.nan, "low": -math.inf, "whole": 3},
        curve={30: 0.25, 1: 0.5, 2: 0.75},
    ),
    NewRun("wide", {}, 30, 40, metrics={f"m{i}": i / 7 for i in range(2100)}),
]


@pytest.fixture
def connection(empty_store, out):
    with connect(shutil.copytree(empty_store, out), None) as connection:
        yield connection


def everything(out):
    """Each table's rows, which any write at all would change."""
    with closing(sqlite3.connect(out / "mlflow.db")) as store:
        tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            (name, *row) for (name,) in tables for row in store.execute(f"SELECT * FROM {name}")
        }


def test_the_rows_are_those_that_mlflows_client_writes(connection, out):
    experiment, written = open_study(connection, "small"), []
    assert bulk.fits(connection)
    for kind in (ClientRuns, bulk.BulkRuns):
        before, runs = everything(out), kind(connection, experiment)
        stored = runs.add(RUNS)
        runs.tag([(stored[0].id, "a", "c"), (stored[1].id, "new", "")])
        rows = "\n".join(repr(row) for row in everything(out) - before if WRITE_TAG not in row)
        for number, run in enumerate(stored):
            rows = rows.replace(run.id, f"run {number}")
        written.append(sorted(rows.splitlines()))
    assert written[0] == written[1]

    connection.client.delete_run(stored[0].id)
    ours, theirs = (
        [
            repr((*run[:4], sorted(run.tags.items()), sorted(run.metrics.items())))
            for run in kind(connection, experiment).read()
        ]
        for kind in (bulk.BulkRuns, ClientRuns)
    )
    assert len(ours) == 5
    assert ours == theirs


def test_nothing_is_added_to_a_deleted_experiment(connection, out):
    experiment = open_study(connection, "small")
    connection.client.delete_experiment(experiment.experiment_id)
    before = everything(out)
    with pytest.raises(MlflowException, match="deleted"):
        bulk.BulkRuns(connection, experiment).add(RUNS[:1])
    assert everything(out) == before


def test_tables_that_have_changed_are_left_to_mlflow(connection, out):
    with closing(sqlite3.connect(out / "mlflow.db")) as store:
        store.execute("ALTER TABLE metrics ADD COLUMN unit")
    assert not bulk.fits(connection)
