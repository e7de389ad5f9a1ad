"""Read tables whose rows are the data: each row holds an image file, or a vector of numbers."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tasks.data import arrays, tables
from tasks.data.assembly import assemble_files
from tasks.data.dataset import Dataset
from tasks.data.description import Source
from tasks.data.inventory import MOST_SETS, DataColumn, Inventory
from tasks.data.listing import ImageFile
from tasks.data.selection import select
from tasks.data.split_words import may_split
from tasks.data.tables import NUMBER, DataTable
from tasks.data.wording import several
from tasks.errors import InputError

_MEANT_AS_NUMBERS = re.compile(rf"{NUMBER.pattern}|-?\d[-\d.,\s]*\d|\[.*", re.DOTALL)
_ROW_NAMES = re.compile(r"^$|^unnamed|\b(id|index)\b", re.IGNORECASE)
_NEARLY_ALL = 0.9  # A column of row numbers may have a few gaps.


def read_tables(files: Sequence[ImageFile], source: Source) -> Dataset:
    """Read one table, or several with the same columns."""
    parts = [tables.read(file, source) for file in files]
    tables.check_stated_headings(parts, source)
    table = _joined(parts)
    if left := [part.name for part in parts if part.title not in source.exclude]:
        table = table._replace(name=several(left, 3))
    if "label" not in table.roles and source.test_share != 0:
        raise InputError(table.lacks("label"))
    names = [name for part in parts for name in row_names(part)]
    titles = DataColumn(
        "the tables' names", [part.title for part in parts for _ in part.frame.index]
    )
    columns = table.stated_columns() | {"table": titles}
    inventory = Inventory(names, columns, table_files={part.title: part.name for part in parts})
    if table.holds_images:
        chosen = select(replace(inventory, others=table.few_valued(table.unused)), source)
        chosen.remarks.append(f"images from the column {table.roles['file']}")
        return assemble_files(embedded_images(table, names), chosen, source)

    if lists_files(table) and not source.stored_size:
        raise InputError(
            f"{table.name} lists files; give the folder that holds them and it, or to study its "
            f"own numbers, add columns: {{ignore: {table.roles['file']}}}"
        )
    features, unused = feature_columns(table)
    chosen = select(replace(inventory, others=table.few_valued(unused)), source)
    if passed := [heading for heading in unused if heading]:
        chosen.remarks.append(f"columns that are no features: {several(passed, 9)}")
    chosen.remarks.append(f"columns that are read: {several(list(features), 9)}")
    rows = np.column_stack(list(features.values()))
    headings = [heading for heading, values in features.items() for _ in range(values[0].size)]
    source = replace(source, stored_size=source.stored_size or (rows.shape[1], 1))
    return arrays.collect([rows], chosen, "C", source, headings)


def row_names(table: DataTable) -> list[str]:
    """Name each row as in faces.csv[0]."""
    return [f"{table.name}[{row}]" for row in range(len(table.frame))]


def lists_files(table: DataTable) -> bool:
    """Return whether a column holds the names of files, with their endings."""
    cells = table.frame.get(table.roles.get("file"), ())
    return any(re.search(r"\.[a-zA-Z]", str(cell)) for cell in cells)


def embedded_images(table: DataTable, names: Sequence[str]) -> list[ImageFile]:
    """Return the image files that a table holds. An empty cell gives an empty file."""
    cells = (cell if isinstance(cell, bytes) else b"" for cell in table.frame[table.roles["file"]])
    return [
        ImageFile(name, partial(io.BytesIO, data), len(data))
        for name, data in zip(names, cells, strict=True)
    ]


def feature_columns(table: DataTable) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the columns of numbers by heading, and the headings of text, ids and row numbers."""
    features, others = dict[str, np.ndarray](), []
    with_roles = [heading for role, heading in table.roles.items() if role != "file"]
    for key, cells in table.frame.drop(columns=with_roles).items():
        heading = str(key)
        names_rows = bool(_ROW_NAMES.search(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", heading)))
        values = numbers_in(cells, lenient=names_rows)
        if values is None or _is_bookkeeping(values, heading, names_rows):
            others.append(heading)
        elif features.setdefault(heading, values) is not values:
            raise InputError(f"{table.name} has two columns headed {heading}; rename one")
    if not features:
        raise InputError(f"{table.name} has no columns of numbers, and there are no images with it")
    return features, others


def numbers_in(cells: pd.Series, lenient: bool = False) -> np.ndarray | None:
    """Return a column as numbers, or None if it is text. A column of lists gives a matrix.

    A mixture of numbers and other cells is refused, unless the reading is `lenient`.
    """
    try:
        values = np.array(list(cells), float)
    except (ValueError, TypeError):
        values = np.array(np.nan)
    if values.size and np.isfinite(values).all():
        return values.reshape(len(values), -1)
    if lenient or not any(_MEANT_AS_NUMBERS.fullmatch(str(cell)) for cell in cells):
        return None
    wrong = cells[[not NUMBER.fullmatch(str(cell)) for cell in cells]]
    raise InputError(
        f"{wrong.index[0]}: {cells.name} must be a number such as 1234.5, "
        f"and not {wrong.iloc[0]!r:.40}"
    )


def _joined(parts: Sequence[DataTable]) -> DataTable:
    main = max(parts, key=lambda part: ("label" in part.roles, part.frame.shape[::-1]))
    if odd := [part.name for part in parts if {*part.frame.columns} != {*main.frame.columns}]:
        raise InputError(
            f"{main.name} and {several(odd)} have other columns; "
            f"to read the first alone, add exclude: {odd[:9]}"
        )
    frame = pd.concat(part.frame for part in parts)
    return main._replace(frame=frame)


def _is_bookkeeping(values: np.ndarray, heading: str, names_rows: bool) -> bool:
    """Return whether a column of numbers holds ids, row numbers or the numbers of folds."""
    if (values % 1).any():
        return False
    if names_rows or (may_split(heading) and len(np.unique(values)) <= MOST_SETS):
        return True
    if values.shape[1] > 1 or len(values) < 2:
        return False
    # Row numbers rise from row to row. If the rows were shuffled, they are still evenly spaced.
    rises, gaps = np.diff(values[:, 0]) > 0, np.diff(np.sort(values[:, 0]))
    even = (gaps > 0) & (gaps == np.median(gaps))
    return bool(max(rises.sum(), even.sum()) > _NEARLY_ALL * len(values))
