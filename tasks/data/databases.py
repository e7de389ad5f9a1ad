"""The built-in datasets: the paper's three databases, downloaded, and scikit-learn's digits."""

import gzip
import hashlib
import io
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tasks.data.assembly import assemble
from tasks.data.dataset import Dataset
from tasks.data.description import Source
from tasks.data.inventory import DataColumn, Inventory
from tasks.data.preparation import Prepared, check_limits, prepare
from tasks.data.scale import EIGHT_BITS, Scale
from tasks.data.selection import select
from tasks.errors import InputError

TIMEOUT_SECONDS = 20

Fetch: TypeAlias = Callable[["RemoteFile"], Any]

_CBCL_FACES = tuple(f"face{number:05}.pgm" for number in range(1, 2430))
# No checksum of the archive is published. This one is of the face files, joined in name order.
_CBCL_SHA256 = "5704cb9c9cca0d5d2a8c1b60bd150c57fb72e05eeba3e3f136f671e4d36b867b"


@dataclass(frozen=True)
class RemoteFile:
    """A published file. Given its bytes, `verify` returns their content, or None if it is wrong."""

    name: str
    urls: tuple[str, ...]
    verify: Callable[[bytes], Any]


def fetch(file: RemoteFile, folder: Path, announce: Callable[[str], None]) -> Any:
    """Return the file's verified content. A file that is already there is never changed."""
    path = folder / file.name
    present = os.path.lexists(path)
    try:
        if present:
            content, problem = file.verify(path.read_bytes()), "is cut off or is another file"
            cause = "wrong checksum"
        else:
            content, cause = _download(file, path, announce)
            problem = "is missing, and its download failed"
    except OSError as error:
        content, cause = None, str(error.strerror)
        problem = "cannot be read" if present else "is missing, and its folder cannot be written to"
    if content is None:
        advice = f"get it from {' or '.join(file.urls)} and save it as {path}"
        raise InputError(f"{file.name} {problem} ({cause}); {advice}")
    return content


def _download(file: RemoteFile, path: Path, announce: Callable[[str], None]) -> tuple[Any, str]:
    """Return the content from the first mirror that has it, or None and why the last one failed."""
    import pooch

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as scratch:
        draft = Path(scratch, file.name)
        for url in file.urls:
            announce(f"Downloading {file.name} from {url}")
            try:
                pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, str(draft), None)
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
                continue
            if (content := file.verify(draft.read_bytes())) is not None:
                if not os.path.lexists(path):
                    draft.replace(path)
                return content, ""
            cause = "wrong checksum"
    return None, cause


def sha256_is(expected: str) -> Callable[[bytes], bytes | None]:
    """Return the check for a file whose checksum is known."""
    return lambda data: data if hashlib.sha256(data).hexdigest() == expected else None


def _cbcl_faces(data: bytes) -> list[bytes] | None:
    try:
        [inner] = _extract(data, ["face.train.tar.gz"])
        faces = _extract(inner, _CBCL_FACES)
    except (tarfile.TarError, zlib.error, EOFError, OSError, KeyError):
        return None
    return faces if sha256_is(_CBCL_SHA256)(b"".join(faces)) else None


def _extract(data: bytes, names: Sequence[str]) -> list[bytes]:
    """Return the members of a tar archive that have these names, whichever folder they are in."""
    wanted, found = set(names), dict[str, bytes]()
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in takewhile(lambda _: len(found) < len(wanted), archive):
            name = member.name.rpartition("/")[2]
            if name in wanted and member.isfile() and (file := archive.extractfile(member)):
                found[name] = file.read()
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


def orl(fetch: Fetch, source: Source) -> Dataset:
    """Ten pictures each of 40 people, 92 by 112, which the paper reduced."""
    names = [f"s{person}/{number}.pgm" for person in range(1, 41) for number in range(1, 11)]
    with zipfile.ZipFile(io.BytesIO(fetch(ORL))) as archive:
        faces = _pgm_pixels([archive.read(name) for name in names], 92, 112)
    return _dataset(
        faces,
        names,
        [name.partition("/")[0] for name in names],
        replace(source, size=source.size or (46, 58)),
        test_share=151 / 400,
        sample=(222, 151),
        credit="ORL (AT&T) faces: Olivetti Research Laboratory, Cambridge; "
        "Samaria and Harter, 1994.",
    )


def usps(fetch: Fetch, source: Source) -> Dataset:
    """Handwritten digits, 16 by 16, in a training file and a test file."""
    files = {file.name: gzip.decompress(fetch(file)) for file in (USPS_TRAIN, USPS_TEST)}
    tables = {name: np.loadtxt(io.BytesIO(text)) for name, text in files.items()}
    rows = np.concatenate(list(tables.values()))
    return _dataset(
        rows[:, 1:].reshape(-1, 16, 16),
        [f"{name}[{row}]" for name, table in tables.items() for row in range(len(table))],
        [f"{digit:.0f}" for digit in rows[:, 0]],
        source,
        Scale(-1, 1, "text"),
        splits=[name for name, table in tables.items() for _ in table],
        sample=(2000, 1000),
        credit="USPS digits: AT&T research labs; Le Cun et al., 1990.",
    )


def cbcl(fetch: Fetch, source: Source) -> Dataset:
    """Faces of 19 by 19 with no identities, so that each file is a class of its own."""
    return _dataset(
        _pgm_pixels(fetch(CBCL), 19, 19),
        _CBCL_FACES,
        [name.removesuffix(".pgm") for name in _CBCL_FACES],
        source,
        splits=["test" if place % 3 == 2 else "train" for place in range(len(_CBCL_FACES))],
        tolerance=2,
        credit="CBCL Face Database #1, MIT Center for Biological and Computation Learning. "
        "For research use.",
        note="CBCL has no identity labels. Pictures of one person lie next to each other, so a "
        "match counts as right when it is at most two file numbers away.",
    )


def digits(fetch: Fetch, source: Source) -> Dataset:
    """Handwritten digits, 8 by 8, read from scikit-learn's folder without importing it."""
    package = find_spec("sklearn")
    assert package is not None
    table = Path(str(package.origin)).parent / "datasets" / "data" / "digits.csv.gz"
    rows = np.loadtxt(table, delimiter=",", dtype=np.int64)
    return _dataset(
        rows[:, :-1].reshape(-1, 8, 8),
        [f"digits[{row}]" for row in range(len(rows))],
        [str(digit) for digit in rows[:, -1]],
        source,
        Scale(0, 16, "text"),
        credit="Optical Recognition of Handwritten Digits: Alpaydin and Kaynak, 1998; "
        "the copy bundled with scikit-learn.",
    )


def _dataset(
    images: np.ndarray,
    names: Sequence[str],
    classes: Sequence[str],
    source: Source,
    scale: Scale = EIGHT_BITS,
    splits: Sequence[str] | None = None,
    **published: Any,
) -> Dataset:
    """Make the dataset, with those of its `published` rules that the config does not override."""
    columns = {"label": DataColumn("the database", classes)}
    if splits and not (source.test_share or source.folds):
        columns["split"] = DataColumn("the database", splits)
    chosen = select(Inventory(names, columns), source)
    width, height = source.size or images.shape[:0:-1]
    check_limits(len(chosen.names), (width, height))
    images = prepare(images[chosen.used, ..., None], (height, width, 1), scale)
    if source.test_share is not None:
        published |= {"test_share": source.test_share, "sample": None}
    patterns = source.exclude or source.train or source.val or source.tests
    if patterns or source.label or source.folds or source.group:
        published["sample"] = None
    if source.label:
        published |= {"tolerance": 0, "note": ""}
    # With a tolerance, a label is a place in the whole sequence.
    present = set(classes if published.get("tolerance") else chosen.labels.cells)
    order = sorted(present, key=lambda name: (len(name), name))
    return replace(assemble(chosen, Prepared(images, scale, ()), source, order), **published)


def _pgm_pixels(files: list[bytes], width: int, height: int) -> np.ndarray:
    """Decode checksummed 8-bit PGM files, which end with their pixels."""
    pixels = b"".join(file[-width * height :] for file in files)
    return np.frombuffer(pixels, np.uint8).reshape(-1, height, width)
