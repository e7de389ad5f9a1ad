"""The fits and scores that are known, so that none is computed twice.

They are read from the stored runs. A trial gets its run only when it ends. Until then, its finished
steps are kept in a folder on this machine, so that a killed launch loses none:

    FIT/summary.json    what was measured of a fit, with its files beside it
    TRIAL.jsonl         a line for each part of a score
"""

import json
import shutil
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from study.tracking.connection import intact, write_into
from study.tracking.records import Record, Unavailable
from study.tracking.store import Store
from tasks import names
from tasks.errors import InputError
from tasks.trial import artifacts
from tasks.trial.artifacts import Details, FitSummary, Score
from tasks.trial.steps import Part, ScoreStep, Trial

_RUNS_IN_MEMORY = 32
_SUMMARY = "summary.json"


class Cache:
    """A study's finished steps. The writer's threads call `add` and `factors`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.private / "steps" / f"{store.name}-{store.experiment.experiment_id}"
        self._lock = threading.Lock()
        self._details = lru_cache(_RUNS_IN_MEMORY)(self._read)

        # What the stored runs have.
        self._by_run: dict[str, Record] = {}
        self._by_fit: defaultdict[str, list[Record]] = defaultdict(list)
        self._by_score: dict[str, Record] = {}
        # A run's scores are listed in a file, which is read only when one of them may be wanted.
        self._unread: defaultdict[Hashable, list[Record]] = defaultdict(list)

        # What the folder has.
        self._fits: dict[str, tuple[FitSummary, Mapping[str, int]]] = {}
        self._parts: dict[str, Score] = {}
        self._trials_of_fit: defaultdict[str, set[str]] = defaultdict(set)
        self._parts_of_trial: defaultdict[str, list[str]] = defaultdict(list)
        for log in self._folder.glob("*.jsonl"):
            for line in log.read_bytes().splitlines():
                with suppress(ValueError):  # A kill may cut a line short.
                    key, label, match = json.loads(line)
                    self._parts[key] = Score(np.array(label), np.array(match))

    def has_fit(self, fit: str) -> bool:
        """Return whether a fit has been computed."""
        return fit in self._by_fit or (self._folder / fit / _SUMMARY).exists()

    def reserve(self, trial: Trial) -> None:
        """Keep a trial's fit at hand until its run is stored."""
        with self._lock:
            self._trials_of_fit[trial.fit.id].add(trial.id)

    def fit(self, fit: str) -> FitSummary | None:
        """Return what was measured of a fit, if it is known."""
        if found := self._in_folder(fit):
            return found[0]
        for record in self._by_fit.get(fit, ()):
            with suppress(Unavailable):
                return self._details(record.run_id).summary
        return None

    def factors(self, fit: str, wanted: tuple[str, ...]) -> dict[str, bytes | Path] | None:
        """Return some of a fit's files, as paths where they have one, or None if they are lost.

        The algorithm `pixels` has no files, so its result is empty.
        """
        if found := self._in_folder(fit):
            return {name: self._folder / fit / name for name in wanted if name in found[1]}
        for record in self._by_fit.get(fit, ()):
            with suppress(Unavailable):
                return {name: self._file(record, name) for name in wanted if record.has(name)}
        return None

    def score(self, trial: Trial, step: ScoreStep) -> Score | None:
        """Return a score that a stored run has."""
        group = trial.fit.id if step.reads_fit else _images(trial.axes, trial.stage)
        unread = self._unread.get(group, [])
        with suppress(Unavailable):
            while unread and step.id not in self._by_score:
                record = unread.pop()
                self._by_score |= {s.id: record for s in self._details(record.run_id).scores}
            if holder := self._by_score.get(step.id):
                scores = self._details(holder.run_id).scores
                return next(Score(s.label, s.match) for s in scores if s.id == step.id)
        return None

    def part(self, part: Part) -> Score | None:
        """Return a part of a score that no stored run has yet."""
        return self._parts.get(part.id)

    def keep_fit(self, fit: str, summary: FitSummary, files: Mapping[str, bytes]) -> None:
        """Keep a fit that has just been computed."""
        sizes = {name: len(content) for name, content in files.items()}
        curves = [list(curve.items()) for curve in (summary.curve, summary.objective_curve)]
        described = json.dumps([summary.metrics, *curves, sizes]).encode()
        with _writing():
            write_into(self._folder / fit, {**files, _SUMMARY: described})
        self._fits[fit] = summary, sizes

    def keep_parts(self, trial: Trial, found: Mapping[Part, Score]) -> None:
        """Keep the parts of scores that have just been computed."""
        lines = []
        for part, score in found.items():
            lines.append(json.dumps([part.id, score.label.tolist(), score.match.tolist()]))
            self._parts[part.id] = score
            if part.score.reads_fit:  # The others are few, and every later trial wants them.
                self._parts_of_trial[trial.id].append(part.id)
        with _writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / f"{trial.id}.jsonl").open("a") as log:
                log.write("\n".join(["", *lines]))

    def add(self, record: Record) -> None:
        """Offer the steps of a stored run."""
        if record.fit:
            self._by_run[record.run_id] = record
            self._by_fit[record.fit].append(record)
            self._unread[record.fit].append(record)
            self._unread[_images(record.axes, record.stage)].append(record)

    def release(self, trial: Trial) -> None:
        """Remove a trial's steps from the folder, now that its run has them."""
        for key in self._parts_of_trial.pop(trial.id, ()):
            self._parts.pop(key, None)
        (self._folder / f"{trial.id}.jsonl").unlink(missing_ok=True)
        fit = trial.fit.id
        with self._lock:
            self._trials_of_fit[fit].discard(trial.id)
            if not self._trials_of_fit[fit]:
                del self._trials_of_fit[fit]
                self._fits.pop(fit, None)
                shutil.rmtree(self._folder / fit, ignore_errors=True)

    def _in_folder(self, fit: str) -> tuple[FitSummary, Mapping[str, int]] | None:
        """Return the summary of a fit that is in the folder, and the size of each of its files."""
        if fit not in self._fits:
            with suppress(FileNotFoundError, ValueError):  # A power cut may leave empty files.
                metrics, *curves, sizes = json.loads((self._folder / fit / _SUMMARY).read_bytes())
                if intact(self._folder / fit, sizes):
                    self._fits[fit] = FitSummary(metrics, *map(dict, curves)), sizes
        return self._fits.get(fit)

    def _read(self, run_id: str) -> Details:
        return Details.unpack(self._store.artifact(self._by_run[run_id], artifacts.DETAILS))

    def _file(self, record: Record, name: str) -> bytes | Path:
        return self._store.path(record, name) or self._store.artifact(record, name)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"could not store a step: {error}. The earlier steps are kept. Fix the cause, and "
            "run the same command to go on"
        ) from None


def _images(axes: Mapping[str, Any], stage: str) -> Hashable:
    """Return what runs have in common if they may share a score that ignores the fit."""
    shown = (axes.get(axis) for axis in ("dataset", "seed", "train_occlusion", "align"))
    return *shown, stage == names.SEARCH
