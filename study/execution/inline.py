"""The pool of `--workers 0`, which computes in this process, where a debugger can reach it."""

import ctypes
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from threadpoolctl import threadpool_limits

from study.execution import worker
from study.execution.dispatch import Dispatcher
from study.execution.worker import Output, Worker
from tasks.data.dataset import Dataset
from tasks.methods.plugins import Plugin
from tasks.trial import identity
from tasks.trial.warming import Uses

_TURN = threading.Lock()
"""BLAS has one thread limit for the whole process, so studies on several threads take turns."""


class InlinePool:
    """Computes one task at a time. A large fit may use as many `threads` as given."""

    workers = 1

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        plugins: tuple[Plugin, ...],
        uses: Uses,
        time_limit: float | None,
        announce: Callable[[str], None],
        threads: int = 1,
    ) -> None:
        self._datasets, self._plugins, self._time_limit = datasets, plugins, time_limit
        self._threads = threads
        self._worker = Worker(plugins, threads)
        self._warm: str | None = None
        worker.prepare(identity.sources(), uses, announce)

    def feed(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def collect(self) -> list[tuple[worker.Task, Output, str]]:
        if not _TURN.acquire(timeout=0.2):
            return []
        try:
            if not (task := self._dispatcher.take(self._warm)):
                return []
            arguments = task.for_worker(self._warm), self._datasets[task.trial.dataset]
            if limit := self._time_limit:
                compute = partial(self._worker.compute_within_limits, *arguments)
                output = _within(limit - task.spent, compute)
                output = output or Output(failure=worker.overtime(limit))
            else:
                output = self._worker.compute(*arguments)
        finally:
            _TURN.release()
        self._warm = task.pipeline
        if output.failure:  # A thread that was given up may still be using the old one.
            self._worker, self._warm = Worker(self._plugins, self._threads), None
        return [(task, output, socket.gethostname())]


class _Stop(BaseException):
    """Ends a trial's thread. It is not an Exception, so the trial's own handlers let it pass."""


def _within(seconds: float, compute: Callable[[], Output]) -> Output | None:
    """Return what `compute` does, or None if it takes longer than `seconds`.

    It works on a thread of its own. If that is late, it is ended at its next line of Python.
    """
    future: Future[Output] = Future()

    def work() -> None:
        with suppress(_Stop):
            try:
                with threadpool_limits(1, "openmp"):  # This limit belongs to the thread.
                    future.set_result(compute())
            except (Exception, KeyboardInterrupt) as error:
                future.set_exception(error)

    thread = threading.Thread(target=work, name="trial", daemon=True)
    with threadpool_limits(1, "blas"):
        thread.start()
        try:
            return future.result(min(seconds, threading.TIMEOUT_MAX))
        except TimeoutError:
            return None
        finally:
            if not future.done():
                identifier = ctypes.c_ulong(thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(identifier, ctypes.py_object(_Stop))
