"""Run a plan: load the data, replay what is stored, and compute and log the rest."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from study.cli import terminal
from study.execution.pool import Pool, Resources, open_pool
from study.planning.plan import Plan
from study.planning.schedule import Schedule
from study.system import interrupts
from study.tracking import database
from study.tracking.records import Manifest
from study.tracking.views import experiment_tags
from tasks.data import sources
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.identity import digest

if TYPE_CHECKING:
    from study.tracking.writer import Writer


def run(
    plan: Plan, out: Path, data_dir: Path | None, uri: str | None, resources: Resources
) -> bool:
    """Run what is missing and publish the results. Return whether no trial failed."""
    name = plan.config.settings.name
    datasets = _load_datasets(plan, data_dir)
    with exclusive(out / name), ExitStack() as store, ExitStack() as working:
        progress = working.enter_context(terminal.Progress(len(plan)))
        pool = None
        if not (uri or (out / database.DATABASE).exists()):  # There is nothing to reuse.
            with database.being_created(out):
                pool = working.enter_context(
                    open_pool(plan, datasets, resources, plan.width, terminal.say)
                )

        from study.cli import publish
        from study.results import (
            gathering as results,  # Importing MLflow overlaps the workers' start.
        )
        from study.tracking.connection import FAULTS, connect
        from study.tracking.writer import Writer

        writer = Writer(store.enter_context(connect(out, uri, create=True)), name, terminal.say)
        schedule = _begin(plan, datasets, writer)
        try:
            if not schedule.done:
                pool = pool or working.enter_context(
                    open_pool(plan, datasets, resources, schedule.width, terminal.say)
                )
                _drive(schedule, pool, writer, progress)
        except KeyboardInterrupt:
            with suppress(*FAULTS):  # The store may be what it was waiting for.
                results.save_table(results.gather(writer.store, writer.records), out / name)
            raise
        progress.stop()
        with ThreadPoolExecutor(1) as thread:  # Ray takes a second to stop.
            stopped = thread.submit(working.close)
            publish.publish(writer.store, writer.records)
            stopped.result()
    return not schedule.failed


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


def _load_datasets(plan: Plan, data_dir: Path | None) -> dict[str, Dataset]:
    """Load each dataset once, and check that those with a search can spare validation images."""
    datasets = {
        name: sources.load(source, data_dir, terminal.say)
        for name, source in plan.config.sources.items()
    }
    share = plan.config.settings.search.validation_share
    for name, seed in {cell.axes["dataset"]: cell.axes["seed"] for cell in plan.cells}.items():
        datasets[name].hold_out(datasets[name].split(seed).train, share, seed)
    return datasets


def _begin(plan: Plan, datasets: Mapping[str, Dataset], writer: "Writer") -> Schedule:
    """Find what is left to do, and store the plan."""
    config = plan.config
    schedule = Schedule(plan, datasets, writer.records)
    manifest = Manifest(
        planned=len(plan),
        grid=schedule.grid,
        cells={id: list(search.cell.ranges) for id, search in schedule.searches.items()},
        datasets={name: digest(name, dataset.digest) for name, dataset in datasets.items()},
        distances=list(config.distances),
        occlusions={name: occlusion.spec() for name, occlusion in config.occlusions.items()},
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
    total, left = terminal.count(len(plan), "trial"), len(plan) - schedule.reused
    terminal.say(f"{config.settings.name}: {total}, {schedule.reused:,} reused, {left:,} to run")
    return schedule


def _drive(schedule: Schedule, pool: Pool, writer: "Writer", progress: terminal.Progress) -> None:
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
    if not schedule.done:
        terminal.say("Stopped early, since every trial so far has failed.", "bold red")


def _note_searches(schedule: Schedule, writer: "Writer") -> None:
    while schedule.changed:
        id = schedule.changed.pop()
        writer.note_search(id, schedule.searches[id].trials)
