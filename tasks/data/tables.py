"""Read a CSV, JSON Lines or Parquet table, and find what each of its columns is for."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from tasks.data.description import Source
from tasks.data.inventory import MOST_SETS, DataColumn
from tasks.data.labels import as_label
from tasks.data.listing import IMAGE_ENDING, MAX_TEXT_BYTES, ImageFile, as_text
from tasks.data.preparation import MAX_ARRAY_BYTES
from tasks.errors import InputError

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")

# The usual headings for each role, best first, in lower case and with nothing between their words.
_HEADINGS = {
    "file": "filename filepath file path imagepath imagename image img imageid id",
    "label": "label labels class classname category target",
    "split": "split",
}
_SEPARATORS = ",;\t|"
_BLANK = " \t\n\0\u00a0\u200b\u3000\ufeff"  # What can't be seen around a cell's text.
_HEADER_WITHIN = 20  # A title or notes may come before the header.
_LONGEST_KEY = 64  # Binary cells up to this length are hashes or ids, and not image files.


class DataTable(NamedTuple):
    """The rows of a user's table.

    Attributes
    ----------
    name
        The path of its file.
    frame
        Its cells. The index names each row by its file and line.
    roles
        The heading of the column that gives each of "file", "label", "split" and "group", if any.
    ignored
        Those of the config's ignored columns that it had, and that `frame` lacks.
    """

    name: str
    frame: pd.DataFrame
    roles: dict[str, str]
    ignored: list[str]

    @property
    def title(self) -> str:
        """Its name without the ending or a shard's number. This may give a split."""
        return re.sub(r"-\d+-of-\d+.*|((^|/)\d+)?\.\w+$", "", self.name)

    @property
    def unused(self) -> list[str]:
        """The headings of the columns that have no role."""
        return [heading for heading in self.frame.columns if heading not in self.roles.values()]

    @property
    def holds_images(self) -> bool:
        """Whether its cells hold image files themselves, as in Hugging Face's downloads."""
        return "file" in self.roles and _is_image(_first(self.frame[self.roles["file"]]))

    def stated_columns(self) -> dict[str, DataColumn]:
        """Return its label, split and group columns by role, as far as it has them."""
        roles = {role: heading for role, heading in self.roles.items() if role != "file"}
        return {role: self._column(self.frame[heading]) for role, heading in roles.items()}

    def few_valued(self, headings: Sequence[str]) -> list[DataColumn]:
        """Return those of these columns that have few enough values to be a split."""
        columns = (cells for _, cells in self.frame[list(headings)].items())
        scalars = (cells for cells in columns if not _is_image(_first(cells)))
        return [self._column(cells) for cells in scalars if len({*map(str, cells)}) <= MOST_SETS]

    def lacks(self, role: str) -> str:
        """Say that no column was found for a role."""
        return (
            f"{self.name} has no column headed {_HEADINGS[role].split()[0]}; "
            f"name it with columns: {{{role}: HEADING}}"
        )

    def _column(self, cells: pd.Series) -> DataColumn:
        texts = [" ".join(as_label(cell).split()) for cell in cells]
        return DataColumn(f"the column {cells.name} of {self.name}", texts, str(cells.name) or " ")


def read(
    file: ImageFile, source: Source, expected: Sequence[str] = (), images: Collection[str] = ()
) -> DataTable:
    """Read a table.

    Parameters
    ----------
    expected
        Headings that help to find the header of a CSV file.
    images
        If it lies among images, their file names, in lower case and without their folders.
    """
    ending = file.name.rpartition(".")[2].lower()
    limit = MAX_ARRAY_BYTES if ending == "parquet" else MAX_TEXT_BYTES
    if file.stored_bytes > limit:
        raise InputError(f"{file.name} is past the limit of {limit // 10**6:,} MB")

    def is_header(cells: list[str]) -> bool:
        has_expected = bool(expected) and set(expected) <= set(cells)
        return has_expected or bool(_roles_by_heading(cells, source))

    try:
        with file.open() as stream:
            data = stream.read()
        if ending == "parquet":
            frame = _parquet(data)
        else:
            frame = _json_lines(data) if ending == "jsonl" else _csv(data, is_header)
        ignored = [heading for heading in source.ignored_columns if heading in frame]
        frame = frame.drop(columns=ignored)
        roles = _roles(frame, source, images)
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text; save it as CSV UTF-8") from None
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    except Exception as error:  # Each archive and each reader has its own kind.
        raise InputError(f"{file.name} cannot be read as a table ({error})") from None
    frame = frame.rename(index=lambda line: f"{file.name}, line {line}")
    return DataTable(file.name, frame, roles, ignored)


def check_stated_headings(tables: Sequence[DataTable], source: Source) -> None:
    """Refuse a heading in the config's `columns` that none of the tables has."""
    roles = {role for table in tables for role in table.roles}
    ignored = {heading for table in tables for heading in table.ignored}
    missing = [heading for role, heading in source.columns if role not in roles]
    missing += [heading for heading in source.ignored_columns if heading not in ignored]
    if tables and missing:
        raise InputError(f"{tables[0].name} has no column headed {missing[0]}")


def _csv(data: bytes, is_header: Callable[[list[str]], bool]) -> pd.DataFrame:
    """Find the separator and the header: a row that `is_header`, or else the widest of words."""
    text = as_text(data.decode("utf-8-sig"))
    first_rows = [
        (separator, line, cells)
        for separator in _SEPARATORS
        for line, cells in islice(_rows(text, separator), _HEADER_WITHIN)
        if sum(map(bool, cells)) > 1
    ]
    found = next((row for row in first_rows if is_header(row[2])), None)
    widest = max(first_rows, key=lambda row: sum(map(bool, row[2])), default=None)
    if not found and widest and not any(NUMBER.fullmatch(c) or _names_image(c) for c in widest[2]):
        found = widest
    if not found:
        return pd.DataFrame()
    separator, header_line, header = found
    body = {
        line: cells
        for line, cells in _rows(text, separator)
        if line > header_line and any(cells) and cells != header
    }
    for line, cells in body.items():
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line} has more cells than the header; put quotes around a cell that "
                f"holds {separator!r}"
            )
    frame = pd.DataFrame(body.values(), list(body), dtype=object)
    return frame.reindex(columns=range(len(header))).set_axis(header, axis=1)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip(_BLANK) for cell in cells]


def _json_lines(data: bytes) -> pd.DataFrame:
    lines = enumerate(data.decode("utf-8-sig").split("\n"), 1)
    rows = {number: json.loads(line) for number, line in lines if line.strip()}
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object).rename(columns=str)


def _parquet(data: bytes) -> pd.DataFrame:
    from pyarrow import BufferReader, parquet, types

    table = parquet.ParquetFile(BufferReader(data)).read()
    frame = table.to_pandas(ignore_metadata=True).rename(index=lambda row: row + 1)
    for column in table.schema:
        if types.is_struct(column.type):
            frame[column.name] = frame[column.name].map(_file_in)
    # Hugging Face stores a class as a number, and the names of the classes here.
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for heading, feature in about.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and "names" in feature and heading in frame:
            frame[heading] = frame[heading].map(dict(enumerate(feature["names"])))
    return frame


def _file_in(record: Any) -> Any:
    """Return the file that a record holds, or else names, as in {"bytes": ..., "path": ...}."""
    fields = list(record.values()) if isinstance(record, dict) else []
    return [*filter(_is_image, fields), *filter(_names_image, fields), record][0]


def _first(cells: pd.Series) -> Any:
    return next(iter(cells.dropna()), None)


def _is_image(cell: Any) -> bool:
    is_netpbm = isinstance(cell, bytes) and re.match(rb"P[1-6]\s", cell)  # These can be tiny.
    return isinstance(cell, bytes) and bool(len(cell) > _LONGEST_KEY or is_netpbm)


def _names_image(cell: Any) -> bool:
    return isinstance(cell, str) and bool(IMAGE_ENDING.search(cell))


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _roles(frame: pd.DataFrame, source: Source, images: Collection[str]) -> dict[str, str]:
    """Find each role's column. The file's is known by what it holds, before its heading counts."""
    roles = _roles_by_heading(list(frame.columns), source)
    if "file" in dict(source.columns):
        return roles

    def holds_images(cells: pd.Series) -> bool:
        return _is_image(_first(cells))

    def names_images(cells: pd.Series) -> bool:
        """A column may name other pictures than ours, such as masks or originals on the web."""
        names = (re.split(r"[/\\]", as_label(cell).lower())[-1] for cell in cells)
        return _names_image(_first(cells)) and (not images or any(n in images for n in names))

    taken = [heading for role, heading in roles.items() if role != "file"]
    for gives_files in holds_images, names_images:
        if found := [str(h) for h, cells in frame.items() if h not in taken and gives_files(cells)]:
            best = found[0] if len(found) == 1 else _roles_by_heading(found, source).get("file")
            if best is None:
                raise InputError(
                    f"the columns {' and '.join(found)} could each give the images; "
                    "name one with columns: {file: HEADING}"
                )
            return roles | {"file": best}
    return roles


def _roles_by_heading(header: Sequence[str], source: Source) -> dict[str, str]:
    stated = {role: _plain(heading) for role, heading in source.columns}
    if source.group and source.group.casefold() in map(str.casefold, header):
        stated["group"] = _plain(source.group)
    plain, roles = [_plain(heading) for heading in header], {}
    for role, headings in (_HEADINGS | stated).items():
        free = (h for h in headings.split() if role in stated or h not in stated.values())
        if heading := next((h for h in free if h in plain), None):
            if plain.count(heading) > 1:
                raise InputError(f"it has two columns headed {heading}; rename one")
            roles[role] = header[plain.index(heading)]
    return roles
