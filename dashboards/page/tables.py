"""A table of the report, and CSV files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from string import Formatter
from typing import NamedTuple

import numpy as np
import pandas as pd

from dashboards.escaping import spreadsheet_cell
from tasks.system import replacing

MAX_ROWS = 400  # on the page and in LaTeX; the CSV file has them all
HEADER_WIDTH = 13  # characters, beyond which a header over numbers is wrapped
_MATRIX_WIDTH = 52  # characters of a matrix's values that fit across a sheet of paper


class Cell(NamedTuple):
    """A cell as it is shown, with the name of its column."""

    column: str
    text: str
    is_number: bool
    is_bold: bool


@dataclass(frozen=True)
class Table:
    """A table of the report.

    Attributes:
        name: The stem of its files.
        formats: Format specifications by column. Other fractions get three decimals.
        notes: What must stay with the numbers, by the dataset that it concerns.
        folded: Whether a screen hides it until it is asked for.
        labels: Makes it a matrix: so many columns name a row, and the rest are values. A wide
            matrix is shown in parts, each with the labels.
        bold: The places of the cells to stress, as (row, column).
        data: What the CSV file holds, if not `rows`.
        heading: A format such as "{dataset}, {condition}". The columns that it names are shown as
            a heading over each run of rows that agree in them.
    """

    name: str
    title: str
    caption: str
    rows: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False
    labels: int | None = None
    bold: Collection[tuple[int, int]] = ()
    data: pd.DataFrame | None = None
    heading: str = ""

    def headings(self) -> list[str]:
        """Return the heading that each row is under, or nothing for each."""
        shown = self.rows.head(MAX_ROWS)
        if not self.heading:
            return [""] * len(shown)
        return [self.heading.format_map(row) for row in shown.to_dict("records")]

    def parts(self) -> list[list[list[Cell]]]:
        """Return the cells that are shown, by part and row."""
        above = {name for _, name, _, _ in Formatter().parse(self.heading)}
        columns = [self._cells(place) for place, name in enumerate(self.rows) if name not in above]
        if self.labels is None:
            groups = [columns]
        else:
            labels, values = columns[: self.labels], columns[self.labels :]
            texts = (
                text for cells in values for cell in cells for text in (cell.text, cell.column)
            )
            fitting = _MATRIX_WIDTH // min(max(map(len, texts)), HEADER_WIDTH)
            shares = np.array_split(range(len(values)), ceil(len(values) / fitting))
            groups = [labels + [values[place] for place in share] for share in shares]
        return [[list(row) for row in zip(*group, strict=True)] for group in groups]

    def footnotes(self) -> list[str]:
        """Return the lines that go under the table."""
        lines = [f"{dataset}: {note}" for dataset, note in self.notes.items()]
        if len(self.rows) > MAX_ROWS:
            lines.append(f"The first {MAX_ROWS} of {len(self.rows)} rows; the CSV file has all.")
        return lines

    def csv(self) -> str:
        """Return every row, with the notes in a column."""
        rows = self.rows if self.data is None else self.data
        if self.notes and "dataset" in rows:
            rows = rows.assign(note=rows["dataset"].map(self.notes))
        elif self.notes:
            rows = rows.assign(
                note=" ".join(f"{name}: {text}" for name, text in self.notes.items())
            )
        return _csv(rows)

    def _cells(self, place: int) -> list[Cell]:
        name, values = str(self.rows.columns[place]), self.rows.iloc[:MAX_ROWS, place]
        is_value = self.labels is not None and place >= self.labels
        is_number = is_value or pd.api.types.is_numeric_dtype(values)
        form, bold = self.formats.get(name, ".3f"), set(self.bold)
        return [
            Cell(name, _text(value, form), is_number, (row, place) in bold)
            for row, value in enumerate(values)
        ]


def number(value: float, form: str = ".3f") -> str:
    """Format a number with a real minus sign."""
    text = format(value, form)
    return "−" + text[1:] if text.startswith("-") else text


def _text(value: object, form: str) -> str:
    if pd.isna(value):
        return ""
    return number(value, form) if isinstance(value, float) else str(value)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` in UTF-8, with no cell that a spreadsheet would run as a formula."""
    write_text(_csv(table), path)


def write_text(text: str, path: Path) -> None:
    """Write UTF-8, with an escape for each byte of a file's name that was not text."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))


def _csv(table: pd.DataFrame) -> str:
    safe = table.rename(columns=_safe)
    for place, kind in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            safe.isetitem(place, np.array([_safe(cell) for cell in safe.iloc[:, place]], object))
    return safe.to_csv(index=False)


def _safe(value: object) -> object:
    return spreadsheet_cell(value) if isinstance(value, str) else value
