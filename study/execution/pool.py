"""Open a pool of workers: Ray actors, or just the calling process."""

import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from study.execution.worker import Worker
from study.planning.plan import Plan
from study.planning.schedule import Schedule
from study.tracking.records import Outcome
from tasks import identity
from tasks.data.dataset import Dataset
from tasks.system import cores
from tasks.trial import Result


class Pool(Protocol):
    @property
    def workers(self) -> int:
        """How many workers are up."""

    def feed(self, schedule: Schedule) -> None:
        """Give a job to each idle worker."""

    def collect(self) -> list[Outcome]:
        """Return the jobs that have ended, after waiting a moment for one."""


@dataclass(frozen=True)
class Resources:
    """Where trials run. No `workers` means one for each core; no `address`, this machine."""

    workers: int | None
    address: str | None


@contextmanager
def open_pool(
    plan: Plan,
    datasets: Mapping[str, Dataset],
    resources: Resources,
    width: int,
    announce: Callable[[str], None],
) -> Iterator[Pool]:
    """Start the workers. `width` is the most that the plan can use."""
    time_limit = plan.config.settings.time_limit
    if resources.workers == 0:
        yield InlinePool(datasets, time_limit)
        return
    from study.execution.cluster import session

    most = min(resources.workers or width, width)
    if resources.address in (None, "local"):
        most = most if resources.workers else min(most, cores())
        ray = session.local(most)
    else:
        ray = session.joined(str(resources.address))
    with ray as environment:
        from study.execution.cluster.actors import ActorPool

        yield ActorPool(datasets, environment, most, time_limit, announce)


def overtime(limit: float) -> Result:
    """The result of a trial that was stopped."""
    return Result(cause=f"it passed the time limit of {limit:g} s")


class InlinePool:
    """Runs trials in this process, where a debugger can reach them."""

    workers = 1

    def __init__(self, datasets: Mapping[str, Dataset], time_limit: float | None) -> None:
        self._datasets, self._time_limit = datasets, time_limit
        self._worker = Worker()
        self._node = self._worker.prepare(identity.sources(), {})

    def feed(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def collect(self) -> list[Outcome]:
        job = self._schedule.take()
        assert job, "with one worker, a study that isn't done has a job ready"
        try:
            with _alarm(self._time_limit):
                result = self._worker.run(job.task, self._datasets[job.dataset])
        except _Overtime as stop:
            result = overtime(stop.args[0])
        return [Outcome(job, result, self._node)]


class _Overtime(BaseException):
    """Not an Exception, so that the trial's own handlers let it pass."""


@contextmanager
def _alarm(seconds: float | None) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise _Overtime(seconds)

    if seconds:
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        if seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
