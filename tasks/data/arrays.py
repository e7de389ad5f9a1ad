"""Read images and labels from NumPy's .npz files and MATLAB's .mat files."""

import math
import zipfile
from collections.abc import Collection as Names
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from tasks.data import limits
from tasks.data.collection import Collection
from tasks.data.listing import as_text
from tasks.data.preparation import Size, as_stack, prepare
from tasks.data.sources import Source
from tasks.errors import InputError

Order = Literal["C", "F"]  # A flat image runs along its rows, or down its columns.


def read_npz(path: Path, source: Source) -> Collection:
    """Read `images` and `labels`."""
    with _reading("an .npz file; write it with numpy.savez"), zipfile.ZipFile(path) as archive:
        _require(["images", "labels"], [name.removesuffix(".npy") for name in archive.namelist()])
        shape = _npy_shape(archive, "images")
        _npy_shape(archive, "labels")
        size = _plan(shape, source)
        with np.load(path, allow_pickle=False) as arrays:
            images, labels = arrays["images"], arrays["labels"]
    return _collect(path, images, labels, "C", size, source)


def read_mat(path: Path, source: Source) -> Collection:
    """Read `fea`, which has an image in each row, stored by columns, and `gnd`."""
    from scipy import io, sparse

    with _reading("a .mat file; write it with save -v7"), path.open("rb") as file:
        if io.matlab.matfile_version(file)[0] == 2:
            raise InputError("MATLAB's v7.3 format is not read; write it again with save -v7")
        found = {name: (shape, kind) for name, shape, kind in io.whosmat(file)}
        _require(["fea", "gnd"], found)
        shape, kind = found["fea"]
        item_bytes = 1 if kind in ("uint8", "logical") else 4 if kind == "single" else 8
        limits.check_array("fea", math.prod(shape) * item_bytes)
        size = _plan(shape, source)
        arrays = io.loadmat(file, variable_names=["fea", "gnd"], spmatrix=False)
    fea, gnd = (arrays[name] for name in ("fea", "gnd"))
    fea, gnd = (array.toarray() if sparse.issparse(array) else array for array in (fea, gnd))
    if gnd.dtype.kind == "U":  # The rows of a character matrix are padded with spaces.
        gnd = np.char.rstrip(gnd)
    return _collect(path, fea, gnd, "F", size, source)


def read_memory(images: np.ndarray, labels: np.ndarray, source: Source) -> Collection:
    """Read arrays that are in memory."""
    images, labels = np.asarray(images), np.asarray(labels)
    return _collect(Path(source.name), images, labels, "C", _plan(images.shape, source), source)


@contextmanager
def _reading(expected: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # The zip, zlib, NumPy and MATLAB readers each have their own.
        raise InputError(f"it is damaged ({error}), or is not {expected}") from None


def _require(needed: list[str], found: Names[str]) -> None:
    if not set(needed) <= set(found):
        listed = ", ".join(list(found)[:10]) or "nothing"
        raise InputError(f"it must hold {' and '.join(needed)}, but holds {listed}")


def _npy_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    """Check an array by its header, and return its shape."""
    npy = np.lib.format
    with archive.open(f"{name}.npy") as file:
        early = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if early else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        fix = "labels.astype(str)" if name == "labels" else "one numeric array, or use a folder"
        raise InputError(f"{name} holds pickled objects, which are not read; save {fix}")
    limits.check_array(name, math.prod(shape) * dtype.itemsize)
    return shape


def _plan(shape: tuple[int, ...], source: Source) -> Size:
    """Return the size to prepare images at, if an array of this shape is within the limits."""
    limits.check_count(shape[0] if shape and all(shape) else 0)
    stack = _unflatten(np.broadcast_to(0, shape), "C", source)
    size = source.size or limits.default_size([(stack.shape[2], stack.shape[1])])
    limits.check_size(shape[0], size)
    return size


def _unflatten(images: np.ndarray, order: Order, source: Source) -> np.ndarray:
    if images.ndim != 2:
        if source.stored_size:
            raise InputError("stored_size is for arrays of flat rows; use size")
        return as_stack(images)
    count, pixels = images.shape
    side = math.isqrt(pixels)
    fitting = source.size if source.size and math.prod(source.size) == pixels else (side, side)
    width, height = source.stored_size or fitting
    if width * height != pixels or min(width, height) < 1:
        shape = f"{width} by {height}" if source.stored_size else "a square"
        raise InputError(
            f"each of its {count:,} rows should be an image, but {pixels:,} pixels are not "
            f"{shape}; state their shape with stored_size: [width, height]"
        )
    if order == "C":
        return images.reshape(count, height, width)
    return images.reshape(count, width, height).transpose(0, 2, 1)


def _collect(
    path: Path, images: np.ndarray, labels: np.ndarray, order: Order, size: Size, source: Source
) -> Collection:
    count = len(images)
    if labels.squeeze().ndim > 1 or labels.size != count:
        raise InputError(
            f"its {count:,} images need one label each, but the labels have shape {labels.shape}"
        )
    classes = [_class_name(label, row) for row, label in enumerate(labels.ravel())]
    names = [f"{as_text(path.name)}[{row}]" for row in range(count)]
    return Collection(prepare(_unflatten(images, order, source), size), classes, names)


def _class_name(label: object, row: int) -> str:
    """Spell a label: text as it is, and 7.0 as 7."""
    if isinstance(label, np.ndarray):  # A cell of a MATLAB cell array.
        label = label.item() if label.size == 1 else ""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, float | np.floating):
        label = "" if np.isnan(label) else int(label) if float(label).is_integer() else label
    if not str(label):
        raise InputError(f"the label at index {row} is empty or NaN")
    return as_text(str(label))
