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
    workers = 1

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        plugins: tuple[Plugin, ...],
        uses: Uses,
        time_limit: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._datasets, self._plugins, self._time_limit = datasets, plugins, time_limit
        self._worker = Worker(plugins)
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
                output = _within(limit - task.spent, partial(self._worker.compute, *arguments))
                output = output or Output(failure=worker.overtime(limit))
            else:
                output = self._worker.run(*arguments)
        finally:
            _TURN.release()
        self._warm = task.pipeline
        if output.failure:  # A thread that was given up may still be using the old one.
            self._worker, self._warm = Worker(self._plugins), None
        return [(task, output, socket.gethostname())]


class _Stop(BaseException):
    """Not an Exception, so that the trial's own handlers let it pass."""


def _within(seconds: float, compute: Callable[[], Output]) -> Output | None:
    """Compute on a thread that can be given up. It then ends at its next line of Python."""
    future: Future[Output] = Future()

    def work() -> None:
        with suppress(_Stop):
            try:
                with threadpool_limits(1, "openmp"):  # Each thread has its own.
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
