"""Other processes: wait for a lock that one holds, and end those that we started."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from tasks.errors import InputError

QUIET_SECONDS = 2.0
ENDING_SECONDS = 5.0


class Busy(InputError):
    """Another process kept a lock for as long as we would wait."""


@contextmanager
def locked(
    path: Path, activity: str, announce: Callable[[str], None], seconds: float = 60.0
) -> Iterator[None]:
    """Hold the lock at `path`, or raise `Busy` after `seconds`. It is freed however a process ends.

    `activity` says what a holder does, and completes "another process is ...".
    """
    lock = FileLock(path)
    with suppress(Timeout):
        lock.acquire(timeout=min(seconds, QUIET_SECONDS))
    if not lock.is_locked and seconds > QUIET_SECONDS:
        announce(f"Waiting up to {seconds:g} s for another process, which is {activity}.")
        with suppress(Timeout):
            lock.acquire(timeout=seconds - QUIET_SECONDS)
    if not lock.is_locked:
        raise Busy(
            f"another process is still {activity}, and holds {path}; "
            "if it is suspended, resume it or end it"
        )
    try:
        yield
    finally:
        lock.release()


def end(child: subprocess.Popen) -> None:
    """Kill a child process, and all that it started."""
    if child.poll() is None:
        with suppress(psutil.Error):
            end_descendants(psutil.Process(child.pid))
        child.kill()
        child.wait()


def end_descendants(parent: psutil.Process) -> None:
    """Kill all that a process has started, and wait a moment until they have gone.

    They are suspended first. Otherwise one might start a child just before it is killed, and that
    child could no longer be found.
    """
    family: set[psutil.Process] = set()
    while found := set(parent.children(recursive=True)) - family:
        family |= found
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + ENDING_SECONDS
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
