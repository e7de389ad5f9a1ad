"""A pool of long-lived Ray actors that follows the cluster and outlives its faults."""

import itertools
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import NamedTuple

from study.execution.cluster.faults import ATTEMPTS, Retries, Starts
from study.execution.cluster.memory import Budget
from study.execution.cluster.messages import Done, Driver, Event, Failed, Lost, Node, Placed, Ready
from study.execution.dispatch import Dispatcher
from study.execution.worker import Output, Task, overtime
from tasks.errors import InputError
from tasks.trial.result import Failure

POLL_SECONDS = 0.2
MOST_WAITING = 256
"""Actors that have no CPU yet. They start when a node joins, and an autoscaler sees them."""

Ended = tuple[Task, Output, str]
"""A task that has ended, well or badly, and the node that it ran on."""


@dataclass(eq=False)
class Slot:
    """An actor. It waits for a `node`, gets `ready`, and then has one `task` at a time.

    It is `warm` with the pipeline that it scored with last.
    """

    actor: int
    reservation: int
    node: Node | None = None
    ready: bool = False
    task: Task | None = None
    since: float = 0.0
    warm: str | None = None


class Size(NamedTuple):
    """How many actors to start with, the most, and whether that many were asked for."""

    first: int
    most: int
    asked: bool


class ActorPool:
    """One actor for each CPU, as far as the memory goes. The driver already holds the datasets."""

    def __init__(
        self,
        driver: Driver,
        events: SimpleQueue[Event],
        budget: Budget,
        size: Size,
        time_limit: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._driver, self._events, self._budget = driver, events, budget
        self._size, self._time_limit, self._announce = size, time_limit, announce
        self._slots: dict[int, Slot] = {}
        self._numbers = itertools.count()
        self._retries, self._starts = Retries(), Starts(announce)
        self._resize(size.first, size.most)

    @property
    def workers(self) -> int:
        return sum(slot.ready for slot in self._slots.values())

    def feed(self, dispatcher: Dispatcher) -> None:
        for slot in list(self._slots.values()):
            if slot.task is None and slot.reservation < self._budget.reservation:
                self._drop(slot)
        by_node = defaultdict(list)
        for slot in self._slots.values():
            if slot.node and slot.ready:
                by_node[slot.node].append(slot)
        for node, slots in by_node.items():
            self._fill(node, slots, list(by_node), dispatcher)
        most = dispatcher.most_workers
        self._resize(most if self._size.asked else dispatcher.width, most)

    def collect(self) -> list[Ended]:
        endings = [self._handle(event) for event in self._new_events()]
        endings += [self._stop_if_late(slot) for slot in list(self._slots.values())]
        placed = sum(slot.node is not None for slot in self._slots.values())
        self._starts.explain_wait(self.workers, placed)
        return [ended for ended in endings if ended]

    def _fill(
        self, node: Node, slots: list[Slot], nodes: list[Node], dispatcher: Dispatcher
    ) -> None:
        """Give tasks to the idle workers of one node."""
        running = [slot.task for slot in slots if slot.task]
        room = self._budget.allows(node, len(slots))
        for slot in [slot for slot in slots if slot.task is None]:
            if len(running) >= room or any(map(self._retries.runs_alone, running)):
                return
            if task := self._retries.next_for(node, nodes):
                if running and self._retries.runs_alone(task):
                    return
                self._retries.remove(task)
            elif not (task := dispatcher.take(slot.warm, self.workers)):
                return
            sent = pickle.dumps(task.for_worker(slot.warm), protocol=5)
            self._driver.run(slot.actor, sent, task.trial.dataset)
            slot.task, slot.since = task, time.monotonic()
            running.append(task)

    def _resize(self, width: int, useful: int) -> None:
        """Ask for `width` actors. Those that are up stay, as long as they can be `useful`."""
        wanted = min(
            max(width, min(self.workers, useful)), self._size.most, self.workers + MOST_WAITING
        )
        idle = [slot for slot in self._slots.values() if slot.task is None]
        idle.sort(key=lambda slot: (slot.ready, slot.node is not None))
        for slot in idle[: max(0, len(self._slots) - wanted)]:
            self._drop(slot)
        while len(self._slots) < wanted and self._starts.allowed(self.workers, len(self._slots)):
            slot = Slot(next(self._numbers), self._budget.reservation)
            self._slots[slot.actor] = slot
            self._driver.start(slot.actor, slot.reservation)

    def _new_events(self) -> Iterator[Event]:
        with suppress(Empty):
            yield self._events.get(timeout=POLL_SECONDS)
            while True:
                yield self._events.get_nowait()

    def _handle(self, event: Event) -> Ended | None:
        if isinstance(event, Failed):
            raise InputError(event.reason)
        if (slot := self._slots.get(event.actor)) is None:  # It has been dropped since.
            return None
        match event:
            case Placed():
                slot.node = event.node
                self._observe(event.node, peak=0)
            case Ready():
                slot.ready = True
                self._starts.succeeded()
            case Done():
                task, node, slot.task = slot.task, slot.node, None
                assert task
                assert node
                self._observe(node, event.peak)
                output = pickle.loads(event.result)
                slot.warm = None if output.failure else task.pipeline
                return task, output, node.name
            case Lost():
                return self._lose(slot, event)
        return None

    def _observe(self, node: Node, peak: int) -> None:
        if self._budget.observe(node, self._count(node), peak):
            self._announce_size(node, "has too little memory for a worker on every core")

    def _lose(self, slot: Slot, lost: Lost) -> Ended | None:
        crowded = lost.out_of_memory and self._make_room(slot)
        self._drop(slot)
        if not (slot.task and slot.node):
            if not crowded:
                self._starts.failed(lost)
            return None
        if self._retries.add(slot.task, None if crowded else slot.node):
            return None
        fate = "ran out of memory" if lost.out_of_memory else "died"
        cause = f"its worker process {fate}, in each of {ATTEMPTS} attempts"
        return slot.task, Output(failure=Failure(cause, lost.details)), slot.node.name

    def _make_room(self, killed: Slot) -> bool:
        """After a kill for memory, return whether the next attempt will have more."""
        if killed.reservation < self._budget.reservation:  # An earlier kill has seen to that.
            return True
        if killed.node and self._budget.back_off(killed.node, self._count(killed.node)):
            self._announce_size(killed.node, "ran out of memory")
            return True
        return False

    def _announce_size(self, node: Node, reason: str) -> None:
        room = self._budget.allows(node, self._size.most)
        self._announce(f"{node.name} {reason}, so it will run {room} at a time.")

    def _count(self, node: Node) -> int:
        return sum(slot.node == node for slot in self._slots.values())

    def _stop_if_late(self, slot: Slot) -> Ended | None:
        limit = self._time_limit
        if (
            slot.task
            and slot.node
            and limit
            and slot.task.spent + time.monotonic() - slot.since > limit
        ):
            self._drop(slot)
            return slot.task, Output(failure=overtime(limit)), slot.node.name
        return None

    def _drop(self, slot: Slot) -> None:
        self._driver.kill(slot.actor)
        del self._slots[slot.actor]
