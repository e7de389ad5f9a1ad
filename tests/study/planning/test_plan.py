"""Choices among words, and the axes that a dataset or a protocol adds to a plan."""

import numpy as np
import pytest

import study
from study.config.loading import load
from study.planning.plan import expand
from study.planning.sampler import Sampler
from tasks import names
from tasks.data import sources
from tasks.errors import InputError
from tasks.methods import catalogue

LOSSES = """
import numpy as np
from tasks import Fit, Number, algorithm, loss

@loss("soft", softness=Number(0, 9, default=1))
def soft(residuals, softness): return 1 / (1 + softness * residuals**2)

@loss("hard", limit=Number(0, 9, default=1))
def hard(residuals, limit): return np.abs(residuals) < limit

@algorithm("guided")
def guided(V, r, rng, labels): return Fit(rng.random((len(V), r)), rng.random((r, V.shape[1])))

def never_called():
    @algorithm("inner")
    def inner(V, r, rng): ...
"""


@pytest.fixture
def plugin(tmp_path):
    (path := tmp_path / "mine.py").write_text(LOSSES)
    return str(path)


def planned(**config):
    config = load(config)
    return expand(config, {name: sources.load(s, None) for name, s in config.sources.items()})


def searched(cell, measure):
    sampler, points = Sampler(cell, 4), []
    while batch := sampler.ask():
        sampler.tell([measure(point) for point in batch])
        points += batch
    return points


def test_a_chosen_method_brings_only_its_own_parameters(plugin):
    (cell,) = planned(
        plugins=plugin,
        loss={"choose": ["soft", "hard", "squared"]},
        softness={"choose": [1, 2, 3]},
        limit=0.5,
    ).cells
    points = searched(cell, lambda point: 0)
    found = [(point["loss"], point.get("softness"), point.get("limit")) for point in points]
    soft = [("soft", softness, None) for softness in (1, 2, 3)]
    assert cell.points == len(found) == 5
    assert set(found) == {*soft, ("hard", None, 0.5), ("squared", None, None)}


def test_a_search_learns_which_word_is_best():
    words = ["orthogonal", "nnls", "robust"]
    ranges = {"projection": {"choose": words}, "s_w": {"low": 0.1, "high": 0.9}}
    late = []
    for cell in planned(**ranges, seed=[0, 1, 2], search={"trials": 30}).cells:
        points = searched(cell, lambda point: point["projection"] == "nnls")
        late += [point["projection"] == "nnls" for point in points[10:]]
    assert np.mean(late) > 0.5  # Points that were drawn at random would give a third.


def test_a_study_that_chooses_refits_the_best_choice_and_resumes(tmp_path):
    config = {
        "r": {"choose": [2, 12]},
        "projection": {"choose": ["orthogonal", "nnls"]},
        "distances": "riemannian",
        "search": {"repeats": 1},
    }
    results = study.run(config, out=tmp_path, workers=0, quiet=True)
    steps, best = (results.table.query("stage == @stage") for stage in ("search", "best"))
    assert len(steps) == len(steps.groupby(["r", "projection"])) == 4
    chosen = steps.loc[steps["val/occluded/riemannian"].idxmax()]
    assert best[["r", "projection"]].values.tolist() == [[12, chosen["projection"]]]
    again = study.run(config, out=tmp_path, workers=0, quiet=True)
    assert again.table["run_id"].tolist() == results.table["run_id"].tolist()


def test_an_algorithm_that_is_declared_inside_a_function_gets_a_hint(plugin):
    with pytest.raises(InputError, match="declare it at the top level"):
        load({"plugins": plugin, "algorithm": "inner"})


def test_the_rank_follows_the_number_of_classes():
    drawn = {"path": "digits", "name": "some", "classes": [3, 5]}
    grid = planned(dataset=[drawn, "digits"], r="classes").grid
    assert [(point.get("classes"), point["r"]) for point in grid] == [(3, 3), (5, 5), (None, 10)]


def test_seeds_default_to_one_round_of_each_datasets_folds():
    datasets = [{"path": "digits", "name": "folded", "folds": 3}, "digits"]
    assert [point["seed"] for point in planned(dataset=datasets).grid] == [0, 1, 2, 0]
    assert [point["seed"] for point in planned(dataset=datasets, seed=7).grid] == [7, 7]


def test_a_method_that_sees_no_labels_is_the_baseline_at_every_share(plugin):
    grid = [{"algorithm": "nmf"}, {"algorithm": "guided", "labelled": [0.1, 0.3]}]
    points = planned(plugins=plugin, grid=[*grid, {"algorithm": "guided"}]).grid
    assert [point.get("labelled") for point in points] == [0.1, 0.3, 0.1, 0.3, None]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"projection": {"choose": ["nnls", "nls"]}}, "unknown projection 'nls'"),
        ({"projection": {"choose": []}}, "projection.choose is empty"),
        ({"projection": {"choose": ["nnls"], "low": 1}}, "unknown key 'low'"),
        ({"projection": {"low": 0, "high": 1}}, "choose: "),
        ({"algorithm": {"choose": ["nmf", "pca"]}}, "algorithm can't be searched"),
        ({"labelled": {"low": 0.1, "high": 0.5}}, "labelled can't be searched"),
        ({"labelled": 10}, "labelled must be a number from 0 to 1"),
        ({"classes": 4}, "classes belongs to a dataset"),
        ({"compare": {"by": "algoritm"}}, "did you mean 'algorithm'"),
        ({"compare": {"against": "nmfs"}}, "did you mean 'nmfsc'"),
        ({"resources": {"gpus": 1.5}}, "whole number or a share of one"),
        ({"algorithm": ["nmf", "pca"], "device": "cuda"}, "pca cannot run on device cuda"),
        ({"loss": "kl", "device": "torch"}, "only loss squared"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(config, message):
    with pytest.raises(InputError, match=message):
        load(config)


@pytest.mark.parametrize("algorithm", catalogue.algorithms())
def test_a_settings_name_leaves_out_the_algorithms_default_solver(algorithm):
    (point,) = planned(algorithm=algorithm).grid
    assert "solver" not in names.describe(point)
