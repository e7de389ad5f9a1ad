"""List the image files in a folder or a zip, passing over what plainly is something else."""

import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from tasks.errors import InputError

_SYSTEM_NAMES = re.compile(
    r"\..*|__MACOSX|__pycache__|@eaDir|(eh)?thumbs\.db|desktop\.ini|Icon\r", re.IGNORECASE
)
_IMAGE_ENDING = re.compile(r"\.(png|jpe?g|jfif|p[bgpn]m|bmp|gif|tiff?|webp|avif)$", re.IGNORECASE)
_OTHER_NAMES = re.compile(
    r"^(readme|licen[cs]e|copying)$|\.(txt|md|rst|csv|tsv|json|xml|ya?ml|html?|log|ini|info|db"
    r"|pdf|rtf|docx?|xlsx?|py|ipynb|m|mat|np[yz]|xmp|aae|mov|mp4|avi|zip|gz|tar|lnk|url)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ImageFile:
    """A file to be read as an image. `name` is its path, with forward slashes, as it was listed."""

    name: str
    open: Callable[[], IO[bytes]]
    stored_bytes: int

    @classmethod
    def at(cls, path: Path, name: str) -> "ImageFile":
        try:
            return cls(name, lambda: path.open("rb"), path.stat().st_size)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None


def is_container(path: Path) -> bool:
    """Return whether `list_images` can look inside this."""
    return path.is_dir() or path.suffix.lower() == ".zip"


@contextmanager
def list_images(path: Path) -> Iterator[Iterator[ImageFile]]:
    """List the images at any depth of a folder or zip, in name order. Read them in the block."""
    if path.is_dir():
        yield filter(_may_be_image, _walk(path, "", frozenset()))
        return
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path.name} is cut off or is not a zip file ({error})") from None
    with archive:
        yield filter(_may_be_image, sorted(_members(archive), key=lambda file: file.name))


def as_text(name: str) -> str:
    """Spell a name alike on every system: accents composed, undecodable bytes escaped."""
    valid = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", valid)


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[ImageFile]:
    if (real := folder.resolve()) in above:  # A link that leads back up.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    for entry in entries:
        if _SYSTEM_NAMES.fullmatch(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        elif (entry.is_file() or entry.is_symlink()) and not _OTHER_NAMES.search(entry.name):
            yield ImageFile.at(folder / entry.name, prefix + entry.name)


def _members(archive: zipfile.ZipFile) -> Iterator[ImageFile]:
    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & 0x800:  # macOS and Linux write UTF-8 without setting its flag.
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        *folders, last = name.replace("\\", "/").split("/")
        parts = [*(folder for folder in folders if folder not in ("", ".", "..")), last]
        if last and not any(map(_SYSTEM_NAMES.fullmatch, parts)) and not _OTHER_NAMES.search(last):
            yield ImageFile("/".join(parts), partial(archive.open, member), member.file_size)


def _may_be_image(file: ImageFile) -> bool:
    """Where the name leaves it open, rule out plain text only, so that damage is not missed."""
    if _IMAGE_ENDING.search(file.name):
        return True
    try:
        with file.open() as stream:
            start = stream.read(256)
    except Exception:  # Reading it as an image will report the cause.
        return True
    return not re.fullmatch(rb"(?!P[1-7f]|GIF8)[^\x00-\x08\x0e-\x1f]+", start)
