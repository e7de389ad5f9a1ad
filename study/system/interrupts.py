"""Ctrl-C and SIGTERM both raise KeyboardInterrupt, but only where it is safe to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_deferring = False
_received = False


def install() -> None:
    """Take over both signals. Starting Ray replaces the handlers, so call it again after that."""
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)


def check() -> None:
    """Raise the interrupt that has been put off, if there is one."""
    global _received
    if _received:
        _received = False
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """Put off an interrupt until the outermost block ends or calls `check`, but not a second."""
    global _deferring
    before, _deferring = _deferring, True
    try:
        yield
    finally:
        _deferring = before
    if not before:
        check()


def _handle(number: int, frame: FrameType | None) -> None:
    global _received
    if _received or not _deferring:
        raise KeyboardInterrupt
    _received = True
