"""Let one process on each machine compile the kernels, while the others wait for its cache."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numba

from study.system import processes
from study.system.packages import ROOT
from tasks.trial import identity
from tasks.trial.warming import Uses, warm_up

WAIT_SECONDS = 60.0


def load_kernels(uses: Uses, announce: Callable[[str], None]) -> None:
    """Load the kernels. A marker file says that they are compiled, and then no lock is needed."""
    lock, activity = lock_file(), "compiling kernels"
    kernels = identity.digest(identity.sources(), repr(uses), sys.version, numba.__version__)
    compiled = lock.with_suffix(f".{kernels}")
    with suppress(processes.Busy, OSError):  # The lock saves work, and nothing else depends on it.
        if not compiled.exists():
            with processes.locked(lock, activity, announce, WAIT_SECONDS):
                if not compiled.exists():  # Those who waited all load the cache at once.
                    warm_up(uses)
                    compiled.touch(exist_ok=False)
                    return
    warm_up(uses)


def lock_file() -> Path:
    """Return the lock's path. Like Numba's cache, it belongs to one installation and one user."""
    home = os.path.expanduser("~")  # noqa: PTH111  Path.home() can raise.
    return Path(tempfile.gettempdir(), f"nmf-study-{identity.digest(str(ROOT), home)}.lock")
