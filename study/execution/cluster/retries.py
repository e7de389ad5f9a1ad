"""Jobs whose workers were lost: whether, where and how each is tried again."""

from collections import Counter, defaultdict
from collections.abc import Collection

from study.execution.cluster.messages import Node
from study.planning.jobs import Job

ATTEMPTS = 4
ATTEMPTS_IN_COMPANY = 2
"""Later ones have their node to themselves. The system's kill for memory looks like a crash."""


class Retries:
    def __init__(self) -> None:
        self._waiting: list[Job] = []
        self._losses: defaultdict[str, Counter[Node]] = defaultdict(Counter)

    def add(self, job: Job, lost_on: Node | None) -> bool:
        """Queue a job unless its attempts are used up. A loss on no node doesn't count as one."""
        if lost_on:
            self._losses[job.id][lost_on] += 1
        if self._losses[job.id].total() >= ATTEMPTS:
            return False
        self._waiting.append(job)
        return True

    def next_for(self, node: Node, nodes: Collection[Node]) -> Job | None:
        """Return a waiting job, unless one of the other nodes has lost it less often."""
        for job in self._waiting:
            losses = self._losses[job.id]
            if losses[node] == min(losses[other] for other in nodes):
                return job
        return None

    def remove(self, job: Job) -> None:
        self._waiting = [other for other in self._waiting if other is not job]

    def runs_alone(self, job: Job) -> bool:
        return job.id in self._losses and self._losses[job.id].total() >= ATTEMPTS_IN_COMPANY
