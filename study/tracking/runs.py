"""An experiment's runs, through MLflow's client. `bulk` does the same for the embedded store."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from study.tracking import isolation
from study.tracking.connection import Connection
from study.tracking.faults import FAULTS, passing
from tasks.names import CURVE

with isolation.importing():
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, Metric, Param, Run

PAGE = 1000
WRITE_TAG = "study.write"
"""Unique to each run, so that one can be found whose creation was never acknowledged."""


@dataclass(frozen=True)
class NewRun:
    """A run that has ended. Its times are in milliseconds.

    Attributes:
        save: Writes its artifacts, given its identity and their address.
    """

    name: str
    tags: Mapping[str, str]
    start: int
    end: int
    status: str = "FINISHED"
    params: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curve: Mapping[int, float] = field(default_factory=dict)
    save: Callable[[str, str], None] = lambda run_id, uri: None

    def points(self) -> list[tuple[str, float, int]]:
        """Return the name, value and step of each of its metrics' points."""
        values = [(name, float(value), 0) for name, value in self.metrics.items()]
        return values + [(CURVE, float(e), int(step)) for step, e in sorted(self.curve.items())]


class StoredRun(NamedTuple):
    id: str
    artifact_uri: str
    status: str
    start: int
    tags: Mapping[str, str]
    metrics: Mapping[str, float]


class Runs(Protocol):
    """Reads and writes runs, and waits for a store that is away.

    Attributes:
        threads: How many threads should write at once.
        batch: How many runs are worth passing to one call.
    """

    threads: int
    batch: int

    def read(self) -> Iterator[StoredRun]:
        """Yield the runs that aren't deleted, newest first."""

    def add(self, runs: Sequence[NewRun]) -> list[StoredRun]:
        """Store runs, each of them once. None has its status before it is whole."""

    def tag(self, tags: Sequence[tuple[str, str, str]]) -> None:
        """Set tags, each given as its run, key and value."""


class ClientRuns:
    """A run takes several requests, so the wait for a server is shared among threads."""

    batch = 1

    def __init__(self, connection: Connection, experiment: Experiment) -> None:
        self._client, self._patiently = connection.client, connection.patiently
        self._experiment = experiment.experiment_id
        self.threads = 1 if connection.uri.startswith("sqlite") else 8

    def read(self) -> Iterator[StoredRun]:
        search = partial(self._client.search_runs, [self._experiment], max_results=PAGE)
        token = None
        while True:
            page = self._patiently(partial(search, page_token=token))
            yield from map(stored, page)
            if not (token := page.token):
                return

    def add(self, runs: Sequence[NewRun]) -> list[StoredRun]:
        return [self._add(run) for run in runs]

    def tag(self, tags: Sequence[tuple[str, str, str]]) -> None:
        for tag in tags:
            self._patiently(partial(self._client.set_tag, *tag))

    def _add(self, run: NewRun) -> StoredRun:
        client, info = self._client, self._create(run).info
        points = [Metric(name, value, run.end, step) for name, value, step in run.points()]
        params = [Param(*param) for param in run.params.items()]
        try:
            self._patiently(lambda: client.log_batch(info.run_id, points, params))
            run.save(info.run_id, info.artifact_uri)
            self._patiently(lambda: client.set_terminated(info.run_id, run.status, run.end))
        except Exception as error:
            if not passing(error):  # Or else the next launch does it.
                with suppress(*FAULTS):
                    discard(self._client, info.run_id)
            raise
        return StoredRun(
            info.run_id, info.artifact_uri, run.status, run.start, run.tags, run.metrics
        )

    def _create(self, run: NewRun) -> Run:
        """This is the one request that can't simply be sent again."""
        mark, sent = uuid.uuid4().hex, False

        def create() -> Run:
            nonlocal sent
            condition = f"tags.`{WRITE_TAG}` = '{mark}'"
            if sent and (found := self._client.search_runs([self._experiment], condition)):
                return found[0]
            sent = True
            tags = {**run.tags, WRITE_TAG: mark}
            return self._client.create_run(self._experiment, run.start, tags, run.name)

        return self._patiently(create)


def stored(run: Run) -> StoredRun:
    info, data = run.info, run.data
    return StoredRun(
        info.run_id, info.artifact_uri, info.status, info.start_time, data.tags, data.metrics
    )


def discard(client: MlflowClient, run_id: str) -> None:
    """Delete a half-written run, so that it doesn't seem to be running among the deleted."""
    client.set_terminated(run_id, "KILLED")
    client.delete_run(run_id)
