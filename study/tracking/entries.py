"""What the run of a trial holds, and that of a search. `store.to_record` reads it back."""

import json
import platform
import time
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from study.planning.jobs import Outcome
from study.tracking import bookmarks, files, isolation, store, views
from study.tracking.records import Launch
from study.tracking.runs import NewRun, StoredRun
from study.tracking.shelf import Shelf
from tasks import artifacts, names

with isolation.importing():
    from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

PACKAGES = ("nmf-study", "numpy", "scipy", "numba", "ray", "optuna", "mlflow")
WRITER_TAG = "study.writer"
_ABANDONED_MS = 24 * 3_600_000  # No launch takes this long over one run.
_LONGEST_PARAM, _LONGEST_NAME = 6000, 250


class Entries:
    """Makes one launch's runs. With `upload`, factors go to a store outside --out too."""

    def __init__(self, study: store.Store, shelf: Shelf, launch: Launch, upload: bool) -> None:
        self._store, self._shelf, self._launch = study, shelf, launch
        self._upload = upload or study.at_home
        self._writer = bookmarks.writer(study.connection.out)
        described = (f"{name}: {found.description}" for name, found in launch.conditions.items())
        self._params = {
            "launch": launch.id,
            "distances": ", ".join(launch.distances)[:_LONGEST_PARAM],
            "conditions": "; ".join(described)[:_LONGEST_PARAM],
        }

    def trial(self, outcome: Outcome, parent: str | None, end: int) -> NewRun:
        job, result, launch = outcome.job, outcome.result, self._launch
        fit = job.trial.fit.id if artifacts.DETAILS in result.files else None
        public: dict[str, bytes | Path] = {**result.files}
        if fit and artifacts.BASIS not in public:  # Each run is whole without any other.
            public |= self._shelf.factors(fit, artifacts.FACTORS)
        kept_back = [] if self._upload else [name for name in artifacts.FACTORS if name in public]
        private = {name: public.pop(name) for name in kept_back}
        description = {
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
        tags.update([views.membership(launch, job.dataset)])
        if failed := result.cause is not None:
            tags[store.CAUSE_TAG] = " ".join((result.cause or "").split())[:1000] or "unknown"
        if parent:
            tags[MLFLOW_PARENT_RUN_ID] = parent

        def save(run_id: str, uri: str) -> None:
            target = self._store.artifacts(uri)
            here = private if target.folder else private | public
            files.write_into(self._store.private / run_id, here)
            target.write(public)

        metrics = {} if failed else {**result.metrics, **job.inherits}
        params = {**job.trial.axes, "stage": job.stage, **self._params}
        place = {names.GRID: "", names.SEARCH: f"#{job.number} ", names.BEST: "best: "}[job.stage]
        return NewRun(
            self._name(place, job.trial.axes),
            tags,
            start=end - round(1000 * metrics.get("seconds", 0)),
            end=end,
            status="FAILED" if failed else "FINISHED",
            params={key: str(value) for key, value in params.items() if value is not None},
            metrics=metrics,
            curve=result.curve,
            save=save,
        )

    def search(self, id: str, axes: Mapping[str, Any]) -> NewRun:
        """Return the run that a search's trials go under."""
        return NewRun(self._name("search: ", axes), self._tags(store.SEARCH_TAG, id), now(), now())

    def is_abandoned(self, run: StoredRun) -> bool:
        """Return whether an unfinished run is a study's, and nobody can still be writing it."""
        if not (store.TRIAL_TAG in run.tags or store.SEARCH_TAG in run.tags):
            return False
        writer, _, created = run.tags.get(WRITER_TAG, "").partition(" ")
        ours = self._store.connection.embedded or writer == self._writer
        return ours or now() - int(created or run.start) > _ABANDONED_MS

    def _name(self, place: str, axes: Mapping[str, Any]) -> str:
        """The UI shows the beginning of a name, so what all runs share comes last."""
        setting = names.describe({**axes, "dataset": None})
        return f"{place}{setting} on {axes['dataset']} [{self._launch.id}]"[:_LONGEST_NAME]

    def _tags(self, kind: str, id: str) -> dict[str, str]:
        return {kind: id, WRITER_TAG: f"{self._writer} {now()}"}


def now() -> int:
    """Return the time as MLflow counts it, in milliseconds."""
    return round(1000 * time.time())


def _sizes(contents: Mapping[str, bytes | Path]) -> dict[str, int]:
    return {n: c.stat().st_size if isinstance(c, Path) else len(c) for n, c in contents.items()}


@cache
def _versions() -> str:
    found = (d for name in PACKAGES for d in list(metadata.distributions(name=name))[:1])
    return ", ".join(
        [f"python {platform.python_version()}", *(f"{d.name} {d.version}" for d in found)]
    )
