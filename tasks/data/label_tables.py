"""Read the tables that lie among image files, and list those files with their labels."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tasks.data import tables
from tasks.data.description import Source
from tasks.data.inventory import DataColumn
from tasks.data.labels import as_label
from tasks.data.listing import ImageFile
from tasks.data.split_words import is_divided, split_of
from tasks.data.wording import several
from tasks.errors import InputError

# Hugging Face's convention. If there is such a table, no other is read.
_METADATA = re.compile(r"(^|/)metadata\.\w+$", re.IGNORECASE)
_ROLES = "label", "split", "group"


@dataclass
class Listed:
    """What the tables say about the images.

    Attributes
    ----------
    rows
        By an image's path, in the tables' order: its cells, by their column's role or heading.
    titles
        By an image's path: the titles of the tables that list it.
    origins
        By a column's role or heading: that heading, and the tables that have the column.
    used
        The paths of the tables that list images, each with its title.
    problems
        Why a table gave no labels.
    """

    rows: dict[str, dict[str, str]] = field(default_factory=dict)
    titles: dict[str, set[str]] = field(default_factory=dict)
    origins: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def columns(self, paths: Sequence[str]) -> tuple[dict[str, DataColumn], list[DataColumn]]:
        """Return for these images the columns that have a role, by role, and the other columns."""
        others = {}
        for key, (heading, files) in self.origins.items():
            cells = [self.rows.get(path, {}).get(key, "") for path in paths]
            others[key] = DataColumn(f"the column {heading} of {several(files, 3)}", cells, heading)
        by_role = {role: others.pop(role) for role in _ROLES if role in others}
        titles = ["+".join(sorted(self.titles.get(path, ()))) for path in paths]
        return by_role | {"table": DataColumn("the tables' names", titles)}, list(others.values())


def read_all(
    files: Sequence[ImageFile],
    images: Mapping[str, bool],
    source: Source,
    is_kept: Callable[[str], bool],
) -> Listed:
    """Read what these tables say about the images.

    Parameters
    ----------
    images
        By the path of each image, whether `exclude` leaves it.
    is_kept
        The same for any other path. A row must name an image, unless it is excluded.
    """
    listed, read = Listed(), []
    standard = [file for file in files if _METADATA.search(file.name)]
    file_names = {posixpath.basename(path).lower() for path in images if images[path]}
    for file in standard or files:
        try:
            read.append(tables.read(file, source, images=file_names))
        except InputError as error:
            if standard or source.columns:
                raise
            listed.problems.append(str(error))
    tables.check_stated_headings(read, source)

    for table in read:
        stated, others = table.stated_columns(), table.few_valued(table.unused)
        has_groupings = any(1 < len(set(one.cells)) < len(one.cells) / 2 for one in others)
        if "file" in table.roles and (stated or has_groupings):
            columns = stated | {f"column {column.heading}": column for column in others}
            _add_rows(listed, table, columns, images, is_kept)
            if listed.used[table.name] not in source.exclude:
                for key, column in columns.items():
                    listed.origins.setdefault(key, (column.heading, []))[1].append(table.name)
        splits = [column.heading for column in others if is_divided(column.cells)]
        if missing := [role for role in ("file", "label") if role not in table.roles]:
            listed.problems.append(table.lacks(missing[0]))
        elif not any(stated["label"].cells):
            listed.problems.append(f"{table.name} has no labels below its header")
        elif unused := [heading for heading in table.unused if heading and heading not in splits]:
            listed.remarks.append(f"other columns of {table.name}: {several(unused, 9)}")
    if "label" in listed.origins and not (standard or source.columns or source.label):
        _check_agreement(listed)
    return listed


def _add_rows(
    listed: Listed,
    table: tables.DataTable,
    columns: dict[str, DataColumn],
    images: Mapping[str, bool],
    is_kept: Callable[[str], bool],
) -> None:
    folder = table.name.removesuffix(posixpath.basename(table.name))
    find = _finder([path.removeprefix(folder) for path in images if path.startswith(folder)])
    title = listed.used[table.name] = posixpath.basename(table.title)
    for row, (where, typed) in enumerate(table.frame[table.roles["file"]].map(as_label).items()):
        spelled = posixpath.normpath(typed.replace("\\", "/"))
        found = [folder + path for path in find(spelled)]
        if not (images[found[0]] if len(found) == 1 else is_kept(folder + spelled)):
            continue
        if len(found) != 1:
            problem = f"could be {found[0]} or {found[1]}" if found else "is not among the images"
            raise InputError(f"{where}: {typed!r} {problem}; correct the table")
        cells = listed.rows.setdefault(found[0], {})
        for key, column in columns.items():
            cell = column.cells[row]
            if cell and cells.setdefault(key, cell) != cell and key in _ROLES:
                raise InputError(
                    f"{where} gives {found[0]} a second {key}, {cell!r}; correct the table, "
                    f"or leave it out with exclude: {[table.name]}"
                )
        # An image may be listed twice, as in labels.csv and test.csv.
        listed.titles.setdefault(found[0], set()).add(title)


def _finder(names: Sequence[str]) -> Callable[[str], list[str]]:
    """Return a function that finds the names that a path in a table may mean.

    The path may differ in case, have more or fewer folders at its start, and lack its ending.
    """

    def tails(path: str) -> list[str]:
        return [path[slash.end() :] for slash in re.finditer("/", path)]

    exact, by_whole, by_tail = set(names), defaultdict(list), defaultdict(list)
    for name in names:
        for spelling in {name.lower(), posixpath.splitext(name.lower())[0]}:
            by_whole[spelling].append(name)
            for tail in tails(spelling):
                by_tail[tail].append(name)

    def find(path: str) -> list[str]:
        if path in exact:
            return [path]
        shorter = (by_whole[tail] for tail in tails(path.lower()) if tail in by_whole)
        return by_whole.get(path.lower()) or by_tail.get(path.lower()) or next(shorter, [])

    return find


def _check_agreement(listed: Listed) -> None:
    """Refuse labels that overrule class folders, as the table could be a list of predictions."""
    labels_in = defaultdict[str, set[str]](set)
    for path, cells in listed.rows.items():
        folder = posixpath.basename(posixpath.dirname(path))
        if "label" in cells and not split_of(folder)[0]:
            labels_in[folder].add(cells["label"])
    if len(labels_in) > 1 and any(len(labels) > 1 for labels in labels_in.values()):
        heading, files = listed.origins["label"]
        raise InputError(
            "a table and the folders give other classes; take the table's with "
            f"columns: {{label: {heading}}}, or the folders' with exclude: {files}"
        )
