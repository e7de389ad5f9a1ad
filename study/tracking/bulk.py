"""The embedded store's runs, in SQL: many in one transaction, where MLflow takes eight for each.

The rows are those that MLflow's client would write. Should an MLflow change these tables,
`fits` says no, and its client takes over.
"""

import math
import sqlite3
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain

from study.tracking import database, isolation
from study.tracking.connection import Connection
from study.tracking.runs import NewRun, StoredRun

with isolation.importing():
    from mlflow.entities import Experiment
    from mlflow.exceptions import MlflowException
    from mlflow.utils.mlflow_tags import MLFLOW_RUN_NAME

_POINT = ("run_uuid", "key", "value", "is_nan", "step", "timestamp")
_CONSTANT = {
    "source_type": "UNKNOWN",
    "source_name": "",
    "source_version": "",
    "entry_point_name": "",
    "user_id": "unknown",
    "lifecycle_stage": "active",
    "deleted_time": None,
}
_RUN = ("run_uuid", "experiment_id", "name", "status", "start_time", "end_time", "artifact_uri")
COLUMNS = {
    "runs": (*_RUN, *_CONSTANT),
    "tags": ("run_uuid", "key", "value"),
    "params": ("run_uuid", "key", "value"),
    "metrics": _POINT,
    "latest_metrics": _POINT,
}
_ROWS_AT_ONCE = 2000

Row = tuple[object, ...]


def fits(connection: Connection) -> bool:
    """Return whether this is the embedded store, with the tables that are known here."""
    if not connection.embedded:
        return False
    with database.opened(connection.out / database.DATABASE) as store:
        return all(
            {column[1] for column in store.execute(f"PRAGMA table_info({table})")} == set(columns)
            for table, columns in COLUMNS.items()
        )


class BulkRuns:
    threads = 1
    batch = 64

    def __init__(self, connection: Connection, experiment: Experiment) -> None:
        self._path = (connection.out / database.DATABASE).resolve()
        self._patiently = connection.patiently
        self._experiment = int(experiment.experiment_id)
        self._location = experiment.artifact_location.rstrip("/")

    def read(self) -> Iterator[StoredRun]:
        return iter(self._patiently(self._read))

    def add(self, runs: Sequence[NewRun]) -> list[StoredRun]:
        rows: dict[str, list[Row]] = {table: [] for table in COLUMNS}
        stored = []
        for run in runs:
            id = uuid.uuid4().hex
            uri = f"{self._location}/{id}/artifacts"
            run.save(id, uri)
            facts = id, self._experiment, run.name, run.status, run.start, run.end, uri
            rows["runs"].append((*facts, *_CONSTANT.values()))
            rows["tags"] += [(id, *tag) for tag in {**run.tags, MLFLOW_RUN_NAME: run.name}.items()]
            rows["params"] += [(id, *param) for param in run.params.items()]
            points = [(id, key, *_number(x), step, run.end) for key, x, step in run.points()]
            rows["metrics"] += points
            rows["latest_metrics"] += {point[1]: point for point in points}.values()
            stored.append(StoredRun(id, uri, run.status, run.start, run.tags, run.metrics))
        self._patiently(lambda: self._write(rows))
        return stored

    def tag(self, tags: Sequence[tuple[str, str, str]]) -> None:
        self._patiently(lambda: self._write({"tags": list(tags)}))

    def _read(self) -> list[StoredRun]:
        ours = "experiment_id = ? AND lifecycle_stage = 'active'"
        tags: dict[str, dict[str, str]] = defaultdict(dict)
        metrics: dict[str, dict[str, float]] = defaultdict(dict)
        with self._transaction("DEFERRED") as store:

            def select(columns: str, table: str = "") -> sqlite3.Cursor:
                source = f"runs CROSS JOIN {table} USING (run_uuid)" if table else "runs"
                return store.execute(
                    f"SELECT run_uuid, {columns} FROM {source} WHERE {ours}", [self._experiment]
                )

            runs = [
                StoredRun(id, uri, status, start, tags[id], metrics[id])
                for id, uri, status, start in select("artifact_uri, status, start_time")
            ]
            for id, key, value in select("key, value", "tags"):
                tags[id][key] = value
            for id, key, value, is_nan in select("key, value, is_nan", "latest_metrics"):
                metrics[id][sys.intern(key)] = math.nan if is_nan else value
        return sorted(runs, key=lambda run: (-(run.start or 0), run.id))

    def _write(self, rows: dict[str, list[Row]]) -> None:
        with self._transaction("IMMEDIATE") as store:
            stage = "SELECT lifecycle_stage FROM experiments WHERE experiment_id = ?"
            if store.execute(stage, [self._experiment]).fetchone() != ("active",):
                raise MlflowException.invalid_parameter_value("its experiment has been deleted")
            for table, content in rows.items():
                columns = COLUMNS[table]
                # `executemany` would wait for Python's lock again after each row.
                for start in range(0, len(content), _ROWS_AT_ONCE):
                    chunk = content[start : start + _ROWS_AT_ONCE]
                    marks = ",".join([f"({','.join('?' * len(columns))})"] * len(chunk))
                    store.execute(
                        f"REPLACE INTO {table} ({','.join(columns)}) VALUES {marks}",
                        list(chain.from_iterable(chunk)),
                    )

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=2)) as store, store:
            if store.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                # In WAL mode this is safe from power cuts too, and spares a wait for the disk.
                store.execute("PRAGMA synchronous=NORMAL")
            store.execute(f"BEGIN {kind}")
            yield store


def _number(value: float) -> tuple[float, bool]:
    """Return a value as MLflow stores it, and whether it is NaN."""
    if math.isnan(value):
        return 0.0, True
    return max(-sys.float_info.max, min(value, sys.float_info.max)), False
