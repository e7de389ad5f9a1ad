"""The one way to wait for a file lock: never in silence for long, and never for ever."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tasks.errors import InputError

QUIET_SECONDS = 2.0


class Busy(InputError):
    """Another process kept a lock for as long as we would wait."""


@contextmanager
def holding(
    path: Path, activity: str, announce: Callable[[str], None], seconds: float = 60.0
) -> Iterator[None]:
    """Hold the lock at `path`, or raise `Busy` after `seconds`. It is freed however a process ends.

    `activity` says what a holder does, and completes "another process is ...".
    """
    lock = FileLock(path)
    if not _acquire(lock, min(seconds, QUIET_SECONDS)):
        if seconds > QUIET_SECONDS:
            announce(f"Waiting up to {seconds:g} s for another process, which is {activity}.")
        if not _acquire(lock, max(0.0, seconds - QUIET_SECONDS)):
            raise Busy(
                f"another process is still {activity}, and holds {path}; "
                "if it is suspended, resume it or end it"
            )
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True
