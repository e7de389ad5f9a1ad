import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from study.execution.inline import InlinePool
from study.execution.worker import Output, Worker
from tasks.trial.result import Failure
from tasks.trial.warming import Uses


@pytest.fixture
def compute(monkeypatch):
    """Have a pool run a function as its one trial."""
    monkeypatch.setattr(Worker, "compute_within_limits", lambda self, function, dataset: function())

    def compute(function, time_limit):
        pool = InlinePool({"d": None}, (), Uses(algorithms=(), projections=()), time_limit, print)
        trial = SimpleNamespace(dataset="d")
        task = SimpleNamespace(trial=trial, for_worker=lambda _: function, spent=0, pipeline=None)
        pool.feed(SimpleNamespace(take=lambda warm: task))
        ((_, output, _),) = pool.collect()
        return output.failure

    return compute


def test_the_time_limit_stops_a_trial_off_the_main_thread_too(compute):
    ended = threading.Event()

    def endless():
        try:
            while True:
                threading.Event().wait(0.01)
        finally:
            ended.set()

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(compute, endless, 0.5).result()
    assert result.cause == "it passed the time limit of 0.5 s"
    assert ended.wait(60)


@pytest.mark.parametrize("time_limit", [None, 60])
def test_a_trial_has_one_thread_and_the_caller_keeps_its_own(compute, time_limit):
    def threads():
        return {library["num_threads"] for library in threadpool_info()}

    with threadpool_limits(2):
        assert compute(lambda: Output(failure=Failure(str(threads()))), time_limit).cause == "{1}"
        assert 2 in threads()
