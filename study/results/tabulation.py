"""Lay a launch's records out as tables: a row for each trial, and a row for each value."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from study.tracking.records import Launch, Record
from tasks import names

_WHOLE = ("r", "seed", "iterations", "converged", "number")


def further_axes(records: Sequence[Record]) -> list[str]:
    """Return the axes that are in use, beyond those that every table has."""
    damaged = any(names.RECOVERY in record.metrics for record in records)
    used = (axis for record in records for axis, value in record.axes.items() if value is not None)
    unwanted = {*names.LEADING, *(() if damaged else ["train_occlusion"])}
    return [axis for axis in dict.fromkeys(used) if axis not in unwanted]


def wide(launch: Launch, records: Sequence[Record]) -> pd.DataFrame:
    """Return the table of results.csv."""
    further = further_axes(records)
    measured = [*names.MEASURED, *([names.RECOVERY] if "train_occlusion" in further else [])]
    measured += [metric.name for metric in launch.metrics()]
    columns = [*names.LEADING, *further, *measured, *names.TRAILING]
    table = pd.DataFrame(map(_row, records), columns=columns)
    table = table.astype(dict.fromkeys(("s_w", "s_h", *measured), float))
    return table.astype(dict.fromkeys(_WHOLE, "Int64"))


def long(launch: Launch, table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each measured value, with a column for each part of its name."""
    metrics = launch.metrics()
    values = table[[metric.name for metric in metrics]].to_numpy(float)
    rows, columns = pd.notna(values).nonzero()
    scores = pd.DataFrame(metrics).iloc[columns].reset_index(drop=True)
    scores.insert(0, "trial", table["trial"].to_numpy()[rows])
    return scores.assign(value=values[rows, columns])


def settings(launch: Launch, records: Sequence[Record]) -> list[str]:
    """Name each trial's setting: its axes but for dataset and seed, with ranges where searched."""
    found, cells, twins = [], {}, Counter[tuple]()
    for record in records:
        axes = {**record.axes, **launch.cells.get(record.cell or "", {})}
        dataset, seed = axes.pop("dataset"), axes.pop("seed")
        setting = names.describe(axes, digits=10)
        if record.cell and record.cell not in cells:  # Format 1 did not keep the ranges.
            twins[dataset, seed, setting] += 1
            number = twins[dataset, seed, setting]
            cells[record.cell] = setting if number == 1 else f"{setting} (search {number})"
        found.append(cells[record.cell] if record.cell else setting)
    return found


def _row(record: Record) -> dict[str, object]:
    facts = {name: getattr(record, name) for name in ("stage", *names.TRAILING)}
    status = names.FAILED if record.cause else names.FINISHED
    return {**record.metrics, **record.axes, **facts, "trial": record.id, "status": status}
