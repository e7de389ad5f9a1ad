"""Folds, groups, and classes that each seed draws."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.config.datasets import source
from tasks.data.dataset import Dataset
from tasks.data.sources import load
from tasks.errors import InputError
from tasks.feature_extraction.unit_length import unit_length
from tests.tasks.data.make_data import IMAGES, lay_out
from tests.tasks.data.test_dataset import make

GROUP = r"([a-c]\d)-"


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Three kinds of object, with four objects of each kind and three views of each object."""
    root = tmp_path_factory.mktemp("objects")
    images = np.random.default_rng(0).integers(0, 256, (36, 4, 4), np.uint8)
    lay_out(root, lambda k, c: f"{'abc'[c]}/{'abc'[c]}{k // 9}-{k // 3 % 3}.png", images)
    return lambda **entry: load(source({"path": ".", **entry}, root))


def objects_in(dataset, images):
    return {dataset.names[image][2:4] for image in images}


def test_a_round_of_seeds_tests_every_image_once_and_each_class_evenly():
    dataset = load(source({"path": "digits", "folds": "7"}, Path()))
    splits = [dataset.split(seed) for seed in range(7)]
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(1797))
    assert all(sorted([*train, *test]) == list(range(1797)) for train, test in splits)
    counts = np.array([np.bincount(dataset.labels[test]) for _, test in splits])
    assert np.ptp(counts, axis=0).max() == 1
    np.testing.assert_array_equal(dataset.split(9).test, splits[2].test)


def test_leave_one_out_leaves_out_an_image_or_a_group(objects):
    images, groups = objects(folds="leave_one_out"), objects(folds="leave-one-out", group=GROUP)
    assert (images.folds, groups.folds) == (36, 12)
    assert sorted(images.split(seed).test.item() for seed in range(36)) == list(range(36))
    tested = [objects_in(groups, groups.split(seed).test) for seed in range(12)]
    assert sorted(name for (name,) in tested) == [f"{c}{k}" for c in "abc" for k in range(4)]


@pytest.mark.parametrize(
    "entry", [{}, {"folds": 4}, {"train_per_class": 7}, {"folds": 2, "train_per_class": 4}]
)
def test_no_object_is_on_both_sides_of_any_split(objects, tmp_path, entry):
    objects(group=GROUP, **entry).save(tmp_path / "stored.npz")
    dataset = Dataset.read(tmp_path / "stored.npz")
    for seed in range(4):
        train, test = dataset.split(seed)
        sets = [objects_in(dataset, part) for part in (*dataset.hold_out(train, 0.25, seed), test)]
        assert sum(map(len, sets)) == len(set.union(*sets))
        assert [{name[0] for name in names} for names in sets] == [{*"abc"}] * 3


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), max_size=40), st.integers(0, 99))
def test_groups_may_cut_across_classes(extra, seed):
    labels, groups = np.array([*extra, *((k % 3, k // 3) for k in range(12))]).T
    for dataset in make(labels, groups=groups), make(labels, groups=groups, folds=3):
        train, test = dataset.split(seed)
        assert len(test)
        assert not set(groups[train]) & set(groups[test])
    assert set(labels[make(labels, groups=groups).split(seed).train]) == {0, 1, 2}


def test_copies_of_an_image_share_a_fold():
    dataset = make([0] * 8 + [1] * 8, np.arange(16) // 2, folds=4)
    assert dataset.repeats(range(4)) == {}
    assert dataset.most_folds == 8


@pytest.mark.parametrize("entry", [{"test_share": 0}, {}, {"folds": 3}, {"train_per_class": 2}])
def test_each_seed_draws_its_classes_and_more_classes_add_to_the_draw(entry):
    dataset = load(source({"path": "digits", "classes": ["3", "5"], **entry}, Path()))
    drawn = {}
    for seed, count in (0, 3), (0, 5), (1, 3):
        train, test = dataset.split(seed, count)
        drawn[seed, count] = set(dataset.labels[train])
        assert len(drawn[seed, count]) == count
        for part, whole in zip((train, test), dataset.split(seed), strict=True):
            assert list(part) == [k for k in whole if dataset.labels[k] in drawn[seed, count]]
        assert list(dataset.test_sets(seed, count).get("", ())) == list(test)
    assert drawn[1, 3] != drawn[0, 3] < drawn[0, 5]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"folds": 1}, "dataset.folds: give a whole number from 2 on, or leave_one_out"),
        ({"folds": 13, "group": GROUP}, "12 groups, too few for 13 folds"),
        ({"folds": 2, "test_share": 0.5}, "leave test_share out"),
        ({"folds": 2, "tests": "*-0.png"}, "leave folds out"),
        ({"folds": 2, "train_per_class": 7}, "train_per_class: 7 needs"),
        ({"folds": 3, "group": "^."}, "a class needs two groups"),
        ({"group": "^."}, "a class needs two groups"),
        ({"group": "a."}, "no group for b/b0-0.png and 23 more"),
        ({"group": GROUP, "tests": "*-0.png"}, "is a test image, and"),
        ({"group": GROUP, "val": "*-0.png"}, "is a validation image, and"),
        ({"classes": 4}, "classes: 4 is more than the 3"),
        ({"classes": 1}, "dataset.classes"),
        ({"classes": 2, "folds": "leave_one_out"}, "could leave nothing to score"),
    ],
)
def test_a_protocol_that_cannot_be_met_says_why(objects, entry, message):
    with pytest.raises(InputError, match=message):
        objects(**entry)


def test_a_given_split_that_keeps_its_groups_whole_is_accepted(objects):
    dataset = objects(group=GROUP, tests="?0-*")
    assert objects_in(dataset, dataset.split(0).test) == {"a0", "b0", "c0"}


def test_repeats_are_found_under_any_seed():
    is_test = np.arange(22) >= 20
    dataset = make([0, 1] * 11, [*range(20), 4, 99], is_test=is_test, train_per_class=1)
    seeds = [seed for seed in range(50) if 4 not in dataset.split(seed).train]
    assert dataset.repeats(seeds) == {}
    assert dataset.repeats([seeds[0], *range(50)]) == {"test": (1, "20", "4")}


def test_unit_length_scales_each_image_alone_and_keeps_black():
    images = np.float32([IMAGES[0], IMAGES[0] / 2, 0 * IMAGES[0]])[..., None] / 255
    expected = IMAGES[0] / np.linalg.norm(IMAGES[0])
    np.testing.assert_allclose(
        unit_length.function(images), [expected, expected, 0 * expected], 1e-5
    )
