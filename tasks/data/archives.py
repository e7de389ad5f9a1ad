"""Read the members of a zip or tar archive, without writing any under its own name."""

import io
import lzma
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from typing import IO, Any

from tasks.errors import InputError

MAX_FILES = 500_000
MAX_UNPACKED_BYTES = 50_000_000_000

_TAR_ERRORS = tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError

Member = tuple[str, Callable[[], IO[bytes]], int]  # A name, how to open it, and its length.


def zip_members(stream: IO[bytes], title: str, stack: ExitStack) -> Iterator[Member]:
    """Yield the members of a zip file, which `stack` will close."""
    try:
        archive = stack.enter_context(zipfile.ZipFile(stream))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{title} is cut off or is not a zip file ({error})") from None
    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & 0x800:  # macOS and Linux write UTF-8 without setting its flag.
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        yield name, partial(archive.open, member), member.file_size


def tar_members(stream: IO[bytes], title: str, stack: ExitStack) -> list[Member]:
    """Return the files of a tar archive, which `stack` will close. Several threads may read."""
    try:
        with tarfile.open(fileobj=stream) as packed:
            if packed.fileobj is not stream:
                stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                _unpack(packed.fileobj, stream)
        stream.seek(0)
        archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r:"))  # noqa: SIM115
        members = list(islice(archive, MAX_FILES + 1))
        stream.seek(archive.offset)
        if len(members) > MAX_FILES:
            raise InputError(f"{title} holds more than the limit of {MAX_FILES:,} files")
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end is missing")
    except _TAR_ERRORS as error:
        if getattr(error, "errno", None):
            raise InputError(f"cannot unpack {title} in {tempfile.gettempdir()}: {error}") from None
        cause = str(error).partition(":\n")[0]
        raise InputError(f"{title} is cut off or is not a tar file ({cause})") from None
    lock = threading.Lock()

    def extract(member: tarfile.TarInfo) -> IO[bytes]:
        with lock:  # The members share one file position.
            file = archive.extractfile(member)
            return io.BytesIO(file.read() if file else b"")

    files = (member for member in members if member.isfile() or member.islnk() or member.issym())
    return [(member.name, partial(extract, member), member.size) for member in files]


def _unpack(compressed: Any, plain: IO[bytes]) -> None:
    """A compressed tar can only be read from its start, and a plain one in any order."""
    compressed.seek(0)
    while chunk := compressed.read(2**20):
        plain.write(chunk)
        if plain.tell() > MAX_UNPACKED_BYTES:
            raise InputError(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB; "
                "unpack it yourself, and give the folder"
            )
