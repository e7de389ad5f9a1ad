"""Workers that are lost, or fail to start: what is tried again, and when to give up."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from study.execution.cluster.messages import Lost, Node
from study.execution.cluster.relay import last_line
from study.execution.needs import Needs
from study.execution.worker import Task
from tasks.errors import InputError

ATTEMPTS = 4
ATTEMPTS_IN_COMPANY = 2
"""Later attempts get a node to themselves, since a kill for lack of memory looks like a crash."""
FAILURES, PAUSE_SECONDS = 8, 30.0
"""After this many failed starts in a row, no worker is asked for during this pause."""
QUIET_SECONDS = 15.0
"""A longer wait for the first worker is explained to the user."""
NODE_SECONDS = 600.0
"""How long to wait for a suitable node. A cloud takes several minutes to start one with a GPU."""


class Retries:
    """Tasks whose workers were lost: whether, where and how each is tried again."""

    def __init__(self) -> None:
        self._waiting: list[Task] = []
        self._losses: defaultdict[Task, Counter[Node]] = defaultdict(Counter)

    def add(self, task: Task, lost_on: Node | None) -> bool:
        """Queue a task to be tried again. Return False if its attempts are used up.

        `lost_on` is None if the task was not to blame, and then the attempt doesn't count.
        """
        if lost_on:
            self._losses[task][lost_on] += 1
        if self._losses[task].total() >= ATTEMPTS:
            return False
        self._waiting.append(task)
        return True

    def next_for(self, node: Node, nodes: Collection[Node]) -> Task | None:
        """Return a waiting task, unless one of the other nodes has lost it less often."""
        for task in self._waiting:
            losses = self._losses[task]
            if losses[node] == min(losses[other] for other in nodes):
                return task
        return None

    def remove(self, task: Task) -> None:
        """Take a task off the queue, now that a worker has it."""
        self._waiting = [other for other in self._waiting if other is not task]

    def needs_whole_node(self, task: Task) -> bool:
        """Return whether a task has lost so many workers that it must share its node with none."""
        return task in self._losses and self._losses[task].total() >= ATTEMPTS_IN_COMPANY


class Starts:
    """Workers that fail to start, or are slow to: when to say so, and when to give up."""

    def __init__(self, needs: Needs, announce: Callable[[str], None]) -> None:
        self._needs, self._announce = needs, announce
        self._node_deadline: float | None = None
        self._failures, self._paused_until = 0, 0.0
        self._complaint: str | None = None
        self._waiting_since: float | None = None
        self._said: str | None = None

    def check_nodes(self, nodes: Collection[Node], *, may_grow: bool) -> None:
        """Say so if no node has what a worker needs. That is an error unless nodes may join."""
        needs = self._needs
        if needs.usual or any(n.cpus >= needs.cpus and n.gpus >= needs.gpus for n in nodes):
            return
        if not may_grow:
            gpus = max(node.gpus for node in nodes)
            raise InputError(
                f"each worker needs {needs}, but Ray finds {gpus:g} GPUs on this machine; "
                "change `resources` or `device` in the config"
            )
        self._node_deadline = time.monotonic() + NODE_SECONDS
        self._announce(
            f"Each worker needs {needs}, and no node of the cluster has that. "
            f"Waiting up to {NODE_SECONDS / 60:g} minutes for such a node to join."
        )

    def succeeded(self) -> None:
        """Take note that a worker has started."""
        self._failures, self._complaint = 0, None

    def failed(self, lost: Lost) -> None:
        """Take note that a worker was lost before it had a task."""
        self._failures += 1
        if self._failures == FAILURES:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            self._complaint = (
                "workers run out of memory as they start; use --workers 0, which needs less"
                if lost.out_of_memory
                else f"workers fail to start ({last_line(lost.details)}); install this project's "
                "dependencies on every node, in the Python that runs `ray start`"
            )

    def allowed(self, ready: int, requested: int) -> bool:
        """Return whether another worker may be asked for.

        After many failures there is a pause, in which the sound nodes can bring up their workers.
        If none is `ready` after it, this raises InputError.
        """
        if self._complaint and (time.monotonic() > self._paused_until or not requested):
            if not ready:
                raise InputError(self._complaint)
            self._announce(self._complaint)
            self.succeeded()
        return self._complaint is None

    def explain_wait(self, ready: int, placed: int) -> None:
        """Say what the study is waiting for, once it has had no worker for a while."""
        if placed:
            self._node_deadline = None
        if self._node_deadline is not None:
            if time.monotonic() > self._node_deadline:
                raise InputError(
                    f"each worker needs {self._needs}, and no node of the cluster has that; "
                    "change `resources` or `device` in the config"
                )
        elif ready:
            self._waiting_since = self._said = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > QUIET_SECONDS:
            reason = (
                "The workers are loading. The first time, they also compile their kernels, which "
                "may take a minute."
                if placed
                else f"Waiting for Ray to find {self._needs}, and free memory, for a worker."
            )
            if reason != self._said:
                self._announce(reason)
                self._said = reason
