"""Find a database's file in the data folder, or download it there."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from tasks.errors import InputError

TIMEOUT_SECONDS = 20

Content = TypeVar("Content")


@dataclass(frozen=True)
class RemoteFile(Generic[Content]):
    """A published file. `verify` returns its content, or None if the checksum is wrong."""

    name: str
    urls: tuple[str, ...]
    verify: Callable[[bytes], Content | None]


def fetch(file: RemoteFile[Content], folder: Path, announce: Callable[[str], None]) -> Content:
    """Return the file's verified content. A file that is already there is never changed."""
    path = folder / file.name
    try:
        if not os.path.lexists(path):
            return _download(file, path, announce)
        if (content := file.verify(path.read_bytes())) is not None:
            return content
        problem = "is cut off or is another file (wrong checksum)"
    except _Unavailable as error:
        problem = f"is missing, and {error}"
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    raise InputError(
        f"{file.name} {problem}; get it from {' or '.join(file.urls)} and save it as {path}"
    )


class _Unavailable(Exception):
    """Why a download came to nothing."""


def _download(file: RemoteFile[Content], path: Path, announce: Callable[[str], None]) -> Content:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as scratch:
            draft = Path(scratch, file.name)
            content = _try_mirrors(file, draft, announce)
            if not os.path.lexists(path):
                draft.replace(path)
            return content
    except OSError as error:
        raise _Unavailable(f"its folder cannot be written to ({error.strerror})") from None


def _try_mirrors(
    file: RemoteFile[Content], draft: Path, announce: Callable[[str], None]
) -> Content:
    import pooch

    for url in file.urls:
        announce(f"Downloading {file.name} from {url}")
        try:
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, str(draft), None)
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
            continue
        if (content := file.verify(draft.read_bytes())) is not None:
            return content
        cause = "wrong checksum"
    raise _Unavailable(f"its download failed ({cause})")
