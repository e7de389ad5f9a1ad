import pytest

from dashboards.leaders import COLUMNS, leaders
from tests.dashboards import make


def occluded(results):
    return leaders(results).set_index("condition").loc["occluded"]


def test_the_best_mean_leads_rather_than_the_luckiest_seed():
    rates = {(8, 0): 0.9, (8, 1): 0.3, (16, 0): 0.7, (16, 1): 0.6}
    results = make.study(
        make.grid(r=[8, 16], seed=[0, 1], solver="coordinate"),
        lambda row, condition, distance: rates[row["r"], row["seed"]] - 0.1 * (distance != "arc"),
    )
    best = occluded(results)
    assert (best.setting, best.distance, best.chosen_on) == ("nmfsc, r=16", "arc", "test")
    assert best.low < best.rate < best.high
    assert best.rate == pytest.approx(0.65)


def test_each_seed_follows_its_own_validation_and_never_a_test_rate():
    rows = make.grid(r=8, seed=[0, 1])
    for seed, winning in enumerate([8, 16]):
        for r in (8, 16):
            rows += make.search(f"{r}-{seed}", [0.2, 0.5 + 0.1 * (r == winning)], r=r, seed=seed)

    def rate(row, condition, distance):
        chosen = row.get("stage") == "best" and row["r"] == [8, 16][row["seed"]]
        return [0.4, 0.5][row["seed"]] if chosen and distance == "euclidean" else 0.99

    searched = {row["cell"]: ("s_w",) for row in rows if "cell" in row}
    best = occluded(make.study(rows, rate, objective="occluded/euclidean", searched=searched))
    assert (best.chosen_on, best.distance) == ("validation", "euclidean")
    assert best.rate == pytest.approx(0.45)
    assert best.setting.startswith("nmfsc, r=8–16, s_w=0.")


def test_an_unfinished_search_has_no_leader():
    steps = make.search("a", [0.2, 0.5], r=8)[:-1]
    found = leaders(make.study(steps, objective="occluded/euclidean", searched={"a": ("s_w",)}))
    assert found.empty
    assert list(found.columns) == COLUMNS


def test_a_control_leads_only_when_it_ran_alone():
    def rate(row, condition, distance):
        return 0.9 if row["algorithm"] == "pixels" else 0.5

    pixels = make.grid(algorithm="pixels")
    assert occluded(make.study(pixels + make.grid(r=8), rate)).setting == "nmfsc, r=8"
    assert occluded(make.study(pixels, rate)).setting == "pixels"


def test_an_axis_that_is_unset_in_some_trials_tells_settings_apart():
    rows = make.grid(r=8, max_iter=[None, 5])
    best = occluded(make.study(rows, lambda row, *_: 0.8 if row["max_iter"] else 0.2))
    assert (best.setting, best.rate) == ("nmfsc, r=8, max_iter=5", 0.8)
