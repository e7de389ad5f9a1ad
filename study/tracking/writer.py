"""Write a launch to MLflow: its plan first, and then its trials, on other threads."""

import getpass
import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Self

from study.planning.plan import Plan
from study.system import interrupts
from study.tracking import addresses, store, views
from study.tracking.cache import Cache
from study.tracking.connection import FAULTS, Artifacts, reason
from study.tracking.facts import plugins_digest
from study.tracking.records import Launch, Record, Unavailable
from study.tracking.runs import Runs, now
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.trial import artifacts
from tasks.trial.result import Result

MAX_WRITES, MAX_BYTES = 64, 256 * 2**20
"""The most that may wait to be stored. A slow store then holds up the study, and not the memory."""
_THREADS = 8
_STOPPING_SECONDS = 10


class WriteQueue:
    """Writes that wait their turn on other threads. The first error ends the writing."""

    def __init__(self, threads: int) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], object], int] | None] = SimpleQueue()
        self._writes = self._bytes = 0  # Those under way count too.
        self._error: BaseException | None = None
        self._closed = False
        self._threads, self._changed = threads, threading.Condition()
        for _ in range(threads):  # Daemons, since a request that hangs must not hold up the exit.
            threading.Thread(target=self._work, name="mlflow-writer", daemon=True).start()

    def put(self, write: Callable[[], object], size: int = 0) -> None:
        """Add a write that holds `size` bytes, and return once the queue is within its bounds."""
        with self._changed:
            self._writes += 1
            self._bytes += size
            self._queue.put((write, size))
        self._wait(lambda: self._writes <= MAX_WRITES and self._bytes <= MAX_BYTES)

    def check(self) -> None:
        """Raise the error that ended the writing, if one has."""
        if self._error:
            raise self._error

    def flush(self) -> None:
        """Return once everything is written."""
        self._wait(lambda: not self._writes)

    def close(self, seconds: float) -> None:
        """Write what can be written in that time, and drop the rest."""
        with self._changed:
            try:
                self._changed.wait_for(lambda: self._closed or not self._writes, seconds)
            finally:
                self._closed = True
                for _ in range(self._threads):
                    self._queue.put(None)

    def _wait(self, ready: Callable[[], bool]) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._error or ready(), 1):
                interrupts.check()  # The store may be away.
        self.check()

    def _work(self) -> None:
        for write, size in iter(self._queue.get, None):
            try:
                if not (self._error or self._closed):
                    write()
            except BaseException as error:
                self._error = self._error or error
            del write  # It may hold a fit.
            with self._changed:
                self._writes -= 1
                self._bytes -= size
                self._changed.notify_all()


class Writer:
    """Writes one launch of a study. Others may be writing theirs to the same store.

    Attributes
    ----------
    records
        The study's trials, old and new. A new one is here once it is stored.
    cache
        The steps of those trials.
    check
        Raises InputError if something could not be stored.
    flush
        Returns once all that is queued is stored.
    """

    def __init__(self, study: store.Store, launch: Launch, plan: Plan, upload: bool) -> None:
        self.store, self.cache = study, Cache(study)
        self.records: dict[str, Record] = {}
        self._launch, self._config, self._upload = launch, plan.config, upload
        self._views = views.Views(launch, plan, study.experiment.tags)
        self._runs = Runs(study, self.cache, launch, self._views, upload)
        self._resumed = store.LAUNCH_TAG + launch.id in study.experiment.tags
        self._parents: dict[str, str] = {}
        self._unlisted: dict[str, list[str]] = {}
        self._search_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._unadopted: dict[str, Record] = {}
        self._scan()
        self._queue = WriteQueue(1 if study.connection.uri.startswith("sqlite") else _THREADS)
        self.check, self.flush = self._queue.check, self._queue.flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.stop()
        self._queue.close(0)

    def begin(self, datasets: Mapping[str, Dataset]) -> None:
        """Store the plan, with the images and code that its results need, and list the launch."""
        self.flush()
        study, launch, config = self.store, self._launch, self._config
        home = f"{store.LAUNCHES}/{launch.id}"
        files: dict = {
            f"{home}/fills/{name}/{picture}": content
            for name, occlusion in config.occlusions.items()
            for picture, content in occlusion.files().items()
        }
        for name, content in artifacts.pack_plugins(config.plugins).items():
            files[f"{home}/{name}"] = content
        for name, dataset in datasets.items():
            study.datasets[key := launch.datasets[name].key] = dataset
            files[f"{store.DATASETS}/{key}.npz"] = dataset.save
        files[f"{home}/{store.CONFIG}"] = launch.config.encode()  # Its patterns may name people.
        files[f"{home}/plan.json"] = store.PLAN.dump_json(launch, exclude={"config"})
        here = Artifacts(study.connection, study.private.as_uri())
        for name, content in files.items():
            kept_back = store.is_private(name) and not (self._upload or study.at_home)
            target = here if kept_back else study.files
            if not target.size(name):
                target.write({name: content})
        if config.plugins:
            store.trust(config.plugins)
        started = time.time()
        self._list_launch(started)
        self._save_views(started)

        connection = study.connection
        address = None if connection.embedded else addresses.remembered(connection.uri)
        writer, plugins = addresses.writer(connection.out), plugins_digest(config.plugins)
        mark = addresses.Bookmark(launch.id, address, writer, plugins)
        addresses.write_bookmark(connection.out, study.name, mark)

    def log(self, result: Result, search_axes: Mapping[str, Any] | None) -> None:
        """Queue a trial. One of a search goes under a run that has the `search_axes`."""
        size = sum(map(len, result.files.values()))
        self._put(partial(self._add, result, search_axes, now()), size)

    def note_search(self, id: str, trials: list[str]) -> None:
        """Queue the list of the trials that a search has asked for."""
        self._unlisted[id] = list(trials)
        self._put(partial(self._list_search, id))
        self.adopt(trials)

    def adopt(self, trials: Iterable[str]) -> None:
        """Have the launch's views show those of these trials that earlier launches ran."""
        for id in trials:
            if record := self._unadopted.pop(id, None):
                self._put(partial(self._runs.adopt, record))

    def upload_factors(self, trials: Iterable[str]) -> None:
        """With `upload`, send the factors of these trials that earlier launches kept back."""
        for id in trials:
            if self._upload and self.records[id].private:
                self._put(partial(self._send_factors, self.records[id]))
        self.flush()

    def stop(self) -> None:
        """Store what is queued, unless that means waiting for a store that is away."""
        self.store.connection.give_up()
        self._queue.close(_STOPPING_SECONDS)

    def _put(self, write: Callable[[], None], size: int = 0) -> None:
        def explained() -> None:
            try:
                write()
            except FAULTS as error:
                connection = self.store.connection
                raise InputError(
                    f"{connection.where} could not store a trial: {reason(error, connection.uri)}. "
                    "The earlier trials are kept. Fix the cause, and run the same command to go on"
                ) from None

        self._queue.put(explained, size)

    def _scan(self) -> None:
        """Read the stored runs. Discard the half-written, and take replaced ones off the views."""
        abandoned = []
        members = {}  # For each run in the launch's views, whether it is deleted.
        for run in self.store.runs(deleted_too=True):
            id, tags = run.info.run_id, run.data.tags
            if run.info.status == "FINISHED" and views.member_tag(self._launch.id) in tags:
                members[id] = run.info.lifecycle_stage == "deleted"
            if run.info.lifecycle_stage == "deleted":
                continue
            if run.info.status in ("RUNNING", "KILLED"):
                if self._runs.is_abandoned(run):
                    abandoned.append(id)
            elif store.SEARCH_TAG in tags:
                self._parents[tags[store.SEARCH_TAG]] = id
            else:
                store.keep(self.records, run)
        for id in abandoned:
            self.store.connection.retry(partial(self._runs.discard, id))
        for record in self.records.values():
            self.cache.add(record)
            if not (record.cause or record.run_id in members):
                self._unadopted[record.id] = record
        for id in members.keys() - {record.run_id for record in self.records.values()}:
            self._runs.disown(id, deleted=members[id])

    def _add(self, result: Result, search_axes: Mapping[str, Any] | None, end: int) -> None:
        parent = None
        if (search := result.trial.cell) and search_axes:
            with self._search_locks[search]:
                if search not in self._parents:
                    self._parents[search] = self._runs.add_search(search, search_axes)
            parent = self._parents[search]
        record = self._runs.add_trial(result, parent, end)
        self.records[record.id] = record
        self.cache.add(record)
        self.cache.release(result.trial)

    def _list_search(self, search: str) -> None:
        """Store a search's latest list, unless the store has that or a continuation of it."""
        with self._search_locks[search]:
            if (trials := self._unlisted.pop(search, None)) is None:
                return
            if self._resumed:  # The launch may have got further than this before.
                with suppress(Unavailable):
                    if self.store.search_trials(self._launch.id, search)[: len(trials)] == trials:
                        return
            name = store.search_file(self._launch.id, search)
            self.store.files.write({name: json.dumps(trials).encode()})

    def _send_factors(self, record: Record) -> None:
        here = {name: path for name in record.private if (path := self.store.path(record, name))}
        there = Artifacts(self.store.connection, record.artifact_uri)
        there.write({name: path for name, path in here.items() if not there.size(name)})

    def _list_launch(self, started: float) -> None:
        tags = {
            store.LAUNCHED_TAG: str(started),
            store.LAUNCH_TAG + self._launch.id: json.dumps({"time": started, "user": _user()}),
        }
        for key, value in tags.items():
            self.store.connection.retry(partial(self._set_tag, key, value))

    def _save_views(self, started: float) -> None:
        """Save the UI's charts. No result depends on them, so no fault here stops the study."""
        connection, experiment = self.store.connection, self.store.experiment
        try:
            for key, value in self._views.experiment_tags(started).items():
                self._set_tag(key, value)
        except Exception as error:  # A store behind a plugin has errors of its own.
            connection.announce(
                f"MLflow refused a view of the charts ({reason(error, connection.uri)}). "
                "The study goes on without it."
            )
        with suppress(Exception):  # Another launch may have been quicker.
            for key in views.outdated(experiment.tags):
                connection.client.delete_experiment_tag(experiment.experiment_id, key)

    def _set_tag(self, key: str, value: str) -> None:
        experiment = self.store.experiment
        if experiment.tags.get(key) != value:
            self.store.client.set_experiment_tag(experiment.experiment_id, key, value)
            experiment.tags[key] = value


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return ""
