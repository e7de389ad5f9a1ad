"""Write the MLflow run of a trial, and that of a search. `store.to_record` reads it back."""

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from study.tracking import addresses, isolation, store, views
from study.tracking.cache import Cache
from study.tracking.connection import FAULTS, Artifacts, is_temporary, write_into
from study.tracking.records import Launch, Record
from tasks import names
from tasks.trial import artifacts
from tasks.trial.result import Result

with isolation.importing():
    from mlflow.entities import Metric, Param, Run
    from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

WRITER_TAG = "study.writer"
WRITE_TAG = "study.write"
"""A random value for each run or model. It finds one that was created, if the answer was lost."""
_ABANDONED_MS = 24 * 3_600_000  # No launch takes this long over one run.
_LONGEST_PARAM = 6000

_Contents = dict[str, bytes | Path]


class Runs:
    """Writes one launch's runs. With `upload`, factors go to a store outside --out too."""

    def __init__(
        self, study: store.Store, cache: Cache, launch: Launch, look: views.Views, upload: bool
    ) -> None:
        self._store, self._cache, self._launch, self._look = study, cache, launch, look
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
        """Store a trial, under the run `parent` if that is given. Its status is written last."""
        trial, failed = result.trial, result.cause is not None
        public, private = self._files(result)
        tags = self._tags(result, public, private)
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

        suffixes = {names.GRID: "", names.SEARCH: f" #{trial.number}", names.BEST: " (best)"}
        name = self._look.run_name(trial.axes, suffixes[trial.stage])
        run = self._create(name, tags, start=end - round(1000 * metrics.get("seconds", 0)))
        id, status = run.info.run_id, "FAILED" if failed else "FINISHED"
        try:
            self._retry(partial(self._client.log_batch, id, points, params))
            target = Artifacts(self._store.connection, run.info.artifact_uri)
            write_into(self._store.private / id, private if target.folder else private | public)
            target.write(public)
            self._retry(partial(self._client.set_terminated, id, status, end))
        except Exception as error:
            if not is_temporary(error):  # If the store is down, the next launch discards it.
                with suppress(*FAULTS):
                    self.discard(id)
            raise
        return store.to_record(run, status, metrics)

    def add_search(self, id: str, axes: Mapping[str, Any]) -> str:
        """Store the run that a search's trials go under, and return its identity."""
        name = self._look.run_name(axes, " (search)")
        run_id = self._create(name, {store.SEARCH_TAG: id}, now()).info.run_id
        self._retry(partial(self._client.set_terminated, run_id))
        return run_id

    def adopt(self, record: Record) -> None:
        """Have the launch's views show a run that an earlier launch wrote."""
        tag = views.membership(self._launch, record.axes["dataset"])
        self._retry(partial(self._client.set_tag, record.run_id, *tag))

    def disown(self, run_id: str, *, deleted: bool) -> None:
        """Take a run that another replaces out of the launch's views, even if it is restored."""
        with suppress(*FAULTS):  # Only a chart depends on it, and the next launch tries again.
            if deleted:  # MLflow changes no tag of a deleted run.
                self._client.restore_run(run_id)
            try:
                self._client.delete_tag(run_id, views.member_tag(self._launch.id))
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

    def _files(self, result: Result) -> tuple[_Contents, _Contents]:
        """Return a trial's files: those that go to the store, and those that stay here."""
        public: _Contents = {**result.files}
        if result.summary:  # Trials that share a fit each get its files, so any may be deleted.
            public |= self._cache.factors(result.trial.fit.id, artifacts.FACTORS) or {}
        if artifacts.TRACEBACK in result.files and not self._store.at_home:
            account = result.files[artifacts.TRACEBACK].decode()
            public[artifacts.TRACEBACK] = addresses.shareable(account).encode()
        kept_back = [] if self._upload else list(filter(store.is_private, public))
        private = {name: public.pop(name) for name in kept_back}
        return public, private

    def _tags(self, result: Result, public: _Contents, private: _Contents) -> dict[str, str]:
        trial, launch = result.trial, self._launch
        description = {
            "stage": trial.stage,
            "cell": trial.cell,
            "number": trial.number,
            "axes": trial.axes,
            "data": launch.datasets[trial.dataset].key,
            "files": _sizes(public),
            "private": _sizes(private),
            "launch": launch.id,
            "fit": trial.fit.id if result.summary else None,
        }
        member_tag, dataset = views.membership(launch, trial.dataset)
        tags = {
            store.TRIAL_TAG: trial.id,
            store.DESCRIPTION_TAG: json.dumps(description),
            store.NODE_TAG: result.node,
            "versions": ", ".join(map(" ".join, launch.versions.items())),
            member_tag: dataset,
            views.COLOUR_TAG: self._look.colour(trial.axes["algorithm"]),
        }
        if result.cause is not None:
            cause = " ".join(result.cause.split())[:1000] or "unknown"
            tags[store.CAUSE_TAG] = cause if self._store.at_home else addresses.shareable(cause)
        return tags

    def _create(self, name: str, tags: dict[str, str], start: int) -> Run:
        experiment, mark = self._store.experiment.experiment_id, uuid.uuid4().hex
        tags = tags | {WRITER_TAG: f"{self._writer} {now()}", WRITE_TAG: mark}
        return self._store.connection.create_once(
            partial(self._client.create_run, experiment, start, tags, name),
            partial(self._client.search_runs, [experiment], f"tags.`{WRITE_TAG}` = '{mark}'"),
        )


def now() -> int:
    """Return the time as MLflow counts it, in milliseconds."""
    return round(1000 * time.time())


def _sizes(contents: _Contents) -> dict[str, int]:
    return {
        name: content.stat().st_size if isinstance(content, Path) else len(content)
        for name, content in contents.items()
    }
