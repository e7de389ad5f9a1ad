"""A pool of long-lived Ray actors that grows with the cluster and survives its faults."""

import itertools
import math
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
from study.execution.cluster.messages import (
    Done,
    Driver,
    Event,
    Failed,
    Lost,
    Node,
    Placed,
    Ready,
    Surveyed,
    Working,
)
from study.execution.dispatch import Dispatcher
from study.execution.needs import Needs
from study.execution.worker import Output, Task, overtime
from tasks.errors import InputError
from tasks.trial.result import Failure

POLL_SECONDS = 0.2
MOST_WAITING = 256
"""The most actors that wait for a CPU. An autoscaler sees them, and adds nodes for them."""

Ended = tuple[Task, Output, str]
"""A task that has ended, well or badly, and the name of its node."""


@dataclass(eq=False)
class Slot:
    """What the pool knows of one actor.

    An actor waits for a `node`, gets `ready`, and then has one `task` at a time.

    Attributes
    ----------
    reservation
        The bytes of memory that it has reserved.
    since
        When it began its task.
    warm
        The pipeline that it has in memory.
    wants_threads
        Whether its task is a large fit.
    """

    actor: int
    reservation: int
    node: Node | None = None
    ready: bool = False
    task: Task | None = None
    since: float = 0.0
    warm: str | None = None
    wants_threads: bool = False


class PoolSize(NamedTuple):
    """The limits of a pool.

    Attributes
    ----------
    first, most
        How many actors to start with, and how many there may ever be.
    asked
        Whether the user asked for that many.
    own_cores
        How many cores a private Ray may keep busy. It is None on a cluster, where other jobs may be
        at work, so that we use only the CPUs that our actors have reserved.
    """

    first: int
    most: int
    asked: bool
    own_cores: float | None = None


class ActorPool:
    """Keeps as many actors as the CPUs, the GPUs and the memory allow, and gives them tasks.

    The `driver` must hold the datasets already, and must send its events to `events`.
    """

    has_plugins = False

    def __init__(
        self,
        driver: Driver,
        events: SimpleQueue[Event],
        budget: Budget,
        size: PoolSize,
        needs: Needs,
        time_limit: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._driver, self._events, self._budget = driver, events, budget
        self._size, self._needs = size, needs
        self._time_limit, self._announce = time_limit, announce
        self._slots: dict[int, Slot] = {}
        self._numbers = itertools.count()
        self._retries, self._starts = Retries(), Starts(needs, announce)
        self._resize(size.first, size.most)

    @property
    def workers(self) -> int:
        return sum(slot.ready for slot in self._slots.values())

    def wait_for_a_worker(self) -> None:
        """Return once a worker is up, or raise InputError if none can be."""
        while not self.workers:
            self._resize(self._size.first, self._size.most)
            self.collect()

    def feed(self, dispatcher: Dispatcher) -> None:
        for slot in list(self._slots.values()):
            if slot.task is None and slot.reservation < self._budget.reservation:
                self._drop(slot)  # Another actor, which reserves more memory, will replace it.
        by_node = defaultdict(list)
        for slot in self._slots.values():
            if slot.node and slot.ready:
                by_node[slot.node].append(slot)
        for node, slots in by_node.items():
            self._fill(node, slots, list(by_node), dispatcher)
        useful = dispatcher.most_workers
        wanted = useful if self._size.asked else dispatcher.width
        self._resize(max(wanted, self._workers_to_reserve_cores()), useful)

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
        busy = [slot.task for slot in slots if slot.task]
        room = self._budget.allows(node, len(slots))
        for slot in [slot for slot in slots if slot.task is None]:
            if len(busy) >= room or any(map(self._retries.needs_whole_node, busy)):
                return
            if task := self._retries.next_for(node, nodes):
                if busy and self._retries.needs_whole_node(task):
                    return
                self._retries.remove(task)
            elif not (task := dispatcher.take(slot.warm, self.workers)):
                return
            sent = pickle.dumps(task.for_worker(slot.warm), protocol=5)
            self._driver.begin(slot.actor, sent, task.trial.dataset)
            slot.task, slot.since = task, time.monotonic()
            busy.append(task)

    def _threads(self, slot: Slot) -> int:
        """Return how many threads a busy actor may use: the large fits share the idle cores."""
        own = max(1, int(self._needs.cpus))
        if not slot.wants_threads:
            return own
        neighbours = [other for other in self._slots.values() if other.node == slot.node]
        cores = self._size.own_cores or len(neighbours) * self._needs.cpus
        busy = [other for other in neighbours if other.task]
        large = [other for other in busy if other.wants_threads]
        idle_cores = max(0, int(cores) - len(busy) * own)
        share, left_over = divmod(idle_cores, len(large))
        return own + share + (large.index(slot) < left_over)

    def _workers_to_reserve_cores(self) -> int:
        """Return how many actors would reserve all CPUs of the nodes that have a large fit."""
        if self._size.own_cores:
            return 0
        nodes = {slot.node for slot in self._slots.values() if slot.node and slot.wants_threads}
        return sum(math.floor(node.cpus / self._needs.cpus) for node in nodes)

    def _resize(self, width: int, useful: int) -> None:
        """Ask for `width` actors. Those that are up stay, as long as they can be `useful`."""
        staying = min(self.workers, useful)
        wanted = min(max(width, staying), self._size.most, self.workers + MOST_WAITING)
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
        """Act on an event. Return the task that has ended with it, if one has."""
        if isinstance(event, Failed):
            raise InputError(event.reason)
        if isinstance(event, Surveyed):
            self._check_nodes(event.nodes)
            return None
        if isinstance(event, Working | Done) and event.printed:
            self._announce(event.printed.removesuffix("\n"))
        if (slot := self._slots.get(event.actor)) is None:  # It has been dropped since.
            return None
        match event:
            case Placed():
                slot.node = event.node
                self._observe(event.node, peak=0)
            case Ready():
                slot.ready = True
                self._starts.succeeded()
            case Working():
                slot.wants_threads = event.wants_threads
                self._driver.go_on(slot.actor, self._threads(slot))
            case Done():
                return self._finish(slot, event)
            case Lost():
                return self._lose(slot, event)
        return None

    def _check_nodes(self, nodes: tuple[Node, ...]) -> None:
        self._starts.check_nodes(nodes, may_grow=self._size.own_cores is None)
        if self.has_plugins and not self._needs.gpus and any(node.gpus for node in nodes):
            self._announce(
                "The workers reserve no GPU, so they see none. "
                "If a plugin needs one, add `resources: {gpus: 1}` to the config."
            )

    def _finish(self, slot: Slot, done: Done) -> Ended:
        task, node = slot.task, slot.node
        assert task
        assert node
        self._observe(node, done.peak)
        output = pickle.loads(done.result)
        slot.task, slot.wants_threads = None, False
        slot.warm = None if output.failure else task.pipeline
        return task, output, node.name

    def _observe(self, node: Node, peak: int) -> None:
        if self._budget.observe(node, self._count(node), peak):
            self._announce_size(node, "has too little memory for a worker on every core")

    def _lose(self, slot: Slot, lost: Lost) -> Ended | None:
        """Drop a lost actor. Its task is tried again, or else is returned as failed."""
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
        self._announce(f"{node.name} {reason}, so it will compute {room} at a time.")

    def _count(self, node: Node) -> int:
        return sum(slot.node == node for slot in self._slots.values())

    def _stop_if_late(self, slot: Slot) -> Ended | None:
        if not (slot.task and slot.node and self._time_limit):
            return None
        if slot.task.spent + time.monotonic() - slot.since <= self._time_limit:
            return None
        self._drop(slot)
        return slot.task, Output(failure=overtime(self._time_limit)), slot.node.name

    def _drop(self, slot: Slot) -> None:
        self._driver.kill(slot.actor)
        del self._slots[slot.actor]
