"""Read the labels and the split that a metadata.csv gives to image files."""

import csv
import io
import posixpath
import re
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from tasks.data.listing import MAX_TEXT_BYTES, ImageFile, as_text
from tasks.data.naming import some
from tasks.data.sides import is_divided, side_of
from tasks.errors import InputError

NAME = re.compile(r"(^|/)metadata\.[ct]sv$", re.IGNORECASE)

# The headings of each column, best first, in lower case and with nothing between their words.
_HEADINGS = {
    "file": ("filename", "filepath", "file", "path", "imagepath", "imagename", "image"),
    "label": ("label", "labels", "class", "classname", "category", "target"),
    "split": ("split",),
}
_SEPARATORS = ",;\t|"
_BLANK = " \t\n\0\u00a0\u200b\u3000\ufeff"  # What can't be seen around a cell's text.
_HEADER_WITHIN = 20  # A title or notes may come first.


@dataclass(frozen=True)
class Rows:
    """Each listed file's label and split, where the tables have such a column."""

    labels: dict[str, str] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def of(self, files: Sequence[ImageFile], column: Literal["label", "split"]) -> list[str]:
        """Return a column for these files, each of which must have a value in it."""
        values = self.labels if column == "label" else self.splits
        if missed := [file.name for file in files if file.name not in values]:
            raise InputError(
                f"metadata.csv gives no {column} for {some(missed)}; "
                "fill it in, or leave such files out with exclude"
            )
        return [values[file.name] for file in files]


def read(
    tables: Sequence[ImageFile], names: Sequence[str], is_excluded: Callable[[str], bool]
) -> Rows:
    """Read every table. Each lists files among `names`, from its own folder."""
    rows, names = Rows(), sorted(names)
    for table in tables:
        try:
            _read_table(table, names, is_excluded, rows)
        except csv.Error as error:
            raise InputError(f"{table.name} is not a table ({error})") from None
    splits = set(rows.splits.values())
    if not is_divided(splits) and {side_of(split)[0] for split in splits} - {"train"}:
        raise InputError("no row of metadata.csv has the split train")
    spellings: dict[str, str] = {}
    for label in sorted(set(rows.labels.values())):
        # Short ones, such as the letters A and a, may well be two classes.
        if len(label) > 2 and (other := spellings.setdefault(label.casefold(), label)) != label:
            raise InputError(
                f"metadata.csv has the labels {other!r} and {label!r}; "
                "spell them alike, or further apart if they are two classes"
            )
    return rows


def _read_table(
    table: ImageFile, names: Sequence[str], is_excluded: Callable[[str], bool], rows: Rows
) -> None:
    lines, header = _open(table)
    columns = _columns(header)
    for needed in ("file", "label"):
        if needed not in columns:
            rows.remarks.append(f"{table.name} has no column headed {_HEADINGS[needed][0]}")
            break
    if "file" not in columns or len(columns) == 1:
        return
    folder = table.name.removesuffix(posixpath.basename(table.name))
    below = names[bisect_left(names, folder) : bisect_left(names, folder + chr(sys.maxunicode))]
    find = _finder([name.removeprefix(folder) for name in below])
    for number, cells in lines:
        if not any(cells) or cells == header:
            continue
        where = f"{table.name}, line {number}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; quote one with a separator")
        row = {key: cells[at] if at < len(cells) else "" for key, at in columns.items()}
        row["label"] = " ".join(row.get("label", "").split())
        path = posixpath.normpath(row["file"].replace("\\", "/"))
        if len(found := find(path)) != 1:
            if is_excluded(folder + path):
                continue
            problem = f"could be {found[0]} or {found[1]}" if found else "is not among the images"
            raise InputError(f"{where}: {row['file']!r} {problem}")
        if row.get("split") and not side_of(row["split"])[0]:
            raise InputError(f"{where}: the split must be train, val or test, not {row['split']!r}")
        for key, values in ("label", rows.labels), ("split", rows.splits):
            if row.get(key) and values.setdefault(folder + found[0], row[key]) != row[key]:
                raise InputError(f"{where} gives {found[0]} a second {key}, {row[key]!r}")
    if "label" in columns and not rows.labels:
        raise InputError(f"{table.name} has no labels below its header")


def _open(table: ImageFile) -> tuple[Iterator[tuple[int, list[str]]], list[str]]:
    """Return the numbered rows below the header, and the header: none, if no row names files."""
    if table.stored_bytes > MAX_TEXT_BYTES:
        raise InputError(f"{table.name} is past the limit of {MAX_TEXT_BYTES // 10**6} MB")
    try:
        with table.open() as stream:
            text = as_text(stream.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{table.name} is not UTF-8 text; save it as CSV UTF-8") from None
    except Exception as error:  # Each archive has its own.
        raise InputError(f"{table.name} cannot be read ({error})") from None
    for separator in _SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        lines = ((reader.line_num, [cell.strip(_BLANK) for cell in cells]) for cells in reader)
        for _, cells in islice(lines, _HEADER_WITHIN):
            if "file" in _columns(cells) and len(cells) > 1:
                return lines, cells
    return iter(()), []


def _columns(header: Sequence[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    present = {key: [h for h in headings if h in plain] for key, headings in _HEADINGS.items()}
    for [heading, *_] in filter(None, present.values()):
        if plain.count(heading) > 1:
            raise InputError(f"metadata.csv has two columns headed {heading}; rename one")
    return {key: plain.index(found[0]) for key, found in present.items() if found}


def _finder(names: Sequence[str]) -> Callable[[str], list[str]]:
    """Return a look-up of a path as typed: in any case, with more or fewer folders, no ending."""
    exact = set(names)
    whole, tails = defaultdict(list), defaultdict(list)
    for name in names:
        lower = name.lower()
        for spelling in {lower, posixpath.splitext(lower)[0]}:
            whole[spelling].append(name)
            for tail in _tails(spelling):
                tails[tail].append(name)

    def find(path: str) -> list[str]:
        if path in exact:
            return [path]
        lower = path.lower()
        shorter = (whole[tail] for tail in _tails(lower) if tail in whole)
        return whole.get(lower) or tails.get(lower) or next(shorter, [])

    return find


def _tails(path: str) -> list[str]:
    """Return the path without its first folder, without its first two, and so on."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts))]
