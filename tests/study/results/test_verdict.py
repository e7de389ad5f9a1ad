"""The ranking and the winner, on made-up trials whose right verdict is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from study.results import crossfit
from study.results.verdict import lead
from tasks import names
from tasks.errors import InputError
from tasks.measures.labels import balanced
from tests.study.results import simulated
from tests.study.results.simulated import Made


def rated(algorithm, rate, searched=(), **axes):
    """A trial that recognises so many of 1,000 images, the easiest first."""
    right = np.random.default_rng(0).permutation(1000) < round(1000 * rate)
    return Made({"algorithm": algorithm, **axes}, right, searched=searched)


def clustered(algorithm, value, **axes):
    return Made({"algorithm": algorithm, **axes}, value=value)


def ranking(*trials, **more):
    return simulated.judge(trials, **more).contest().ranking


def order(*trials, **more):
    return [row.method.removesuffix(" with l1") for row in ranking(*trials, **more)]


def verdict(*trials, **more):
    judge = simulated.judge(trials, **more)
    return judge.verdict(judge.contest())


def by_hand(right, images, measure=np.mean):
    """Cross-fit with plain loops. `right` is by setting, seed and image."""
    every = sorted({int(unit) for own in images for unit in own})
    folds = [np.array([every.index(unit) % 10 for unit in own]) for own in images]
    seeds, found = range(len(images)), []
    for seed in seeds:
        others = [other for other in seeds if other != seed] or [seed]
        own = np.empty(len(images[seed]), bool)
        for fold in range(10):
            scores = [
                measure(np.concatenate([each[other][folds[other] != fold] for other in others]))
                for each in right
            ]
            own[folds[seed] == fold] = right[np.argmax(scores)][seed][folds[seed] == fold]
        found.append(own)
    return found


@pytest.mark.parametrize("seeds", [1, 2, 5])
@pytest.mark.parametrize("group", [1, 3])
def test_each_fold_is_labelled_by_the_best_on_other_images_and_seeds(seeds, group):
    rng = np.random.default_rng(seeds)
    images = [np.sort(rng.permutation(150)[:60]) for _ in range(seeds)]
    right = rng.random((12, seeds, 60)) < 0.7
    trials = [
        Made({"algorithm": "nmf", "r": r + 1, "seed": seed}, right[r, seed], images[seed])
        for r in range(12)
        for seed in range(seeds)
    ]
    [row] = ranking(*trials, groups=list(np.arange(150) // group) if group > 1 else None)
    expected = by_hand(right, [own // group for own in images])
    assert row.values == pytest.approx([own.mean() for own in expected])
    assert row.chosen["r"] == 1 + right.mean(axis=(1, 2)).argmax()
    assert (row.among, row.tuned, row.fair) == (12, ("r",), True)


def test_no_label_bears_on_the_choice_for_its_own_fold_or_seed():
    rng = np.random.default_rng(0)
    scores, sizes = rng.random((9, 4, 10)), np.ones((4, 10))
    before, scores[:, 2] = crossfit.choose(scores, sizes), rng.random((9, 10))
    after = crossfit.choose(scores, sizes)
    assert np.array_equal(before[2], after[2])
    assert not np.array_equal(before, after)


@pytest.mark.parametrize("sizes", [[1] * 30, [3, 30, 7, 20]], ids=["leave one out", "uneven"])
def test_folds_are_pooled_over_their_images(sizes):
    rng = np.random.default_rng(0)
    images = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    right = [[rng.random(size) < 0.6 for size in sizes] for _ in range(5)]
    trials = [
        Made({"algorithm": "nmf", "r": r + 1, "seed": seed}, right[r][seed], images[seed])
        for r in range(5)
        for seed in range(len(sizes))
    ]
    judge = simulated.judge(trials, {"balanced": balanced}, folds=len(sizes), chance={"clean": 1})
    [row], expected = judge.contest().ranking, np.concatenate(by_hand(right, images))
    assert row.value == pytest.approx(expected.mean())
    wilson = stats.binomtest(int(expected.sum()), len(expected)).proportion_ci(method="wilson")
    assert (row.interval.low, row.interval.high) == pytest.approx(tuple(wilson))
    assert row.chance == pytest.approx(1 / 4, abs=0.002)
    assert np.isnan(row.sd) == (sizes[0] == 1)
    by_class = [expected[label::4].mean() for label in range(4)]
    assert judge.under(row, "clean", "balanced").value == pytest.approx(np.mean(by_class))


def test_another_measure_chooses_by_itself():
    truth = (np.arange(200) >= 180).astype(int)
    trials = [
        Made({"algorithm": "nmf", "r": 1}, truth == 0),
        Made({"algorithm": "nmf", "r": 2}, np.arange(200) >= 60),
    ]
    judge = simulated.judge(trials, {"balanced": balanced}, truth=truth)
    [by_rate], [by_class] = (judge.contest(measure=m).ranking for m in ("rr", "balanced"))
    assert (by_rate.chosen["r"], by_rate.value) == (1, 0.9)
    assert (by_class.chosen["r"], by_class.value) == (2, pytest.approx((120 / 180 + 1) / 2))


def test_a_search_that_lost_does_not_win():
    found = verdict(rated("mine", 0.695, ("lam",), lam=0.3), rated("nmf", 0.82))
    assert (found.winner.method, found.winner.value) == ("nmf with l1", 0.82)
    [rival] = found.rivals
    assert (rival.outcome, rival.value) == ("better", pytest.approx(0.125))
    assert (rival.second.axes["lam"], rival.second.chosen["lam"]) == ("0..1", 0.3)
    assert (rival.second.method, rival.differs) == ("mine lam=0.3 with l1", ("algorithm", "search"))


def test_a_tuned_method_that_is_far_ahead_on_one_seed_is_called_better():
    """As on the digits: a lead of 0.12 on 600 images, of which the two disagree on 30%."""
    places = np.random.default_rng(0).permutation(600)
    ours, theirs = (places < 126) | (places >= 280), places >= 226
    trials = [Made({"algorithm": "a", "r": r}, ours) for r in range(1, 21)]
    [rival] = verdict(*trials, Made({"algorithm": "nmf"}, theirs)).rivals
    assert (rival.value, rival.outcome) == (pytest.approx(0.12), "better")


def test_controls_come_last_and_one_that_beats_the_winner_is_named_beside_it():
    trials = rated("pixels", 0.8), rated("rpca", 0.1), rated("nmf", 0.9, loss="masked")
    assert order(*trials, rated("nmf", 0.5)) == ["nmf", "nmf loss=masked", "pixels", "rpca"]
    found = verdict(*trials, rated("nmf", 0.5))
    assert [each.second.value for each in found.beaten_by] == [0.9, 0.8]
    assert "The control pixels with l1 beats it, with 0.800" in found.winner.explain()
    assert "rpca" not in found.winner.explain()
    assert [each.outcome for each in found.baselines] == ["worse", "worse", "better"]


def test_the_winners_value_allows_for_the_choice_among_rows():
    right = np.random.default_rng(1).random((30, 1, 100)) < 0.7
    found = verdict(*(Made({"algorithm": f"a{k}"}, own[0]) for k, own in enumerate(right)))
    best = right.mean(axis=(1, 2)).max()
    assert found.rivals[0].first.value == best
    assert found.winner.value == by_hand(right, [np.arange(100)])[0].mean() < best
    assert f"the value is {best:.3f}" in found.winner.explain()
    assert {each.outcome for each in found.rivals[:10]} == {"tie"}


def test_a_method_neither_wins_nor_loses_by_lacking_seeds():
    complete = rated("b", 0.95), rated("b", 0.5, seed=1)
    assert order(rated("a", 0.9), *complete) == ["b", "a"]
    assert order(*complete, rated("a", 0.7, seed=1)) == ["a", "b"]


def test_a_seed_on_which_the_best_setting_failed_falls_to_the_next():
    trials = [rated("nmf", 0.5, r=1, seed=seed) for seed in range(3)]
    trials += [rated("nmf", 0.9, r=2, seed=seed) for seed in range(2)]
    [row] = ranking(*trials)
    assert (row.chosen["r"], row.seeds, row.values) == (2, (0, 1, 2), (0.9, 0.9, 0.5))


def test_a_tie_goes_to_the_first_whatever_the_rounding():
    trials = rated("a", 0.3), rated("a", 0.0, seed=1), rated("b", 0.1), rated("b", 0.2, seed=1)
    assert order(*trials) == ["a", "b"]


def test_no_test_rate_picks_the_seed_that_stands_for_a_method():
    [grid] = ranking(rated("a", 0.5), rated("a", 0.9, seed=1))
    refits = [
        replace(rated("a", rate, ("lam",), lam=lam, seed=seed), more={"val/clean/l1": lam})
        for seed, (rate, lam) in enumerate([(0.9, 0.5), (0.5, 0.6)])
    ]
    [search] = ranking(*refits)
    assert (grid.trial, grid.value, search.trial, search.chosen["lam"]) == ("t0", 0.7, "t1", 0.6)


def test_a_method_that_ignores_the_fit_is_one_row_named_for_itself():
    trials = rated("pixels", 0.8), rated("nmf", 0.8, r=4), rated("nmf", 0.8, r=8)
    others = rated("nmf", 0.7, projection="robust"), rated("nmf", 0.6, align=True)
    found = verdict(*trials, *others, distances=("robust",))
    assert (found.winner.method, found.winner.trials) == ("robust", ("t1",))
    assert "uses no factorization" in found.winner.explain()
    assert found.factorization.method == "nmf projection=robust with robust"
    assert [each.second.method for each in found.baselines] == ["robust", "robust align=True"]


def test_where_all_trials_are_controls_the_best_of_them_wins():
    found = verdict(rated("pixels", 0.7), rated("pca", 0.9))
    assert (found.winner.method, found.beaten_by) == ("pca with l1", [])


def test_a_term_that_is_off_or_unset_is_another_row():
    trials = [rated("a", 0.5, x=x, y=y) for x in (0, 0.1, 1) for y in (0, 2)]
    trials += [rated("a", 0.4, x=1)]
    assert [(row.family.removesuffix(" with l1"), row.among) for row in ranking(*trials)] == [
        ("a x=0 y=0", 1),
        ("a x=0", 1),
        ("a y=0", 2),
        ("a", 2),
        ("a with l1, no y", 1),
    ]


def test_rows_differ_in_their_choices_and_not_in_what_they_tune():
    trials = [rated("a", 0.5 + lam / 10, lam=lam, r=r) for lam in (0, 1, 2) for r in (4, 8)]
    trials = [replace(trial, axes=trial.axes | {"solver": "coordinate"}) for trial in trials]
    found = verdict(*trials, rated("gnmf", 0.1, r=5, solver=names.usual("solver", "gnmf")))
    assert [each.differs for each in found.rivals] == [("lam",), ("algorithm",)]


def test_an_interval_stays_within_what_the_measure_can_be():
    [row] = ranking(clustered("nmf", 0.99), clustered("nmf", 0.5, seed=1))
    assert row.interval[1:3] == (0, 1)


def test_a_step_that_declined_is_said_to_have():
    trial = replace(rated("nmf", 0.5, align=True), more={"declined/align": 1})
    found = verdict(trial, rated("nmf", 0.5))
    assert (found.winner.declined, found.rivals[0].second.declined) == (("align",), ())
    assert "Alignment" in found.winner.explain()


def test_problems_do_not_compete():
    trials = [rated("a", 0.5, train_occlusion="occluded"), rated("b", 0.4, train_occlusion="clean")]
    assert order(*trials, launched={"train_occlusions": ["clean", "occluded"]}) == ["b"]
    trials = [rated("semi", share, labelled=share) for share in (0.3, 0.9)] + [rated("nmf", 0.5)]
    judge = simulated.judge(trials)
    winners = [judge.contest(problem=each).ranking[0] for each in judge.problems("faces")]
    assert [(row.axes["algorithm"], row.value) for row in winners] == [("nmf", 0.5), ("semi", 0.9)]
    with pytest.raises(InputError, match="labelled"):
        judge.contest(problem={"labelled": 0.5})


@pytest.mark.parametrize(
    ("measure", "expected"), [("nmi", (0.2, 0.3)), ("holdout_error", (0.5, 0.8))]
)
def test_a_measure_of_the_fit_is_chosen_on_the_other_seeds(measure, expected):
    values = {(1, 0): 0.5, (1, 1): 0.3, (2, 0): 0.2, (2, 1): 0.8}
    trials = [clustered("nmf", value, r=r, seed=seed) for (r, seed), value in values.items()]
    [row] = ranking(*trials, objective=measure)
    assert (row.values, row.fair) == (expected, True)
    assert row.chosen["r"] == (2 if measure == "nmi" else 1)


def test_there_is_no_p_value_without_a_fair_value():
    one_seed = verdict(clustered("a", 0.5, r=1), clustered("a", 0.9, r=2), clustered("nmf", 0.1))
    assert "add a second seed" in one_seed.winner.explain()

    def searched(stale):
        trials = [clustered("nmf", 0.1 + seed / 999, seed=seed) for seed in range(5)]
        refits = [clustered("a", 0.9, lam=1, seed=seed) for seed in range(5)]
        return verdict(*trials, *(replace(t, searched=("lam",), stale=stale) for t in refits))

    lost = [replace(rated("a", r / 10, r=r), lost=True) for r in (8, 9)]
    for found in (one_seed, searched(stale=True), verdict(*lost, rated("nmf", 0.1))):
        assert (found.winner.value, found.winner.fair) == (0.9, False)
        assert np.isnan([found.rivals[0].p, found.winner.interval.low]).all()
    assert searched(stale=False).rivals[0].outcome == "better"


def test_methods_without_a_random_start_get_mcnemars_exact_test():
    first, second = ranking(rated("pca", 0.51), rated("pixels", 0.5))
    assert lead(first, second).p == pytest.approx(stats.binomtest(10, 10).pvalue)


@pytest.mark.parametrize("world", ["grid, one test set", "clustering grid"])
def test_a_winner_is_not_flattered_and_a_placebo_gains_nothing(world):
    small = replace(simulated.WORLDS[world], values=8)
    fair, own = simulated.bias(small, seeds=2, draws=100)
    assert abs(fair) < 0.01 < 0.02 < own
    assert simulated.called_better(small, seeds=3, draws=100) <= 0.05
    assert simulated.called_better(small, seeds=5, draws=20, gain=0.15) > 0.9
