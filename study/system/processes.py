"""End the processes that one of ours has started."""

import time
from contextlib import suppress

import psutil

WAIT_SECONDS = 5.0


def end_descendants(parent: psutil.Process) -> None:
    """Kill them all, and wait a moment until they have gone.

    They are suspended first, since one that was started by a killed process could not be found.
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
    deadline = time.monotonic() + WAIT_SECONDS
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
