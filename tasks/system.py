"""The one way to count cores, and the one way to write a file safely."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def cores() -> int:
    """Return the cores that this process may use, within a container's quota too."""
    from joblib import cpu_count  # Slow to import, and most commands never count.

    return cpu_count()


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden draft to write, which then takes the place of `path`, whole or not at all.

    A `durable` file is on the disk before it gets its name, so that it survives a power cut.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        if durable:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
