"""Open a pool of workers: Ray actors, or just the calling process."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Protocol

from study.execution.cluster import connecting, shipping
from study.execution.cluster.actors import ActorPool, Ended, PoolSize
from study.execution.cluster.memory import Budget, least_need
from study.execution.cluster.messages import Event
from study.execution.dispatch import Dispatcher
from study.execution.inline import InlinePool
from study.execution.needs import Needs, worker_needs
from study.planning.plan import Plan
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.system import cores, threads

MOST_WORKERS = 10_000


class Pool(Protocol):
    """The workers of one launch."""

    @property
    def workers(self) -> int:
        """How many workers are up."""

    def feed(self, dispatcher: Dispatcher) -> None:
        """Give a task to each idle worker."""

    def collect(self) -> list[Ended]:
        """Return the tasks that have ended, after waiting a moment for one."""


@dataclass(frozen=True)
class Placement:
    """Where the trials are computed: the options `--workers` and `--address`.

    Attributes
    ----------
    workers
        None means as many as the cores and the memory allow. 0 means the calling process.
    address
        None means the Ray that the caller has started, or else the cluster in RAY_ADDRESS, or
        else this machine.
    """

    workers: int | None
    address: str | None


@contextmanager
def open_pool(
    plan: Plan,
    datasets: Mapping[str, Dataset],
    placement: Placement,
    width: int,
    parts: int,
    announce: Callable[[str], None],
) -> Iterator[Pool]:
    """Start the workers. Any thread may do this, and the process is left as it was found.

    They start in the background. Only if they need something that a machine may lack, such as a
    GPU, does this wait for the first of them, so that a study which cannot work never begins.

    Parameters
    ----------
    width : int
        How many trials can be computed at once.
    parts : int
        The most tasks that one trial can be cut into.
    """
    settings, plugins = plan.config.settings, plan.config.plugins
    needs = worker_needs(plan, datasets)
    if placement.workers == 0:
        needs.check_machine()
        allowed = min(math.ceil(needs.cpus), cores()) if settings.resources.cpus else threads()
        yield InlinePool(datasets, plugins, plan.uses, settings.time_limit, announce, allowed)
        return

    place = connecting.choose(placement.address, announce)
    size = _pool_size(placement.workers, needs, width, parts, private=place.private)
    budget = Budget(least_need(datasets.values()), foresee=placement.workers is None)
    events: SimpleQueue[Event] = SimpleQueue()
    with connecting.connected(place, math.ceil(size.most * needs.cpus), events.put) as driver:
        setup = shipping.setup(plan.uses, plugins, needs, place.private)
        driver.set_up(setup, needs.cpus, needs.gpus)
        for name, dataset in datasets.items():
            driver.share(name, shipping.parts(dataset))
        pool = ActorPool(driver, events, budget, size, needs, settings.time_limit, announce)
        pool.has_plugins = bool(plugins)
        if not needs.usual:
            pool.wait_for_a_worker()
        yield pool


def _pool_size(
    workers: int | None, needs: Needs, width: int, parts: int, *, private: bool
) -> PoolSize:
    """Decide how many workers to start, and how many cores a private Ray may keep busy."""
    most, own_cores = workers or MOST_WORKERS, None
    if private:
        if needs.cpus > cores():
            raise InputError(
                f"each worker needs {needs}, but this machine has {cores()} cores; "
                "lower resources.cpus"
            )
        own_cores = min(cores(), most * needs.cpus)
        # Ray starts a process for each CPU at once, so it gets no more than the study can use.
        most = min(workers or int(cores() / needs.cpus), width * parts)
    first = min(most, width * parts if workers else width)
    return PoolSize(first, most, asked=bool(workers), own_cores=own_cores)
