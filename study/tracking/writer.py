"""Write a launch to MLflow, so that a trial is either whole or doesn't count."""

import errno
import json
import platform
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache
from importlib import metadata
from typing import Any

from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from study.system import interrupts
from study.tracking import files, store
from study.tracking.connection import FAULTS, Connection, reason
from study.tracking.experiments import LAUNCHED_TAG, open_study
from study.tracking.records import CURVE, Manifest, Outcome, Record, describe
from tasks.data.dataset import Dataset
from tasks.errors import InputError

PATIENCE_SECONDS = 900
PACKAGES = ("nmf-study", "numpy", "scipy", "numba", "ray", "optuna", "mlflow")


class Writer:
    """The only writer of one study. `records` holds its trials, old and new."""

    def __init__(self, connection: Connection, name: str, announce: Callable[[str], None]) -> None:
        self.store = store.Store(connection, open_study(connection, name))
        self._client, self._id = connection.client, self.store.experiment.experiment_id
        self._announce = announce
        self._dataset_keys: Mapping[str, str] = {}
        self._parents: dict[str, str] = {}
        self.records: dict[str, Record] = {}
        self._scan()

    def begin(
        self, manifest: Manifest, datasets: Mapping[str, Dataset], tags: Mapping[str, str]
    ) -> None:
        """Store the plan and its images, and set the experiment's tags."""
        self._dataset_keys = manifest.datasets
        held = {entry.path for entry in self.store.files.list_artifacts(store.DATASETS)}
        for name, dataset in datasets.items():
            key = manifest.datasets[name]
            file = f"{store.DATASETS}/{key}.npz"
            if file not in held or not self._is_current(key, dataset):
                files.write(self.store.files, {file: dataset.save})
            self.store.datasets[key] = dataset
        self._put_json(store.MANIFEST, asdict(manifest))
        for key, value in {**tags, LAUNCHED_TAG: str(time.time())}.items():
            if self.store.experiment.tags.get(key) != value:
                self._client.set_experiment_tag(self._id, key, value)

    def note_search(self, search: str, trials: list[str]) -> None:
        """Store which trials a search has asked for."""
        self._persist(lambda: self._put_json(f"{store.SEARCHES}/{search}.json", trials))

    def log(self, outcome: Outcome, search_axes: Mapping[str, Any] | None) -> None:
        """Store a trial. One of a search goes under a run that has the `search_axes`."""
        self._persist(lambda: self._write(outcome, search_axes))

    def _is_current(self, key: str, dataset: Dataset) -> bool:
        """Renaming files or classes changes no rate, but it does change a model's labels."""
        try:
            stored = self.store.dataset(key)
        except InputError:
            return False
        return (stored.classes, stored.names) == (dataset.classes, dataset.names)

    def _scan(self, condition: str = "") -> None:
        """Take in the stored runs, and discard those that a killed launch left half written."""
        for run in list(filter(self._take_in, self.store.runs(condition))):
            self._client.set_terminated(run.info.run_id, "KILLED")
            self._client.delete_run(run.info.run_id)

    def _take_in(self, run: Run) -> bool:
        tags = run.data.tags
        if run.info.status in ("RUNNING", "KILLED"):
            return store.TRIAL_TAG in tags or store.SEARCH_TAG in tags
        if store.SEARCH_TAG in tags:
            self._parents[tags[store.SEARCH_TAG]] = run.info.run_id
        self.store.keep(self.records, run)
        return False

    def _persist(self, write: Callable[[], None]) -> None:
        """Write, and wait for a store that is away. An interrupt waits for the write instead."""
        deadline, recently = None, _now() - 3_600_000
        while True:
            try:
                with interrupts.deferred():
                    if deadline:  # The attempt that failed may have got any part of the way.
                        self._scan(f"attributes.created >= {recently}")
                    return write()
            except FAULTS as error:
                if not self._passing(error) or time.monotonic() > (deadline or float("inf")):
                    raise InputError(
                        f"MLflow could not store a trial: {reason(error)}. The trials before it "
                        "are kept: mend that, and run the same command to go on"
                    ) from None
                if not deadline:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    self._announce(f"MLflow is not answering ({reason(error)}); waiting for it")
            time.sleep(1)
            interrupts.check()

    def _passing(self, error: Exception) -> bool:
        if isinstance(error, MlflowException) and error.get_http_status_code() < 429:
            return False
        if self.store.connection.uri.startswith("sqlite"):
            return "locked" in reason(error)
        return getattr(error, "errno", None) != errno.ENOSPC

    def _write(self, outcome: Outcome, search_axes: Mapping[str, Any] | None) -> None:
        job, result = outcome.job, outcome.result
        if (known := self.records.get(job.id)) and not known.cause:
            return
        description: dict[str, Any] = {
            "stage": job.stage,
            "cell": job.cell,
            "number": job.number,
            "axes": job.trial.axes,
            "distances": list(job.trial.distances),
            "data": self._dataset_keys[job.trial.axes["dataset"]],
            "files": {name: len(content) for name, content in result.files.items()},
        }
        tags = {
            store.TRIAL_TAG: job.id,
            store.DESCRIPTION_TAG: json.dumps(description),
            store.NODE_TAG: outcome.node,
            "versions": _versions(),
        }
        cause = None if result.cause is None else " ".join(result.cause.split())[:1000] or "unknown"
        if cause:
            tags[store.CAUSE_TAG] = cause
        if job.cell and search_axes:
            tags[MLFLOW_PARENT_RUN_ID] = self._parent(job.cell, search_axes)
        now = _now()
        metrics = {} if cause else {**result.metrics, **job.inherits}
        points = [Metric(name, value, now, 0) for name, value in metrics.items()]
        points += [Metric(CURVE, error, now, step) for step, error in result.curve.items()]
        suffix = {"grid": "", "search": f" #{job.number}", "best": " (best)"}[job.stage]
        started = now - round(1000 * metrics.get("seconds", 0))

        run = self._client.create_run(self._id, started, tags, describe(job.trial.axes) + suffix)
        run_id, uri = run.info.run_id, run.info.artifact_uri
        self._client.log_batch(run_id, points, _params(job.trial.axes, job.stage))
        files.write(self.store.repository(uri), result.files)
        self._client.set_terminated(run_id, "FAILED" if cause else "FINISHED", now)
        self.records[job.id] = Record(
            job.id, run_id, uri, node=outcome.node, metrics=metrics, cause=cause, **description
        )

    def _parent(self, search: str, axes: Mapping[str, Any]) -> str:
        if search not in self._parents:
            tags, name = {store.SEARCH_TAG: search}, f"search: {describe(axes)}"
            run_id = self._client.create_run(self._id, tags=tags, run_name=name).info.run_id
            self._client.set_terminated(run_id)
            self._parents[search] = run_id
        return self._parents[search]

    def _put_json(self, name: str, content: object) -> None:
        files.write(self.store.files, {name: json.dumps(content).encode()})


def _params(axes: Mapping[str, Any], stage: str) -> list[Param]:
    return [Param(k, str(v)) for k, v in {**axes, "stage": stage}.items() if v is not None]


def _now() -> int:
    return round(1000 * time.time())


@cache
def _versions() -> str:
    found = (d for name in PACKAGES for d in list(metadata.distributions(name=name))[:1])
    return ", ".join(
        [f"python {platform.python_version()}", *(f"{d.name} {d.version}" for d in found)]
    )
