"""A table, and how it is saved as CSV and as LaTeX."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from math import ceil
from pathlib import Path

import pandas as pd

from dashboards.escaping import latex, spreadsheet_cell

MAX_ROWS = 400  # on the page and in LaTeX; the CSV file has them all
_LINE_CHARACTERS = 100  # how much \footnotesize text a line of a journal's page holds
_PAGE_LINES = 48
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
    draft = path.with_name(f".{path.name}.part")  # A full disk must not cut the last one short.
    safe.to_csv(draft, index=False, errors="backslashreplace")
    draft.replace(path)


def _safe(value: object) -> object:
    return spreadsheet_cell(value) if isinstance(value, str) else value


def save(table: Table, folder: Path) -> None:
    """Write the table's CSV and LaTeX files into `folder`."""
    rows = table.rows
    if table.notes:
        every = " ".join(f"{dataset}: {note}" for dataset, note in table.notes.items())
        rows = rows.assign(note=rows["dataset"].map(table.notes) if "dataset" in rows else every)
    write_csv(rows, folder / f"{table.name}.csv")
    (folder / f"{table.name}.tex").write_text(_latex_table(table), encoding="utf-8")


def _latex_table(table: Table) -> str:
    """Return a `tabular` for each page that the rows fill, and the caption's text under them."""
    header, cells = list(table.rows.columns), table.cells()
    widths = _wrapped_widths([header, *cells])
    types = "".join(
        rf"p{{{width / _LINE_CHARACTERS:.2f}\linewidth}}" if width else "r" if is_number else "l"
        for width, is_number in zip(widths, table.numeric(), strict=True)
    )
    heights = (
        max(
            ceil(len(cell) / width) if width else 1 for cell, width in zip(row, widths, strict=True)
        )
        for row in cells
    )
    lines = [r"{\footnotesize\setlength{\tabcolsep}{3pt}"]
    ends = zip(accumulate(heights), cells, strict=True)
    for _, page in groupby(ends, key=lambda pair: pair[0] // _PAGE_LINES):
        lines += [rf"\noindent\begin{{tabular}}{{{types}}}", r"\hline", _row(header), r"\hline"]
        lines += [*(_row(row) for _, row in page), r"\hline", r"\end{tabular}\par\smallskip"]
    lines += [rf"\noindent {latex(text)}\par" for text in [table.caption, *table.footnotes()]]
    return "\n".join([*lines, "}\n"])


def _row(cells: list[str]) -> str:
    ragged = (rf"\raggedright {latex(c)}" if len(c) > _NARROW else latex(c) for c in cells)
    return " & ".join(ragged) + r" \tabularnewline"


def _wrapped_widths(rows: list[list[str]]) -> list[float]:
    """Share among the long columns the characters that the short ones leave. Those get 0."""
    lengths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    spare = _LINE_CHARACTERS - sum(n for n in lengths if n <= _NARROW) - 2 * len(lengths)
    weights = sum(n**0.5 for n in lengths if n > _NARROW)
    return [
        min(n + 2, max(_NARROW, spare * n**0.5 / weights)) if n > _NARROW else 0 for n in lengths
    ]
