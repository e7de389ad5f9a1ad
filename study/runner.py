"""Run a plan: load the data, replay what is stored, and compute and log the rest."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from dashboards.mlflow_views import experiment_tags
from study import interrupts, terminal
from study.plan import Plan
from study.pool import InlinePool, Pool
from study.records import Manifest
from study.schedule import Schedule
from study.tracking.writer import Writer
from tasks.data import sources
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.identity import digest


@dataclass(frozen=True)
class Resources:
    """Where trials run. No `workers` means one for each core; no `address`, this machine."""

    workers: int | None
    address: str | None


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a second launch of the study. The system frees the lock however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"this study is already running in {folder}; wait for it, or give another name=NAME"
        ) from None
    with held:
        yield


def load_datasets(plan: Plan, data_dir: Path | None) -> dict[str, Dataset]:
    """Load each dataset once, and check that those with a search can spare validation images."""
    datasets = {
        name: sources.load(source, data_dir, terminal.say)
        for name, source in plan.config.sources.items()
    }
    share = plan.config.settings.search.validation_share
    for name, seed in {cell.axes["dataset"]: cell.axes["seed"] for cell in plan.cells}.items():
        datasets[name].hold_out(datasets[name].split(seed).train, share, seed)
    return datasets


def begin(plan: Plan, datasets: Mapping[str, Dataset], writer: Writer) -> Schedule:
    """Find what is left to do, and store the plan."""
    config = plan.config
    schedule = Schedule(plan, datasets, writer.records)
    manifest = Manifest(
        planned=len(plan),
        grid=schedule.grid,
        cells={id: list(search.cell.ranges) for id, search in schedule.searches.items()},
        datasets={name: digest(name, dataset.digest) for name, dataset in datasets.items()},
        distances=list(config.distances),
        occlusions={name: asdict(occlusion) for name, occlusion in config.occlusions.items()},
        objective=plan.objective,
        report=config.settings.report,
    )
    axes = [a for block in config.blocks for a, values in block.values.items() if values != (None,)]
    tags = experiment_tags(
        axes=list(dict.fromkeys(axes)),
        conditions=["clean", *config.occlusions],
        distances=config.distances,
        objective=plan.objective,
    )
    _note_searches(schedule, writer)
    writer.begin(manifest, datasets, tags)
    return schedule


@contextmanager
def open_pool(
    plan: Plan, datasets: Mapping[str, Dataset], resources: Resources, width: int
) -> Iterator[Pool]:
    """Start the workers. `width` is the most that the plan can use."""
    time_limit = plan.config.settings.time_limit
    if resources.workers == 0:
        yield InlinePool(datasets, time_limit)
        return
    from study.cluster import session

    most = resources.workers
    if resources.address in (None, "local"):
        most = min(most or cores(), width)
        ray = session.local(most)
    else:
        ray = session.joined(str(resources.address))
    with ray as environment:
        from study.cluster.actors import ActorPool

        yield ActorPool(datasets, environment, most, time_limit)


def drive(schedule: Schedule, pool: Pool, writer: Writer, progress: terminal.Progress) -> None:
    """Run the schedule to its end. Workers get their next jobs before the last ones are logged."""
    pool.feed(schedule)
    while not (schedule.done or schedule.hopeless):
        outcomes = pool.collect()
        with interrupts.deferred():
            for outcome in outcomes:
                schedule.complete(outcome.job, outcome.result.metrics)
            pool.feed(schedule)
            for outcome in outcomes:
                search = schedule.searches.get(outcome.job.cell or "")
                writer.log(outcome, search.cell.axes if search else None)
            _note_searches(schedule, writer)
        progress.show(schedule, pool.workers)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1


def _note_searches(schedule: Schedule, writer: Writer) -> None:
    while schedule.changed:
        id = schedule.changed.pop()
        writer.note_search(id, schedule.searches[id].trials)
