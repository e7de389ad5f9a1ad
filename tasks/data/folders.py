"""Read a folder or an archive of image files."""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

from tasks.data import array_files, limits, metadata
from tasks.data.archives import MAX_FILES
from tasks.data.collection import Collection
from tasks.data.decoding import Decoded, Stored, decode_dataset, measure
from tasks.data.description import Source
from tasks.data.listing import ImageFile, as_text, list_files, may_be_image
from tasks.data.naming import labels_by, matching, wrapper_of
from tasks.data.preparation import Size
from tasks.data.scale import Scale
from tasks.data.sides import assign, excluded, is_divided, side_of
from tasks.errors import InputError

_NEARLY_ALL = 0.9
_SAMPLE = 100


def read_folder(path: Path, source: Source) -> Collection:
    """Read every image, after all that the names and the headers can tell has been checked."""
    with list_files(path) as listing:
        files = [
            ImageFile(as_text(f.name), f.open, f.stored_bytes)
            for f in islice(listing, MAX_FILES + 1)
        ]
        if len(files) > MAX_FILES:
            raise InputError(f"it holds more than the limit of {MAX_FILES:,} files")
        idx = [file for file in files if array_files.IDX_NAME.search(file.name)]
        images = [f for f in files if not array_files.IDX_NAME.search(f.name) and may_be_image(f)]
        if idx and len(images) < len(idx):  # A picture or two may come with them.
            return array_files.read_idx(idx, source)
        if not images:
            _refuse_no_images(files)
        if source.stored_size or source.array_names:
            raise InputError("stored_size and arrays are for arrays, not image files; use size")
        tables = [file for file in files if metadata.NAME.search(file.name)]
        return _read_images(images, tables, source)


def _read_images(files: list[ImageFile], tables: list[ImageFile], source: Source) -> Collection:
    listed = [file.name for file in files]
    outer = wrapper_of(listed)
    gone, remarks = excluded([name.removeprefix(outer) for name in listed], source, outer)

    def is_excluded(name: str) -> bool:
        return bool(matching([name.removeprefix(outer)], source.exclude, outer)[0])

    files = list(compress(files, ~gone))
    tables = [table for table in tables if not is_excluded(table.name)]
    rows = metadata.read(tables, listed, is_excluded)
    wrapper = wrapper_of([file.name for file in files])
    names = [file.name.removeprefix(wrapper) for file in files]
    labelled = bool(source.label or rows.labels)
    listed_split = is_divided(rows.splits.values())
    parts = rows.of(files, "split") if listed_split else _top_folders(names, labelled)
    sides = assign(names, parts, replace(source, exclude=()), wrapper)
    files, names = list(compress(files, sides.used)), list(compress(names, sides.used))
    limits.check_count(len(files))

    if source.label:
        classes = labels_by(source.label, names, wrapper)
    elif rows.labels:
        classes = rows.of(files, "label")
    else:
        remarks += rows.remarks
        classes = _class_folders(names, wrapper, "".join(f" ({r})" for r in rows.remarks))
    decoded, scale = _decode(files, source.size or _likely_size(files), source)
    remarks += _unlike(names, [decoded.stored[index] for index in range(len(files))])
    return Collection(decoded.images, classes, names, sides, scale, remarks)


def _likely_size(files: Sequence[ImageFile]) -> Size:
    """Return the default size. Where a sample is all of one size, the other headers are spared."""
    with suppress(InputError):
        if len(sizes := set(measure(files[:: max(len(files) // _SAMPLE, 1)]))) == 1:
            return limits.default_size([*sizes])
    return limits.default_size(measure(files))


def _decode(files: Sequence[ImageFile], size: Size, source: Source) -> tuple[Decoded, Scale]:
    limits.check_size(len(files), size)
    decoded, scale = decode_dataset(files, size, source.scale)
    right = source.size or limits.default_size([one.size for one in decoded.stored.values()])
    return (decoded, scale) if right == size else _decode(files, right, source)


def _refuse_no_images(files: Sequence[ImageFile]) -> None:
    packed = (".npz", ".mat", ".zip", ".tar", ".tar.gz", ".tgz")
    inside = [file.name for file in files if file.name.lower().endswith(packed)]
    hint = f"; to read {inside[0]}, give that file's own path" if inside else ""
    raise InputError(f"there are no images in it{hint}")


def _top_folders(names: Sequence[str], labelled: bool) -> list[str] | None:
    """Return each image's top folder, if those give a split and are not classes like `eye test`."""
    tops = [name.partition("/")[0] if "/" in name else "" for name in names]
    sides = {top: side_of(top) for top in set(tops)}
    if is_divided(top for top, (_, rest) in sides.items() if not rest):
        return tops
    no_classes = labelled or all(name.count("/") > 1 for name in names)
    return tops if no_classes and all(s for s, _ in sides.values()) and is_divided(tops) else None


def _class_folders(names: Sequence[str], wrapper: str, hint: str) -> list[str]:
    """Return each image's first folder, below that of its side."""
    folders = [name.split("/")[:-1] for name in names]
    if _top_folders(names, labelled=False):
        # Archives often repeat a side's folder, as in train/train/ada.
        folders = [
            path[2:] if len(path) > 2 and path[0] == path[1] else path[1:] for path in folders
        ]
    if missed := [name for name, path in zip(names, folders, strict=True) if not path]:
        problem = f"{missed[0]} has no class"
        if wrapper and len(missed) == len(names):
            problem = f"recognition needs two classes, and {wrapper.split('/')[-2]!r} is alone"
        raise InputError(
            f"{problem}{hint}; put each image in a subfolder named for its class, add a "
            "metadata.csv, or say where a name has its class, as in label: 'obj(\\d+)'"
        )
    return [path[0] for path in folders]


def _unlike(names: Sequence[str], stored: Sequence[Stored]) -> list[str]:
    """Remark on the files whose name, size or depth is not that of nearly all."""
    plain = [posixpath.basename(name).lower().replace(".jpeg", ".jpg") for name in names]
    letters = [re.sub(r"[\W\d_]", "", name) for name in plain]
    endings = [posixpath.splitext(name)[1] for name in plain]
    odd = {
        "name": _odd_ones(names, letters) or _odd_ones(names, endings),
        "size": _odd_ones(names, [one.size for one in stored]),
        "depth": _odd_ones(names, [one.extent.kind for one in stored]),
    }
    return [f"unlike the rest in {trait}: {files}" for trait, files in odd.items() if files]


def _odd_ones(names: Sequence[str], traits: Sequence[Hashable]) -> str:
    (_, usual), *others = Counter(traits).most_common()
    if usual < _NEARLY_ALL * len(names):
        return ""
    told = [
        (f"{count:,} such as " if count > 1 else "") + names[traits.index(trait)]
        for trait, count in others[:3]
    ]
    untold = sum(count for _, count in others[3:])
    return "; ".join([*told, f"and {untold:,} more"] if untold else told)
