"""What the run of a trial holds, and that of a search. `store.to_record` reads it back."""

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from study.tracking import addresses, isolation, store, ui
from study.tracking.cache import Cache
from study.tracking.connection import FAULTS, Artifacts, passing, write_into
from study.tracking.records import Launch, Record
from tasks import names
from tasks.trial import artifacts
from tasks.trial.result import Result

with isolation.importing():
    from mlflow.entities import Metric, Param, Run
    from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

WRITER_TAG = "study.writer"
WRITE_TAG = "study.write"
"""Unique to each run or model, so that one can be found whose creation was never acknowledged."""
_ABANDONED_MS = 24 * 3_600_000  # No launch takes this long over one run.
_LONGEST_PARAM, _LONGEST_NAME = 6000, 250


class Runs:
    """Writes one launch's runs. With `upload`, factors go to a store outside --out too."""

    def __init__(self, study: store.Store, cache: Cache, launch: Launch, upload: bool) -> None:
        self._store, self._cache, self._launch = study, cache, launch
        self._client, self._retry = study.client, study.connection.retry
        self._upload = upload or study.at_home
        self._writer = addresses.writer(study.connection.out)
        described = (f"{name}: {found.description}" for name, found in launch.conditions.items())
        self._params = {
            "launch": launch.id,
            "distances": ", ".join(launch.distances)[:_LONGEST_PARAM],
            "conditions": "; ".join(described)[:_LONGEST_PARAM],
        }

    def add_trial(self, result: Result, parent: str | None, end: int) -> Record:
        """Store a trial. It has no status before it is whole."""
        trial, launch = result.trial, self._launch
        fit = trial.fit.id if result.summary else None
        public: dict[str, bytes | Path] = {**result.files}
        if fit:  # Each run is whole without any other.
            public |= self._cache.factors(fit, artifacts.FACTORS) or {}
        if artifacts.TRACEBACK in result.files and not self._store.at_home:
            account = result.files[artifacts.TRACEBACK].decode()
            public[artifacts.TRACEBACK] = addresses.shareable(account).encode()
        kept_back = [] if self._upload else list(filter(store.is_private, public))
        private = {name: public.pop(name) for name in kept_back}
        description = {
            "stage": trial.stage,
            "cell": trial.cell,
            "number": trial.number,
            "axes": trial.axes,
            "data": launch.datasets[trial.dataset].key,
            "files": _sizes(public),
            "private": _sizes(private),
            "launch": launch.id,
            "fit": fit,
        }
        tags = {
            store.TRIAL_TAG: trial.id,
            store.DESCRIPTION_TAG: json.dumps(description),
            store.NODE_TAG: result.node,
            "versions": ", ".join(map(" ".join, launch.versions.items())),
        }
        tags.update([ui.membership(launch, trial.dataset)])
        if failed := result.cause is not None:
            cause = " ".join((result.cause or "").split())[:1000] or "unknown"
            tags[store.CAUSE_TAG] = cause if self._store.at_home else addresses.shareable(cause)
        if parent:
            tags[MLFLOW_PARENT_RUN_ID] = parent
        measured = {} if failed else {**result.metrics, **trial.inherits}
        metrics = {name: float(value) for name, value in measured.items()}
        points = [Metric(name, value, end, 0) for name, value in metrics.items()]
        if result.summary and not failed:
            _, errors, objective = result.summary
            for name, curve in (names.CURVE, errors), (names.OBJECTIVE_CURVE, objective):
                points += [Metric(name, value, end, step) for step, value in curve.items()]
        settings = {**trial.axes, "stage": trial.stage, **self._params}
        params = [Param(key, str(value)) for key, value in settings.items() if value is not None]

        places = {names.GRID: "", names.SEARCH: f"#{trial.number} ", names.BEST: "best: "}
        start = end - round(1000 * metrics.get("seconds", 0))
        run = self._create(places[trial.stage], trial.axes, tags, start)
        id, status = run.info.run_id, "FAILED" if failed else "FINISHED"
        try:
            self._retry(partial(self._client.log_batch, id, points, params))
            target = Artifacts(self._store.connection, run.info.artifact_uri)
            write_into(self._store.private / id, private if target.folder else private | public)
            target.write(public)
            self._retry(partial(self._client.set_terminated, id, status, end))
        except Exception as error:
            if not passing(error):  # Or else the next launch does it.
                with suppress(*FAULTS):
                    self.discard(id)
            raise
        return store.to_record(run, status, metrics)

    def add_search(self, id: str, axes: Mapping[str, Any]) -> str:
        """Store the run that a search's trials go under, and return its identity."""
        run_id = self._create("search: ", axes, {store.SEARCH_TAG: id}, now()).info.run_id
        self._retry(partial(self._client.set_terminated, run_id))
        return run_id

    def adopt(self, record: Record) -> None:
        """Have the launch's views show a run that an earlier launch wrote."""
        tag = ui.membership(self._launch, record.axes["dataset"])
        self._retry(partial(self._client.set_tag, record.run_id, *tag))

    def disown(self, run_id: str, *, deleted: bool) -> None:
        """Take a run that another replaces out of the launch's views, even if it is restored."""
        with suppress(*FAULTS):  # Only a chart depends on it, and the next launch tries again.
            if deleted:  # MLflow changes no tag of a deleted run.
                self._client.restore_run(run_id)
            try:
                self._client.delete_tag(run_id, ui.member_tag(self._launch.id))
            finally:
                if deleted:
                    self._retry(partial(self._client.delete_run, run_id))

    def is_abandoned(self, run: Run) -> bool:
        """Return whether an unfinished run is a study's, and nobody can still be writing it."""
        tags = run.data.tags
        if not (store.TRIAL_TAG in tags or store.SEARCH_TAG in tags):
            return False
        writer, _, created = tags.get(WRITER_TAG, "").partition(" ")
        ours = self._store.connection.embedded or writer == self._writer
        return ours or now() - int(created or run.info.start_time) > _ABANDONED_MS

    def discard(self, run_id: str) -> None:
        """Delete a half-written run, so that it doesn't seem to be running among the deleted."""
        self._client.set_terminated(run_id, "KILLED")
        self._client.delete_run(run_id)

    def _create(self, place: str, axes: Mapping[str, Any], tags: dict[str, str], start: int) -> Run:
        # The UI shows the beginning of a name, so what all runs share comes last.
        setting = names.describe({**axes, "dataset": None})
        name = f"{place}{setting} on {axes['dataset']} [{self._launch.id}]"[:_LONGEST_NAME]
        experiment, mark = self._store.experiment.experiment_id, uuid.uuid4().hex
        tags = tags | {WRITER_TAG: f"{self._writer} {now()}", WRITE_TAG: mark}
        return self._store.connection.create_once(
            partial(self._client.create_run, experiment, start, tags, name),
            partial(self._client.search_runs, [experiment], f"tags.`{WRITE_TAG}` = '{mark}'"),
        )


def now() -> int:
    """Return the time as MLflow counts it, in milliseconds."""
    return round(1000 * time.time())


def _sizes(contents: Mapping[str, bytes | Path]) -> dict[str, int]:
    return {n: c.stat().st_size if isinstance(c, Path) else len(c) for n, c in contents.items()}
