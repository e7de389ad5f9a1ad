"""Importances, slices and Optuna's study, on functions whose answers are known."""

import math

import numpy as np
import optuna
import pytest

from study.planning.sampler import quiet
from study.results.landscape import Landscape
from tests.dashboards import make

ONE = ("euclidean",)
FIVE = [0.1, 0.3, 0.5, 0.7, 0.9]


def landscape(rows, rate, **more):
    results = make.study(rows, lambda row, *_: rate(row), distances=ONE, **more)
    return Landscape.around(results, results.winner(), results.judge.trials("faces"))


def searched(objective, count, seed=0, **axes):
    """Return the rows of a real TPE search, and of its refit."""
    with quiet():
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed)
        )
        study.optimize(objective, n_trials=count)
    cell = (f"cell{seed}{axes}", tuple(study.best_params))
    common = make.grid(seed=seed, **axes)[0] | {"stage": "search", "cell": cell}
    rows = [common | t.params | {"number": t.number, "val": t.value} for t in study.trials]
    return [*rows, rows[study.best_trial.number] | {"stage": "best"}]


def of_search(rows, **ranges):
    results = make.study(rows, lambda *_: 0.5, distances=ONE)
    for cell in results.launch.cells.values():
        cell.update(ranges)
    return Landscape.around(results, results.winner(), results.judge.trials("faces"))


def test_a_grids_shares_are_those_of_the_variance():
    rows = make.grid(r=[4, 8], s_w=FIVE, s_h=FIVE, mine=["on", "off"])
    found = landscape(rows, lambda p: 0.4 * p["s_w"] + 0.2 * p["s_h"] + 0.08 * (p["mine"] == "on"))
    variances = {"s_w": 0.16 * 0.08, "s_h": 0.04 * 0.08, "mine": 0.04**2, "r": 0}
    total = sum(variances.values())
    assert list(found.importance()) == list(variances)
    assert found.importance() == pytest.approx({k: v / total for k, v in variances.items()})


@pytest.mark.parametrize("ranks", [[4, 8], [4, 8, 16, 32]])
def test_a_grid_with_holes_has_nearly_the_shares_of_the_whole(ranks):
    rows = [row for k, row in enumerate(make.grid(r=ranks, s_w=FIVE, s_h=FIVE)) if k % 7]
    shares = landscape(rows, lambda p: 0.4 * p["s_w"] + 0.2 * p["s_h"]).importance()
    assert shares == pytest.approx({"s_w": 0.8, "s_h": 0.2, "r": 0}, abs=0.05)


def test_an_inert_axis_with_many_values_gains_little_from_noise():
    rows = make.grid(s_w=[0.2, 0.8], start=range(12), seed=[0, 1])
    found = landscape(rows, lambda p: 0.2 * p["s_w"] + make.generator(p).normal(0.3, 0.01))
    assert found.importance()["start"] < 0.02


def test_nothing_matters_where_nothing_changes():
    assert landscape(make.grid(r=[4, 8], s_w=FIVE), lambda p: 0.7).importance() == {
        "r": 0,
        "s_w": 0,
    }
    assert landscape(make.grid(r=4), lambda p: 0.7).importance() == {}


@pytest.mark.parametrize(("parent", "other"), [("algorithm", "modnmf"), ("loss", "l1")])
def test_an_axis_that_only_some_settings_have_gets_no_credit_for_their_lead(parent, other):
    axes = {"r": [4, 8], "loss": "huber"}
    rows = make.grid(s_h=FIVE, **axes) + make.grid(**axes | {parent: other})
    found = landscape(rows, lambda p: 0.5 + 0.2 * (p[parent] == other) + p["r"] / 40)
    assert found.importance() == pytest.approx({parent: 0.8, "r": 0.2, "s_h": 0})


def test_unset_is_a_value_of_its_own():
    rows = make.grid(r=[4, 8], s_h=[None, 0.3, 0.6])
    found = landscape(rows, lambda p: 0.5 + 0.2 * (p["s_h"] is None))
    assert found.importance() == pytest.approx({"s_h": 1, "r": 0})
    assert found.axes["s_h"].levels == [None, 0.3, 0.6]


def test_controls_and_other_problems_are_not_pooled():
    axes = {"r": [4, 8], "train_occlusion": ["clean", "occluded"]}
    rows = make.grid(algorithm=["nmfsc", "pca"], **axes) + make.grid(r=2, cause="failed")
    found = landscape(rows, lambda p: p["r"] / 10 - 0.3 * (p.get("train_occlusion") == "occluded"))
    assert [point.mean for point in found.points] == [0.4, 0.8]
    assert found.importance() == {"r": 1}


@pytest.mark.parametrize(("count", "seed"), [(20, 0), (20, 1), (40, 2), (160, 3)])
def test_a_searchs_shares_are_near_the_true_ones(count, seed):
    def objective(trial):
        s_w, s_h = (trial.suggest_float(name, 0.1, 0.9) for name in ("s_w", "s_h"))
        trial.suggest_int("r", 4, 64)
        return 0.9 - 2 * (s_w - 0.5) ** 2 - 0.2 * s_h

    shares = of_search(searched(objective, count, seed)).importance()
    assert list(shares) == ["s_w", "s_h", "r"]
    assert shares["s_w"] == pytest.approx(0.81, abs=0.1)
    assert shares["r"] < 0.02
    assert sum(shares.values()) == pytest.approx(1)


def test_a_search_over_words_and_over_decades():
    def objective(trial):
        lam = trial.suggest_float("lam", 1e-6, 1, log=True)
        word = trial.suggest_categorical("projection", ["orthogonal", "nnls"])
        trial.suggest_float("inert", 0, 1)
        return 0.5 + 0.3 * (lam < 1e-3) + 0.15 * (word == "nnls")

    found = of_search(searched(objective, 40), lam="1e-06..1 (log)")
    assert list(found.importance()) == ["lam", "projection", "inert"]
    assert found.importance()["inert"] < 0.05
    assert found.optuna("mine").best_trial.distributions["lam"].log


def test_a_searchs_slice_holds_the_other_parameters_at_the_best():
    def truth(s_w, s_h):
        return 0.9 - (s_w - 0.6) ** 2 - 0.3 * math.sin(2 * s_h)

    def objective(trial):
        return truth(*(trial.suggest_float(name, 0.1, 0.9) for name in ("s_w", "s_h")))

    found = of_search(searched(objective, 30))
    assert len(found.held(["s_w"])) == 1
    steps, values, estimated = found.slice("s_w")
    assert estimated
    expected = [truth(s_w, found.best["s_h"]) for s_w in steps]
    assert np.ravel(values) == pytest.approx(np.array(expected), abs=0.03)


def test_a_grids_slice_is_what_was_measured_beside_the_best():
    rates = {(4, 0.2): 0.5, (4, 0.7): 0.3, (8, 0.2): 0.4, (8, 0.7): 0.6}
    rows = make.grid(r=[4, 8], s_w=[0.2, 0.7]) + make.grid(algorithm="nmf", r=[4, 8], s_w=None)
    found = landscape(rows, lambda p: rates.get((p["r"], p["s_w"]), p["r"] / 100))
    assert found.slice("r") == ([4, 8], [[0.3], [0.6]], False)
    assert found.slice("algorithm") == (["nmfsc", "nmf"], [[0.6], [0.08]], False)


def test_optunas_best_setting_of_a_grid_is_not_its_luckiest_trial():
    rates = {(4, 0): 0.9, (4, 1): 0.1, (8, 0): 0.6, (8, 1): 0.8}
    found = landscape(make.grid(r=[4, 8], seed=[0, 1]), lambda p: rates[p["r"], p["seed"]])
    study = found.optuna("mine")
    assert (study.best_params, study.best_value) == ({"r": 8}, pytest.approx(0.7))


def test_optuna_gets_what_the_sampler_saw():
    rows = make.search("a", [0.2, 0.6, 0.4], ("s_w", "s_h"), r=4)
    rows += make.search("b", [0.3, 0.1], algorithm="modnmf", r=4)
    study = of_search(rows).optuna("mine")
    assert [trial.value for trial in study.trials] == [0.2, 0.6, 0.4, 0.3, 0.1]
    assert study.best_params == {axis: rows[1][axis] for axis in ("algorithm", "s_w", "s_h")}
    assert set(study.trials[-1].params) == {"algorithm", "s_w"}
    assert study.best_trial.user_attrs == {"trial": "t1", "seeds": [0]}
    assert set(optuna.importance.get_param_importances(study)) == {"algorithm", "s_w", "s_h"}


def test_a_grid_beside_a_search_puts_both_on_test_images():
    rows = make.grid(r=[4, 8], s_w=0.5) + make.search("a", [0.01, 0.02], r=4)
    found = landscape(rows, lambda p: p["r"] / 10)
    assert [point.mean for point in found.points] == [0.4, 0.8, 0.4, 0.4]
    assert found.importance()["r"] > 0.8
