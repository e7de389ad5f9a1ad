"""A table, and how it is saved as CSV and as LaTeX."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dashboards.escaping import latex, spreadsheet_cell

MAX_ROWS = 150  # on the page and in LaTeX; the CSV file has them all
_LINE_CHARACTERS = 100  # how much \footnotesize text a line of a journal's page holds
_NARROW = 12  # a column no longer than this is never wrapped


@dataclass(frozen=True)
class Table:
    """A table of the report.

    Attributes:
        name: The stem of its files.
        formats: Format specifications by column. Other fractions get three decimals.
        notes: What must stay with the numbers, by the dataset that it concerns.
        folded: Whether the page hides it until it is asked for.
    """

    name: str
    title: str
    caption: str
    rows: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False

    def cells(self) -> list[list[str]]:
        """Return the rows that are shown, as text."""
        shown = self.rows.head(MAX_ROWS)
        columns = [[self._text(name, value) for value in shown[name]] for name in shown.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def numeric(self) -> list[bool]:
        """Return, for each column, whether it holds numbers."""
        return [pd.api.types.is_numeric_dtype(kind) for kind in self.rows.dtypes]

    def footnotes(self) -> list[str]:
        """Return the lines that go under the table."""
        lines = [f"{dataset}: {note}" for dataset, note in self.notes.items()]
        if len(self.rows) > MAX_ROWS:
            lines.append(f"The first {MAX_ROWS} of {len(self.rows)} rows; the CSV file has all.")
        return lines

    def _text(self, column: str, value: object) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return format(value, self.formats.get(column, ".3f")).replace("-0", "−0", value < 0)
        return str(value)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` in UTF-8, with no cell that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_safe)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_safe, safe[name]), index=safe.index, dtype=object)
    safe.to_csv(path, index=False, errors="backslashreplace")


def _safe(value: object) -> object:
    return spreadsheet_cell(value) if isinstance(value, str) else value


def save(table: Table, folder: Path) -> None:
    """Write the table's CSV and LaTeX files into `folder`."""
    rows = table.rows
    if table.notes:
        every = " ".join(f"{dataset}: {note}" for dataset, note in table.notes.items())
        rows = rows.assign(note=rows["dataset"].map(table.notes) if "dataset" in rows else every)
    write_csv(rows, folder / f"{table.name}.csv")
    (folder / f"{table.name}.tex").write_text(_tabular(table), encoding="utf-8")


def _tabular(table: Table) -> str:
    """Return a `tabular`, to be `\\input` into a float, with the caption's text under it."""
    header, cells = list(table.rows.columns), table.cells()
    lines = [
        r"{\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{{_column_types([header, *cells], table.numeric())}}}",
        r"\hline",
        _row(header),
        r"\hline",
        *map(_row, cells),
        r"\hline",
        r"\end{tabular}\par\smallskip",
        *(rf"\noindent {latex(text)}\par" for text in [table.caption, *table.footnotes()]),
        "}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    ragged = (rf"\raggedright {latex(c)}" if len(c) > _NARROW else latex(c) for c in cells)
    return " & ".join(ragged) + r" \tabularnewline"


def _column_types(rows: list[list[str]], numeric: list[bool]) -> str:
    """Wrap the long columns into the width that the short ones leave."""
    lengths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    spare = _LINE_CHARACTERS - sum(n if n <= _NARROW else 0 for n in lengths) - 2 * len(lengths)
    weights = sum(n**0.5 for n in lengths if n > _NARROW)
    types = []
    for length, is_number in zip(lengths, numeric, strict=True):
        if length <= _NARROW:
            types.append("r" if is_number else "l")
        else:
            width = min(length + 2, max(_NARROW, spare * length**0.5 / weights))
            types.append(rf"p{{{width / _LINE_CHARACTERS:.2f}\linewidth}}")
    return "".join(types)
