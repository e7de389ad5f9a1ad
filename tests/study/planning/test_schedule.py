"""The schedule and the real Optuna, with made-up scores in place of trials."""

import random

import pytest

from study.config.loading import load
from study.planning.plan import expand
from study.planning.schedule import GIVE_UP_AFTER, Schedule
from study.tracking.records import Record
from tasks.data.sources import Source
from tasks.data.sources import load as load_dataset

DATASETS = {"digits": load_dataset(Source("digits"), None)}
OBJECTIVE = "val/occluded/euclidean"


def score(job, test_rate=0.5):
    return {OBJECTIVE: 1 - abs(job.trial.axes["s_w"] - 0.62), "rr/occluded/euclidean": test_rate}


def play(*overrides, workers=1, seed=0, stored=(), stop=None, measure=score):
    """Run a schedule whose workers finish in a random order. Return it, and its jobs."""
    records = {
        job.id: Record(
            job.id, "", "", job.stage, job.cell, job.number, {}, [], "", {}, "", score(job), None
        )
        for job in stored
    }
    schedule = Schedule(expand(load(["search.trials=15", *overrides])), DATASETS, records)
    rng, running, ended = random.Random(seed), [], []
    while not (schedule.done or schedule.hopeless or len(ended) == stop):
        while len(running) < workers and (job := schedule.take()):
            running.append(job)
        ended.append(running.pop(rng.randrange(len(running))))
        schedule.complete(ended[-1], measure(ended[-1]))
    return schedule, ended


def points(jobs):
    return {job.id: job.trial.axes for job in jobs}


@pytest.fixture(scope="module")
def unbroken():
    return play()[1]


@pytest.mark.parametrize("seed", range(6))
def test_any_workers_and_any_break_give_the_same_trials_once_each(unbroken, seed):
    rng = random.Random(seed)
    _, before = play(workers=rng.randint(1, 20), seed=seed, stop=rng.randrange(len(unbroken)))
    kept = [job for job in before if rng.random() < 0.9]
    schedule, after = play(workers=rng.randint(1, 20), seed=seed, stored=kept)
    assert points(kept + after) == points(unbroken)
    assert (schedule.reused, len(kept + after)) == (len(kept), len(unbroken))
    assert schedule.work_left == 0


def test_more_search_trials_run_only_the_new_ones(unbroken):
    searched = [job for job in unbroken if job.stage != "best"]
    schedule = Schedule(expand(load(["search.trials=11"])), DATASETS, {})
    while job := schedule.take():
        assert job.stage == "best" or job.id in points(searched)
        schedule.complete(job, score(job))
    assert schedule.succeeded == 12 + 2 * 12


def test_the_sampler_never_sees_a_test_rate(unbroken):
    _, ended = play(measure=lambda job: score(job, test_rate=job.trial.axes["s_w"]))
    assert points(ended) == points(unbroken)


def test_the_best_point_by_validation_is_refitted_on_all_training_images(unbroken):
    refits = [job for job in unbroken if job.stage == "best"]
    assert len(refits) == 2
    for refit in refits:
        tried = [job for job in unbroken if job.cell == refit.cell and job.stage == "search"]
        winner = max(tried, key=lambda job: score(job)[OBJECTIVE])
        assert (refit.trial.axes, refit.number) == (winner.trial.axes, winner.number)
        assert refit.inherits == {OBJECTIVE: score(winner)[OBJECTIVE]}
        assert refit.trial.validation is None is not winner.trial.validation


def test_the_longest_trials_go_first():
    _, ended = play("s_w=0.5", "algorithm=nmfsc", "r=[4, 32, 16]")
    assert [job.trial.axes["r"] for job in ended] == [32, 16, 4]


def test_a_range_of_ranks_gives_whole_numbers():
    _, ended = play("s_w=0.5", "algorithm=nmfsc", "r={low: 2, high: 40, log: true}")
    ranks = {job.trial.axes["r"] for job in ended}
    assert len(ranks) > 5
    assert all(type(r) is int and 2 <= r <= 40 for r in ranks)


def test_it_gives_up_when_everything_fails():
    schedule, ended = play("s_w=0.5", f"seed={list(range(50))}", measure=lambda job: {})
    assert schedule.hopeless
    assert len(ended) == GIVE_UP_AFTER


def test_it_does_not_give_up_on_a_trial_that_is_still_running():
    schedule, _ = play("s_w=0.5", f"seed={list(range(50))}", stop=0)
    slow = schedule.take()
    while job := schedule.take():
        schedule.complete(job, {})
    assert not schedule.hopeless
    schedule.complete(slow, score(slow))
    assert schedule.take()


@pytest.mark.parametrize(("axis", "works"), [("algorithm", "modnmf"), ("r", 8), ("s_w", 0.4)])
def test_it_goes_on_when_only_the_first_in_line_fail(axis, works):
    def measure(job):
        return score(job) if job.trial.axes[axis] == works else {}

    schedule, _ = play("s_w=[0.5, 0.4]", f"seed={list(range(20))}", measure=measure)
    assert schedule.done
    assert min(schedule.succeeded, schedule.failed) > GIVE_UP_AFTER
