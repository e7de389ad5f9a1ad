"""Labels from names, patterns for each side, and a number of images a class."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.config.datasets import source
from tasks.data.dataset import Dataset
from tasks.data.patterns import matches
from tasks.data.sources import Source, load
from tasks.errors import InputError
from tests.tasks.data.make_data import DIVIDED, IMAGES, WHOLE, in_memory, lay_out, own, rows

LIGHTS = ["front", "front", "left", "right"]


@pytest.fixture(scope="module")
def lit(tmp_path_factory):
    """Images 0-5 are lit from the front, 6-8 from the left and 9-11 from the right."""
    root = tmp_path_factory.mktemp("lit")
    lay_out(root, lambda k, label: f"all-100/obj{label}_{LIGHTS[k // 3]}_{k}.png")
    return lambda **entry: load(source({"path": ".", "label": r"obj(\d+)", **entry}, root))


@pytest.mark.parametrize("label", [r"obj(\d+)", r"\d+", r"^([^_]+)_", r"all-100/obj(.)"])
def test_a_label_comes_from_the_name(lit, label):
    assert lit(label=label).digest == WHOLE


@pytest.mark.parametrize(
    ("pattern", "taken"),
    [
        ("*.bad", [0, 0, 1]),
        ("1.png", [1, 0, 0]),
        ("ada", [1, 0, 1]),
        ("*/ada/*", [1, 0, 1]),
        ("top/ada/", [1, 0, 1]),
        ("bob\\*", [0, 1, 0]),
        ("da", [0, 0, 0]),
    ],
)
def test_a_pattern_takes_paths_names_and_folders(pattern, taken):
    names = ["ada/1.png", "bob/11.png", "ada/old/1.png.bad"]
    assert matches(names, [pattern], "top/") == [np.flatnonzero(taken).tolist()]


def test_named_test_sets_share_one_training_set(lit):
    dataset = lit(train="*front*", tests={"left": "*left*", "side": ["*left*", "*right*"]})
    sets = {name: rows(dataset, members) for name, members in dataset.test_sets(3).items()}
    assert sets == {"left": [6, 7, 8], "side": [6, 7, 8, 9, 10, 11]}
    assert [rows(dataset, side) for side in dataset.split(3)] == [[*range(6)], [*range(6, 12)]]
    assert "6 to train on; 6 to test (3 in left, 6 in side)" in dataset.summary()[1]


def test_one_side_alone_leaves_the_rest_to_the_other(lit):
    assert lit(tests="*right*").digest == lit(train=["*front*", "*left*"]).digest == DIVIDED
    assert list(lit(tests="*right*").test_sets(0)) == [""]


def test_what_is_in_no_set_or_matches_nothing_is_told(lit):
    dataset = lit(train=["*front*", "*frnot*"], tests="*right*")
    assert len(dataset.labels) == 9
    assert dataset.summary()[-2:] == [
        "in train, no image matches '*frnot*'",
        "in no set, and so left out: obj0_left_6.png and 2 more",
    ]


@pytest.mark.parametrize("entry", [{}, {"tests": "*right*"}, {"train_per_class": "1"}])
def test_a_given_validation_set_is_held_out_and_joins_the_refit(lit, entry):
    dataset = lit(val="*left*", **entry)
    for seed in range(3):
        train, test = dataset.split(seed)
        fitted, held = dataset.hold_out(train, 0.1, seed)
        assert rows(dataset, held) == [6, 7, 8]
        assert sorted([*fitted, *held, *test]) == list(range(12))


@pytest.mark.parametrize(
    "folders",
    [
        ("train_set", "test_set"),
        ("Training Data", "TestData"),
        ("seg_train/seg_train", "seg_test/seg_test"),
    ],
)
def test_the_folders_of_a_split_have_many_spellings(tmp_path, folders):
    assert own(lay_out(tmp_path, lambda k, c: f"{folders[k // 9]}/{c}/{k}.png")).digest == DIVIDED


def test_classes_are_not_taken_for_sides(tmp_path):
    classes = ["steam train", "eye test", "contest"]
    assert (
        own(lay_out(tmp_path, lambda k, c: f"{classes[c]}/{2019 + k % 2}/{k}.png")).digest == WHOLE
    )


def test_test_folders_are_named_sets_and_patterns_choose_within_a_side(tmp_path):
    tops = ["train", "train", "test", "test_scarf"]
    lay_out(tmp_path, lambda k, c: f"{tops[k // 3]}/{c}/{k}.png")
    dataset = own(tmp_path)
    sets = {name: rows(dataset, members) for name, members in dataset.test_sets(0).items()}
    assert sets == {"test": [6, 7, 8], "scarf": [9, 10, 11]}
    dataset = own(tmp_path, tests=(("first", ("0/*",)),))
    assert [rows(dataset, side) for side in dataset.split(0)] == [[*range(6)], [6, 9]]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"label": "left"}, "finds no class in obj0_front_0.png and 8 more"),
        ({"label": "obj("}, "dataset.label: 'obj(' is not a regular expression"),
        ({"label": None}, "as in label: 'obj(\\d+)'"),
        ({"train": "*", "tests": {"a": "*left*"}}, "train and tests.a both take obj0_left_6.png"),
        ({"val": "*left*", "tests": "*left*"}, "val and tests both take"),
        ({"tests": {"a": "left"}}, "tests.a matches no image; their names are like obj0_front_0"),
        ({"tests": {"a/b": "*"}}, "'a/b' can't be part of"),
        ({"train": "*"}, "no images are left for tests"),
        ({"train": []}, "dataset.train"),
        ({"tests": "obj0*"}, "no training images for class '0'"),
        ({"exclude": "*"}, "exclude leaves no images"),
        ({"train_per_class": "4"}, "too few in classes '0', '1', '2'"),
        ({"train_per_class": "3", "train": "*front*"}, "train_per_class: 3 needs"),
        ({"train_per_class": "2", "test_share": "0.5"}, "leave test_share out"),
        ({"scale": ["9", "1"]}, "must rise"),
        ({"arrays": {"images": "X", "labels": "y", "test_images": "Z"}}, "name both"),
        ({"path": None, "name": "yaleb"}, "adding dataset.path=FILE_OR_FOLDER"),
    ],
)
def test_a_protocol_that_cannot_be_met_says_why(lit, entry, message):
    with pytest.raises(InputError) as raised:
        lit(**entry)
    assert message in str(raised.value)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20)), max_size=30),
    st.integers(1, 3),
    st.integers(0, 2**32 - 1),
)
def test_exactly_so_many_a_class_and_no_copy_is_tested(extra, count, seed):
    labels, pictures = np.array([*extra, *((k % 3, 100 + k) for k in range(12))]).T
    images = np.tile(np.float32(pictures)[:, None, None], (1, 2, 2))
    dataset = Dataset(images, labels, tuple("abc"), ("",) * len(labels), train_per_class=count)
    train, test = dataset.split(seed)
    assert np.bincount(labels[train]).tolist() == [count] * 3
    assert len(set(zip(labels[train], pictures[train], strict=True))) == len(train)
    assert not set(pictures[train]) & set(pictures[test])
    assert set(pictures[-12:]) <= {*pictures[train], *pictures[test]}


def test_the_draw_follows_the_seed_and_grows_with_the_count():
    few, more = (load(Source("digits", train_per_class=count)) for count in (5, 6))
    assert set(few.split(0).train) < set(more.split(0).train)
    assert set(few.split(0).train) != set(few.split(1).train)
    assert len(few.split(0).test) == 1797 - 50


@pytest.mark.parametrize(
    ("entry", "shape", "sizes"),
    [
        ({"path": "orl", "train_per_class": 5}, (58, 46), (200, 200)),
        ({"path": "ORL", "name": "large", "size": [92, 112]}, (112, 92), (222, 151)),
        ({"name": "orl", "test_share": 0.2}, (58, 46), (320, 80)),
        ({"path": "orl", "train": "[1-5].pgm", "exclude": "s40"}, (58, 46), (195, 195)),
        ({"path": "usps", "train_per_class": 7, "size": [8, 8]}, (8, 8), (70, 1000)),
        ({"path": "usps", "test_share": 0.5}, (16, 16), (4649, 4649)),
        ({"path": "cbcl", "test_share": 0.1}, (19, 19), (2186, 243)),
    ],
)
def test_built_in_datasets_take_the_same_keys(data_dir, entry, shape, sizes):
    dataset = load(source(entry, Path()), data_dir)
    assert (dataset.shape, tuple(map(len, dataset.split(0)))) == (shape, sizes)


def test_the_summary_tells_of_strays_and_of_repeats(tmp_path):
    images = [*np.random.default_rng(1).integers(0, 256, (30, 6, 4), np.uint8)]
    images[27], images[5] = images[0], np.zeros((9, 9), np.uint8)
    odd = {4: "_Ambient.png", 7: ".png.bad", 8: ".png.bad"}
    place = lambda k, c: f"{'train' if k < 21 else 'test'}/{c}/{k}{odd.get(k, '.png')}"  # noqa: E731
    assert own(lay_out(tmp_path, place, images)).summary() == [
        "30 images of 4 by 6 in 3 classes, on a scale of 0 to 255",
        "split as given: 21 to train on; 9 to test",
        "labels from the folders at depth 2",
        "split from the folders at depth 1",
        "classes (train/test): 0 (7/3), 1 (7/3), 2 (7/3)",
        "test images that repeat a training image: 1 (test/0/27.png is the same as train/0/0.png)",
        "unlike the rest in name: 2 such as train/1/7.png.bad; train/1/4_Ambient.png",
        "unlike the rest in size: train/2/5.png",
        "of one shade all over: train/2/5.png",
    ]


def test_a_digest_of_some_images_covers_their_pixels_labels_and_order():
    dataset, other = in_memory(), in_memory(train_per_class=2)
    assert dataset.digest != other.digest
    assert dataset.digest_of(np.arange(5)) == other.digest_of(np.arange(5))
    assert len({dataset.digest_of(np.array(some)) for some in ([0, 1], [1, 0], [0, 2], [0])}) == 4
    relabelled = Dataset(dataset.images, dataset.labels[::-1], dataset.classes, dataset.names)
    assert relabelled.digest_of(np.arange(5)) != dataset.digest_of(np.arange(5))


def test_a_name_may_stand_for_arrays_in_memory():
    entry = {"path": "mine", "train_per_class": "1", "scale": "510"}
    dataset = load(source(entry, Path(), {"mine": (IMAGES, [*"abc"] * 4)}))
    assert (len(dataset.split(0).train), dataset.images.max()) == (3, pytest.approx(0.5, abs=0.01))
