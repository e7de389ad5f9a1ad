"""Write a launch to MLflow, so that a trial is either whole or doesn't count."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

from study.planning.jobs import Outcome
from study.tracking import launches, runs, store, views
from study.tracking.backlog import Backlog
from study.tracking.entries import Entries, now
from study.tracking.faults import FAULTS, reason
from study.tracking.records import Launch, Record, Unavailable
from study.tracking.shelf import Shelf
from tasks.errors import InputError

_STOPPING_SECONDS = 10


class _Ended(NamedTuple):
    outcome: Outcome
    search_axes: Mapping[str, Any] | None
    time: int


@dataclass
class _Search:
    """The trials that a search has asked for, and how many of them the store lists."""

    id: str
    trials: list[str] = field(default_factory=list)
    listed: int | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Writer:
    """Writes one launch of a study, on other threads. Others may be writing theirs to the store.

    Attributes:
        records: The study's trials, old and new. A new one is here once it is stored.
        shelf: Their steps.
    """

    def __init__(self, study: store.Store, launch: Launch, upload: bool) -> None:
        self.store, self.shelf = study, Shelf(study)
        self.records: dict[str, Record] = {}
        self._launch, self._entries = launch, Entries(study, self.shelf, launch, upload)
        self._resumed = launches.LAUNCH_TAG + launch.id in study.experiment.tags
        self._searches: dict[str, _Search] = {}
        self._parents: dict[str, str] = {}
        self._parenting = threading.Lock()
        self._unadopted: dict[str, Record] = {}
        self._scan()
        self._backlog: Backlog[_Ended | _Search | Record] = Backlog(
            self._write, study.runs.threads, study.runs.batch
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.stop()
        self._backlog.close(0)

    def log(self, outcome: Outcome, search_axes: Mapping[str, Any] | None) -> None:
        """Queue a trial, whose steps are on the shelf at once.

        One of a search goes under a run that has the `search_axes`.
        """
        self.shelf.hold(outcome)
        held = (*outcome.result.files.values(), *(outcome.job.task.factors or {}).values())
        with self._explained():
            self._backlog.put(_Ended(outcome, search_axes, now()), sum(map(len, held)))

    def note_search(self, id: str, trials: list[str]) -> None:
        """Queue the list of the trials that a search has asked for."""
        search = self._searches.setdefault(id, _Search(id))
        search.trials = list(trials)
        with self._explained():
            self._backlog.put(search)
        self.adopt(trials)

    def adopt(self, trials: Iterable[str]) -> None:
        """Have the launch's charts show those of these trials that earlier launches ran."""
        with self._explained():
            for id in trials:
                if record := self._unadopted.pop(id, None):
                    self._backlog.put(record)

    def check(self) -> None:
        """Raise InputError if something could not be stored."""
        with self._explained():
            self._backlog.check()

    def flush(self) -> None:
        """Return once all that is queued is stored."""
        with self._explained():
            self._backlog.flush()

    def stop(self) -> None:
        """Store what is queued, unless that means waiting for a store that is away."""
        self.store.connection.patiently.give_up()
        self._backlog.close(_STOPPING_SECONDS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            connection = self.store.connection
            raise InputError(
                f"{connection.where} could not store a trial: {reason(error, connection.uri)}. "
                "The trials before it are kept: mend that, and run the same command to go on"
            ) from None

    def _scan(self) -> None:
        """Take in the stored runs, and discard those that a killed launch left half written."""
        abandoned, members = [], set()
        member_tag = views.member_tag(self._launch.id)
        for run in self.store.runs.read():
            if run.status in ("RUNNING", "KILLED"):
                if self._entries.is_abandoned(run):
                    abandoned.append(run.id)
            elif store.SEARCH_TAG in run.tags:
                self._parents[run.tags[store.SEARCH_TAG]] = run.id
            else:
                self.store.keep(self.records, run)
                if member_tag in run.tags:
                    members.add(run.id)
        for id in abandoned:
            self.store.connection.patiently(partial(runs.discard, self.store.client, id))
        for record in self.records.values():
            self.shelf.add(record)
            if not (record.cause or record.run_id in members):
                self._unadopted[record.id] = record

    def _write(self, items: list[_Ended | _Search | Record]) -> None:
        ended = [item for item in items if isinstance(item, _Ended)]
        new = [self._entries.trial(e.outcome, self._parent(e), e.time) for e in ended]
        for run in self.store.runs.add(new) if new else []:
            if record := store.to_record(run):
                self.records[record.id] = record
                self.shelf.add(record)
        if reused := [item for item in items if isinstance(item, Record)]:
            member = partial(views.membership, self._launch)
            self.store.runs.tag([(r.run_id, *member(r.axes["dataset"])) for r in reused])
        for search in (item for item in items if isinstance(item, _Search)):
            self._list(search)

    def _parent(self, ended: _Ended) -> str | None:
        search = ended.outcome.job.cell
        if not (search and ended.search_axes):
            return None
        with self._parenting:
            if search not in self._parents:
                (run,) = self.store.runs.add([self._entries.search(search, ended.search_axes)])
                self._parents[search] = run.id
        return self._parents[search]

    def _list(self, search: _Search) -> None:
        """Store a search's latest list, unless the store has that or a continuation of it."""
        with search.lock:
            trials, launch = search.trials, self._launch.id
            if search.listed == len(trials):
                return
            stored = None
            if self._resumed:  # The launch may have got further than this before.
                with suppress(Unavailable):
                    stored = launches.search_trials(self.store, launch, search.id)
            if stored is None or stored[: len(trials)] != trials:
                name = launches.search_file(launch, search.id)
                self.store.files.write({name: json.dumps(trials).encode()})
            search.listed = len(trials)
