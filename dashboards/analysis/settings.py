"""A study's trials, and their settings in words."""

from collections.abc import Collection, Iterable
from functools import cache, cached_property
from numbers import Real
from typing import Any

import pandas as pd

from study.results.results import Results
from tasks import names

DAMAGE = "train_occlusion"
_ALWAYS_NAMED = ("algorithm", "r", "s_w", "s_h")


def column(condition: str, distance: str, measure: str = names.RATE) -> str:
    """Return the column of a measure on test images."""
    return names.Metric(names.TEST, measure, condition, distance).name


def spell(value: Any) -> str:
    """Return an axis's value as a config would give it."""
    if pd.isna(value):
        return "unset"
    return f"{float(value):.10g}" if isinstance(value, Real) else str(value)


def counted(count: int, noun: str) -> str:
    """Return, say, "1 seed" or "2 seeds"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


class Trials:
    """The rows of `Results.table` by trial, with their `setting`.

    Attributes:
        rows: The finished trials.
        scored: Those whose test rates may be compared: all but the steps of a search.
        failed: The failed trials.
        correct: `Results.correct`, read once for each trial.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        whole = dict.fromkeys(results.table.select_dtypes("Int64"), float)
        table = pd.concat([results.table.astype(whole), results.trials["setting"]], axis=1)
        table = table.set_axis(table["trial"].to_list()).copy()  # in one block, to select quickly
        if DAMAGE not in table:
            table[DAMAGE] = names.CLEAN
        self._table = table
        self.rows = table[table["status"] == names.FINISHED]
        self.failed = table[table["status"] == names.FAILED]
        self.scored = self.rows[self.rows["stage"] != names.SEARCH]
        self.correct = cache(results.correct)

    @cached_property
    def fixed(self) -> dict[str, str]:
        """The lesser axes that have the same value in every trial, and so need no mention."""
        lesser = self._table[[axis for axis in self.results.axes if axis not in _ALWAYS_NAMED]]
        same = lesser.notna().all() & (lesser.nunique() == 1)
        return {str(axis): spell(lesser[axis].iloc[0]) for axis in lesser if same[axis]}

    @cached_property
    def axes(self) -> list[str]:
        """The axes that tell settings apart, `algorithm` first."""
        used = (axis for axis in self.results.axes if self._table[axis].notna().any())
        return [axis for axis in used if axis not in self.fixed]

    @cached_property
    def numeric(self) -> list[str]:
        """The axes that take numbers. The others, such as `loss`, make another kind of method."""
        values = self._table[self.axes].infer_objects()
        return list(values.select_dtypes("number"))

    def constant(self, algorithm: str) -> list[str]:
        """Return the lesser axes that have one value in all of an algorithm's trials."""
        own = self._table[self._table["algorithm"] == algorithm]
        lesser = (axis for axis in self.axes if axis not in _ALWAYS_NAMED)
        return [axis for axis in lesser if own[axis].nunique(dropna=False) == 1]

    def scoring_axes(self, but: str | None = None) -> set[str]:
        """Return the axes of the distances' and classifiers' parameters, `but` for one's own."""
        scoring = self.results.launch.scoring
        every = {axis for axes in scoring.values() for axis in axes.values()}
        return every - set(scoring.get(but or "", {}).values())

    def searched(self, cell: object) -> dict[str, str]:
        """Return the range of each axis that a cell's search explores; none for the grid."""
        return self.results.searched.get(cell, {}) if isinstance(cell, str) else {}

    @cached_property
    def _values(self) -> dict[str, dict[str, Any]]:
        found = {}
        for trial, cell, *values in self._table[["cell", *self.axes]].itertuples(name=None):
            given = zip(self.axes, values, strict=True)
            found[trial] = {a: v for a, v in given if pd.notna(v)} | self.searched(cell)
        return found

    def label(self, trial: str, without: Collection[str] = ()) -> str:
        """Name a trial's setting, leaving out some axes, and those that are the same throughout."""
        kept = {axis: value for axis, value in self._values[trial].items() if axis not in without}
        return names.describe(kept, digits=10)

    def labels(self, rows: pd.DataFrame, without: Collection[str] = ()) -> pd.Series:
        """Return each row's `label`."""
        return pd.Series([self.label(t, without) for t in rows.index], rows.index, dtype=object)

    def describe(self, rows: pd.DataFrame, axes: Iterable[str] | None = None) -> str:
        """Name the values that `rows` have, with ranges where they differ."""
        values = {}
        for axis in self.axes if axes is None else axes:
            distinct = list(rows[axis].dropna().unique())
            if distinct and all(isinstance(value, Real) for value in distinct):
                ends = (f"{value:.4g}" for value in (min(distinct), max(distinct)))
                values[axis] = "–".join(dict.fromkeys(ends))
            elif distinct:
                values[axis] = ", ".join(map(spell, distinct))
        return names.describe(values)

    def notes(self, datasets: Iterable[str]) -> dict[str, str]:
        """Return the notes that must go with these datasets' rates."""
        facts = self.results.datasets
        return {name: facts[name].note for name in dict.fromkeys(datasets) if facts[name].note}
