"""Ctrl-C and SIGTERM both raise KeyboardInterrupt, but only where it is safe to stop.

Python delivers signals to the main thread alone, so on any other thread all of this does nothing.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_deferring = False
_received = False


@contextmanager
def handled() -> Iterator[None]:
    """Take over both signals, and give them back to the caller's handlers when the block ends."""
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            # A handler that was set outside Python shows as None, and could not be put back.
            if _on_main_thread() and signal.getsignal(number) is not None:
                stack.callback(signal.signal, number, signal.signal(number, _handle))
        yield


def check() -> None:
    """Raise the interrupt that has been put off, if there is one."""
    global _received
    if _received and _on_main_thread():
        _received = False
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """Put off an interrupt until the outermost such block ends, or until `check` is called.

    A second interrupt is raised at once, so that the user can always stop the program.
    """
    global _deferring
    if _deferring or not _on_main_thread():
        yield
        return
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
        check()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _handle(number: int, frame: FrameType | None) -> None:
    global _received
    if _deferring and not _received:
        _received = True
        return
    _received = False
    raise KeyboardInterrupt
