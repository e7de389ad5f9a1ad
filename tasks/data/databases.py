"""The built-in datasets: the paper's three databases, and scikit-learn's digits."""

import gzip
import hashlib
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tasks.data.dataset import Dataset
from tasks.data.download import RemoteFile
from tasks.data.preparation import quantise
from tasks.data.scale import Scale

Fetch: TypeAlias = Callable[[RemoteFile[Any]], Any]

SIZES = {"orl": (46, 58)}  # The paper reduced these.

_DIGITS = tuple("0123456789")
_CBCL_FACES = tuple(f"face{number:05}.pgm" for number in range(1, 2430))
# No checksum of the archive is published. This one is of the face files, joined in name order.
_CBCL_SHA256 = "5704cb9c9cca0d5d2a8c1b60bd150c57fb72e05eeba3e3f136f671e4d36b867b"


def sha256_is(expected: str) -> Callable[[bytes], bytes | None]:
    """Return the check for a file whose checksum is known."""
    return lambda data: data if hashlib.sha256(data).hexdigest() == expected else None


def _cbcl_faces(data: bytes) -> list[bytes] | None:
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as outer:
            [inner] = _extract(outer, ("face.train.tar.gz",))
        with tarfile.open(fileobj=io.BytesIO(inner)) as archive:
            faces = _extract(archive, _CBCL_FACES)
    except (tarfile.TarError, zlib.error, EOFError, OSError, KeyError):
        return None
    return faces if sha256_is(_CBCL_SHA256)(b"".join(faces)) else None


def _extract(archive: tarfile.TarFile, names: tuple[str, ...]) -> list[bytes]:
    """Return the members with these names, whichever folder they are in."""
    wanted, found = set(names), {}
    for member in archive:
        name = member.name.rpartition("/")[2]
        if name in wanted and member.isfile() and (file := archive.extractfile(member)):
            found[name] = file.read()
            if len(found) == len(wanted):
                break
    return [found[name] for name in names]


ORL = RemoteFile(
    "att_faces.zip",
    ("https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/att_faces.zip",),
    sha256_is("509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec"),
)
USPS_TRAIN = RemoteFile(
    "zip.train.gz",
    ("https://hastie.su.domains/ElemStatLearn/datasets/zip.train.gz",),
    sha256_is("66ebf231ab51f2cf6ac1a892d0f98ccffee1079d7a5db638c1f11f366046ca16"),
)
USPS_TEST = RemoteFile(
    "zip.test.gz",
    ("https://hastie.su.domains/ElemStatLearn/datasets/zip.test.gz",),
    sha256_is("8dacc3c6e136af6c3488de9e5113a7daf140c8c2f1f0b61c54ee02f03f1a962f"),
)
CBCL = RemoteFile(
    "faces.tar.gz",
    (
        "http://cbcl.mit.edu/projects/cbcl/software-datasets/faces.tar.gz",
        "http://www.ai.mit.edu/courses/6.899/lectures/faces.tar.gz",
    ),
    _cbcl_faces,
)


def orl(fetch: Fetch) -> Dataset:
    """Ten pictures each of 40 people, 92 by 112."""
    people = tuple(f"s{number}" for number in range(1, 41))
    names = tuple(f"{person}/{number}.pgm" for person in people for number in range(1, 11))
    with zipfile.ZipFile(io.BytesIO(fetch(ORL))) as archive:
        faces = _pgm_pixels([archive.read(name) for name in names], 92, 112)
    return Dataset(
        faces,
        np.arange(400) // 10,
        people,
        names,
        test_share=151 / 400,
        sample=(222, 151),
        credit="ORL (AT&T) faces: Olivetti Research Laboratory, Cambridge; "
        "Samaria and Harter, 1994.",
    )


def usps(fetch: Fetch) -> Dataset:
    """Handwritten digits, 16 by 16, in a training file and a test file."""
    files = USPS_TRAIN, USPS_TEST
    tables = [np.loadtxt(io.BytesIO(gzip.decompress(fetch(file)))) for file in files]
    rows = np.concatenate(tables)
    return Dataset(
        quantise(rows[:, 1:].reshape(-1, 16, 16) + 1, white=2),
        rows[:, 0].astype(np.int64),
        _DIGITS,
        tuple(
            f"{file.name}[{row}]"
            for file, table in zip(files, tables, strict=True)
            for row in range(len(table))
        ),
        is_test=np.arange(len(rows)) >= len(tables[0]),
        sample=(2000, 1000),
        credit="USPS digits: AT&T research labs; Le Cun et al., 1990.",
        scale=Scale(-1, 1, "text"),
    )


def cbcl(fetch: Fetch) -> Dataset:
    """Faces of 19 by 19 with no identities, so that each file is a class of its own."""
    positions = np.arange(len(_CBCL_FACES))
    return Dataset(
        _pgm_pixels(fetch(CBCL), 19, 19),
        positions,
        tuple(name.removesuffix(".pgm") for name in _CBCL_FACES),
        _CBCL_FACES,
        is_test=positions % 3 == 2,
        tolerance=2,
        credit="CBCL Face Database #1, MIT Center for Biological and Computation Learning. "
        "For research use.",
        note="CBCL has no identity labels. Pictures of one person lie next to each other, so a "
        "match counts as right when it is at most two file numbers away.",
    )


def digits(fetch: Fetch) -> Dataset:
    """Handwritten digits, 8 by 8, read from scikit-learn's folder without importing it."""
    package = find_spec("sklearn")
    assert package is not None
    table = Path(str(package.origin)).parent / "datasets" / "data" / "digits.csv.gz"
    rows = np.loadtxt(table, delimiter=",", dtype=np.int64)
    return Dataset(
        quantise(rows[:, :-1].reshape(-1, 8, 8), white=16),
        rows[:, -1].copy(),
        _DIGITS,
        tuple(f"digits[{row}]" for row in range(len(rows))),
        credit="Optical Recognition of Handwritten Digits: Alpaydin and Kaynak, 1998; "
        "the copy bundled with scikit-learn.",
        scale=Scale(0, 16, "text"),
    )


def _pgm_pixels(files: list[bytes], width: int, height: int) -> np.ndarray:
    """Decode checksummed 8-bit PGM files, which end with their pixels."""
    pixels = b"".join(file[-width * height :] for file in files)
    return quantise(np.frombuffer(pixels, np.uint8).reshape(-1, height, width), white=255)
