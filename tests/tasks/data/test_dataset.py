import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.data.dataset import Dataset
from tasks.errors import InputError


def make(labels, pictures=None, **rules):
    """A dataset in which images with the same number in `pictures` are identical."""
    pictures = np.arange(len(labels)) if pictures is None else np.array(pictures)
    images = np.tile(pictures[:, None, None, None] / 1000, (1, 2, 3, 1)).astype(np.float32)
    classes = tuple(f"c{k}" for k in range(max(labels) + 1))
    return Dataset(images, np.array(labels), classes, tuple(map(str, range(len(labels)))), **rules)


def test_a_split_is_stratified_and_follows_its_seed():
    dataset = make([0] * 30 + [1] * 60 + [2] * 3)
    train, test = dataset.split(0)
    assert np.bincount(dataset.labels[test]).tolist() == [10, 20, 1]
    assert sorted([*train, *test]) == list(range(93))
    assert test.tolist() == dataset.split(0).test.tolist() != dataset.split(1).test.tolist()


@pytest.mark.parametrize(("share", "tested"), [(0.001, 1), (0.999, 4)])
def test_every_class_is_on_both_sides_at_any_share(share, tested):
    dataset = make([0] * 5 + [1] * 5, test_share=share)
    assert np.bincount(dataset.labels[dataset.split(0).test]).tolist() == [tested] * 2


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1, max_size=50),
    st.floats(0.01, 0.99),
    st.integers(0, 2**32 - 1),
)
def test_copies_stay_together_and_no_class_leaves_training(rows, share, seed):
    rows = [*rows, *[(4, 100 + k) for k in range(200)]]
    labels, pictures = (np.array(column) for column in zip(*rows, strict=True))
    dataset = make(labels, pictures, test_share=min(share, 0.6))
    train, test = dataset.split(seed)
    fitted, held = dataset.hold_out(train, share, seed)
    assert sorted([*fitted, *held, *test]) == list(range(len(rows)))
    assert not set(pictures[train]) & set(pictures[test])
    assert not set(pictures[fitted]) & set(pictures[held])
    assert set(labels[fitted]) == set(labels)


def test_a_hold_out_takes_its_share_from_many_small_classes():
    dataset = make(list(range(50)) * 2)
    held = dataset.hold_out(np.arange(100), 0.2, 0).test
    assert len(held) == len(set(dataset.labels[held])) == 20


def test_a_hold_out_that_finds_nothing_says_so():
    with pytest.raises(InputError, match="no class has two different training images"):
        make([0, 0, 1], [5, 5, 6]).hold_out(np.arange(3), 0.5, 0)


@pytest.mark.parametrize("share", [0.2, 0.9])
def test_a_sequence_keeps_the_neighbours_and_copies_of_what_is_held_out(share):
    pictures = np.arange(300)
    pictures[150:180] = pictures[:30]
    dataset = make(range(300), pictures, is_test=np.arange(300) % 3 == 2, tolerance=2)
    fitted, held = dataset.hold_out(dataset.split(0).train, share, 0)
    assert len(held) >= 36
    assert np.diff(held).min() > 2
    assert np.abs(held[:, None] - fitted).min(axis=1).max() <= 2
    assert not set(pictures[fitted]) & set(pictures[held])


def test_tolerance_widens_what_is_right():
    guesses, truth = np.array([2, 3, 5, 7, 8], np.uint8), np.full(5, 5, np.uint8)
    assert make([0], tolerance=2).correct(guesses, truth).tolist() == [0, 1, 1, 1, 0]
    assert make([0]).correct(guesses, truth).tolist() == [0, 0, 1, 0, 0]


def test_the_digest_covers_what_affects_a_rate_and_nothing_else():
    dataset = make([0, 0, 1, 1])
    changes = [
        {},
        {"images": dataset.images + np.float32(1e-4)},
        {"images": dataset.images.reshape(4, 3, 2, 1)},
        {"images": dataset.images.repeat(3, axis=3)},
        {"hidden": np.arange(24).reshape(4, 2, 3) == 0},
        {"hidden": np.arange(24).reshape(4, 2, 3) == 1},
        {"labels": np.array([0, 1, 0, 1])},
        {"is_test": np.array([True, False, True, False])},
        {"is_test": np.array([False, True, True, False])},
        {"test_share": 0.5},
        {"sample": (2, 2)},
        {"tolerance": 1},
    ]
    assert len({replace(dataset, **change).digest for change in changes}) == len(changes)
    renamed = replace(dataset, classes=("x", "y"), names=tuple("abcd"), credit="me")
    assert renamed.digest == dataset.digest


@pytest.mark.parametrize("rules", [{}, {"is_test": np.arange(8) % 2 == 0, "sample": (3, 2)}])
def test_saving_and_pickling_lose_nothing(tmp_path, rules):
    dataset = replace(make([0] * 4 + [1] * 4, **rules), classes=("007", "Zoë\0"), note="n")
    dataset.save(tmp_path / "stored")
    for copy in Dataset.read(tmp_path / "stored"), pickle.loads(pickle.dumps(dataset)):
        assert (copy.digest, copy.classes, copy.note) == (dataset.digest, dataset.classes, "n")
        assert copy.names == dataset.names


def test_a_file_of_format_1_opens(tmp_path):
    images = np.linspace(0, 1, 24, dtype=np.float32).reshape(4, 2, 3)
    header = {
        "classes": ["a", "b"],
        "names": ["1", "2", "3", "4"],
        "test_share": 0.5,
        "sample": [2, 2],
        "tolerance": 1,
        "credit": "Ann",
        "note": "Mind this.",
    }
    np.savez(
        tmp_path / "old.npz",
        format="nmf-study dataset",
        format_version=1,
        header=json.dumps(header | {"arrays": ["images", "labels", "is_test"]}).encode(),
        images=images,
        labels=np.array([0, 0, 1, 1]),
        is_test=np.array([False, True, True, False]),
    )
    dataset = Dataset.read(tmp_path / "old.npz")
    np.testing.assert_array_equal(dataset.images, images[..., None])
    assert [side.tolist() for side in dataset.split(0)] == [[0, 3], [1, 2]]
    assert json.loads(json.dumps({name: getattr(dataset, name) for name in header})) == header


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_later_format_opens_and_the_last_is_what_saving_writes(tmp_path, version):
    header = {
        "classes": ["a", "b"],
        "names": [*"12345678"],
        "test_share": 0.5,
        "sample": None,
        "tolerance": 0,
        "credit": "",
        "note": "",
        "scale": [-1, 3.5, "float", True],
        "train_per_class": 1,
        "remarks": ["2 left out by exclude"],
        "tests": ["dark", "all"],
        "arrays": ["images", "labels", "is_test", "is_val", "tests"],
    }
    members = {
        "format": "nmf-study dataset",
        "format_version": 2,
        "images": np.linspace(0, 1, 48, dtype=np.float32).reshape(8, 2, 3),
        "labels": np.array([0, 1, 0, 1, 0, 1, 0, 1]),
        "is_test": np.bool_([0, 0, 0, 0, 1, 1, 1, 1]),
        "is_val": np.bool_([0, 0, 1, 1, 0, 0, 0, 0]),
        "tests": np.bool_([[0, 0, 0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1, 1, 1]]),
    }
    latest = members | {
        "format_version": version,
        "images": members["images"][..., None].repeat(3, axis=3),
        "hidden": members["images"] == 0,
    }
    if version >= 3:
        members = latest
        header["scale"] += [True, [[0, 255, "8-bit", False, False, None]]]
        header["arrays"].insert(4, "hidden")
    if version == 4:
        members["groups"] = np.array([0, 1, 2, 3, 4, 4, 5, 5])
        header["arrays"].insert(5, "groups")
        origins = {"labels_from": "a", "split_from": "b", "groups_from": "c"}
        header |= {"folds": None, "columns": [], **origins}
    np.savez(tmp_path / "by hand.npz", header=json.dumps(header).encode(), **members)
    dataset = Dataset.read(tmp_path / "by hand.npz")
    np.testing.assert_array_equal(dataset.images, members["images"].reshape(8, 2, 3, -1))
    assert dataset.summary() == [
        f"8 {'colour ' * (version >= 3)}images of 3 by 2 in 2 classes, on a scale of -1 to 3.5",
        "split drawn by seed: 4 to train on (1 a class), of which a search validates on 2; "
        "4 to test (2 in dark, 4 in all)",
        *["labels from a", "split from b", "6 groups from c"] * (version == 4),
        "classes (train/validation/test dark/test all): a (1/1/1/2), b (1/1/1/2)",
        *["masked pixels: 1, in 1 of the images"] * (version >= 3),
        "2 left out by exclude",
    ]
    if version == 4:
        dataset.save(tmp_path / "saved.npz")
        with np.load(tmp_path / "saved.npz") as file:
            saved = dict(file)
        assert json.loads(saved.pop("header").item()) == header
        np.testing.assert_equal(saved, members)
