"""Read MATLAB's .mat files: through SciPy, and from v7.3 on through pymatreader."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tasks.data import limits, roles
from tasks.data.array_files import part_title
from tasks.data.arrays import Part, collect, plan, reading
from tasks.data.collection import Collection
from tasks.data.description import Source
from tasks.errors import InputError

_ITEM_BYTES = {
    **dict.fromkeys(["logical", "int8", "uint8"], 1),
    **dict.fromkeys(["char", "int16", "uint16"], 2),
    **dict.fromkeys(["single", "int32", "uint32"], 4),
    **dict.fromkeys(["double", "int64", "uint64", "sparse", "cell"], 8),
}
_OBJECTS = (
    ", and a struct or an object, which is not read (save its content as an array of its own, "
    "and strings or categories with cellstr)"
)

Variable = tuple[str, tuple[int, ...], str]  # A name, a shape and a MATLAB class.


def read_mat(path: Path, source: Source) -> Collection:
    """Read the images and labels. A flat image is stored by columns."""
    from scipy.io.matlab import matfile_version

    with reading("a .mat file; write it with save -v7"):
        hdf5 = matfile_version(str(path), appendmat=False)[0] == 2
        variables = [v for v in _variables(path, hdf5) if not v[0].startswith(("_", "#"))]
        kinds = {name: kind for name, _, kind in variables if kind in _ITEM_BYTES}
        shapes = {name: shape for name, shape, _ in variables if name in kinds}
        pairs = roles.pairs(shapes, source, _OBJECTS if len(kinds) < len(variables) else "")
        wanted = [name for pair in pairs.values() for name in pair]
        for name in wanted:
            limits.check_array(name, math.prod(shapes[name]) * _ITEM_BYTES[kinds[name]])
        axes = {pair: _count_axis(pair, shapes, kinds) for pair in pairs.values()}
        empty = (np.moveaxis(np.broadcast_to(0, shapes[p.images]), at, 0) for p, at in axes.items())
        size = plan([stack.shape for stack in empty], source)
        arrays = _load(path, hdf5, wanted)
        parts = []
        for side, pair in pairs.items():
            images = _dense(arrays[pair.images]).reshape(shapes[pair.images])
            labels = _dense(arrays[pair.labels])
            if kinds[pair.labels] == "char":  # Its rows are padded with spaces.
                labels = np.char.rstrip(labels)
            title = part_title(path, pair.images, pairs)
            parts.append(Part(side, title, [np.moveaxis(images, axes[pair], 0)], labels))
    return collect(parts, "F", size, source)


def _variables(path: Path, hdf5: bool) -> list[Variable]:
    if hdf5:
        import pymatreader

        return pymatreader.whosmat(path)

    from scipy.io import matlab

    with path.open("rb") as file:
        with suppress(TypeError):
            return matlab.whosmat(file)
        # An object such as a string or a table has no shape, and that stops the whole listing.
        variables: list[Variable] = []
        for _, single in matlab.varmats_from_mat(file):
            try:
                variables += matlab.whosmat(single)
            except TypeError:
                variables.append(("object", (), "object"))
        return variables


def _load(path: Path, hdf5: bool, names: list[str]) -> dict[str, Any]:
    if hdf5:
        import pymatreader

        return pymatreader.read_mat(path, variable_names=names)

    from scipy.io import loadmat

    with path.open("rb") as file:
        return loadmat(file, variable_names=names, spmatrix=False)


def _dense(array: Any) -> np.ndarray:
    if hasattr(array, "toarray"):
        return array.toarray()
    if isinstance(array, list) and not all(isinstance(cell, str) for cell in array):
        return np.fromiter(array, object)
    return np.asarray(array)


def _count_axis(pair: roles.Pair, shapes: roles.Shapes, kinds: dict[str, str]) -> int:
    """Return the axis along which the images lie. MATLAB's users often make it the last."""
    images, labels = (shapes[name] for name in pair)
    count = labels[0] if kinds[pair.labels] == "char" else math.prod(labels)
    if len(images) > 2 and images[0] == images[-1] == count:
        raise InputError(
            f"the {count} images of {pair.images} could lie along its first axis or its last; "
            "save them as flat rows"
        )
    return -1 if images[0] != count == images[-1] else 0
