"""How many workers a node has memory for."""

from collections.abc import Iterable
from pathlib import Path

from study.execution.cluster.messages import Node
from tasks.data.dataset import Dataset

IDLE_WORKER_BYTES = 200 * 2**20


class Budget:
    """The memory that each actor reserves from Ray, which then places only as many as fit.

    The reservation is zero until a node turns out to be short of memory, since an autoscaler adds
    no node for a resource that its config doesn't list. After that it only grows.

    Parameters
    ----------
    need : int
        The least that a worker needs, in bytes.
    foresee : bool
        Whether to act on the memory that workers were seen to use. If not, only a kill counts.
    """

    def __init__(self, need: int, foresee: bool) -> None:
        self.reservation = 0
        self._need, self._foresee = need, foresee

    def allows(self, node: Node, workers: int) -> int:
        """Return how many of a node's `workers` may compute at once."""
        if self.reservation and node.memory:
            return min(workers, max(1, node.memory // self.reservation))
        return workers

    def observe(self, node: Node, workers: int, peak: int = 0) -> bool:
        """Take note of a worker's `peak` of memory. Return whether fewer workers now fit."""
        self._need = max(self._need, peak)
        return self._foresee and self._shrink(node, workers, node.memory // self._need)

    def back_off(self, node: Node, workers: int) -> bool:
        """Give up a third of the workers after a kill. Return False if there was only one."""
        return self._shrink(node, workers, self.allows(node, workers) * 2 // 3)

    def _shrink(self, node: Node, workers: int, to: int) -> bool:
        if not node.memory or max(1, to) >= self.allows(node, workers):
            return False
        # Just over half of the node's memory is enough to keep a second worker away.
        self.reservation = node.memory // to if to > 1 else node.memory // 2 + 1
        return True


def least_need(datasets: Iterable[Dataset]) -> int:
    """Return a low guess at a worker's own memory. A node's workers share the images."""
    return IDLE_WORKER_BYTES + max(dataset.images.nbytes for dataset in datasets) // 4


def own_peak() -> int:
    """Return the most memory that this process has had to itself. Outside Linux, return 0."""
    try:
        rows = [line.split() for line in Path("/proc/self/status").read_bytes().splitlines()]
        kib = {row[0]: int(row[1]) for row in rows if row[-1:] == [b"kB"]}
        return 1024 * max(0, kib[b"VmHWM:"] - kib[b"RssFile:"] - kib[b"RssShmem:"])
    except (OSError, KeyError):
        return 0
