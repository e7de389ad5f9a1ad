"""Read images and labels that come as arrays: in memory, or in .npz, .mat and IDX files."""

import gzip
import math
import posixpath
import re
import struct
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tasks.data.dataset import Dataset
from tasks.data.decoding import as_stacks
from tasks.data.description import Source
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
    some,
    unmask,
)
from tasks.data.scale import WHITES, Scale, decide, extents
from tasks.data.selection import (
    Selection,
    as_label,
    assemble,
    is_divided,
    may_split,
    select,
)
from tasks.data.split_words import SPLIT_WORDS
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
Headers = Mapping[str, np.ndarray]  # Each has an array's shape and type, and takes no memory.
Pairs = dict[str, tuple[str, ...]]  # For each split, the names of its images and labels.


def read_memory(arrays: Sequence[Any], source: Source) -> Dataset:
    """Read an array of images, or a list of them of any sizes. They are left as they are."""
    if source.array_names:
        raise InputError("arrays is for a file of arrays, and these are in memory")
    images, labels = arrays
    return _read_parts({"train": (source.name, images, labels)}, {}, "C", source)


def read_npz(path: Path, source: Source) -> Dataset:
    """Read what `numpy.savez` wrote."""
    guarded = partial(reading, "it", "an .npz file; write it with numpy.savez")
    npy, headers = np.lib.format, {}
    with guarded(), zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                early = npy.read_magic(file) == (1, 0)
                header = (npy.read_array_header_1_0 if early else npy.read_array_header_2_0)(file)
            headers[member.removesuffix(".npy")] = _header(header[0], header[2])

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
        """Give a variable one form, whichever library reads it. A cell array becomes a vector."""
        with guarded():
            values, kind = read(path, variable_names=[name])[name], kinds[name]
            if kind == "char":  # Its rows are padded with spaces.
                return np.char.rstrip(values)
            if kind == "cell":
                return np.fromiter(values, object) if hdf5 else values.ravel("F")
            return np.reshape(values.toarray() if kind == "sparse" else values, headers[name].shape)

    unread = ", and a struct or an object, which is not read (save strings with cellstr)"
    return _read_named(path.name, headers, load, "F", source, unread * (len(headers) < len(kinds)))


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
    """Tell which arrays are the images and the labels of each split. Undivided data is "train"."""
    listed = ", ".join(f"{n} ({'×'.join(map(str, headers[n].shape))})" for n in [*headers][:12])
    holds = f"it holds {listed or 'no arrays'}{unread}"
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
    like, count = headers[pairs["train"][0]].shape, headers[pairs["train"][1]].size
    for name in set(headers).difference(*pairs.values()):
        shape, size = headers[name].shape, headers[name].size
        images = len(shape) > 2 or shape[1:] == like[1:] or shape[:-1] == like[:-1] != shape[:1]
        # A few numbers are more likely an image's size, or the classes, than a set's rows.
        numbers = headers[name].dtype.kind in "iuf" and max(3, count / 20) < size < count
        lists_rows = len(pairs) == 1 and size != count and (numbers or may_split(name))
        if lists_rows if name in vectors else images:
            return {}
    return pairs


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
    for split, (name, *labelled) in pairs.items():
        if order == "C" and headers[name].ndim > 2 and (count := len(headers[name])):
            height, width = as_stack(headers[name]).shape[1:3]
            check_limits(count, source.size or default_size([(width, height)]))
        images, labels = load(name), load(labelled[0]) if labelled else None
        if order == "F" and labels is not None and images.shape[-1] == labels.size:
            if images.ndim > 2 and len(images) == labels.size:
                raise InputError(
                    f"the {len(images)} images of {name} could lie along its first axis or its "
                    "last; save them as flat rows"
                )
            if len(images) != labels.size:  # MATLAB's users often lay them along the last.
                images = np.moveaxis(images, -1, 0)
        # Images are named by their file, and by their array if it is one of several.
        title = posixpath.join(file, name) if len(pairs) > 1 else file or name
        parts[split] = title, images, labels
    others = sorted(set(headers).difference(*pairs.values()))
    # As long as the labels, an array may say which set each image is in.
    like = (n for n in others if headers[n].squeeze().shape == (len(images),) and len(pairs) == 1)
    titles = {name: name for name in like if not headers[name].dtype.hasobject}
    titles = {stated: "split"} if (stated := dict(source.array_names).get("split")) else titles
    groupings = {title: _texts(load(name), len(images)) for name, title in titles.items()}
    passed = [name for name in others if name != stated and not is_divided(groupings.get(name, ()))]
    remarks = [f"passed over: {some(passed)}"] if passed else []
    return _read_parts(parts, groupings, order, source, remarks)


def _read_parts(
    parts: Mapping[str, tuple[str, Any, Any]],
    groupings: Mapping[str, Sequence[str]],
    order: Order,
    source: Source,
    remarks: Sequence[str] = (),
) -> Dataset:
    """`parts` has the title, the images and the labels of each split."""
    stacks, names, classes, splits = [], [], [], list[str]()
    for split, (title, images, labels) in parts.items():
        stacks += (own := as_stacks(images))
        count = sum(len(stack) if stack.ndim and stack.size else 0 for stack in own)
        check_limits(len(splits) + count)
        names += [as_text(f"{title}[{row}]") for row in range(count)]
        classes += _texts([None] * count if labels is None else labels, count)
        splits += [split] * count
    chosen = select(names, classes, {"split": splits} if len(parts) > 1 else groupings, source)
    chosen.remarks.extend(remarks)
    return collect(stacks, chosen, order, source)


def _texts(given: Any, count: int) -> list[str]:
    if isinstance(given, list | tuple):
        labels = np.fromiter(given, object)
    else:
        labels = np.ma.filled(np.ma.asarray(given).astype(object), "")
    if labels.squeeze().ndim > 1 or labels.size != count:
        raise InputError(f"its {count:,} images need one label each, not an array {labels.shape}")
    return [as_label(label) for label in labels.ravel()]


def collect(
    stacks: Sequence[np.ndarray], chosen: Selection, order: Order, source: Source
) -> Dataset:
    """Make the dataset of the `chosen` images of these stacks, which may be of flat rows."""
    ends, trains = np.cumsum([len(stack) for stack in stacks]), ~chosen.is_test
    used = zip(stacks, np.split(chosen.used, ends[:-1]), strict=True)
    stacks = [stack if rows.all() else stack[rows] for stack, rows in used if rows.any()]
    if all(stack.ndim == 2 for stack in stacks):
        if len(lengths := {stack.shape[1] for stack in stacks}) > 1:
            raise InputError(f"its rows differ in length, from {min(lengths)} to {max(lengths)}")
        width, height = source.stored_size or _row_size(stacks, trains, source)
        if width * height not in lengths:
            raise InputError(f"its rows of {max(lengths):,} are not {width} by {height}")
        stacks = [stack.reshape(len(stack), height, width, order=order) for stack in stacks]
    elif source.stored_size:
        raise InputError("stored_size is for arrays of flat rows; use size")
    stacks = [as_stack(stack) for stack in stacks]
    sizes = np.repeat([stack.shape[2:0:-1] for stack in stacks], [len(s) for s in stacks], axis=0)
    features = bool((sizes[:, 1] == 1).all())
    size = (
        (int(sizes[0, 0]), 1) if features else source.size or default_size(sizes[trains].tolist())
    )
    if features and source.size not in (None, size):
        raise InputError(
            "size is for images; if these rows are, state stored_size: [width, height]"
        )
    check_limits(len(trains), size, features)
    stacks, hidden = unmask(stacks, size)
    found = [extent for stack in stacks for extent in extents(stack)]
    if features:
        highest = max(extent.high for extent, train in zip(found, trains, strict=True) if train)
        black, white = source.scale or (0, max(highest, 0) or 1)
        scale = Scale(black, white, "features", bool(source.scale))
        chosen.remarks.append("each row is read as features; for images, state stored_size")
    else:
        scale = decide(found, trains, source.scale)
    scales, remarks = scales_of(found, chosen.names, scale)
    colour = any(extent.colour for extent, train in zip(found, trains, strict=True) if train)
    images = prepare_all(stacks, (size[1], size[0], 3 if colour else 1), scales)
    if hidden is not None:
        images[hidden] = 0
    return assemble(chosen, Prepared(images, scale, remarks, hidden), source)


def _row_size(stacks: Sequence[np.ndarray], trains: np.ndarray, source: Source) -> Size:
    """Rows are images or features where both their length and their values say so."""
    length = stacks[0].shape[1]
    side = math.isqrt(length)
    if source.size and math.prod(source.size) == length:
        return source.size
    square, pixels = side * side == length, False
    rows, _ = unmask([s.reshape(len(s), side if square else 1, -1, 1) for s in stacks], (2, 2))
    found = [extent for stack in rows for extent in extents(stack)]
    with suppress(InputError):
        pixels = decide(found, trains).white in WHITES
    if square and (pixels or source.scale or source.size or np.median([e.step for e in found])):
        return side, side
    if not (square or pixels or source.size):
        return length, 1
    raise InputError(
        f"its rows of {length:,} numbers could be flat images or features; state stored_size: "
        f"[width, height] for images, or stored_size: [{length}, 1] for features"
    )
