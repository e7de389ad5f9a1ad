"""Read a folder or an archive: of image files and their tables, or of tables or IDX files alone."""

import posixpath
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from tasks.data import arrays
from tasks.data.assembly import assemble_files
from tasks.data.dataset import Dataset
from tasks.data.description import Source
from tasks.data.inventory import Inventory
from tasks.data.listing import TABLE_NAME, ImageFile, as_text, list_files, may_be_image, reading
from tasks.data.patterns import kept
from tasks.data.selection import select
from tasks.data.split_words import may_split
from tasks.data.wording import several
from tasks.errors import InputError

MAX_FILES = 500_000

_LISTS = re.compile(r"\.(txt|[ct]sv|json|mat|np[yz]|xlsx?)$", re.IGNORECASE)
_PACKED = (".npz", ".mat", ".zip", ".tar", ".tar.gz", ".tgz")
_ILLUSTRATIONS = 3  # So many pictures may come with data that is in other files.


def read_folder(path: Path, source: Source) -> Dataset:
    """Read every image, after checking all that can be told from the names alone."""
    with list_files(path, MAX_FILES) as listing:
        files = [replace(file, name=as_text(file.name)) for file in listing]
        images = [f for f in files if not arrays.IDX_NAME.search(f.name) and may_be_image(f)]
        others = sorted(set(files) - set(images), key=lambda file: file.name)
        if len(images) <= _ILLUSTRATIONS:
            left = list(compress(others, kept([file.name for file in others], source.exclude)))
            if idx := [file for file in left if arrays.IDX_NAME.search(file.name)]:
                return arrays.read_idx(idx, source)
            data = [file for file in left if TABLE_NAME.search(file.name)]
            if data and (not images or any(file.name.endswith(".parquet") for file in data)):
                from tasks.data.row_tables import read_tables  # It brings pandas, which is slow.

                return read_tables(data, source)
        if not images:
            inside = [file.name for file in files if file.name.lower().endswith(_PACKED)]
            hint = f"; to read {inside[0]}, give that file's own path" if inside else ""
            raise InputError(f"there are no images in it{hint}")
        return _read_images(images, others, source)


def _read_images(images: list[ImageFile], others: list[ImageFile], source: Source) -> Dataset:
    paths = [file.name for file in images]
    outer = _wrapper(paths)

    def are_kept(some_paths: Sequence[str]) -> list[bool]:
        names = [path.removeprefix(outer) for path in some_paths]
        return kept(names, source.exclude, outer).tolist()

    is_left = dict(zip(paths, are_kept(paths), strict=True))
    if not (images := [file for file in images if is_left[file.name]]):
        raise InputError("exclude leaves no images")
    others = list(compress(others, are_kept([file.name for file in others])))
    wrapper = _wrapper([file.name for file in images])
    inventory = Inventory([], are_paths=True, wrapper=wrapper, excluded=len(paths) - len(images))
    remarks = []
    if tables := [file for file in others if TABLE_NAME.search(file.name)]:
        from tasks.data import label_tables  # It brings pandas, which is slow to import.

        listed = label_tables.read_all(tables, is_left, source, lambda path: are_kept([path])[0])
        row_of = {path: row for row, path in enumerate(listed.rows)}
        images.sort(key=lambda file: row_of.get(file.name, len(row_of)))
        by_role, other_columns = listed.columns([file.name for file in images])
        inventory = replace(
            inventory,
            columns=by_role,
            others=other_columns,
            table_files={title: path for path, title in listed.used.items()},
            unread_labels=listed.problems[0] if listed.problems else "",
        )
        others = [file for file in others if file.name not in listed.used]
        remarks = [*listed.remarks, *listed.problems]
    inventory = replace(inventory, names=[file.name.removeprefix(wrapper) for file in images])

    chosen = select(inventory, source)
    if not (chosen.sets.tests or source.asks_for_a_draw):
        _check_no_list_is_missed(others, inventory.names)
    if others:
        chosen.remarks.append(f"passed over: {several([file.name for file in others])}")
    chosen.remarks.extend(remarks)
    return assemble_files(images, chosen, source)


def _wrapper(names: Sequence[str]) -> str:
    """Return the folders that hold all of the names, with the closing slash."""
    common = posixpath.commonprefix(list(names))
    return common[: common.rfind("/") + 1]


def _check_no_list_is_missed(unread: Sequence[ImageFile], names: Sequence[str]) -> None:
    """Ask about a file that is titled like a split, or that begins with the name of an image."""
    images = {posixpath.basename(name).encode() for name in names}
    for file in unread:
        if not _LISTS.search(file.name):
            continue
        with reading(file.name, "a file"), file.open() as stream:
            first_line = stream.readline(1000).removeprefix(BOM_UTF8)
        first_word = re.split(rb"[\s,;]", first_line)[0]
        lists_images = re.split(rb"[/\\]", first_word)[-1] in images
        if lists_images or may_split(posixpath.basename(file.name)):
            raise InputError(
                f"{file.name} could hold a split, in a form that is not read; give that split "
                "with train and tests, or draw one with test_share: 0.33"
            )
