"""Carry out a plan: reuse the trials that are stored, and compute and store the others."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from study.execution.dispatch import Dispatcher
from study.execution.pool import Placement, Pool, open_pool
from study.planning.design import Design
from study.planning.plan import Plan
from study.planning.schedule import Schedule
from study.system import interrupts
from study.tracking import addresses
from study.tracking.facts import describe_launch
from study.tracking.records import Launch, Unavailable
from tasks.errors import InputError
from tasks.images.stacks import blocks

if TYPE_CHECKING:
    from study.results.results import Results
    from study.tracking.store import Store
    from study.tracking.writer import Writer


@dataclass(frozen=True)
class Destination:
    """Where a launch is recorded. With `upload`, images may go to a store outside `out`."""

    out: Path
    uri: str | None
    upload: bool = False


@dataclass(frozen=True)
class Watcher:
    """The functions by which a launch tells its caller how it is going.

    Attributes
    ----------
    announce
        Takes a line for the user.
    begun
        Takes the schedule, and the number of stored fits that will be scored again.
    waiting
        Is called while the workers start, so that the caller can use the time.
    progressed
        Takes the dispatcher, and the number of workers.
    interrupted
        Takes the results so far, after Ctrl-C.
    """

    announce: Callable[[str], None]
    begun: Callable[[Schedule, int], None]
    waiting: Callable[[], None]
    progressed: Callable[[Dispatcher, int], None]
    interrupted: Callable[["Results"], None]


def execute(
    plan: Plan, design: Design, to: Destination, on: Placement, watcher: Watcher
) -> "Results":
    """Compute the trials that the store lacks. The caller must hold `exclusive` on its folder."""
    config, launch = plan.config, describe_launch(plan, design)
    name = config.settings.name
    with ExitStack() as connected, ExitStack() as working:

        def start(width: int) -> Pool:
            parts = _most_parts(launch)
            pool = open_pool(plan, design.datasets, on, width, parts, watcher.announce)
            return working.enter_context(pool)

        # A new plan has work to do, so its workers start while MLflow loads, which takes seconds.
        last = addresses.read_bookmark(to.out, name)
        pool = None if last and last.launch == launch.id else start(plan.width)

        from study.results.results import Results
        from study.tracking.connection import FAULTS, connect
        from study.tracking.store import open_study
        from study.tracking.writer import Writer

        opening = connect(to.out, to.uri, create=True, announce=watcher.announce)
        connection = connected.enter_context(opening)
        store = open_study(connection, name)
        writer = connected.enter_context(Writer(store, launch, plan, to.upload))
        finished = {id: r.metrics for id, r in writer.records.items() if not r.cause}
        schedule = Schedule(plan, design, finished)
        writer.adopt(launch.grid)
        _note_searches(schedule, writer)
        stored_fits = sum(map(writer.cache.has_fit, schedule.fits))
        why = _why_nothing_is_reused(store, launch) if not (schedule.reused or stored_fits) else ""
        writer.begin(design.datasets)
        watcher.begun(schedule, stored_fits)
        if why:
            watcher.announce(why)
        try:
            if not schedule.done:
                limit = config.settings.time_limit
                dispatcher = Dispatcher(schedule, writer.cache, design.datasets, limit)
                _drive(dispatcher, pool or start(schedule.width), writer, watcher)
            writer.flush()
        except KeyboardInterrupt:
            writer.stop()
            with suppress(InputError, *FAULTS):  # The store may be what it was waiting for.
                watcher.interrupted(Results(store, launch, writer.records, config.plugins))
            raise
        results = Results(store, launch, writer.records, config.plugins)
        if to.upload:
            writer.upload_factors(results.table["trial"])
        return results


def rehearse(plan: Plan, design: Design, to: Destination, watcher: Watcher) -> None:
    """Tell the watcher how a launch would begin, and change nothing."""
    launch = describe_launch(plan, design)
    if not (to.uri or (to.out / "mlflow.db").exists()):
        watcher.begun(Schedule(plan, design, {}), 0)
        return

    from study.tracking.connection import connect
    from study.tracking.database import NoStore
    from study.tracking.store import existing_study

    records, why = {}, ""
    with suppress(NoStore), connect(to.out, to.uri, announce=watcher.announce) as connection:
        store = existing_study(connection, plan.config.settings.name)
        records = store.records() if store else {}
        why = _why_nothing_is_reused(store, launch) if store else ""
    schedule = Schedule(plan, design, {id: r.metrics for id, r in records.items() if not r.cause})
    stored_fits = len(schedule.fits & {record.fit for record in records.values()})
    watcher.begun(schedule, stored_fits)
    if why and not (schedule.reused or stored_fits):
        watcher.announce(why)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a second launch of the study. The system frees the lock however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"this study is already running in {folder}; wait for it to end") from None
    with held:
        yield


def _most_parts(launch: Launch) -> int:
    """Return about how many tasks a trial can be cut into."""
    counts = [
        sum(len(blocks(images)) for images in facts.test.values())
        for facts in launch.datasets.values()
    ]
    return max(*counts, 1) * len(launch.distances)


def _why_nothing_is_reused(store: "Store", launch: Launch) -> str:
    """Say what has changed since the study's last launch, if it has had another."""
    if (last := store.last_launch()) in (None, launch.id):
        return ""
    try:
        before = store.launch(last).inputs
    except Unavailable:
        return ""
    changed = [name for name, now in launch.inputs.items() if before.get(name, now) != now]
    reason = "a change to " + ", and to ".join(changed) if changed else "its other settings"
    if not before:
        reason = "the earlier release that ran it"
    return f"Nothing of the launch {last} is reused, because of {reason}."


def _drive(dispatcher: Dispatcher, pool: Pool, writer: "Writer", watcher: Watcher) -> None:
    """Keep the workers busy until the schedule ends. The writer's threads store the trials."""
    schedule = dispatcher.schedule
    pool.feed(dispatcher)
    watcher.waiting()
    while not (schedule.done or schedule.abandoned):
        endings = [] if dispatcher.ended else pool.collect()
        with interrupts.deferred():
            for ended in endings:
                dispatcher.complete(*ended)
            while dispatcher.ended:
                result = dispatcher.ended.pop(0)
                search = schedule.searches.get(result.trial.cell or "")
                writer.log(result, search.cell.axes if search else None)
                schedule.complete(result.trial, result.metrics)
            _note_searches(schedule, writer)
            pool.feed(dispatcher)
        writer.check()
        watcher.progressed(dispatcher, pool.workers)
    if not schedule.done:
        watcher.announce("Stopped early, since every trial so far has failed.")


def _note_searches(schedule: Schedule, writer: "Writer") -> None:
    """Store the list of trials of each search that has asked for more."""
    while schedule.changed:
        id = schedule.changed.pop()
        writer.note_search(id, schedule.searches[id].trials)
