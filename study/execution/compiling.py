"""Let one process on each machine compile the kernels, while the others wait for its cache."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from numba.core import event

from study.system import locks
from study.system.packages import ROOT
from tasks.warming import Uses, warm_up

WAIT_SECONDS = 60.0


def load_kernels(uses: Uses, announce: Callable[[str], None]) -> None:
    """Load the kernels. Only a process that has some to compile takes the lock or waits for it."""
    if _load_cached(uses):
        return
    activity = "compiling kernels"
    with suppress(locks.Busy, OSError):  # The lock saves work, and nothing else depends on it.
        try:
            with locks.holding(lock_file(), activity, announce, seconds=0):
                warm_up(uses)
                return
        except locks.Busy:
            with locks.holding(lock_file(), activity, announce, WAIT_SECONDS):
                pass  # Those who waited all load the cache at once.
    warm_up(uses)


def lock_file() -> Path:
    """One for each installation and user, like Numba's cache."""
    owner = f"{ROOT}\0{os.path.expanduser('~')}"  # noqa: PTH111  Path.home() can raise.
    name = hashlib.sha256(os.fsencode(owner)).hexdigest()[:20]
    return Path(tempfile.gettempdir(), f"nmf-study-{name}.lock")


def _load_cached(uses: Uses) -> bool:
    """Load kernels until one is missing from the cache, and return whether none was."""
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            warm_up(uses)
    except _NotCached:
        return False
    return True


class _NotCached(BaseException):
    """Not an Exception, so that Numba lets it pass."""


class _RefuseToCompile(event.Listener):
    """Numba tells its listeners of a cache miss, whichever thread it happens on."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, compilation: event.Event) -> None:
        if threading.get_ident() == self._thread:
            raise _NotCached

    def on_end(self, compilation: event.Event) -> None:
        pass
