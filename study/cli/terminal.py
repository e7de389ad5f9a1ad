"""What the commands print as they go. A user's text is never taken for markup."""

import re
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from study.execution.dispatch import Dispatcher
from study.planning.plan import Plan
from study.planning.schedule import Schedule
from tasks import names

LOG_SECONDS = 30  # Between two lines of progress, where the output is not a terminal.

console = Console(markup=False, highlight=False, emoji=False, force_jupyter=False)
if not console.is_terminal:
    console.width = 160  # A log has no width, and the default of 80 would fold the tables.


@contextmanager
def muted(quiet: bool) -> Iterator[None]:
    """Print nothing inside this block, if `quiet`."""
    before, console.quiet = console.quiet, quiet
    try:
        yield
    finally:
        console.quiet = before


def say(text: str = "", style: str | None = None) -> None:
    """Print a line. It is not wrapped, so that a path or a command in it can be copied."""
    console.print(text, style=style, soft_wrap=True)


def count(number: int, noun: str) -> str:
    """Return, for example, "1 trial" or "1,200 trials"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def more(rows: int, where: str) -> None:
    """Say how many rows were not shown, and where they are."""
    if rows > 0:
        say(f"  ... and {rows:,} more {where}")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows of text under a header."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in header:
        grid.add_column(Text(title), overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    console.print(grid)


def command(name: str, study: str, out: Path) -> str:
    """Return a command about a study, as it can be pasted into a shell."""
    where = [] if out == Path("runs") else ["--out", str(out)]
    words = [*where, "--", study] if study[0] == "-" else [study, *where]
    return shlex.join(["nmf-study", name, *words])


def show_dataset(name: str, lines: Sequence[str]) -> None:
    """Print the summary of a dataset under its name. Control characters are spelled out."""
    shown = (re.sub(r"[\0-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], line) for line in lines)
    say(f"{name}: " + "\n  ".join(shown))


def show_plan(plan: Plan) -> None:
    """Print what a launch would run, with a row for each block of the grid."""
    config, rows = plan.config, []
    for block, trials in zip(config.blocks, plan.counts, strict=True):
        algorithm = block.values["algorithm"][0]
        axes = [
            f"{axis}={_some(values)}"
            for axis, values in block.values.items()
            if axis not in ("algorithm", "dataset")
            and values not in ((None,), (names.usual(axis, algorithm),))
        ]
        if trials:
            rows.append((algorithm, _some(block.values["dataset"]), "  ".join(axes), f"{trials:,}"))
    table(("algorithm", "dataset", "axes", "trials"), rows)
    say(f"Distances: {', '.join(config.distances)}")
    say(f"Conditions: {', '.join([names.CLEAN, *config.occlusions])}")
    if config.measures:
        say(f"Measures: {', '.join([names.RATE, *config.measures])}")
    if plan.cells:
        each = f"up to {config.settings.search.trials} trials and a refit of the best"
        objective = config.objective.metric.objective
        say(f"Searches: {len(plan.cells):,}, each of {each}, by validation on {objective}")


class Progress:
    """Show how far a study has come: as a bar on a terminal, or as a line now and then in a log.

    The time that is left is estimated from the expected cost of the steps that remain.
    """

    def __init__(self, plan: Plan) -> None:
        self._name, self._total, self._work = plan.config.settings.name, len(plan), 0.0
        self._started: float | None = None
        self._logged = time.monotonic()
        self._bar = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.BarColumn(bar_width=24),
            rich.progress.TextColumn("{task.description}"),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=1)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()

    def begin(self, schedule: Schedule, stored_fits: int) -> None:
        """Say how many trials are reused from earlier launches, and how many are left to run."""
        reused, left = schedule.reused, self._total - schedule.reused
        fits = f" ({count(stored_fits, 'stored fit')} to score again)" if stored_fits else ""
        say(
            f"{self._name}: {count(self._total, 'trial')}, {reused:,} reused, {left:,} to run{fits}"
        )

    def show(self, dispatcher: Dispatcher, workers: int) -> None:
        """Bring the display up to date."""
        now, schedule = time.monotonic(), dispatcher.schedule
        self._started = self._started or (now if workers else None)
        left = dispatcher.work_left
        self._work = max(self._work, left, 1)
        share = 1 - left / self._work
        ended = schedule.reused + schedule.succeeded + schedule.failed
        done, steps = dispatcher.steps
        parts = [f"{done:,}/{steps:,} steps", f"{ended:,}/{self._total:,} trials"]
        if schedule.failed:
            parts.append(f"{schedule.failed:,} failed")
        parts += [count(workers, "worker") if workers else "waiting for workers"]
        if self._started and share > 1e-6:
            seconds_left = (now - self._started) * (1 - share) / share
            parts.append(f"{timedelta(seconds=round(seconds_left))} left")
        self._bar.update(self._task, completed=share, description=", ".join(parts))
        if not console.is_terminal and now - self._logged > LOG_SECONDS:
            self._logged = now
            say(", ".join(parts))


def _some(values: Sequence[Any]) -> str:
    words = ["unset" if value is None else str(value) for value in values]
    return ",".join(words if len(words) <= 6 else [*words[:2], "...", words[-1]])
