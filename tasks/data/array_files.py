"""Read NumPy's .npz files and MNIST's IDX files."""

import gzip
import math
import posixpath
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from tasks.data import limits, roles
from tasks.data.arrays import Part, collect, plan, reading
from tasks.data.collection import Collection
from tasks.data.description import Source
from tasks.data.listing import ImageFile
from tasks.data.naming import matching
from tasks.errors import InputError

IDX_NAME = re.compile(r"[-._]idx\d[-._](ubyte|byte|short|int|float|double)(\.gz)?$", re.IGNORECASE)

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}

Header = tuple[tuple[int, ...], np.dtype]


def read_npz(path: Path, source: Source) -> Collection:
    """Read the images and labels, once their headers have been checked."""
    with reading("an .npz file; write it with numpy.savez"), zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        headers = {name.removesuffix(".npy"): _npy_header(archive, name) for name in members}
        pairs, size = _plan(headers, source)
        with np.load(path, allow_pickle=False) as arrays:
            parts = [
                Part(side, part_title(path, images, pairs), [arrays[images]], arrays[labels])
                for side, (images, labels) in pairs.items()
            ]
    return collect(parts, "C", size, source)


def read_idx(files: Sequence[ImageFile], source: Source) -> Collection:
    """Read files like train-images-idx3-ubyte.gz, each an array named like train-images."""
    kept = ~matching([file.name for file in files], source.exclude)
    # A download often has each file both packed and unpacked.
    by_name = {IDX_NAME.sub("", posixpath.basename(f.name)): f for f in np.array(files)[kept]}
    headers = {}
    for name, file in by_name.items():
        with _open_idx(file) as stream:
            headers[name] = _idx_header(stream)
    pairs, size = _plan(headers, source)
    parts = [
        Part(side, images, [_idx_array(by_name[images])], _idx_array(by_name[labels]))
        for side, (images, labels) in pairs.items()
    ]
    return collect(parts, "C", size, source)


def part_title(path: Path, array: str, pairs: dict[str, roles.Pair]) -> str:
    """Return what an array's images are named by: its file, and itself if it is one of several."""
    return path.name if len(pairs) == 1 else f"{path.name}/{array}"


def _plan(
    headers: dict[str, Header], source: Source
) -> tuple[dict[str, roles.Pair], tuple[int, int]]:
    pairs = roles.pairs({name: shape for name, (shape, _) in headers.items()}, source)
    for pair in pairs.values():
        for name in pair:
            shape, dtype = headers[name]
            if dtype.hasobject:
                fix = f"{name}.astype(str)" if name == pair.labels else "one numeric array"
                raise InputError(f"{name} holds pickled objects, which are not read; save {fix}")
            limits.check_array(name, math.prod(shape) * dtype.itemsize)
    return pairs, plan([headers[pair.images][0] for pair in pairs.values()], source)


def _npy_header(archive: zipfile.ZipFile, member: str) -> Header:
    npy = np.lib.format
    with archive.open(member) as file:
        early = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if early else npy.read_array_header_2_0)(file)
    return shape, dtype


@contextmanager
def _open_idx(file: ImageFile) -> Iterator[Any]:
    try:
        with file.open() as stream:
            packed = stream.read(2) == b"\x1f\x8b"  # A browser may unpack it and keep the .gz.
            stream.seek(0)
            yield gzip.GzipFile(fileobj=stream) if packed else stream
    except MemoryError:
        raise
    except Exception as error:  # The archives, gzip and struct each have their own.
        raise InputError(f"{file.name} is damaged, or is not an IDX file ({error})") from None


def _idx_header(stream: IO[bytes]) -> Header:
    zero, code, dimensions = struct.unpack(">HBB", stream.read(4))
    if zero or code not in _IDX_TYPES:
        raise ValueError("it does not start as one")
    shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
    return shape, np.dtype(_IDX_TYPES[code])


def _idx_array(file: ImageFile) -> np.ndarray:
    with _open_idx(file) as stream:
        shape, dtype = _idx_header(stream)
        expected = math.prod(shape) * dtype.itemsize
        if len(data := stream.read(expected + 1)) != expected:
            raise ValueError("its length is not what its header says")
    return np.frombuffer(data, dtype).reshape(shape)
