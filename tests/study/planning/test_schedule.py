"""The schedule and the real Optuna, with made-up scores in place of trials."""

import random
from dataclasses import replace

import numpy as np
import pytest

from study.config.loading import load
from study.planning.design import Design
from study.planning.plan import expand
from study.planning.sampler import Sampler
from study.planning.schedule import GIVE_UP_AFTER, Schedule
from tasks.data.sources import Source
from tasks.data.sources import load as load_dataset

DATASETS = {"digits": load_dataset(Source("digits"), None)}
OBJECTIVE = "val/occluded/euclidean"
CONFIG = {
    "algorithm": ["nmfsc", "modnmf"],
    "grid": [{"r": [8, 16, 32], "s_w": [0.3, 0.7]}, {"r": 16, "s_w": {"low": 0.1, "high": 0.9}}],
    "search": {"repeats": 2},
}


def score(trial, test_rate=0.5):
    return {OBJECTIVE: 1 - abs(trial.axes["s_w"] - 0.62), "rr/occluded/euclidean": test_rate}


def scheduled(*overrides, stored=()):
    plan = expand(load(CONFIG, overrides))
    return Schedule(
        plan, Design(plan.config, DATASETS), {trial.id: score(trial) for trial in stored}
    )


def play(*overrides, workers=1, seed=0, stored=(), stop=None, measure=score):
    """Run a schedule whose workers finish in a random order. Return it, and its trials."""
    schedule = scheduled("search.trials=15", *overrides, stored=stored)
    rng, running, ended = random.Random(seed), [], []
    while not (schedule.done or schedule.abandoned or len(ended) == stop):
        while len(running) < workers and (trial := schedule.take()):
            running.append(trial)
        ended.append(running.pop(rng.randrange(len(running))))
        schedule.complete(ended[-1], measure(ended[-1]))
    return schedule, ended


def points(trials):
    return {trial.id: trial.axes for trial in trials}


@pytest.fixture(scope="module")
def unbroken():
    return play()[1]


@pytest.mark.parametrize("seed", range(6))
def test_any_workers_and_any_break_give_the_same_trials_once_each(unbroken, seed):
    rng = random.Random(seed)
    _, before = play(workers=rng.randint(1, 20), seed=seed, stop=rng.randrange(len(unbroken)))
    kept = [trial for trial in before if rng.random() < 0.9]
    schedule, after = play(workers=rng.randint(1, 20), seed=seed, stored=kept)
    assert points(kept + after) == points(unbroken)
    assert (schedule.reused, len(kept + after)) == (len(kept), len(unbroken))
    assert schedule.work_left == 0


def test_more_search_trials_run_only_the_new_ones(unbroken):
    searched = [trial for trial in unbroken if trial.stage != "best"]
    schedule = scheduled("search.trials=11")
    while trial := schedule.take():
        assert trial.stage == "best" or trial.id in points(searched)
        schedule.complete(trial, score(trial))
    assert schedule.succeeded == 12 + 2 * 12


def test_the_sampler_never_sees_a_test_rate(unbroken):
    _, ended = play(measure=lambda trial: score(trial, test_rate=trial.axes["s_w"]))
    assert points(ended) == points(unbroken)


def test_the_best_point_by_validation_is_refitted_on_all_training_images(unbroken):
    refits = [trial for trial in unbroken if trial.stage == "best"]
    assert len(refits) == 2
    for refit in refits:
        tried = [
            trial for trial in unbroken if trial.cell == refit.cell and trial.stage == "search"
        ]
        winner = max(tried, key=lambda trial: score(trial)[OBJECTIVE])
        assert (refit.axes, refit.number) == (winner.axes, winner.number)
        assert refit.inherits == {OBJECTIVE: score(winner)[OBJECTIVE]}
        assert set(refit.fit.sample.indices) > set(winner.fit.sample.indices)
        assert {step.side for step in refit.scores} == {"test"}


def test_the_longest_trials_go_first():
    _, ended = play("s_w=0.5", "algorithm=nmfsc", "r=[4, 32, 16]")
    assert [trial.axes["r"] for trial in ended] == [32, 16, 4]


def test_a_range_of_ranks_gives_whole_numbers():
    _, ended = play("s_w=0.5", "algorithm=nmfsc", "r={low: 2, high: 40, log: true}")
    ranks = [trial.axes["r"] for trial in ended if trial.stage == "search"]
    assert len(ranks) == len(set(ranks)) == 15
    assert all(type(r) is int and 2 <= r <= 40 for r in ranks)


def test_it_gives_up_when_everything_fails():
    schedule, ended = play("s_w=0.5", f"seed={list(range(50))}", measure=lambda trial: {})
    assert schedule.abandoned
    assert len(ended) == GIVE_UP_AFTER


def test_it_does_not_give_up_on_a_trial_that_is_still_running():
    schedule, _ = play("s_w=0.5", f"seed={list(range(50))}", stop=0)
    slow = schedule.take()
    while trial := schedule.take():
        schedule.complete(trial, {})
    assert not schedule.abandoned
    schedule.complete(slow, score(slow))
    assert schedule.take()


@pytest.mark.parametrize(("axis", "works"), [("algorithm", "modnmf"), ("r", 8), ("s_w", 0.4)])
def test_it_goes_on_when_only_the_first_in_line_fail(axis, works):
    def measure(trial):
        return score(trial) if trial.axes[axis] == works else {}

    schedule, _ = play("s_w=[0.5, 0.4]", f"seed={list(range(20))}", measure=measure)
    assert schedule.done
    assert min(schedule.succeeded, schedule.failed) > GIVE_UP_AFTER


def test_a_small_range_is_used_up_and_no_point_is_fitted_twice():
    schedule, ended = play("s_w=0.5", "algorithm=nmfsc", "r={low: 3, high: 8}")
    assert sorted(trial.axes["r"] for trial in ended[:-1]) == [3, 4, 5, 6, 7, 8]
    assert (ended[-1].stage, schedule.work_left) == ("best", 0)


def points_asked(cell, seed, measure, steered=True):
    sampler, found = Sampler(replace(cell, axes=cell.axes | {"seed": seed}), 4, steered=steered), []
    while batch := sampler.ask():
        sampler.tell([measure(point["s_w"]) for point in batch])
        found += [point["s_w"] for point in batch]
    return np.array(found)


@pytest.mark.parametrize("name", ["quick", "search"])
def test_every_shipped_search_is_steered_for_most_of_its_points(name):
    cell = expand(load(name)).cells[0]
    up, down = (
        np.array([points_asked(cell, seed, measure) for seed in range(6)])
        for measure in (np.positive, np.negative)
    )
    assert (up != down).mean() > 0.5
    assert up[up != down].mean() > down[up != down].mean() + 0.1


def test_a_search_steers_away_from_a_failing_region():
    def failures(steered):
        cell = replace(expand(load("quick")).cells[0], budget=20)
        late = [points_asked(cell, seed, measure, steered)[8:] for seed in range(6)]
        return np.mean(np.less(late, 0.5))

    def measure(s_w):
        return None if s_w < 0.5 else -abs(s_w - 0.7)

    assert failures(steered=True) < 0.6 * failures(steered=False)
