import pandas as pd

from study.results.winner import rank


def ranked(*rows):
    """Rank trials, each given as its setting, stage, test rate and validation rate."""
    trials = pd.DataFrame(rows, columns=["setting", "stage", "test", "val"])
    trials = trials.assign(trial=trials.index.astype(str), status="finished", dataset="d")
    trials["algorithm"] = trials["setting"].str.split().str[0]
    trials["loss"] = trials["setting"].str.extract("(masked)")
    scores = trials.melt("trial", ["test", "val"], "side").dropna()
    scores = scores.assign(measure="rr", condition="occluded", distance="l1")
    return rank(trials, scores, "occluded", "occluded", "rr")


def order(*rows):
    return [standing.setting for standing in ranked(*rows)]


def test_refits_are_ranked_by_validation_alone_and_steps_not_at_all():
    rows = ("a", "best", 0.9, 0.5), ("b", "best", 0.6, 0.7), ("c", "search", 1, 1)
    assert order(*rows, ("d", "grid", 0.95, None)) == ["b", "a", "d"]


def test_controls_come_last_however_good():
    rows = ("pixels", "grid", 1, None), ("nmf masked", "best", 1, 1), ("nmf", "grid", 0.1, None)
    assert order(*rows) == ["nmf", "nmf masked", "pixels"]


def test_a_method_cannot_win_by_lacking_its_hard_seeds():
    rows = ("a", "grid", 0.9, None), ("b", "grid", 0.95, None), ("b", "grid", 0.5, None)
    assert order(*rows) == ["b", "a"]


def test_a_tie_goes_to_the_first_whatever_the_rounding():
    rates = ("a", 0.3), ("a", 0.0), ("b", 0.1), ("b", 0.2)
    assert order(*((name, "grid", rate, None) for name, rate in rates)) == ["a", "b"]


def test_no_test_rate_picks_the_seed_that_stands_for_a_method():
    [grid] = ranked(("a", "grid", 0.5, None), ("a", "grid", 0.9, None))
    [search] = ranked(("a", "best", 0.9, 0.5), ("a", "best", 0.5, 0.6))
    assert (grid.trial, grid.value, search.trial) == ("0", 0.7, "1")
