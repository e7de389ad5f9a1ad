"""The table that the user asks for: its rows, their names, and each one's test against another."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from study.results.judge import Judge, ProblemAxes
from study.results.ranked import DAMAGE, DISTANCE, Ranked, Setting, shared_axes, variant
from study.results.verdict import Lead, lead, one_of_many
from study.tracking.records import UNKNOWN_RANGE
from tasks import names

_ALGORITHM = "algorithm"


class ProblemColumn(NamedTuple):
    """A dataset, with its value of each axis of the problem that the rows do not hold."""

    dataset: str
    problem: tuple[tuple[str, Any], ...]


@dataclass(eq=False)
class Row:
    """One method, through all the columns of a table.

    Attributes
    ----------
    own
        The axes that make it a row. A method that does not read the fit has its distance as its
        `algorithm`.
    ranked
        Its result in each column that it has, under the condition that its settings were chosen by.
    fixed
        The axes that have one value in all its settings, `own` among them.
    """

    own: dict[str, Any]
    ranked: dict[ProblemColumn, Ranked] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    @property
    def first(self) -> Ranked:
        return next(iter(self.ranked.values()))

    @property
    def settings(self) -> list[Setting]:
        return [setting for ranked in self.ranked.values() for setting in ranked.members]

    @property
    def tuned(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(axis for each in self.ranked.values() for axis in each.tuned))


class TableCell(NamedTuple):
    """A row's result in one column under one condition, and its lead over the row `against`."""

    row: Row
    column: ProblemColumn
    ranked: Ranked
    against: Row | None
    lead: Lead | None


class Comparison:
    """A study's methods as rows, with all the other axes tuned fairly.

    Parameters
    ----------
    by
        The axes that make a row. With none, the rows are those of `ranked.variant`.
    against
        Words that name the row to test the others against. By default, it is the best row.
    short_names
        A name of the user's for some words, such as an algorithm's or a dataset's name.

    Attributes
    ----------
    rows
        The best first, by its mean place over the columns, and the controls last.
    common
        The axes that the names leave out, since they never vary.
    references
        The rows that `against` names.
    """

    def __init__(
        self,
        judge: Judge,
        measure: str,
        by: Sequence[str] = (),
        against: str | None = None,
        short_names: Mapping[str, str] | None = None,
    ) -> None:
        self.judge, self.measure, self.against = judge, measure, against
        self.by = [axis for axis in by if axis != "dataset"]
        self.short_names = dict(short_names or {})
        self.rows = self._find_rows()
        self.columns = list(dict.fromkeys(column for column, _ in self._problems()))
        self._methods = {row.fixed.get(a) for row in self.rows for a in (_ALGORITHM, DISTANCE)}
        self.common = {a: value for a, value in _never_varied(self.rows).items() if a not in by}
        for row in self.rows:
            row.name = self._name(row)
        self.references = [row for row in self.rows if self._is_reference(row)]

    def cells(self) -> Iterator[TableCell]:
        """Yield every result, by column, then by condition, then by row."""
        for column in self.columns:
            rows = [row for row in self.rows if column in row.ranked]
            for condition in self.judge.measured(column.dataset, self.measure):
                results = {
                    row: self.judge.under(row.ranked[column], condition, self.measure)
                    for row in rows
                }
                for row, ranked in results.items():
                    yield TableCell(row, column, ranked, *self._test(row, results))

    def leads(self, dataset: str, problem: ProblemAxes) -> tuple[str, dict[str, Lead]] | None:
        """Return the best reference's name, and its lead over each row that is tested against it.

        They are the tests of the table, in one problem and under the condition that judges it.
        """
        for column in self.columns:
            if column.dataset == dataset and set(column.problem) <= set(problem.items()):
                results = {
                    row: row.ranked[column]
                    for row in self.rows
                    if column in row.ranked
                    and all(row.own.get(axis, value) == value for axis, value in problem.items())
                }
                if ours := next((row for row in self.references if row in results), None):
                    tests = {row.name: self._test(row, results) for row in results}
                    own = {name: test for name, (by, test) in tests.items() if by is ours and test}
                    return ours.name, {name: test.reversed() for name, test in own.items()}
        return None

    def frame(self) -> pd.DataFrame:
        """Return what `Results.compare` gives."""
        axes = self.by or [*dict.fromkeys(axis for row in self.rows for axis in _unusual(row))]
        problems = dict.fromkeys(axis for column in self.columns for axis, _ in column.problem)
        found = []
        for row, column, ranked, against, tested in self.cells():
            found.append(
                {
                    "dataset": column.dataset,
                    **{axis: dict(column.problem).get(axis) for axis in problems},
                    "condition": ranked.condition,
                    **{axis: row.own.get(axis) for axis in axes},
                    "mean": ranked.value,
                    "sd": ranked.sd,
                    "p": tested.p if tested else np.nan,
                    "lead": tested.value if tested else np.nan,
                    "outcome": tested.outcome if tested else None,
                    "method": row.name,
                    "against": against.name if against else None,
                    "tuned": ", ".join(ranked.tuned),
                    "seeds": len(ranked.values),
                    "fair": ranked.fair,
                    "declined": ", ".join(ranked.declined),
                    "trial": ranked.trial,
                }
            )
        return pd.DataFrame(found)

    def _problems(self) -> Iterator[tuple[ProblemColumn, ProblemAxes]]:
        """Yield each problem that took the measure, with the column that it belongs to."""
        for dataset in self.judge.launch.datasets:
            if not self.judge.measured(dataset, self.measure):
                continue
            problems, hidden = self.judge.problems(dataset), set(self.by)
            if all(problem[DAMAGE] == names.CLEAN for problem in problems):
                hidden.add(DAMAGE)
            for problem in problems:
                shown = tuple((axis, problem[axis]) for axis in problem if axis not in hidden)
                yield ProblemColumn(dataset, shown), problem

    def _find_rows(self) -> list[Row]:
        rows: dict[Hashable, Row] = {}
        places: dict[Row, list[int]] = {}
        for column, problem in self._problems():
            tuning = self.judge.tuning_measure(column.dataset, self.measure)
            contest = self.judge.contest(column.dataset, measure=tuning, problem=problem)
            held = {axis: problem[axis] for axis in self.by if axis in problem}
            ranking = contest.rows(self._key if self.by else variant)
            for place, (key, ranked) in enumerate(ranking.items()):
                row = rows.setdefault((key, *held.items()), Row(self._own(ranked) | held))
                row.ranked[column] = ranked
                places.setdefault(row, []).append(place)
        for row in rows.values():
            shared = shared_axes(row.settings)
            row.fixed = row.own | {a: v for a, v in shared.items() if a not in names.PROBLEM_AXES}
            if not self.by:
                row.own = row.fixed
        return sorted(rows.values(), key=lambda row: (row.first.control, fmean(places[row])))

    def _own(self, setting: Setting) -> dict[str, Any]:
        """Return a setting's values of `by`. Controls are never pooled with the other methods."""
        axes = {**setting.axes, DISTANCE: setting.distance}
        own: dict[str, Any] = {}
        if not setting.reads_fit:
            own[_ALGORITHM] = setting.distance
        elif setting.control:
            own[_ALGORITHM] = axes[_ALGORITHM]
            own |= {"loss": "masked"} if axes.get("loss") == "masked" else {}
        wanted = (axis for axis in self.by if axis in axes and axis not in names.PROBLEM_AXES)
        return own | {axis: axes[axis] for axis in wanted}

    def _key(self, setting: Setting) -> Hashable:
        return frozenset(self._own(setting).items())

    def _name(self, row: Row) -> str:
        if self.by:
            # A row may have none of these axes, such as plain NMF beside a penalty's variants.
            shown = row.own or {axis: v for axis, v in row.fixed.items() if axis == _ALGORITHM}
            return self._spell(row, shown) or f"no {' or '.join(self.by)}"
        shown = {axis: value for axis, value in _unusual(row).items() if axis not in self.common}
        shown = {axis: value for axis, value in shown.items() if value != UNKNOWN_RANGE}
        unset = dict.fromkeys(axis for ranked in row.ranked.values() for axis in ranked.unset)
        remarks = [f"no {axis}" for axis in unset] + ["searched"] * bool(row.first.searched)
        return ", ".join([self._spell(row, shown), *remarks])

    def _spell(self, row: Row, shown: Mapping[str, Any]) -> str:
        """Name a row by some axes, with the user's short names in place of what they stand for."""
        words = {axis: word(axis, value) for axis, value in shown.items()}
        if not row.first.reads_fit:  # Its distance already stands in the algorithm's place.
            words.pop(DISTANCE, None)
        renamed: set[str] = set()
        for text in sorted(self.short_names, key=lambda text: -len(text.split())):
            axes = self._matched(text, row.fixed)
            visible = [axis for axis in words if axis in axes]
            if visible and renamed.isdisjoint(axes):
                words = {axis: each for axis, each in words.items() if axis not in visible[1:]}
                words[visible[0]] = self.short_names[text]
                renamed |= axes
        distance = words.pop(DISTANCE, "")
        return " with ".join(filter(None, [" ".join(words.values()), distance]))

    def _matched(self, text: str, axes: Mapping[str, Any]) -> set[str]:
        """Return the axes that words such as `nmf lam=0.1` name, or none unless all words fit."""
        found = set()
        for given in (each for each in text.split() if each != "with"):
            axis, _, value = given.rpartition("=")
            # A bare word is an algorithm or a distance if it can be, as `robust` is also a loss.
            possible = (
                [axis] if axis else [_ALGORITHM, DISTANCE] if value in self._methods else axes
            )
            fitting = {each for each in possible if each in axes and _spells(value, axes[each])}
            if not fitting:
                return set()
            found |= fitting
        return found

    def _is_reference(self, row: Row) -> bool:
        if not self.against:
            return True
        meant = [text for text, short in self.short_names.items() if short == self.against]
        texts = [self.against, *meant]
        return row.name == self.against or any(self._matched(text, row.fixed) for text in texts)

    def _test(self, row: Row, results: Mapping[Row, Ranked]) -> tuple[Row | None, Lead | None]:
        """Test a row against the best of the references that are most like it."""
        rivals = [each for each in self.references if each in results]
        for axis in [*names.PROBLEM_AXES, *[DISTANCE] * bool(self.against)]:
            alike = [each for each in rivals if each.own.get(axis) == row.own.get(axis)]
            rivals = alike or rivals
        if not rivals or rivals[0] is row:
            return None, None
        found = lead(results[row], results[rivals[0]])
        choices = sum(
            each is not row and each.first.control == rivals[0].first.control for each in rivals
        )
        return rivals[0], one_of_many(found, choices)


def word(axis: str, value: object) -> str:
    """Spell one axis of a row's name."""
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text if axis in (_ALGORITHM, DISTANCE) else f"{axis}={text}"


def _spells(text: str, value: object) -> bool:
    if isinstance(value, bool):
        return text.lower() == str(value).lower()
    with suppress(ValueError):
        if isinstance(value, int | float):
            return float(text) == value
    return text == str(value)


def _unusual(row: Row) -> dict[str, Any]:
    """Return a row's fixed axes, without the values that go without saying."""
    algorithm = row.fixed.get(_ALGORITHM)
    return {a: value for a, value in row.fixed.items() if value != names.usual(a, algorithm)}


def _never_varied(rows: Collection[Row]) -> dict[str, Any]:
    """Return the axes that have one value wherever they apply, and so tell no rows apart."""
    fixed = {row: _unusual(row) for row in rows}
    common = {}
    for axis in dict.fromkeys(axis for own in fixed.values() for axis in own if axis != _ALGORITHM):
        algorithms = {own.get(_ALGORITHM) for own in fixed.values() if axis in own}
        concerned = [
            row
            for row, own in fixed.items()
            if own.get(_ALGORITHM) in algorithms or axis in row.first.axes
        ]
        if axis == DISTANCE:
            concerned = [row for row in concerned if row.first.reads_fit]
        values = {fixed[row].get(axis) for row in concerned}
        if len(values) == 1 and None not in values:
            common[axis] = values.pop()
    return common
