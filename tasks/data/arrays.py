"""Make a collection of images and labels that come as arrays."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from tasks.data import limits
from tasks.data.collection import Collection
from tasks.data.description import Source
from tasks.data.listing import as_text
from tasks.data.naming import labels_by
from tasks.data.pixel_values import as_stacks
from tasks.data.preparation import Size, as_stack, prepare
from tasks.data.scale import Extent, decide
from tasks.data.sides import assign
from tasks.errors import InputError

Order = Literal["C", "F"]  # A flat image runs along its rows, or down its columns.


class Part(NamedTuple):
    """One side of the data. Its images are named by `title` and their row."""

    side: str
    title: str
    stacks: Sequence[np.ndarray]
    labels: Any


def read_memory(images: Any, labels: Any, source: Source) -> Collection:
    """Read an array of images, or a list of them of any sizes. They are left as they are."""
    if source.array_names:
        raise InputError("arrays is for a file of arrays, and these are in memory")
    stacks = as_stacks(images)
    size = plan([stack.shape for stack in stacks], source)
    return collect([Part("train", source.name, stacks, labels)], "C", size, source)


def plan(shapes: Sequence[tuple[int, ...]], source: Source) -> Size:
    """Return the size to prepare images at, if arrays of these shapes are within the limits."""
    count = sum(shape[0] if shape and all(shape) else 0 for shape in shapes)
    limits.check_count(count)
    stacks = {shape: _unflatten(np.broadcast_to(0, shape), "C", source) for shape in set(shapes)}
    size = source.size or limits.default_size([stacks[shape].shape[2:0:-1] for shape in shapes])
    limits.check_size(count, size)
    return size


def collect(parts: Sequence[Part], order: Order, size: Size, source: Source) -> Collection:
    """Prepare the parts' images on one scale."""
    classes, names, own_sides = [], [], []
    for part in parts:
        count = sum(map(len, part.stacks))
        classes += _class_names(part.labels, count)
        title = as_text(part.title)
        names += [f"{title}[{row}]" for row in range(count)]
        own_sides += [part.side] * count
    sides = assign(names, own_sides if len(parts) > 1 else None, source)
    names, classes = list(compress(names, sides.used)), list(compress(classes, sides.used))
    if source.label:
        classes = labels_by(source.label, names)

    stacks = [_unflatten(stack, order, source) for part in parts for stack in part.stacks]
    runs = list(_used_runs(stacks, sides.used))
    scale = decide(Extent.joined(map(Extent.of, runs)), source.scale)
    images = np.empty((len(names), *size[::-1]), np.float32)
    for run, end in zip(runs, np.cumsum([len(run) for run in runs]), strict=True):
        prepare(run, size, scale, out=images[end - len(run) : end])
    return Collection(images, classes, names, sides, scale)


@contextmanager
def reading(expected: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into one line."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # The zip, zlib, NumPy and MATLAB readers each have their own.
        raise InputError(f"it is damaged ({error}), or is not {expected}") from None


def _used_runs(stacks: Sequence[np.ndarray], used: np.ndarray) -> Iterator[np.ndarray]:
    """Yield views of the images that are used, so that none is copied."""
    start = 0
    for stack in stacks:
        padded = np.concatenate([[False], used[start : start + len(stack)], [False]])
        edges = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
        yield from (stack[first:end] for first, end in edges)
        start += len(stack)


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


def _class_names(given: Any, count: int) -> list[str]:
    labels = np.asarray(given, object if isinstance(given, list | tuple) else None)
    if labels.squeeze().ndim > 1 or labels.size != count:
        raise InputError(
            f"its {count:,} images need one label each, but the labels have shape {labels.shape}"
        )
    if labels.dtype.kind in "iu":
        return labels.ravel().astype(str).tolist()
    return [_class_name(label, row) for row, label in enumerate(labels.ravel())]


def _class_name(label: object, row: int) -> str:
    """Spell a label: text as it is, and 7.0 as 7."""
    if isinstance(label, np.ndarray):  # A cell of a MATLAB cell array.
        label = label.item() if label.size == 1 else ""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, float | np.floating):
        label = "" if np.isnan(label) else int(label) if float(label).is_integer() else label
    if label is None or str(label) in ("", "<NA>"):
        raise InputError(f"the label at index {row} is empty or NaN")
    return as_text(str(label))
