"""A table as LaTeX that needs no package."""

from itertools import accumulate, groupby
from math import ceil

from dashboards.escaping import latex
from dashboards.page.tables import Cell, Table

_LINE_CHARACTERS = 88  # how much \footnotesize text a line of the article class holds
_PAGE_LINES = 48
_NARROW = 12  # a column of text no longer than this is never wrapped


def source(table: Table) -> str:
    """Return a `tabular` for each part and each page that it fills, and the caption under them."""
    lines = [r"{\footnotesize\setlength{\tabcolsep}{3pt}"]
    for rows in table.parts():
        lines += _tabulars(rows)
    lines += [rf"\noindent {latex(text)}\par" for text in [table.caption, *table.footnotes()]]
    return "\n".join([*lines, "}\n"])


def _tabulars(rows: list[list[Cell]]) -> list[str]:
    header = [cell._replace(text=cell.column, is_bold=False) for cell in rows[0]]
    widths = _wrapped_widths([header, *rows])
    types = "".join(map(_column_type, header, widths))
    heights = (
        max(ceil(len(c.text) / width) if width else 1 for c, width in zip(row, widths, strict=True))
        for row in rows
    )
    lines = []
    ends = zip(accumulate(heights), rows, strict=True)
    for _, page in groupby(ends, key=lambda pair: pair[0] // _PAGE_LINES):
        lines += [rf"\noindent\begin{{tabular}}{{{types}}}", r"\hline"]
        lines += [_row(header, widths), r"\hline", *(_row(row, widths) for _, row in page)]
        lines += [r"\hline", r"\end{tabular}\par\smallskip"]
    return lines


def _column_type(cell: Cell, width: float) -> str:
    if width:
        return rf"p{{{width / _LINE_CHARACTERS:.2f}\linewidth}}"
    return "r" if cell.is_number else "l"


def _row(cells: list[Cell], widths: list[float]) -> str:
    texts = []
    for cell, width in zip(cells, widths, strict=True):
        text = rf"\textbf{{{latex(cell.text)}}}" if cell.is_bold else latex(cell.text)
        texts.append(rf"\raggedright {text}" if width else text)
    return " & ".join(texts) + r" \tabularnewline"


def _wrapped_widths(rows: list[list[Cell]]) -> list[float]:
    """Share among the long columns the characters that the others leave. Those get 0."""
    lengths = [max(len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    long = [n > _NARROW and not c.is_number for n, c in zip(lengths, rows[0], strict=True)]
    columns = list(zip(lengths, long, strict=True))
    spare = _LINE_CHARACTERS - sum(n for n, wraps in columns if not wraps) - 1.5 * len(lengths)
    weights = sum(n**0.5 for n, wraps in columns if wraps)
    return [
        min(n + 2, max(_NARROW, spare * n**0.5 / weights)) if wraps else 0 for n, wraps in columns
    ]
