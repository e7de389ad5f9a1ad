"""Writes that wait their turn on other threads, so that the workers need not wait for them."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from study.system import interrupts

MAX_ITEMS, MAX_BYTES = 64, 256 * 2**20

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    """Passes items to `write`, up to `batch` at a time. Its first error ends the writing."""

    def __init__(self, write: Callable[[list[Item]], None], threads: int, batch: int) -> None:
        self._write, self._batch = write, batch
        self._queue: deque[tuple[Item, int]] = deque()
        self._items = self._bytes = 0  # Those being written count too.
        self._error: BaseException | None = None
        self._closed = False
        lock = threading.Lock()
        self._arrived, self._written = threading.Condition(lock), threading.Condition(lock)
        for _ in range(threads):
            threading.Thread(target=self._work, name="mlflow-writer", daemon=True).start()

    def put(self, item: Item, size: int = 0) -> None:
        """Add an item of `size` bytes, and return once the backlog is within its bounds."""
        with self._arrived:
            self._queue.append((item, size))
            self._items += 1
            self._bytes += size
            self._arrived.notify()
        self._wait(lambda: self._items <= MAX_ITEMS and self._bytes <= MAX_BYTES)

    def check(self) -> None:
        """Raise the error that ended the writing, if one has."""
        if self._error:
            raise self._error

    def flush(self) -> None:
        """Return once everything is written."""
        self._wait(lambda: not self._items)

    def close(self, seconds: float) -> None:
        """Write what can be written in that time, and drop the rest."""
        deadline = time.monotonic() + seconds
        with self._written:
            try:
                while (
                    self._items and not self._closed and (left := deadline - time.monotonic()) > 0
                ):
                    self._written.wait(left)
            finally:
                self._closed = True
                self._arrived.notify_all()

    def _wait(self, ready: Callable[[], bool]) -> None:
        with self._written:
            while not (self._error or ready()):
                if not self._written.wait(1):  # The store may be away.
                    interrupts.check()
        self.check()

    def _work(self) -> None:
        while True:
            with self._arrived:
                self._arrived.wait_for(lambda: self._queue or self._closed)
                if self._closed:
                    return
                taken = [self._queue.popleft() for _ in range(min(self._batch, len(self._queue)))]
            try:
                if not self._error:
                    self._write([item for item, _ in taken])
            except BaseException as error:
                self._error = self._error or error
            with self._written:
                self._items -= len(taken)
                self._bytes -= sum(size for _, size in taken)
                self._written.notify_all()
            del taken
