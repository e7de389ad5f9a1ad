"""A pool of long-lived Ray actors that follows the cluster and outlives its faults."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from study.execution.cluster.actor import Actor
from study.execution.pool import overtime
from study.planning.schedule import Schedule
from study.system import interrupts
from study.tracking.records import Job, Outcome
from tasks import identity
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.trial import Result

ATTEMPTS = 4
POLL_SECONDS = 0.2
MOST_WAITING = 256
"""Actors that have no CPU yet. They start when a node joins, and an autoscaler sees them."""
BAD_STARTS, BAD_START_PAUSE = 8, 30.0


@dataclass(eq=False)
class Slot:
    """An actor. `call` is its start until it has a `node`, then its job, or None while idle."""

    actor: Any
    call: Any
    node: str | None = None
    job: Job | None = None
    since: float = 0.0


class ActorPool:
    """One actor for each CPU, and one job at a time for each actor."""

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        environment: Mapping[str, str],
        most: int,
        time_limit: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._announce = announce
        self._datasets = {name: ray.put(dataset) for name, dataset in datasets.items()}
        self._environment, self._most, self._time_limit = environment, most, time_limit
        self._class: Any = ray.remote(num_cpus=1)(Actor)
        self._slots: list[Slot] = []
        self._retries: list[Job] = []
        self._lost_on: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        self._bad_starts, self._paused_until = 0, 0.0
        self._complaint: str | None = None
        self._resize(most)

    @property
    def workers(self) -> int:
        return sum(slot.node is not None for slot in self._slots)

    def feed(self, schedule: Schedule) -> None:
        with interrupts.deferred():
            for slot in self._slots:
                if slot.call is None and (job := self._retry_for(slot) or schedule.take()):
                    dataset = self._datasets[job.dataset]
                    slot.call = slot.actor.run.remote(job.task, dataset)
                    slot.job, slot.since = job, time.monotonic()
            self._resize(schedule.width)

    def collect(self) -> list[Outcome]:
        calls = {slot.call: slot for slot in self._slots if slot.call is not None}
        if not calls:
            time.sleep(POLL_SECONDS)
        ray.wait(list(calls), timeout=POLL_SECONDS)
        ready, running = ray.wait(list(calls), num_returns=max(len(calls), 1), timeout=0)
        outcomes = [self._receive(calls[call]) for call in ready]
        outcomes += [self._stop_if_late(calls[call]) for call in running]
        return [outcome for outcome in outcomes if outcome]

    def _resize(self, width: int) -> None:
        wanted = min(width, self._most, self.workers + MOST_WAITING)
        idle = [slot for slot in self._slots if slot.job is None]
        idle.sort(key=lambda slot: slot.node is not None)  # Those still starting go first.
        for slot in idle[: max(0, len(self._slots) - wanted)]:
            self._drop(slot)
        while len(self._slots) < wanted and self._may_start():
            actor = self._class.remote()
            start = actor.start.remote(identity.sources(), self._environment)
            self._slots.append(Slot(actor, start))

    def _retry_for(self, slot: Slot) -> Job | None:
        """Return a lost job, unless another node has lost it less often than this one."""
        nodes = {other.node for other in self._slots if other.node}
        for job in self._retries:
            losses = self._lost_on[job.id]
            if losses[slot.node] == min(losses[node] for node in nodes):
                self._retries.remove(job)
                return job
        return None

    def _receive(self, slot: Slot) -> Outcome | None:
        call, job = slot.call, slot.job
        slot.call = slot.job = None
        try:
            value = ray.get(call)
        except RayError as error:
            self._drop(slot)
            if job:
                return self._lose(job, str(slot.node), error)
            self._start_failed(error)
            return None
        if job:
            return Outcome(job, value, str(slot.node))
        slot.node, self._bad_starts, self._complaint = value, 0, None
        return None

    def _lose(self, job: Job, node: str, error: RayError) -> Outcome | None:
        self._lost_on[job.id][node] += 1
        if self._lost_on[job.id].total() < ATTEMPTS:
            self._retries.append(job)
            return None
        fate = "ran out of memory" if isinstance(error, OutOfMemoryError) else "died"
        cause = f"its worker process {fate}, in each of {ATTEMPTS} attempts"
        return Outcome(job, Result(files={"traceback.txt": str(error).encode()}, cause=cause), node)

    def _start_failed(self, error: RayError) -> None:
        if isinstance(error, RayTaskError) and isinstance(error.cause, InputError):
            raise InputError(str(error.cause))
        self._bad_starts += 1
        if self._bad_starts == BAD_STARTS:
            reason = str(error).strip().splitlines()[-1]
            self._complaint = (
                f"workers fail to start ({reason}); install this project's dependencies on every "
                "node, in the Python that runs `ray start`"
            )
            self._paused_until = time.monotonic() + BAD_START_PAUSE

    def _may_start(self) -> bool:
        """After bad starts, give sound nodes time to bring up a worker, and else give up."""
        if self._complaint and (time.monotonic() > self._paused_until or not self._slots):
            if not self.workers:
                raise InputError(self._complaint)
            self._announce(self._complaint)
            self._complaint, self._bad_starts = None, 0
        return self._complaint is None

    def _stop_if_late(self, slot: Slot) -> Outcome | None:
        if slot.job and self._time_limit and time.monotonic() - slot.since > self._time_limit:
            self._drop(slot)
            return Outcome(slot.job, overtime(self._time_limit), str(slot.node))
        return None

    def _drop(self, slot: Slot) -> None:
        ray.kill(slot.actor)
        self._slots.remove(slot)
