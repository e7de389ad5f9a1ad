"""Read a study from MLflow.

Besides its runs, a study's experiment has these artifacts of its own:

    study/manifest.json         the last launch's plan
    study/searches/ID.json      the trials that a search has asked for
    study/datasets/KEY.npz      the prepared images, for the report and for exported models
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from study.tracking.connection import Connection, without_password
from study.tracking.files import Content, intact, read
from study.tracking.records import Manifest, Record
from study.tracking.views import link
from tasks.data.dataset import Dataset
from tasks.errors import InputError

TRIAL_TAG, SEARCH_TAG, DESCRIPTION_TAG = "study.trial", "study.search", "study.description"
NODE_TAG, CAUSE_TAG = "node", "cause"
MANIFEST, SEARCHES, DATASETS = "study/manifest.json", "study/searches", "study/datasets"
PAGE = 1000


class Store:
    """A study's experiment."""

    def __init__(self, connection: Connection, experiment: Experiment) -> None:
        self.connection, self.experiment = connection, experiment
        self.client = connection.client
        self.files = self.repository(experiment.artifact_location)
        self.datasets: dict[str, Dataset] = {}

    def repository(self, uri: str) -> ArtifactRepository:
        return get_artifact_repository(uri, tracking_uri=self.connection.uri)

    def link(self) -> str:
        """Return the address of the study's charts, on its tracking server."""
        return link(without_password(self.connection.uri), self.experiment.experiment_id)

    def runs(self, condition: str = "") -> Iterator[Run]:
        """Yield the runs that aren't deleted, newest first."""
        token = None
        while True:
            page = self.client.search_runs(
                [self.experiment.experiment_id], condition, max_results=PAGE, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def records(self) -> dict[str, Record]:
        """Return each trial's record, by its identity."""
        records: dict[str, Record] = {}
        for run in self.runs():
            self.keep(records, run)
        return records

    def keep(self, records: dict[str, Record], run: Run) -> None:
        """Add a run to `records`, where a finished run counts before any failed one.

        A power cut can leave a finished run with empty files, and such a run doesn't count.
        """
        if (record := to_record(run)) and intact(record.artifact_uri, record.files):
            known = records.setdefault(record.id, record)
            if known.cause and not record.cause:
                records[record.id] = record

    def record(self, run_id: str) -> Record:
        """Return the record of one finished trial."""
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.get_http_status_code() >= 500:
                raise
            run = None
        if not run or run.info.experiment_id != self.experiment.experiment_id:
            raise InputError(
                f"{self.experiment.name} has no run {run_id}; see run_id in results.csv"
            )
        record = to_record(run)
        if not record or record.cause or not intact(record.artifact_uri, record.files):
            raise InputError(f"the run {run_id} is not a finished trial")
        return record

    def manifest(self) -> Manifest:
        try:
            return Manifest(**read(self.files, MANIFEST, _json))
        except (FileNotFoundError, json.JSONDecodeError):
            raise InputError(
                f"the store has no plan for {self.experiment.name}; launch the study again, or if "
                "the store was copied, copy its `mlartifacts` folder too"
            ) from None

    def search_trials(self, search: str) -> list[str]:
        return read(self.files, f"{SEARCHES}/{search}.json", _json)

    def dataset(self, key: str) -> Dataset:
        if key not in self.datasets:
            self.datasets[key] = read(self.files, f"{DATASETS}/{key}.npz", Dataset.read)
        return self.datasets[key]

    def artifact(self, record: Record, name: str, reader: Callable[[Path], Content]) -> Content:
        return read(self.repository(record.artifact_uri), name, reader)

    def history(self, record: Record, metric: str) -> dict[int, float]:
        points = self.client.get_metric_history(record.run_id, metric)
        return dict(sorted((point.step, point.value) for point in points))


def to_record(run: Run) -> Record | None:
    """Only a run that was written to its end is a record: its status is the last thing set."""
    tags = run.data.tags
    if TRIAL_TAG not in tags or run.info.status not in ("FINISHED", "FAILED"):
        return None
    return Record(
        id=tags[TRIAL_TAG],
        run_id=run.info.run_id,
        artifact_uri=run.info.artifact_uri,
        node=tags.get(NODE_TAG, ""),
        metrics=run.data.metrics,
        cause=tags.get(CAUSE_TAG, "unknown") if run.info.status == "FAILED" else None,
        **json.loads(tags[DESCRIPTION_TAG]),
    )


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
