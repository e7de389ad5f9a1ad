"""Group a study's trials by setting, and put a setting into words."""

from collections.abc import Collection, Iterable
from functools import cache, cached_property
from numbers import Real

import pandas as pd

from dashboards.results import Results

CONTROLS = ("pixels", "pca")
_GOES_WITHOUT_SAYING = "projection=orthogonal"
_ALWAYS_NAMED = ("algorithm", "r", "s_w", "s_h")


def spell(value: object) -> str:
    """Return an axis's value as a config would give it."""
    if pd.isna(value):
        return "unset"
    return f"{float(value):.10g}" if isinstance(value, Real) else str(value)


def column(condition: str, distance: str) -> str:
    """Return the name of a test rate's column."""
    return f"rr/{condition}/{distance}"


class Trials:
    """The trials of a study.

    Attributes:
        rows: The finished rows, with a column for every axis and every test rate.
        scored: Those whose test rates may be compared: all but the steps of a search.
        failed: The failed rows.
        hits: `Evidence.hits`, asked once for each trial.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        rates = [column(c, d) for c in results.conditions for d in results.distances]
        needed = ["trial", "status", "stage", "dataset", "seed", "cell", "number", "cause"]
        names = [*results.table.columns, *needed, *_ALWAYS_NAMED, *results.axes, *rates]
        table = results.table.reindex(columns=list(dict.fromkeys(names))).reset_index(drop=True)
        self.rows = table[table["status"] == "finished"].infer_objects()
        self._table = table
        self.failed = table[table["status"] == "failed"].infer_objects()
        self.hits = cache(results.evidence.hits)
        self.scored = self.rows[self.rows["stage"] != "search"]

    @cached_property
    def fixed(self) -> dict[str, str]:
        """The lesser axes that have one value wherever they apply, and so need no mention."""
        fixed = {}
        for axis in self.results.axes:
            values = self._table[axis].dropna().unique()
            if axis not in _ALWAYS_NAMED and len(values) == 1:
                is_set = self._table[axis].notna().groupby(self._table["algorithm"])
                if (is_set.all() == is_set.any()).all():
                    fixed[axis] = spell(values[0])
        return fixed

    @cached_property
    def axes(self) -> list[str]:
        """The axes that tell settings apart, `algorithm` first."""
        axes = dict.fromkeys([*_ALWAYS_NAMED, *self.results.axes])
        used = self._table.notna().any()
        return [axis for axis in axes if axis not in self.fixed and used[axis]]

    @cached_property
    def focus(self) -> str:
        """The condition that matters most: the searches', or else the first occluded one."""
        if self.results.objective:
            return self.results.objective.split("/")[0]
        return next((name for name in self.results.conditions if name != "clean"), "clean")

    def rates(self, condition: str) -> list[str]:
        """Return the columns of a condition's test rates, one for each distance."""
        return [column(condition, distance) for distance in self.results.distances]

    def searched(self, cell: object) -> tuple[str, ...]:
        """Return the axes that a cell's search chooses; none for a row of the grid."""
        return self.results.searched.get(cell, ()) if isinstance(cell, str) else ()

    @cached_property
    def _words(self) -> dict[int, dict[str, str]]:
        words = {}
        for index, cell, *values in self.rows[["cell", *self.axes]].itertuples(name=None):
            given = zip(self.axes, values, strict=True)
            said = {axis: _phrase(axis, spell(value)) for axis, value in given if pd.notna(value)}
            words[index] = said | {axis: f"{axis} searched" for axis in self.searched(cell)}
        return words

    def labels(self, rows: pd.DataFrame, without: Collection[str] = ()) -> pd.Series:
        """Name each row's setting, leaving out some axes. Rows of one setting share a name."""
        words = self._words
        names = [_join(w for a, w in words[i].items() if a not in without) for i in rows.index]
        return pd.Series(names, index=rows.index, dtype=object)

    def describe(self, rows: pd.DataFrame) -> str:
        """Name the values that `rows` have, with ranges where they differ."""
        searched = {axis for cell in rows["cell"] for axis in self.searched(cell)}
        phrases = []
        for axis in self.axes:
            values = list(rows[axis].dropna().unique())
            if values and all(isinstance(value, Real) for value in values):
                ends = [min(values), max(values)]
                if axis in searched:
                    ends = [v if v == int(v) else float(f"{v:.3g}") for v in ends]
                phrases.append(_phrase(axis, "–".join(dict.fromkeys(map(spell, ends)))))
            elif values:
                phrases.append(_phrase(axis, either(map(spell, values))))
        return _join(phrases)

    def ranked(self, rows: pd.DataFrame, labels: pd.Series) -> list[tuple[str, pd.DataFrame]]:
        """Group `rows` by label: each algorithm's best group first, then each one's second best.

        A group is as good as its best setting and distance under the `focus` condition.
        """
        means = rows[self.rates(self.focus)].groupby([labels, self.labels(rows)], sort=False).mean()
        best = means.max(axis=1).groupby(level=0, sort=False).max()
        order = best.sort_values(ascending=False, kind="stable").index
        algorithms = rows["algorithm"].groupby(labels).first()[order]
        turns = algorithms.groupby(algorithms).cumcount().sort_values(kind="stable")
        members = labels.groupby(labels).indices
        return [(label, rows.iloc[members[label]]) for label in turns.index]

    def notes(self, datasets: Iterable[str]) -> dict[str, str]:
        """Return the notes that must go with these datasets' rates."""
        facts = self.results.datasets
        return {name: facts[name].note for name in dict.fromkeys(datasets) if facts[name].note}


def best_of_each(ranked: list[tuple[str, pd.DataFrame]]) -> list[tuple[str, pd.DataFrame]]:
    """Keep each algorithm's first group."""
    best: dict[str, tuple[str, pd.DataFrame]] = {}
    for label, rows in ranked:
        best.setdefault(rows["algorithm"].iloc[0], (label, rows))
    return list(best.values())


def either(names: Iterable[str]) -> str:
    """Join the different names with "or"."""
    return " or ".join(dict.fromkeys(names))


def _join(phrases: Iterable[str]) -> str:
    return ", ".join(phrase for phrase in phrases if phrase != _GOES_WITHOUT_SAYING)


def _phrase(axis: str, value: str) -> str:
    return value if axis == "algorithm" else f"{axis}={value}"
