"""Lay a launch's records out as tables: a row for each trial, and a row for each value."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from study.tracking.records import Launch, Record
from tasks import names

TWIN = "search"
"""The axis that tells two searches apart, where nothing else does."""

_WHOLE = ("r", "seed", "iterations", "converged", "number")
_OPTIONAL = (names.RECOVERY, names.PSNR, names.OBJECTIVE)


def further_axes(records: Sequence[Record]) -> list[str]:
    """Return the axes that are in use, beyond those that every table has."""
    damaged = any(r.axes.get("train_occlusion", names.CLEAN) != names.CLEAN for r in records)
    used = (axis for record in records for axis, value in record.axes.items() if value is not None)
    unwanted = {*names.LEADING, *(() if damaged else ["train_occlusion"])}
    return [axis for axis in dict.fromkeys(used) if axis not in unwanted]


def wide(launch: Launch, records: Sequence[Record]) -> pd.DataFrame:
    """Return the table of results.csv."""
    further = further_axes(records)
    taken = {name for record in records for name in record.metrics}
    if "train_occlusion" not in further:  # The recovery error would only repeat the error.
        taken -= {names.RECOVERY, names.PSNR}
    measured = [*names.MEASURED, *(name for name in _OPTIONAL if name in taken)]
    measured += [metric.name for metric in launch.metrics()]
    columns = [*names.LEADING, *further, *measured, *names.TRAILING]
    table = pd.DataFrame(map(_row, records), columns=columns)
    table = table.astype(dict.fromkeys(("s_w", "s_h", *measured), float))
    return table.astype(dict.fromkeys(_WHOLE, "Int64")).copy()  # `astype` leaves it in fragments.


def long(launch: Launch, table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each measured value, with a column for each part of its name."""
    metrics = launch.metrics()
    values = table[[metric.name for metric in metrics]].to_numpy(float)
    rows, columns = pd.notna(values).nonzero()
    scores = pd.DataFrame(metrics).iloc[columns].reset_index(drop=True)
    scores.insert(0, "trial", table["trial"].to_numpy()[rows])
    return scores.assign(value=values[rows, columns])


def settings(launch: Launch, records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """Return each trial's setting: its axes but for dataset and seed, with ranges if searched.

    Format 1 did not keep the ranges. So where two of its searches look alike, the second gets the
    axis `search`, with its number.
    """
    found, numbers, alike = {}, {}, Counter[tuple]()
    passing = {cell: _parameters_of_choices(launch, cell) for cell in launch.cells}
    for record in records:
        cell = record.cell or ""
        own = {axis: v for axis, v in record.axes.items() if axis not in passing.get(cell, ())}
        given = own | launch.cells.get(cell, {})
        axes = {axis: value for axis, value in given.items() if value is not None}
        if cell and cell not in numbers:
            alike[tuple(axes.items())] += 1
            numbers[cell] = alike[tuple(axes.items())]
        if cell and numbers[cell] > 1:
            axes[TWIN] = numbers[cell]
        del axes["dataset"], axes["seed"]
        found[record.id] = axes
    return found


def _parameters_of_choices(launch: Launch, cell: str) -> set[str]:
    """Return the axes that a trial of a search has only if the search chose a certain method."""
    methods = (
        f"{axis}={method}"
        for axis, space in launch.space(cell).items()
        for method in getattr(space, "choose", ())
    )
    return {axis for method in methods for axis in launch.scoring.get(method, {}).values()}


def _row(record: Record) -> dict[str, object]:
    facts = {name: getattr(record, name) for name in ("stage", *names.TRAILING)}
    status = names.FAILED if record.cause else names.FINISHED
    return {**record.metrics, **record.axes, **facts, "trial": record.id, "status": status}
