"""How many workers a node has memory for."""

from collections.abc import Iterable
from pathlib import Path

from study.execution.cluster.messages import Node
from tasks.data.dataset import Dataset

IDLE_WORKER_BYTES = 200 * 2**20


class Budget:
    """The memory that each actor reserves from Ray, which then places no more of them than fit.

    It is nothing until a node turns out to be short, since an autoscaler adds no node for a
    resource that its config doesn't list. After that it only grows.
    """

    def __init__(self, need: int, foresee: bool) -> None:
        """`need` is the least that a worker needs. Without `foresee`, only kills count."""
        self.reservation = 0
        self._need, self._foresee = need, foresee

    def allows(self, node: Node, workers: int) -> int:
        """How many of so many workers may compute on a node at once."""
        if self.reservation and node.memory:
            return min(workers, max(1, node.memory // self.reservation))
        return workers

    def observe(self, node: Node, workers: int, peak: int = 0) -> bool:
        """Make room for each worker to need the largest peak so far. Return whether that shrank."""
        self._need = max(self._need, peak)
        return self._foresee and self._shrink(node, workers, node.memory // self._need)

    def back_off(self, node: Node, workers: int) -> bool:
        """Give up a third of the workers after a kill. Return False if there was only one."""
        return self._shrink(node, workers, self.allows(node, workers) * 2 // 3)

    def _shrink(self, node: Node, workers: int, to: int) -> bool:
        if not node.memory or max(1, to) >= self.allows(node, workers):
            return False
        self.reservation = node.memory // to if to > 1 else node.memory // 2 + 1
        return True


def least_need(datasets: Iterable[Dataset]) -> int:
    """A low guess at a worker's own memory. The images themselves are shared within a node."""
    return IDLE_WORKER_BYTES + max(dataset.images.nbytes for dataset in datasets) // 4


def own_peak() -> int:
    """The most memory that this process has had, less what it shares. Only Linux says; else 0."""
    try:
        rows = [line.split() for line in Path("/proc/self/status").read_bytes().splitlines()]
        kib = {row[0]: int(row[1]) for row in rows if row[-1:] == [b"kB"]}
        return 1024 * max(0, kib[b"VmHWM:"] - kib[b"RssFile:"] - kib[b"RssShmem:"])
    except (OSError, KeyError):
        return 0
