"""Fill in the page. It holds its pictures and downloads, so that it can be mailed alone."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
from PIL import Image

from dashboards.drawing.figures import DPI, Figure
from dashboards.page.outline import Chapter
from dashboards.page.tables import Cell, Table

_TYPES = {".png": "image/png", ".pdf": "application/pdf", ".csv": "text/csv", ".tex": "text/plain"}
_PHONE_CHARACTERS = 38  # of a table's columns and the gaps between them
_MANY_COLUMNS = 8
_FEW_ROWS = 16
_BRIEF, _LONG = 10, 18  # characters: brief text never breaks, and long text breaks anywhere


def html(chapters: Sequence[Chapter], folder: Path) -> str:
    """Return the page, given the `folder` in which the figures and tables have been saved."""

    def embedded(name: str) -> str:
        content = base64.b64encode((folder / name).read_bytes()).decode()
        return f"data:{_TYPES[Path(name).suffix]};base64,{content}"

    def inches(name: str) -> float:
        with Image.open(folder / name) as picture:
            return round(picture.width / DPI, 2)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["figure"] = lambda item: isinstance(item, Figure)
    template = environment.get_template("report.html.jinja")
    helpers = {"table_classes": _table_classes, "cell_class": _cell_class}
    return template.render(chapters=chapters, embedded=embedded, inches=inches, **helpers)


def _table_classes(table: Table, rows: list[list[Cell]]) -> str:
    """Say whether a part is too wide for a phone, needs small type, and suits one sheet."""
    width = sum(max(map(_narrowest, cells)) + 2 for cells in zip(*rows, strict=True))
    classes = {
        "wide": width > _PHONE_CHARACTERS,
        "wider": len(rows[0]) > _MANY_COLUMNS,
        "short": len(rows) <= _FEW_ROWS,
        "matrix": table.labels is not None,
    }
    return " ".join(name for name, applies in classes.items() if applies)


def _cell_class(cell: Cell) -> str:
    if cell.is_number:
        return "number"
    if cell.column == "verdict":
        return f"verdict {cell.text.split()[0]}"
    if len(cell.text) <= _BRIEF:
        return "brief"
    return "long" if len(cell.text) > _LONG else ""


def _narrowest(cell: Cell) -> int:
    """Return the characters that a cell and its header need across."""
    unbroken = cell.is_number or len(cell.text) <= _BRIEF
    words = [cell.text] if unbroken else cell.text.split()
    return max(map(len, [*words, *cell.column.split()]), default=0)
