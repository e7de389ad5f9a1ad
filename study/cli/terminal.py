"""What the commands print. Users' text is never read as markup."""

import shlex
import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from study.tracking.records import describe

if TYPE_CHECKING:
    from dashboards.results import Results
    from study.planning.plan import Plan
    from study.planning.schedule import Schedule

MOST_ROWS = 12
LOG_SECONDS = 30

console = Console(markup=False, highlight=False, emoji=False)
if not console.is_terminal:
    console.width = 160


def say(text: str = "", style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command(name: str, study: str, out: Path, *arguments: str) -> str:
    """Return a command about a study, as it can be pasted into a shell."""
    where = [] if out == Path("runs") else ["--out", str(out)]
    words = [*where, "--", study, *arguments] if study[0] == "-" else [study, *arguments, *where]
    return shlex.join(["python", "-m", f"study.{name}", *words])


def show_plan(plan: "Plan") -> None:
    from study.planning.plan import count as trials

    config = plan.config
    rows = [
        (
            block.values["algorithm"][0],
            _some(block.values["dataset"]),
            "  ".join(
                f"{axis}={_some(values)}"
                for axis, values in block.values.items()
                if axis not in ("algorithm", "dataset") and values != (None,)
            ),
            f"{trials(block, config):,}",
        )
        for block in plan.blocks
    ]
    _table(("algorithm", "dataset", "axes", "trials"), rows)
    say(f"Distances: {', '.join(config.distances)}")
    say(f"Conditions: {', '.join(['clean', *config.occlusions])}")
    if plan.cells:
        each = f"{config.settings.search.trials} trials and a refit of the best"
        say(f"Searches: {len(plan.cells):,}, each of {each}, by validation on {plan.objective}")
    say(f"{config.settings.name}: {count(len(plan), 'trial')}", "bold")


def show_leaders(results: "Results") -> None:
    from dashboards.leaders import leaders

    best = leaders(results)
    shown = best.groupby("dataset").head(max(2, MOST_ROWS // len(results.datasets)))
    rows = [
        (
            *(row.dataset, row.condition, row.setting, row.distance),
            f"{row.rate:.3f} ({row.low:.2f}-{row.high:.2f})",
            row.chosen_on,
        )
        for row in shown.itertuples()
    ]
    if rows:
        header = ("dataset", "condition", "best setting", "distance", "rate (95%)", "chosen on")
        _table(header, rows)
        _more(len(best) - len(rows), "in the report")
        for name, facts in results.datasets.items():
            if facts.note:
                say(f"{name}: {facts.note}", "dim")


def show_failures(results: "Results") -> None:
    failed = results.table[results.table["status"] == "failed"]
    if len(failed):
        say(f"{count(len(failed), 'trial')} failed; the next launch tries again:", "bold red")
    for _, row in failed.head(MOST_ROWS).iterrows():
        say(f"  {describe(row[['dataset', *results.axes, 'seed']].dropna())}: {row['cause']}")
    _more(len(failed) - MOST_ROWS, "in results.csv")


class Progress:
    """A bar on a terminal, and a line now and then in a log. Time left goes by the jobs' costs."""

    def __init__(self, total: int) -> None:
        self._total, self._work = total, 0.0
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
        self.stop()

    def stop(self) -> None:
        if console.is_terminal:
            self._bar.stop()

    def show(self, schedule: "Schedule", workers: int) -> None:
        now = time.monotonic()
        self._started = self._started or (now if workers else None)
        self._work = max(self._work, left := schedule.work_left, 1)
        share = 1 - left / self._work
        parts = [
            f"{schedule.reused + schedule.succeeded + schedule.failed:,}/{self._total:,} trials"
        ]
        parts += [f"{schedule.failed:,} failed"] if schedule.failed else []
        parts += [count(workers, "worker") if workers else "waiting for workers"]
        if self._started and share > 1e-6:
            parts += [f"{timedelta(seconds=round((now - self._started) * (1 / share - 1)))} left"]
        self._bar.update(self._task, completed=share, description=", ".join(parts))
        if not console.is_terminal and now - self._logged > LOG_SECONDS:
            self._logged = now
            say(", ".join(parts))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)


def _more(rows: int, where: str) -> None:
    if rows > 0:
        say(f"  ... and {rows:,} more {where}")


def _some(values: Sequence[Any]) -> str:
    words = ["unset" if value is None else str(value) for value in values]
    return ",".join(words if len(words) <= 6 else [*words[:2], "...", words[-1]])
