"""The pool of `--workers 0`, which runs trials in this process, where a debugger can reach them."""

import ctypes
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress

from threadpoolctl import threadpool_limits

from study.execution import worker
from study.planning.jobs import Outcome
from study.planning.schedule import Schedule
from tasks import identity, trial
from tasks.data.dataset import Dataset
from tasks.trial import Result
from tasks.warming import Uses

_TURN = threading.Lock()
"""BLAS has one thread limit for the whole process, so studies on several threads take turns."""


class InlinePool:
    workers = 1

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        uses: Uses,
        time_limit: float | None,
        announce: Callable[[str], None],
    ) -> None:
        self._datasets, self._time_limit = datasets, time_limit
        worker.prepare(identity.sources(), uses, announce)

    def feed(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def collect(self) -> list[Outcome]:
        if not _TURN.acquire(timeout=0.2):
            return []
        try:
            job = self._schedule.take()
            assert job, "with one worker, a study that isn't done has a job ready"
            dataset = self._datasets[job.dataset]
            if self._time_limit:
                result = _within(self._time_limit, lambda: trial.run(job.task, dataset))
            else:
                result = worker.run(job.task, dataset)
        finally:
            _TURN.release()
        return [Outcome(job, result, socket.gethostname())]


class _Stop(BaseException):
    """Not an Exception, so that the trial's own handlers let it pass."""


def _within(seconds: float, compute: Callable[[], Result]) -> Result:
    """Compute on a thread that can be given up. It then ends at its next line of Python."""
    future: Future[Result] = Future()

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
            return worker.overtime(seconds)
        finally:
            if not future.done():
                identifier = ctypes.c_ulong(thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(identifier, ctypes.py_object(_Stop))
