"""The dispatcher with real steps and a real store, and workers that finish in a random order."""

import random
from collections import Counter

import pytest
from pandas.testing import assert_frame_equal

import study
from study.api import publishing
from study.execution import runner
from study.execution.worker import Output, Worker
from tasks.trial.result import Failure
from tests import support

CONFIG = {
    "name": "steps",
    "algorithm": "pca",
    "r": [3, 5],
    "projection": ["orthogonal", "nnls"],
    "distances": ["euclidean", "mean"],
    "measures": ["nmi"],
}
PLUGIN = """
from tasks import distance

@distance("mean", reads_fit=False)
def mean(test, train):
    return abs(test.images.mean(axis=(1, 2))[:, None] - train.images.mean(axis=(1, 2)))
"""


class Killed(BaseException):
    pass


class Crowd:
    """A pool that computes its tasks as they end. Each part claims to take a second."""

    def __init__(self, workers, seed=0, dies_after=None, fails=lambda task: False):
        self.workers, self.rng = workers, random.Random(seed)
        self.dies_after, self.fails = dies_after, fails
        self.running, self.computed, self.busiest = {}, Counter(), 0

    def __call__(self, plan, datasets, *_):
        self.dataset = datasets["digits"]
        self.warm = {Worker(plan.config.plugins): None for _ in range(self.workers)}
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        return False

    def feed(self, dispatcher):
        for worker, warm in self.warm.items():
            if worker not in self.running and (task := dispatcher.take(warm, self.workers)):
                self.running[worker] = task, task.for_worker(warm)
        self.busiest = max(self.busiest, len(self.running))

    def collect(self):
        if self.dies_after is not None and self.computed.total() >= self.dies_after:
            raise Killed
        worker = self.rng.choice(list(self.running))
        task, sent = self.running.pop(worker)
        if self.fails(task):
            self.warm[worker] = None
            return [(task, Output(failure=Failure("told to")), "here")]
        output, self.warm[worker] = worker.compute(sent, self.dataset), task.pipeline
        output.seconds = [1.0] * len(output.seconds)
        self.computed.update([task.trial.fit.id] * task.fit + [part.id for part in task.parts])
        return [(task, output, "here")]


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.setattr(publishing, "publish", lambda *_: None)

    def run(crowd, out="out", **changes):
        monkeypatch.setattr(runner, "open_pool", crowd)
        config = CONFIG | {"plugins": tmp_path / "mine.py"} | changes
        return study.run(config, out=tmp_path / out, quiet=True).table.drop(columns=support.VARYING)

    return run


def test_any_crowd_and_any_kill_give_the_same_results_and_compute_nothing_twice(run, tmp_path):
    expected = run(alone := Crowd(1), out="alone")
    blocks = 2 * 7  # Of 599 test images, clean and occluded.
    assert alone.computed.total() == len(alone.computed) == 2 + blocks + 4 * (blocks + 2) + 4

    computed = Counter()
    for seed, workers in enumerate([16, 3, 5]):
        with pytest.raises(Killed):
            run(crowd := Crowd(workers, seed, dies_after=20))
        computed += crowd.computed
    assert_frame_equal(run(last := Crowd(7)), expected)
    assert computed + last.computed == alone.computed
    assert not list((tmp_path / "out").glob("mlartifacts/private/steps/*/*"))


def test_one_trial_fills_many_workers(run):
    run(crowd := Crowd(14), r=3, projection="orthogonal", distances="euclidean", measures=[])
    assert crowd.busiest == 14


def test_a_later_launch_reuses_the_scores_that_ignore_the_fit(run):
    run(Crowd(2), distances="mean", measures=[])
    table = run(later := Crowd(2), r=4, distances="mean", measures=[])
    assert later.computed.total() == 1
    assert table["rr/clean/mean"].nunique() == 1


def test_trials_that_waited_for_a_failed_one_compute_its_steps(run):
    def fails(task):
        first = (task.trial.axes["r"], task.trial.axes["projection"]) == (5, "orthogonal")
        return first and any(part.block and part.block.start == 96 for part in task.parts)

    table, expected = run(Crowd(6, fails=fails)), run(Crowd(1), out="alone")
    failed = table["status"] == "failed"
    assert table["cause"][failed].tolist() == ["told to"]
    assert_frame_equal(table[~failed].filter(like="/"), expected[~failed].filter(like="/"))


def test_a_distance_is_timed_only_in_the_trial_that_computed_all_of_it(run, tmp_path):
    run(Crowd(3), projection="orthogonal", measures=[])
    stored = [r.data.metrics for r in support.runs(support.client(tmp_path / "out"), "steps")]
    assert [metrics["recognition_seconds/euclidean"] for metrics in stored] == [14, 14]
    assert sorted(metrics.get("recognition_seconds/mean", 0) for metrics in stored) == [0, 14]
