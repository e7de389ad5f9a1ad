"""A table as LaTeX that needs no package."""

import textwrap
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from dashboards.escaping import latex
from dashboards.page.tables import HEADER_WIDTH, Cell, Table

_LINE_CHARACTERS = 100  # how much \footnotesize text a line of 6.5 inches holds
_PADDING = 1.5  # characters between columns
_UNWRAPPED_CHARACTERS = 85  # fewer, as such a line has no way to give
_PAGE_LINES = 46
_NARROW = 12  # text no longer than this is never wrapped
_START = r"{\footnotesize\raggedright\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.15}"
_END = r"\end{tabular}\par\smallskip"


class _Column(NamedTuple):
    """`width` is in characters."""

    width: float
    wraps: bool
    is_number: bool

    @property
    def specification(self) -> str:
        if self.wraps:
            return f"p{{{self.width / 2:.1f}em}}"
        return "r" if self.is_number else "l"

    def heading(self, text: str) -> str:
        if len(text) <= self.width:
            return self.cell(text)
        lines = r"\\".join(map(latex, textwrap.wrap(text, int(self.width))))
        return rf"\shortstack[{'r' if self.is_number else 'l'}]{{\strut {lines}}}"

    def cell(self, text: str, *, bold: bool = False) -> str:
        text = rf"\textbf{{{latex(text)}}}" if bold else latex(text)
        return rf"\raggedright {text}" if self.wraps else text


def source(table: Table) -> str:
    """Return a `tabular` for each part and each page that it fills, and the caption under them."""
    lines = [_START]
    for rows in table.parts():
        lines += _tabulars(rows, table.headings())
    lines += [rf"\noindent {latex(text)}\par" for text in [table.caption, *table.footnotes()]]
    return "\n".join([*lines, "}\n"])


def _tabulars(rows: list[list[Cell]], headings: list[str]) -> list[str]:
    columns = _columns(rows)
    start = rf"\noindent\begin{{tabular}}{{{''.join(each.specification for each in columns)}}}"
    paired = [list(zip(columns, row, strict=True)) for row in rows]
    header = _row([column.heading(cell.column) for column, cell in paired[0]])
    lines, used, above = [start, r"\hline", header, r"\hline"], 0, ""
    for row, heading in zip(paired, headings, strict=True):
        if used >= _PAGE_LINES:
            lines += [r"\hline", _END, start, r"\hline", header, r"\hline"]
            used, above = 0, ""
        if heading != above:
            spanning = _spanning(heading, len(columns))
            lines += [r"\hline", *spanning] if used else spanning
            used, above = used + len(spanning), heading
        lines.append(_row([column.cell(cell.text, bold=cell.is_bold) for column, cell in row]))
        used += max(ceil(len(cell.text) / column.width) for column, cell in row)
    return [*lines, r"\hline", _END]


def _spanning(heading: str, columns: int) -> list[str]:
    """Return the rows of a heading across all the columns."""
    return [
        _row([rf"\multicolumn{{{columns}}}{{l}}{{\textit{{{latex(line)}}}}}"])
        for line in textwrap.wrap(heading, _UNWRAPPED_CHARACTERS)
    ]


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \tabularnewline"


def _columns(rows: list[list[Cell]]) -> list[_Column]:
    """Wrap headings and text only if the table would otherwise be too wide."""
    by_column = list(zip(*rows, strict=True))
    widths = [max(len(cells[0].column), *(len(cell.text) for cell in cells)) for cells in by_column]
    if sum(widths) + _PADDING * len(widths) > _UNWRAPPED_CHARACTERS:
        return _fitted([_column(cells) for cells in by_column])
    return [_Column(w, False, cell.is_number) for w, cell in zip(widths, rows[0], strict=True)]


def _column(cells: Sequence[Cell]) -> _Column:
    """Make a column as wide as its longest cell, or as the longest word of its heading."""
    word = min(max(map(len, cells[0].column.split()), default=1), HEADER_WIDTH)
    longest, is_number = max(len(cell.text) for cell in cells), cells[0].is_number
    return _Column(max(longest, word), longest > _NARROW and not is_number, is_number)


def _fitted(columns: list[_Column]) -> list[_Column]:
    """Share among the columns that wrap the characters that the others leave."""
    spare = _LINE_CHARACTERS - sum(_PADDING + (0 if c.wraps else c.width) for c in columns)
    weights = sum(column.width**0.5 for column in columns if column.wraps)
    return [
        c._replace(width=min(c.width + 3, max(_NARROW, spare * c.width**0.5 / weights)))
        if c.wraps
        else c
        for c in columns
    ]
