"""Read images and labels that come as arrays: in memory, or in .npz, .mat and IDX files."""

import gzip
import math
import posixpath
import re
import struct
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tasks.data.assembly import assemble
from tasks.data.dataset import Dataset
from tasks.data.decoding import as_stacks
from tasks.data.description import Source
from tasks.data.inventory import DataColumn, Inventory
from tasks.data.labels import as_label, columns_that_leak
from tasks.data.listing import ImageFile, as_text, reading
from tasks.data.preparation import (
    MAX_ARRAY_BYTES,
    Prepared,
    Size,
    as_stack,
    check_limits,
    default_size,
    prepare_all,
    scales_of,
    unmask,
)
from tasks.data.scale import WHITES, Extent, Scale, decide, extents
from tasks.data.selection import Chosen, select
from tasks.data.split_words import SPLIT_WORDS, is_divided, may_split
from tasks.data.wording import several
from tasks.errors import InputError

IDX_NAME = re.compile(r"[-._]idx\d[-._](ubyte|byte|short|int|float|double)(\.gz)?$", re.IGNORECASE)

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_MATLAB_TYPES = {"logical": "u1", "char": "u2", "sparse": "f8", "cell": "f8"}
_MATLAB_NUMBERS = re.compile(r"single|double|u?int\d+")
_SPLITS = {**SPLIT_WORDS, "tr": "train", "te": "test", "": ""}
_ARRAY_NAME = re.compile(
    rf"(?P<before>{'|'.join(_SPLITS)})(?:set)?"
    r"(?:(?P<images>x|images?|imgs?|fea|features|data|faces)|y|labels?|gnd|targets?)"
    rf"(?P<after>{'|'.join(_SPLITS)})"
)

Order = Literal["C", "F"]  # A flat image runs along its rows, or down its columns.
Headers = Mapping[str, np.ndarray]  # Stand-ins with an array's shape and type, but not its values.
Pairs = dict[str, tuple[str, ...]]  # For each set, the names of its images and labels.


class _Part(NamedTuple):
    """The images and labels of one set. Each image is named by `title` and its row."""

    title: str
    images: Any
    labels: Any


def read_memory(arrays: Sequence[Any], source: Source) -> Dataset:
    """Read (images, labels) or (images, labels, groups), without changing them.

    The images are an array, or a list of images of any sizes.
    """
    if source.array_names:
        raise InputError("arrays is for a file of arrays, and these are in memory")
    if len(arrays) not in (2, 3):
        raise InputError("give it as (images, labels), or as (images, labels, groups)")
    inventory, stacks = _inventory({"train": _Part(source.name, *arrays[:2])}, "the given labels")
    for groups in arrays[2:]:
        cells = _texts(groups, len(inventory.names), "group")
        inventory.columns["group"] = DataColumn("the given groups", cells)
    return collect(stacks, select(inventory, source), "C", source)


def read_npz(path: Path, source: Source) -> Dataset:
    """Read what `numpy.savez` wrote."""
    guarded = partial(reading, "it", "an .npz file; write it with numpy.savez")
    npy, headers = np.lib.format, {}
    with guarded(), zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                if npy.read_magic(file) == (1, 0):
                    shape, _, dtype = npy.read_array_header_1_0(file)
                else:
                    shape, _, dtype = npy.read_array_header_2_0(file)
            headers[member.removesuffix(".npy")] = _header(shape, dtype)

    def load(name: str) -> np.ndarray:
        with guarded(), np.load(path, allow_pickle=False) as stored:
            return stored[name]

    return _read_named(path.name, headers, load, "C", source)


def read_idx(files: Sequence[ImageFile], source: Source) -> Dataset:
    """Read files like train-images-idx3-ubyte.gz, each an array named like train-images."""
    # A download often has each file both packed and unpacked.
    by_name = {IDX_NAME.sub("", posixpath.basename(file.name)): file for file in files}

    def load(name: str, header_only: bool = False) -> Any:
        with reading(by_name[name].name, "an IDX file"), by_name[name].open() as packed:
            is_gzip = packed.read(2) == b"\x1f\x8b"  # A browser may unpack it and keep the .gz.
            packed.seek(0)
            stream = gzip.GzipFile(fileobj=packed) if is_gzip else packed
            code, axes = struct.unpack(">2xBB", stream.read(4))
            shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
            dtype = np.dtype(_IDX_TYPES[code])
            if header_only:
                return _header(shape, dtype)
            data = stream.read(math.prod(shape) * dtype.itemsize + 1)
            return np.frombuffer(data, dtype).reshape(shape)

    headers = {name: load(name, header_only=True) for name in by_name}
    return _read_named("", headers, load, "C", source)


def read_mat(path: Path, source: Source) -> Dataset:
    """Read a MATLAB file: through SciPy, and from v7.3 on through pymatreader."""
    import pymatreader
    from scipy.io import matlab

    guarded = partial(reading, "it", "a .mat file; write it with save -v7")
    with guarded(), path.open("rb") as file:
        hdf5 = matlab.matfile_version(file)[0] == 2
        listed = pymatreader.whosmat(path) if hdf5 else _matlab_variables(file)
    kinds = {name: kind for name, _, kind in listed if not name.startswith(("_", "#"))}
    headers = {
        name: _header(shape, _MATLAB_TYPES.get(kind, kind))
        for name, shape, kind in listed
        if name in kinds and (kind in _MATLAB_TYPES or _MATLAB_NUMBERS.fullmatch(kind))
    }
    read: Any = pymatreader.read_mat if hdf5 else partial(matlab.loadmat, spmatrix=False)

    def load(name: str) -> np.ndarray:
        """Return a variable in one form, whichever library reads it. Cells become a vector."""
        with guarded():
            values, kind = read(path, variable_names=[name])[name], kinds[name]
            if kind == "char":  # Its rows are padded with spaces.
                return np.char.rstrip(values)
            if kind == "cell":
                return np.fromiter(values, object) if hdf5 else values.ravel("F")
            return np.reshape(values.toarray() if kind == "sparse" else values, headers[name].shape)

    unread = ""
    if len(headers) < len(kinds):
        unread = ", and a struct or an object, which is not read (save strings with cellstr)"
    return _read_named(path.name, headers, load, "F", source, unread)


def _matlab_variables(file: Any) -> list[tuple[str, tuple[int, ...], str]]:
    from scipy.io import matlab

    with suppress(TypeError):
        return matlab.whosmat(file)
    # An object such as a string or a table has no shape, and that stops the whole listing.
    variables: list[Any] = [("object", (), "object")]
    for _, single in matlab.varmats_from_mat(file):
        with suppress(TypeError):
            variables += matlab.whosmat(single)
    return variables


def _header(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return np.broadcast_to(np.empty((), dtype), shape)


def _pairs(headers: Headers, source: Source, unread: str) -> Pairs:
    """Return which arrays are the images and the labels of each set. With no split, all train."""
    listed = [f"{name} ({'×'.join(map(str, array.shape))})" for name, array in headers.items()]
    holds = f"it holds {several(listed, 12) or 'no arrays'}{unread}"
    if named := dict(source.array_names):
        for name in set(named.values()) - set(headers):
            raise InputError(f"there is no array {name!r}; {holds}")
        pairs: Pairs = {
            split: (named[f"{start}images"], named[f"{start}labels"])
            for split, start in {"train": "", "val": "val_", "test": "test_"}.items()
            if f"{start}images" in named
        }
    elif len(headers) == 1 and source.test_share == 0:  # What is only fitted needs no labels.
        pairs = {"train": tuple(headers)}
    elif not (pairs := _known_pairs(headers)):
        raise InputError(
            f"{holds}; say which is which with arrays: {{images: NAME, labels: NAME}}, "
            "and test_images and test_labels for a given split"
        )
    for pair in pairs.values():
        for name in pair:
            if headers[name].dtype.hasobject:
                fix = f"{name}.astype(str)" if name != pair[0] else "one numeric array"
                raise InputError(f"{name} holds pickled objects, which are not read; save {fix}")
            if (stored_bytes := headers[name].nbytes) > MAX_ARRAY_BYTES:
                raise InputError(
                    f"{name} takes {stored_bytes / 1e9:,.1f} GB, past the limit of "
                    f"{MAX_ARRAY_BYTES / 1e9:g} GB; store fewer or smaller images, or 8-bit ones"
                )
    return pairs


def _known_pairs(headers: Headers) -> Pairs:
    """Return the pairs that names or shapes give, or none if another array could be a split."""
    vectors = [name for name, array in headers.items() if array.size in array.shape]
    if len(headers) == 2 and len(vectors) == 1:
        return {"train": ((set(headers) - set(vectors)).pop(), vectors[0])}
    found: dict[str, tuple[list[str], list[str]]] = {}
    for name in headers:
        # In emnist-digits-train-images, only the last two words count.
        plain = re.sub(r"[\W_]", "", "".join(name.lower().split("-")[-2:]))
        if match := _ARRAY_NAME.fullmatch(plain):
            split = _SPLITS[match["before"] or match["after"]] or "train"
            found.setdefault(split, ([], []))[0 if match["images"] else 1].append(name)
    if "train" not in found or any(len(names) != 1 for both in found.values() for names in both):
        return {}
    pairs: Pairs = {s: (*found[s][0], *found[s][1]) for s in ("train", "val", "test") if s in found}
    images, labels = (headers[name] for name in pairs["train"])
    for name in set(headers).difference(*pairs.values()):
        if name in vectors:
            is_rival = len(pairs) == 1 and _could_list_rows(name, headers[name], labels.size)
        else:
            is_rival = _could_be_images(headers[name].shape, images.shape)
        if is_rival:
            return {}
    return pairs


def _could_be_images(shape: tuple[int, ...], known: tuple[int, ...]) -> bool:
    """Return whether an array is a stack, or has rows or columns as long as the `known` images."""
    has_such_columns = shape[:-1] == known[:-1] and shape[:1] != known[:-1]
    return len(shape) > 2 or shape[1:] == known[1:] or has_such_columns


def _could_list_rows(name: str, vector: np.ndarray, count: int) -> bool:
    """Return whether a vector could hold the indices of a test set among `count` images."""
    # Just a few numbers are more likely an image's size, or the list of classes.
    is_long = max(3, count / 20) < vector.size < count
    return vector.size != count and (may_split(name) or (is_long and vector.dtype.kind in "iuf"))


def _read_named(
    file: str,
    headers: Headers,
    load: Callable[[str], np.ndarray],
    order: Order,
    source: Source,
    unread: str = "",
) -> Dataset:
    """Load the arrays that are needed, once their headers have been checked."""
    pairs, parts = _pairs(headers, source, unread), {}
    for split, (name, *label_names) in pairs.items():
        if order == "C" and headers[name].ndim > 2 and (count := len(headers[name])):
            height, width = as_stack(headers[name]).shape[1:3]
            check_limits(count, source.size or default_size([(width, height)]))
        images, labels = load(name), load(label_names[0]) if label_names else None
        if order == "F" and labels is not None:
            images = _images_first(images, labels.size, name)
        # Images are named by their file, and by their array if it is one of several.
        title = posixpath.join(file, name) if len(pairs) > 1 else file or name
        parts[split] = _Part(title, images, labels)
    label_arrays = " and ".join(name for pair in pairs.values() for name in pair[1:])
    inventory, stacks = _inventory(parts, f"the array {label_arrays}")

    # Any array with one value for each image may give its set or its group.
    count, unused = len(inventory.names), sorted(set(headers).difference(*pairs.values()))
    roles = {dict(source.array_names).get("split"): "split", source.group: "group"}
    others = []
    for name in unused if len(pairs) == 1 else ():
        fits = headers[name].squeeze().shape == (count,) and not headers[name].dtype.hasobject
        if fits or name in roles:
            cells = _texts(load(name), count, roles.get(name, "value"))
            column = DataColumn(f"the array {name}", cells, name)
            if name in roles:
                inventory.columns[roles[name]] = column
            else:
                others.append(column)
    chosen = select(replace(inventory, others=others), source)
    splits = [column.heading for column in others if is_divided(column.cells)]
    if passed := [name for name in unused if name not in (*roles, *splits)]:
        chosen.remarks.append(f"passed over: {several(passed)}")
    return collect(stacks, chosen, order, source)


def _images_first(images: np.ndarray, count: int, name: str) -> np.ndarray:
    """Move the axis of the `count` images to the front. MATLAB's users often make it the last."""
    if images.shape[-1] != count:
        return images
    if images.ndim > 2 and len(images) == count:
        raise InputError(
            f"the {count} images of {name} could lie along its first axis or its last; "
            "save them as flat rows"
        )
    return images if len(images) == count else np.moveaxis(images, -1, 0)


def _inventory(parts: Mapping[str, _Part], labels_from: str) -> tuple[Inventory, list[np.ndarray]]:
    """List the images of each set. Return the list, and the images as stacks."""
    stacks, names, labels, splits = [], [], [], list[str]()
    for split, part in parts.items():
        own = as_stacks(part.images)
        count = sum(len(stack) for stack in own if stack.ndim and stack.size)
        check_limits(len(splits) + count)
        stacks += own
        names += [as_text(f"{part.title}[{row}]") for row in range(count)]
        labels += [""] * count if part.labels is None else _texts(part.labels, count, "label")
        splits += [split] * count
    columns = {"label": DataColumn(labels_from, labels, "labels")}
    if len(parts) > 1:
        columns["split"] = DataColumn("the arrays' names", splits)
    return Inventory(names, columns), stacks


def _texts(given: Any, count: int, noun: str) -> list[str]:
    if isinstance(given, list | tuple):
        cells = np.fromiter(given, object)
    else:
        cells = np.ma.filled(np.ma.asarray(given).astype(object), "")
    if cells.squeeze().ndim > 1 or cells.size != count:
        raise InputError(f"its {count:,} images need one {noun} each, not an array {cells.shape}")
    return [as_label(cell) for cell in cells.ravel()]


def collect(
    stacks: Sequence[np.ndarray],
    chosen: Chosen,
    order: Order,
    source: Source,
    headings: Sequence[str] = (),
) -> Dataset:
    """Make the dataset of the `chosen` images of these stacks.

    The stacks may hold flat rows. If those come from a table, `headings` has one for each number.
    """
    trains = ~chosen.sets.tested
    used = np.split(chosen.used, np.cumsum([len(stack) for stack in stacks])[:-1])
    stacks = [
        stack if rows.all() else stack[rows]
        for stack, rows in zip(stacks, used, strict=True)
        if rows.any()
    ]
    if all(stack.ndim == 2 for stack in stacks):
        stacks = _unflattened(stacks, trains, order, source)
    elif source.stored_size:
        raise InputError("stored_size is for arrays of flat rows; use size")
    stacks = [as_stack(stack) for stack in stacks]
    sizes = [(stack.shape[2], stack.shape[1]) for stack in stacks for _ in range(len(stack))]
    are_features = all(height == 1 for _, height in sizes)
    size = sizes[0] if are_features else source.size or default_size([*compress(sizes, trains)])
    if source.size not in (None, size):
        raise InputError(
            "size is for images; if these rows are, state stored_size: [width, height]"
        )
    check_limits(len(trains), size, are_features)

    stacks, hidden = unmask(stacks, size)
    found = [extent for stack in stacks for extent in extents(stack)]
    if are_features:
        scale = _feature_scale(list(compress(found, trains)), source)
        chosen.remarks.append("each row is read as features; for images, state stored_size")
    else:
        scale = decide(found, trains, source.scale)
    scales, remarks = scales_of(found, chosen.names, scale)
    channels = 3 if any(extent.colour for extent in compress(found, trains)) else 1
    images = prepare_all(stacks, (size[1], size[0], channels), scales)
    if are_features and not source.exact_labels:
        _check_no_leak(np.concatenate(stacks).reshape(len(images), -1), chosen.labels, headings)
    if hidden is not None:
        images[hidden] = 0
    return assemble(chosen, Prepared(images, scale, remarks, hidden), source, columns=headings)


def _feature_scale(training: Sequence[Extent], source: Source) -> Scale:
    if source.scale:
        return Scale(*source.scale, "features", given=True)
    greatest = max(extent.high for extent in training)
    return Scale(0, greatest if greatest > 0 else 1, "features")


def _check_no_leak(rows: np.ndarray, labels: DataColumn, headings: Sequence[str]) -> None:
    if not (places := columns_that_leak(rows, labels.cells)):
        return
    if headings:
        leaks = list(dict.fromkeys(headings[place] for place in places))
        remedy = f"leave it out with columns: {{ignore: {leaks[:100]}}}"
    else:
        leaks, remedy = [f"{place} (counted from 0)" for place in places], "delete it"
    raise InputError(
        f"the column {several(leaks)} gives the label away, so no rate would mean anything; "
        f"{remedy} (if it is a true feature, add exact_labels: true)"
    )


def _unflattened(
    stacks: Sequence[np.ndarray], trains: np.ndarray, order: Order, source: Source
) -> list[np.ndarray]:
    lengths = {stack.shape[1] for stack in stacks}
    if len(lengths) > 1:
        raise InputError(f"its rows differ in length, from {min(lengths)} to {max(lengths)}")
    width, height = source.stored_size or _row_size(stacks, trains, source)
    if width * height not in lengths:
        raise InputError(f"its rows of {max(lengths):,} are not {width} by {height}")
    return [stack.reshape(len(stack), height, width, order=order) for stack in stacks]


def _row_size(stacks: Sequence[np.ndarray], trains: np.ndarray, source: Source) -> Size:
    """Return the width and height of flat rows, if both their length and their values tell it.

    They are images if they are square and hold the usual values of pixels. They are features, one
    pixel high, if neither is so.
    """
    length = stacks[0].shape[1]
    if source.size and math.prod(source.size) == length:
        return source.size
    side = math.isqrt(length)
    is_square = side * side == length
    shaped = [stack.reshape(len(stack), side if is_square else 1, -1, 1) for stack in stacks]
    found = [extent for stack in unmask(shaped, (2, 2))[0] for extent in extents(stack)]
    has_usual_white = False
    with suppress(InputError):
        has_usual_white = decide(found, trains).white in WHITES
    has_whole_steps = np.median([extent.step for extent in found]) > 0
    if is_square and (has_usual_white or has_whole_steps or source.scale or source.size):
        return side, side
    if not (is_square or has_usual_white or source.size):
        return length, 1
    raise InputError(
        f"its rows of {length:,} numbers could be flat images or features; state stored_size: "
        f"[width, height] for images, or stored_size: [{length}, 1] for features"
    )
