"""Write a launch to MLflow, so that a trial is either whole or doesn't count."""

import errno
import json
import platform
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

from study.planning.jobs import Outcome
from study.system import interrupts
from study.tracking import bookmarks, files, isolation, launches, store
from study.tracking.connection import FAULTS, reason
from study.tracking.records import Launch, Record, Unavailable
from study.tracking.shelf import Shelf
from tasks import artifacts, names
from tasks.errors import InputError

with isolation.importing():
    from mlflow.entities import Metric, Param, Run
    from mlflow.exceptions import MlflowException
    from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

PATIENCE_SECONDS = 900
PACKAGES = ("nmf-study", "numpy", "scipy", "numba", "ray", "optuna", "mlflow")
WRITER_TAG = "study.writer"
_ABANDONED_MS = 24 * 3_600_000  # No launch takes this long over one run.
_LONGEST_PARAM = 6000


class Writer:
    """Writes one launch of a study. Others may be writing theirs to the same store.

    Attributes:
        records: The study's trials, old and new.
        shelf: Their steps.
    """

    def __init__(
        self, study: store.Store, launch: Launch, announce: Callable[[str], None], upload: bool
    ) -> None:
        self.store, self.shelf = study, Shelf(study)
        self._client, self._id = study.client, study.experiment.experiment_id
        self._announce, self._upload = announce, upload or study.at_home
        self._writer = bookmarks.writer(study.connection.out)
        self._parents: dict[str, str] = {}
        self._queue: deque[Callable[[], None]] = deque()
        self.records: dict[str, Record] = {}
        self._launch = launch
        self._resumed = launches.LAUNCH_TAG + launch.id in self.store.experiment.tags
        described = (f"{name}: {found.description}" for name, found in launch.conditions.items())
        self._params = {
            "launch": launch.id,
            "distances": ", ".join(launch.distances)[:_LONGEST_PARAM],
            "conditions": "; ".join(described)[:_LONGEST_PARAM],
        }
        self._scan()

    def note_search(self, search: str, trials: list[str]) -> None:
        """Queue the list of the trials that a search has asked for."""
        self._queue.append(partial(self._write_search, search, list(trials)))

    def log(self, outcome: Outcome, search_axes: Mapping[str, Any] | None) -> None:
        """Queue a trial, whose steps are on the shelf at once.

        One of a search goes under a run that has the `search_axes`.
        """
        self.shelf.hold(outcome)
        self._queue.append(partial(self._write, outcome, search_axes))

    def flush(self) -> None:
        """Store all that is queued."""
        while self._queue:
            self._persist(self._queue.popleft())

    def _scan(self, condition: str = "") -> None:
        """Take in the stored runs, and discard those that a killed launch left half written."""
        for run in list(filter(self._take_in, self.store.runs(condition))):
            self._client.set_terminated(run.info.run_id, "KILLED")
            self._client.delete_run(run.info.run_id)
        for record in self.records.values():
            self.shelf.add(record)

    def _take_in(self, run: Run) -> bool:
        tags = run.data.tags
        if run.info.status in ("RUNNING", "KILLED"):
            return (store.TRIAL_TAG in tags or store.SEARCH_TAG in tags) and self._is_dead(run)
        if store.SEARCH_TAG in tags:
            self._parents[tags[store.SEARCH_TAG]] = run.info.run_id
        self.store.keep(self.records, run)
        return False

    def _is_dead(self, run: Run) -> bool:
        """Whether nobody can still be writing this run."""
        writer, _, created = run.data.tags.get(WRITER_TAG, "").partition(" ")
        ours = self.store.connection.embedded or writer == self._writer
        return ours or _now() - int(created or run.info.start_time) > _ABANDONED_MS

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

    def _write_search(self, search: str, trials: list[str]) -> None:
        if self._resumed:  # The launch may have got further than this before.
            with suppress(Unavailable):
                stored = launches.search_trials(self.store, self._launch.id, search)
                if stored[: len(trials)] == trials:
                    return
        name = launches.search_file(self._launch.id, search)
        files.write(self.store.files, {name: json.dumps(trials).encode()})

    def _write(self, outcome: Outcome, search_axes: Mapping[str, Any] | None) -> None:
        job, result, launch = outcome.job, outcome.result, self._launch
        if (known := self.records.get(job.id)) and not known.cause:
            return
        fit = job.trial.fit.id if artifacts.DETAILS in result.files else None
        public: dict[str, bytes | Path] = {**result.files}
        if fit and artifacts.BASIS not in public:  # Each run is whole without any other.
            public |= self.shelf.factors(fit, artifacts.FACTORS)
        kept_back = [] if self._upload else [name for name in artifacts.FACTORS if name in public]
        private = {name: public.pop(name) for name in kept_back}
        description: dict[str, Any] = {
            "stage": job.stage,
            "cell": job.cell,
            "number": job.number,
            "axes": job.trial.axes,
            "data": launch.datasets[job.dataset].key,
            "files": _sizes(public),
            "private": _sizes(private),
            "launch": launch.id,
            "fit": fit,
        }
        tags = self._tags(store.TRIAL_TAG, job.id) | {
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
        points += [Metric(names.CURVE, error, now, step) for step, error in result.curve.items()]
        params = {**job.trial.axes, "stage": job.stage, **self._params}
        place = {names.GRID: "", names.SEARCH: f" #{job.number}", names.BEST: " (best)"}[job.stage]
        name = f"{names.describe(job.trial.axes)}{place} [{launch.id}]"
        started = now - round(1000 * metrics.get("seconds", 0))

        run = self._client.create_run(self._id, started, tags, name)
        run_id, uri = run.info.run_id, run.info.artifact_uri
        logged = [Param(key, str(value)) for key, value in params.items() if value is not None]
        self._client.log_batch(run_id, points, logged)
        files.write_into(self.store.private / run_id, private)
        files.write(self.store.repository(uri), public)
        self._client.set_terminated(run_id, "FAILED" if cause else "FINISHED", now)
        self.records[job.id] = record = Record(
            job.id, run_id, uri, node=outcome.node, metrics=metrics, cause=cause, **description
        )
        self.shelf.add(record)

    def _parent(self, search: str, axes: Mapping[str, Any]) -> str:
        if search not in self._parents:
            tags = self._tags(store.SEARCH_TAG, search)
            name = f"search: {names.describe(axes)} [{self._launch.id}]"
            run_id = self._client.create_run(self._id, tags=tags, run_name=name).info.run_id
            self._client.set_terminated(run_id)
            self._parents[search] = run_id
        return self._parents[search]

    def _tags(self, kind: str, id: str) -> dict[str, str]:
        return {kind: id, WRITER_TAG: f"{self._writer} {_now()}"}


def _sizes(contents: Mapping[str, bytes | Path]) -> dict[str, int]:
    return {n: c.stat().st_size if isinstance(c, Path) else len(c) for n, c in contents.items()}


def _now() -> int:
    return round(1000 * time.time())


@cache
def _versions() -> str:
    found = (d for name in PACKAGES for d in list(metadata.distributions(name=name))[:1])
    return ", ".join(
        [f"python {platform.python_version()}", *(f"{d.name} {d.version}" for d in found)]
    )
