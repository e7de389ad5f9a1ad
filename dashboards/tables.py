"""A table of the report, as text, as CSV and as LaTeX that needs no package."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dashboards.escaping import latex, printed_length, spreadsheet_cell
from study.results.verdict import SMALLEST_P
from tasks.system import replacing

MAX_ROWS = 400  # on the page and in LaTeX; the CSV file has them all

_FORMATS = {"lead": "+.3f", "p": ".2g"}

# Widths are in digits of LaTeX's \footnotesize text.
_LINE = 108  # 6.5 inches hold 110
_PADDING = 1.5  # between two columns
_LABELS = 40  # what a matrix keeps for its labels, at most, before they are broken
_WORD = 13  # a longer word in a heading may be broken
_PAGE_LINES = 42
_START = r"{\footnotesize\raggedright\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.15}"
_END = r"\end{tabular}\par\smallskip"


class Column(NamedTuple):
    """A column as it is shown. `bold` has the rows to stress."""

    name: str
    texts: list[str]
    is_number: bool
    bold: Collection[int]


@dataclass(frozen=True)
class Table:
    """A table of the report.

    Attributes
    ----------
    name
        The stem of its files.
    notes
        What must stay with the numbers, by the dataset that it concerns.
    folded
        Whether a screen hides it until it is asked for.
    labels
        Makes it a matrix: so many columns name a row, and the rest are values.
    bold
        The places of the cells to stress, as (row, column).
    data
        What the CSV file holds, if not `rows`.
    heading
        The columns that are shown as a heading over each run of rows that agree in them.
    hidden
        The columns that only the CSV file has.
    remarks
        Lines that go under the caption.
    """

    name: str
    title: str
    caption: str
    rows: pd.DataFrame
    notes: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False
    labels: int | None = None
    bold: Collection[tuple[int, int]] = ()
    data: pd.DataFrame | None = None
    heading: Sequence[str] = ()
    hidden: Collection[str] = ()
    remarks: Sequence[str] = ()

    def headings(self) -> list[str]:
        """Return the heading that each row is under, or nothing for each."""
        places = [list(self.rows).index(name) for name in self.heading]
        return [", ".join(row) for row in self.rows.iloc[:MAX_ROWS, places].to_numpy()]

    def columns(self) -> list[Column]:
        """Return the columns that are shown."""
        found = []
        for place, (name, values) in enumerate(self.rows.head(MAX_ROWS).items()):
            is_value = self.labels is not None and place >= self.labels
            texts = [text(value, _FORMATS.get(str(name), ".3f")) for value in values]
            if name == "p" and not is_value:
                pairs = zip(values, texts, strict=True)
                texts = [f"< {SMALLEST_P}" if own and p < SMALLEST_P else own for p, own in pairs]
            if is_value or (any(texts) and name not in (*self.heading, *self.hidden)):
                is_number = is_value or pd.api.types.is_numeric_dtype(values)
                bold = {row for row, column in self.bold if column == place}
                found.append(Column(str(name), texts, is_number, bold))
        return found

    def parts(self) -> list[list[Column]]:
        """Return the columns in parts that fit across a sheet of paper.

        A wide matrix has each deviation on a line below its mean. If that is not enough, it is
        cut into parts, each with the labels.
        """
        columns = self.columns()
        if self.labels is None or not (count := self.rows.shape[1] - self.labels):
            return [columns] if columns else []
        labels, values = columns[:-count], columns[-count:]
        room = _LINE - min(_LABELS, _width(labels))
        stacked = [
            column._replace(texts=[text.replace(" ± ", "\n±") for text in column.texts])
            for column in values
        ]
        if _width(stacked) <= room < _width(values):
            return [labels + stacked]
        shares = np.array_split(range(count), min(count, ceil(_width(values) / room)))
        return [labels + [values[place] for place in share] for share in shares]

    def footnotes(self) -> list[str]:
        """Return the lines that go under the table."""
        lines = [*self.remarks, *(f"{dataset}: {note}" for dataset, note in self.notes.items())]
        if len(self.rows) > MAX_ROWS:
            lines.append(f"The first {MAX_ROWS} of {len(self.rows)} rows; the CSV file has all.")
        return lines

    def csv(self) -> bytes:
        """Return every row, with the notes in a column."""
        rows = (self.rows if self.data is None else self.data).copy()
        if self.notes and "dataset" in rows and rows["dataset"].isin(self.notes).any():
            rows["note"] = rows["dataset"].map(self.notes)
        elif self.notes and "note" not in rows:
            rows["note"] = " ".join(f"{name}: {note}" for name, note in self.notes.items())
        return csv(rows)

    def tex(self) -> bytes:
        """Return a `tabular` for each part and each page that it fills, and then the caption."""
        lines = [line for part in self.parts() for line in _tabulars(part, self.headings())]
        lines += [
            rf"\noindent {latex(line, _LINE / 3)}\par" for line in [self.caption, *self.footnotes()]
        ]
        return "\n".join([_START, *lines, "}\n"]).encode()


def text(value: object, form: str = ".3f") -> str:
    """Spell a value: nothing for a missing one, and a number with a real minus sign."""
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"−{-value:{form.lstrip('+')}}" if value < 0 else f"{value:{form}}"


def csv(table: pd.DataFrame) -> bytes:
    """Return UTF-8, with no cell that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_safe)
    for place, kind in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            safe.isetitem(place, np.array([_safe(cell) for cell in safe.iloc[:, place]], object))
    content = safe.to_csv(index=False)
    # Without a byte order mark, Excel reads the file in the system's old encoding.
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")


def write(content: bytes, path: Path) -> None:
    """Write a file, which appears whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def _safe(value: object) -> object:
    return spreadsheet_cell(value) if isinstance(value, str) else value


def _tabulars(columns: list[Column], headings: list[str]) -> list[str]:
    """Return the lines of a `tabular`, or of several if the rows fill more than a page."""
    is_stacked = any(column.is_number and "\n" in "".join(column.texts) for column in columns)
    tight = is_stacked and _width(columns) <= _LINE
    # With short headings on two lines as well, such a table needs no fixed widths.
    words = [column.name.split() for column in columns]
    tight = tight and all(len(own) <= 2 and max(map(printed_length, own)) <= _WORD for own in words)
    widths = [] if tight else _widths(columns)
    kinds = ["r" if column.is_number else "l" for column in columns]
    sides = [""] * len(columns)
    if widths:
        kinds = [rf"p{{{width / _LINE:.3f}\linewidth}}" for width in widths]
        sides = [r"\raggedleft " if column.is_number else r"\raggedright " for column in columns]
    widths = widths or [_LINE] * len(columns)

    def row(texts: list[str], place: int = -1) -> str:
        cells = []
        for column, text, width, side in zip(columns, texts, widths, sides, strict=True):
            cell = latex(text, width)
            cells.append(side + (rf"\textbf{{{cell}}}" if place in column.bold else cell))
        return " & ".join(cells) + r" \tabularnewline"

    def height(texts: list[str]) -> int:
        return max(ceil(1.1 * printed_length(t) / w) for t, w in zip(texts, widths, strict=True))

    names = [column.name for column in columns]
    header = map(row, _stacked_lines(columns, list(map(_heading, columns))) if tight else [names])
    start = [rf"\noindent\begin{{tabular}}{{{''.join(kinds)}}}", r"\hline", *header, r"\hline"]
    lines, used, above = [*start], 0, ""
    for place, heading in enumerate(headings):
        texts = [column.texts[place] for column in columns]
        if used and height(names) + used + height(texts) > _PAGE_LINES:
            lines += [r"\hline", _END, *start]
            used, above = 0, ""
        if heading != above:
            kind = "l" if printed_length(heading) < 0.8 * _LINE else r"p{0.9\linewidth}"
            cell = rf"\raggedright\textit{{{latex(heading, _LINE / 3)}}}"
            lines.append(rf"\multicolumn{{{len(columns)}}}{{{kind}}}{{{cell}}} \tabularnewline")
            used, above = used + ceil(printed_length(heading) / _LINE / 0.8), heading
        first, *deviations = _stacked_lines(columns, texts)
        lines += [row(first, place), *map(row, deviations)]
        used += height(first) + len(deviations)
    return [*lines, r"\hline", _END]


def _stacked_lines(columns: list[Column], texts: list[str]) -> list[list[str]]:
    """Return a row as one line, or as two where its deviations stand below their means."""
    cells = [
        text.split("\n") if column.is_number else [text]
        for column, text in zip(columns, texts, strict=True)
    ]
    return [list(line) for line in zip_longest(*cells, fillvalue="")]


def _heading(column: Column) -> str:
    return column.name.replace(" ", "\n")


def _longest_cell(column: Column) -> float:
    lines = "\n".join(column.texts).split("\n") if column.is_number else column.texts
    return max(map(printed_length, lines), default=0)


def _least_width(column: Column) -> float:
    """Return the width of a column whose heading is broken at its spaces."""
    word = max(map(printed_length, column.name.split()), default=1)
    return max(_longest_cell(column), min(word, _WORD))


def _width(columns: list[Column]) -> float:
    return sum(_least_width(column) + _PADDING for column in columns)


def _widths(columns: list[Column]) -> list[float]:
    """Share a line among the columns, if they don't fit as they are. The longest give way."""
    room = _LINE - _PADDING * len(columns)
    unbroken = sum(max(_longest_cell(column), printed_length(column.name)) for column in columns)
    if unbroken <= 0.9 * room:  # The widths are only estimates, so leave a margin.
        return []
    wanted = np.array([_least_width(column) + 0.5 for column in columns])
    limit = next(n for n in range(_LINE, 0, -1) if np.minimum(wanted, n).sum() <= room)
    return np.minimum(wanted, limit).tolist()
