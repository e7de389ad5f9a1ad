"""Read a table of new rows, for a model to recognise."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tasks.data import row_tables, tables
from tasks.data.description import Source
from tasks.data.listing import ImageFile, as_text
from tasks.data.wording import several
from tasks.errors import InputError


def read_new_rows(
    path: Path, columns: Sequence[str], shape: tuple[int, ...]
) -> tuple[list[str], list[ImageFile] | np.ndarray]:
    """Return the names of a table's rows, and what they hold. The table needs no labels.

    Parameters
    ----------
    path
        A CSV, JSON Lines or Parquet file.
    columns
        `Dataset.columns` of the model's training data. These are taken by heading, in any order.
        If there are none, all columns of numbers are taken, as they would be for training.
    shape
        The height and width of the model's images, and any number of channels.

    Returns
    -------
    names : list of str
    rows : list of ImageFile, or ndarray
        The image files that the table holds, or its numbers as count by height by width.
    """
    table = tables.read(ImageFile.at(path, as_text(str(path))), Source(path.name), columns)
    names = row_tables.row_names(table)
    if not names:
        raise InputError(f"{path} has no rows below a header")
    if columns:
        values = [_column(table, heading) for heading in dict.fromkeys(columns)]
    elif table.holds_images:
        return names, row_tables.embedded_images(table, names)
    elif shape[0] > 1 and row_tables.lists_files(table):
        raise InputError(f"{path} lists files; give the folder that holds them")
    else:
        features, _ = row_tables.feature_columns(table)
        columns, values = list(features), list(features.values())
    rows = np.column_stack(values)
    if rows.shape[1] != shape[0] * shape[1]:
        raise InputError(
            f"the rows of {path} hold {rows.shape[1]:,} numbers ({several(columns, 3)}), "
            f"and the model takes {shape[0] * shape[1]:,}"
        )
    return names, rows.reshape(len(rows), *shape[:2])


def _column(table: tables.DataTable, heading: str) -> np.ndarray:
    if list(table.frame.columns).count(heading) != 1:
        raise InputError(f"{table.name} needs one column headed {heading}, as the model's data had")
    if (values := row_tables.numbers_in(table.frame[heading])) is None:
        raise InputError(f"the column {heading} of {table.name} must hold numbers")
    return values
