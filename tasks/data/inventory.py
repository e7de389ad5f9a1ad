"""What a reader found out about each image, before anything is decided."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

MOST_SETS = 10  # A column with more values than this is not taken for a split.


class DataColumn(NamedTuple):
    """One value for each image, such as a table's column or a level of folders.

    Attributes
    ----------
    origin
        Where the values were found, in words: "the column role of metadata.csv".
    cells
        The values as text, with "" where an image has none.
    heading
        The name of a table's column or of an array. Other kinds of column have none.
    """

    origin: str
    cells: Sequence[str]
    heading: str = ""

    def only(self, kept: np.ndarray) -> "DataColumn":
        """Return the column for the images that are `kept`."""
        return self._replace(cells=list(compress(self.cells, kept)))


@dataclass(frozen=True)
class Inventory:
    """The images that some data holds, in its own order, and what it says about each.

    Attributes
    ----------
    names
        Each image's path or row.
    columns
        By role, the columns whose meaning is known: "label", "split", "group", and "table" for
        the name of the table that lists an image.
    others
        Further columns, any of which may turn out to be a split.
    are_paths
        Whether the names are paths, whose folders may give the classes and the split.
    wrapper
        The folders that hold all the images, and were dropped from their names.
    excluded
        How many images the reader has left out already, because of `exclude`.
    table_files
        The file of each table, by its name in the column "table".
    unread_labels
        Why a table among the images gave no labels, in case they are missed later.
    """

    names: Sequence[str]
    columns: dict[str, DataColumn] = field(default_factory=dict)
    others: Sequence[DataColumn] = ()
    are_paths: bool = False
    wrapper: str = ""
    excluded: int = 0
    table_files: dict[str, str] = field(default_factory=dict)
    unread_labels: str = ""

    def only(self, kept: np.ndarray) -> "Inventory":
        """Return the inventory of the images that are `kept`."""
        return replace(
            self,
            names=list(compress(self.names, kept)),
            columns={role: column.only(kept) for role, column in self.columns.items()},
            others=[column.only(kept) for column in self.others],
        )
