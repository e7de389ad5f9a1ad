"""Open a pool of workers: Ray actors, or just the calling process."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Protocol

from study.execution.cluster import connecting, shipping
from study.execution.cluster.actors import ActorPool
from study.execution.cluster.memory import Budget, least_need
from study.execution.cluster.messages import Event
from study.execution.inline import InlinePool
from study.planning.jobs import Outcome
from study.planning.plan import Plan
from study.planning.schedule import Schedule
from tasks.data.dataset import Dataset
from tasks.system import cores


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
    """Where trials run.

    No `workers` means as many as the cores and the memory allow. No `address` means the Ray that
    the caller has started, else the cluster in RAY_ADDRESS, else this machine.
    """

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
    """Have the workers start in the background. `width` is the most that the plan can use.

    Any thread may open a pool, and the process is left as it was found.
    """
    time_limit, uses = plan.config.settings.time_limit, plan.uses
    if resources.workers == 0:
        yield InlinePool(datasets, uses, time_limit, announce)
        return

    place = connecting.choose(resources.address, announce)
    most = min(width, resources.workers or (cores() if place.private else width))
    budget = Budget(least_need(datasets.values()), foresee=resources.workers is None)
    events: SimpleQueue[Event] = SimpleQueue()
    with connecting.connected(place, most, events.put) as driver:
        driver.set_up(shipping.setup(uses, place.private))
        for name, dataset in datasets.items():
            driver.share(name, shipping.parts(dataset))
        yield ActorPool(driver, events, budget, most, time_limit, announce)
