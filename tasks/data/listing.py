"""List the files in a folder or an archive, passing over our own output and other clutter."""

import io
import lzma
import os
import re
import tarfile
import tempfile
import threading
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from tasks import manifest
from tasks.errors import InputError

TABLE_NAME = re.compile(r"\.([ct]sv|jsonl|parquet)$", re.IGNORECASE)
MAX_TEXT_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 50_000_000_000

_SYSTEM_NAMES = re.compile(
    r"\..*|__MACOSX|__pycache__|@eaDir|(eh)?thumbs\.db|desktop\.ini|Icon\r"
    r"|mlflow\.db.*|mlartifacts",  # The store, with its journals and backups.
    re.IGNORECASE,
)
IMAGE_ENDING = re.compile(r"\.(png|jpe?g|jfif|p[bgpn]m|bmp|gif|tiff?|webp|avif|hei[cf])$", re.I)
_OTHER_NAMES = re.compile(
    r"^(readme|licen[cs]e|copying)$|\.(txt|md|rst|[ct]sv|jsonl?|parquet|xml|ya?ml|html?|log|ini"
    r"|info|db|pdf|rtf|docx?|xlsx?|py|ipynb|m|mat|np[yz]|xmp|aae|mov|mp4|avi|zip|gz|tar|tgz|bz2|xz"
    r"|lnk|url)$",
    re.IGNORECASE,
)
_TAR_ENDING = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.IGNORECASE)


@dataclass(frozen=True)
class ImageFile:
    """A file that may be an image, on disk or in an archive.

    Attributes
    ----------
    name
        Its path as it was listed, with forward slashes.
    open
        Opens it for reading.
    stored_bytes
        Its size.
    page
        Which picture to read if it holds several, counted from 1.
    """

    name: str
    open: Callable[[], IO[bytes]]
    stored_bytes: int
    page: int | None = None

    @classmethod
    def at(cls, path: Path, name: str) -> "ImageFile":
        """Return the file at a path on disk, under this name."""
        try:
            return cls(name, partial(_open, path), path.stat().st_size)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None


def is_container(path: Path) -> bool:
    """Return whether `list_files` can look inside this."""
    return path.is_dir() or path.suffix.lower() == ".zip" or bool(_TAR_ENDING.search(path.name))


@contextmanager
def list_files(path: Path, most: int | None = None) -> Iterator[list[ImageFile]]:
    """List the files at any depth of a folder or archive, in order of name.

    They can be read only inside the `with` block. More than `most` files are refused.
    """
    read = _zip_members if path.suffix.lower() == ".zip" else _tar_members
    with ExitStack() as stack:
        try:
            found = _walk(path, "", frozenset()) if path.is_dir() else read(path, stack)
            files = list(islice(found, most))
            if next(found, None):
                raise InputError(f"it holds more than the limit of {most:,} files")
            files = _tidy(files)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
        yield files


def may_be_image(file: ImageFile) -> bool:
    """Return whether a file should be read as an image.

    If its name doesn't tell, only plain text is ruled out. So a damaged image is reported, and is
    not passed over in silence.
    """
    if IMAGE_ENDING.search(file.name):
        return True
    if _OTHER_NAMES.search(file.name.rpartition("/")[2]):
        return False
    try:
        with file.open() as stream:
            start = stream.read(256)
    except Exception:  # Reading it as an image will report the cause.
        return True
    return not re.fullmatch(rb"(?!P[1-7f]|GIF8)[^\x00-\x08\x0e-\x1f]+", start)


@contextmanager
def reading(subject: str, expected: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into one line."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each kind of archive and each reader has its own.
        raise InputError(f"{subject} is damaged ({error}), or is not {expected}") from None


def as_text(name: str) -> str:
    """Spell a name alike on every system: accents composed, undecodable bytes escaped."""
    valid = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", valid)


def _is_listed(name: str) -> bool:
    return name == manifest.MANIFEST or not _SYSTEM_NAMES.fullmatch(name)


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[ImageFile]:
    if (real := folder.resolve()) in above:  # A link that leads back up.
        return
    for entry in [entry for entry in os.scandir(folder) if _is_listed(entry.name)]:
        path, name = folder / entry.name, prefix + entry.name
        if entry.is_dir():
            yield from _walk(path, f"{name}/", above | {real})
        elif entry.is_file() or entry.is_symlink():
            stored_bytes = entry.stat(follow_symlinks=entry.is_file()).st_size
            yield ImageFile(name, partial(_open, path), stored_bytes)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _zip_members(path: Path, stack: ExitStack) -> Iterator[ImageFile]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path.name} is cut off or is not a zip file ({error})") from None
    slashes = any("/" in name for name in archive.namelist())
    for member in archive.infolist():
        name, unicode = member.filename, bool(member.flag_bits & 0x800)
        if not unicode:  # macOS and Linux write UTF-8 without setting its flag.
            with suppress(UnicodeError):
                name, unicode = name.encode("cp437").decode(), True
        # Some tools separate folders by backslashes. In Shift-JIS, that byte can end a letter.
        if not (unicode or slashes) and re.search(r"[^\0-\x7f]\\", name):
            raise InputError(
                f"{path.name} doesn't say how its names are encoded, so their folders are "
                "unclear; unpack it yourself, and give the folder"
            )
        name = name.replace("\\", "/") if unicode or not slashes else name
        yield ImageFile(name, partial(archive.open, member), member.file_size)


def _tar_members(path: Path, stack: ExitStack) -> Iterator[ImageFile]:
    lock, title = threading.Lock(), path.name

    def extract(member: tarfile.TarInfo) -> IO[bytes]:
        with lock:  # The members share one file position.
            file = archive.extractfile(member)
            return io.BytesIO(file.read() if file else b"")

    stream: IO[bytes] = stack.enter_context(path.open("rb"))
    try:
        with tarfile.open(fileobj=stream) as packed:
            if packed.fileobj is not stream:  # Only a plain tar can be read in any order.
                stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                _unpack(packed.fileobj, stream)
        stream.seek(0)
        archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r:"))  # noqa: SIM115
        for member in archive:
            if member.isfile() or member.islnk() or member.issym():
                yield ImageFile(member.name, partial(extract, member), member.size)
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end is missing")
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise InputError(f"cannot unpack {title} in {tempfile.gettempdir()}: {error}") from None
        cause = str(error).partition(":\n")[0]
        raise InputError(f"{title} is cut off or is not a tar file ({cause})") from None


def _unpack(compressed: Any, plain: IO[bytes]) -> None:
    compressed.seek(0)
    while chunk := compressed.read(2**20):
        plain.write(chunk)
        if plain.tell() > MAX_UNPACKED_BYTES:
            raise InputError(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB; "
                "unpack it yourself, and give the folder"
            )


def _tidy(files: Iterable[ImageFile]) -> list[ImageFile]:
    """Spell names alike, and leave out clutter and whatever a manifest lists as our output.

    A running launch claims a file and then writes it, so manifests are read after the listing.
    """
    named, ours = {}, set[str]()
    for file in files:
        *folders, last = file.name.split("/")
        parts = [*(folder for folder in folders if folder not in ("", ".", "..")), last]
        name = "/".join(parts)
        if last == manifest.MANIFEST:
            with tempfile.TemporaryDirectory() as copy, file.open() as stream:
                Path(copy, last).write_bytes(stream.read(MAX_TEXT_BYTES))
                ours |= {name.removesuffix(last) + own for own in manifest.written(Path(copy))}
        elif last and all(map(_is_listed, parts)):
            named[name] = replace(file, name=name)
    return [named[name] for name in sorted(named.keys() - ours, key=lambda name: name.split("/"))]
