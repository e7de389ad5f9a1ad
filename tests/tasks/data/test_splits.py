"""A user's split is kept, or the loader asks for the key that settles it."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from tasks.data.sources import Source, load
from tasks.errors import InputError
from tests.tasks.data.make_data import DIVIDED, IMAGES, LABELS, WHOLE, in_memory, lay_out, own, rows


def side(k, train="train", test="test"):
    return train if k < 9 else test


def held_back(pattern):
    return (("", (pattern,)),)


STATED = {
    "eval": lambda k, c: f"{side(k, test='eval')}/{c}/{k}.png",
    "class first": lambda k, c: f"{c}/{side(k)}/{k}.png",
    "class first, deeper": lambda k, c: f"{c}/2020/{side(k, 'Training', 'val')}/{k}.png",
    "camel case": lambda k, c: f"{side(k, 'myTrain', 'PublicTest')}/{c}/{k}.png",
    "in the names": lambda k, c: f"{c}/{side(k)}_{k}.png",
}


@pytest.mark.parametrize("layout", STATED)
def test_the_words_of_a_split_count_at_any_depth(tmp_path, layout):
    assert own(lay_out(tmp_path, STATED[layout])).digest == DIVIDED
    whole = own(tmp_path, test_share=0)
    assert (len(whole.split(0).train), whole.test_sets(0), len(whole.classes)) == (12, {}, 3)


@pytest.mark.parametrize("names", [("gallery", "probe"), ("train", "holdout"), ("day1", "day2")])
@pytest.mark.parametrize("place", ["{side}/{c}/{k}", "{side}/s{c}/{k}", "x/{c}/{side}/{k}"])
def test_other_words_are_asked_about_and_one_pattern_settles_them(tmp_path, names, place):
    lay_out(tmp_path, lambda k, c: place.format(side=side(k, *names), c=c, k=k) + ".png")
    with pytest.raises(InputError, match=r"could be a split.*train: NAME"):
        own(tmp_path)
    assert own(tmp_path, train=names[:1]).digest == DIVIDED
    assert own(tmp_path, tests=held_back(names[1])).digest == DIVIDED


def test_folders_that_cut_across_stated_classes_are_asked_about(tmp_path):
    lay_out(tmp_path, lambda k, c: f"{side(k, 'enrol', 'query')}/obj{c}_{k}.png")
    with pytest.raises(InputError, match=r"'enrol', 'query', which could be a split.*test_share"):
        own(tmp_path, label=r"obj(\d)")
    assert own(tmp_path, label=r"obj(\d)", train=("enrol",)).digest == DIVIDED
    assert own(tmp_path, label=r"obj(\d)", test_share=1 / 3).digest == WHOLE


def test_a_count_a_class_does_not_make_classes_of_a_split(tmp_path):
    lay_out(tmp_path, lambda k, c: f"{side(k, 'gallery', 'probe')}/{c}/{k}.png")
    with pytest.raises(InputError, match="could be a split or classes"):
        own(tmp_path, train_per_class=1)
    assert sorted(own(tmp_path, label="^[^/]+").classes) == ["gallery", "probe"]


@pytest.mark.parametrize(
    "place",
    [
        lambda k, c: f"{c}/{2019 + k % 2}/{k}.png",
        lambda k, c: f"{c}/images/{k}.png",
        lambda k, c: f"{['train', 'car', 'bus'][c]}/{k}.png",
    ],
)
def test_folders_that_can_only_be_classes_are_classes(tmp_path, place):
    assert own(lay_out(tmp_path, place)).digest == WHOLE


@pytest.fixture
def listed(tmp_path):
    lay_out(tmp_path, lambda k, _: f"{k}.png")

    def load(heading, train, test, /, **settings):
        lines = (f"{k}.png,{k % 3},{side(k, train, test)}\n" for k in range(12))
        (tmp_path / "metadata.csv").write_text(f"file,label,{heading}\n{''.join(lines)}")
        return own(tmp_path, **settings)

    return load


@pytest.mark.parametrize(
    "column",
    [("set", "train", "test"), ("Usage", "Training", "PublicTest"), ("phase", "train", "eval")],
)
def test_a_column_of_the_words_of_a_split_is_one_under_any_heading(listed, column):
    assert listed(*column).digest == DIVIDED


@pytest.mark.parametrize(
    "column",
    [
        ("split", "train", ""),
        ("split", "", "test"),
        ("role", "train", "holdout"),
        ("set", "gallery", "probe"),
        ("role", "gallery", "probe"),
        ("camera", "old", "new"),
        ("is_probe", "0", "1"),
        ("is_test", "0", "1"),
        ("fold", "1", "2"),
    ],
)
def test_a_column_that_could_be_a_split_is_asked_about(listed, column):
    with pytest.raises(InputError, match=r"could be a split.*train: NAME"):
        listed(*column)
    settings = {"train": column[1:2]} if column[1] else {"tests": held_back(column[2])}
    assert listed(*column, **settings).digest == DIVIDED
    assert listed(*column, test_share=1 / 3).digest == WHOLE


def test_any_column_can_be_named_as_the_split(listed):
    assert listed("camera", "old", "new", test_share=1 / 3).digest == WHOLE
    assert (
        listed("camera", "old", "new", columns=(("split", "camera"),), train=("old",)).digest
        == DIVIDED
    )


@pytest.mark.parametrize("word", ["eval", "holdout", "probe", "query"])
def test_no_array_of_images_is_dropped(tmp_path, word):
    arrays = {"x_train": IMAGES[:9], "y_train": LABELS[:9]}
    np.savez(
        path := tmp_path / "a.npz", **arrays, **{f"x_{word}": IMAGES[9:], f"y_{word}": LABELS[9:]}
    )
    if word == "eval":
        assert own(path).digest == DIVIDED
    else:
        with pytest.raises(InputError, match=rf"x_{word} \(3×6×4\).*test_images"):
            own(path)


def test_an_array_may_give_each_images_split(tmp_path):
    words, flags = [side(k) for k in range(12)], np.arange(12) >= 9
    np.savez(path := tmp_path / "a.npz", X=IMAGES, y=LABELS, split=words, age=LABELS)
    assert (own(path).digest, own(path).summary()[-1]) == (DIVIDED, "passed over: age")
    np.savez(path, X=IMAGES, y=LABELS, is_test=flags)
    with pytest.raises(InputError, match="'False', 'True', which could be a split"):
        own(path)
    assert own(path, tests=held_back("True")).digest == DIVIDED


def test_lists_that_could_be_a_split_are_asked_about(tmp_path):
    savemat(path := tmp_path / "a.mat", {"X": IMAGES, "y": LABELS, "testIdx": [10, 11, 12]})
    with pytest.raises(InputError, match="say which is which"):
        own(path)
    assert own(path, array_names=(("images", "X"), ("labels", "y"))).digest == WHOLE
    (lay_out(tmp_path, lambda k, c: f"{c}/{k}.png") / "test.txt").write_text("0/9.png")
    with pytest.raises(InputError, match=r"test\.txt could hold a split"):
        own(tmp_path)
    assert own(tmp_path, test_share=1 / 3).digest == WHOLE


ROLES = [side(k, "gallery", "probe") for k in range(12)]


def with_table(root, name="metadata.csv", rows=slice(None), **columns):
    lay_out(root, lambda k, _: f"{k}.png")
    table = pd.DataFrame({"file": [f"{k}.png" for k in range(12)], "label": LABELS, **columns})
    table[rows].to_csv(root / name, index=False)
    return root


def roles_of_features(root):
    table = pd.DataFrame(IMAGES.reshape(12, -1)).assign(label=LABELS, role=ROLES)
    table.to_csv(root / "a.csv", index=False)
    return root / "a.csv", {"stored_size": (4, 6)}


def roles_beside_class_folders(root):
    lay_out(root, lambda k, c: f"{c}/{k}.png")
    pd.DataFrame({"file": [f"{k}.png" for k in range(12)], "role": ROLES}).to_csv(root / "a.csv")
    return root, {}


def roles_in_an_array(root):
    np.savez(root / "a.npz", X=IMAGES, y=LABELS, role=ROLES)
    return root / "a.npz", {}


def roles_in_matlab(root):
    savemat(root / "a.mat", {"X": IMAGES, "y": LABELS, "role": ROLES})
    return root / "a.mat", {}


def roles_among_other_columns(root):
    return with_table(root, light=["dim", "lit"] * 6, role=ROLES), {}


def roles_as_tables(root):
    return with_table(with_table(root, "gallery.csv", slice(9)), "probe.csv", slice(9, 12)), {}


@pytest.mark.parametrize(
    "write",
    [
        roles_of_features,
        roles_beside_class_folders,
        roles_in_an_array,
        roles_in_matlab,
        roles_among_other_columns,
        roles_as_tables,
    ],
)
def test_what_cuts_across_the_classes_is_asked_about_wherever_it_is(tmp_path, write):
    path, settings = write(tmp_path)
    with pytest.raises(InputError, match=r"could be a split.*train: NAME"):
        own(path, **settings)
    assert own(path, train=("gallery",), **settings).digest == DIVIDED
    assert own(path, test_share=1 / 3, **settings).digest == WHOLE


def test_numbered_tables_are_asked_about(tmp_path):
    with_table(with_table(tmp_path, "day1.csv", slice(9)), "day2.csv", slice(9, 12))
    with pytest.raises(InputError, match="'day1', 'day2', which could be a split"):
        own(tmp_path)
    assert own(tmp_path, train=("day1",)).digest == DIVIDED


def test_probes_of_a_few_classes_are_asked_about(tmp_path):
    lay_out(tmp_path, lambda k, _: f"s{k % 5}/{'probe' if k > 9 else 'gallery'}/{k}.png")
    with pytest.raises(InputError, match="could be a split"):
        own(tmp_path)
    dataset = own(tmp_path, train=("gallery",))
    assert rows(dataset, dataset.split(0).test) == [10, 11]


def test_two_test_sets_in_a_column_keep_their_names(tmp_path):
    usage = ["Training"] * 6 + ["PublicTest"] * 3 + ["PrivateTest"] * 3
    dataset = own(with_table(tmp_path, Usage=usage))
    sets = {name: rows(dataset, members) for name, members in dataset.test_sets(0).items()}
    assert sets == {"public": [6, 7, 8], "private": [9, 10, 11]}


def test_two_columns_that_give_other_splits_are_asked_about(tmp_path):
    words = [side(k) for k in range(12)]
    with_table(tmp_path, first=words[::-1], second=words)
    with pytest.raises(
        InputError, match=r"column first .* column second .* could each give the split"
    ):
        own(tmp_path)
    assert own(tmp_path, columns=(("split", "second"),)).digest == DIVIDED


def test_a_table_of_all_images_does_not_hide_those_of_a_split(tmp_path):
    for name, some in {
        "all.csv": slice(12),
        "train.csv": slice(9),
        "test.csv": slice(9, 12),
    }.items():
        with_table(tmp_path, name, some)
    assert own(tmp_path).digest == DIVIDED


def test_lists_of_images_are_asked_about_under_any_name(tmp_path):
    savemat(path := tmp_path / "a.mat", {"X": IMAGES, "y": LABELS, "gallery": range(1, 10)})
    with pytest.raises(InputError, match="say which is which"):
        own(path)
    larger = IMAGES[9:].repeat(2, axis=1)
    np.savez(path := tmp_path / "a.npz", X=IMAGES[:9], y=LABELS[:9], x_query=larger)
    with pytest.raises(InputError, match="say which is which"):
        own(path)
    root = lay_out(tmp_path / "set", lambda k, c: f"{c}/{k}.png")
    (root / "README.txt").write_text("Files are named like 0/9.png")
    assert own(root).digest == WHOLE
    (root / "probe.txt").write_text("0/9.png 0\n1/10.png 1\n")
    with pytest.raises(InputError, match=r"probe\.txt could hold a split"):
        own(root)


def test_pictures_are_chosen_by_their_place_in_their_class(tmp_path):
    assert in_memory(tests=held_back("4..4")).digest == in_memory(train=("1..3",)).digest == DIVIDED
    dataset = in_memory(train=("1..1",), val=("2..2",), tests=held_back("3.."))
    assert rows(dataset, dataset.split(0).test) == [*range(6, 12)]
    assert rows(dataset, dataset.is_val) == [3, 4, 5]
    assert own(lay_out(tmp_path, lambda k, c: f"{c}/{k}.png"), train=("1..3",)).digest == DIVIDED


@pytest.mark.parametrize("name", ["digits", "usps", "cbcl"])
def test_a_built_in_dataset_can_be_fitted_whole(data_dir, name):
    dataset = load(Source(name, test_share=0), data_dir)
    train, test = dataset.split(3)
    assert (len(train), len(test), dataset.test_sets(3)) == (len(dataset.images), 0, {})


def test_what_is_only_fitted_needs_no_labels(tmp_path):
    files = own(lay_out(tmp_path, lambda k, _: f"{k}.png"), test_share=0)
    assert files.digest == load(Source("", arrays=(IMAGES, None), test_share=0)).digest
    np.savez(tmp_path / "a.npz", IMAGES)
    assert own(tmp_path / "a.npz", test_share=0).digest == files.digest
    assert files.classes == ("unlabelled",)


def test_the_last_byte_of_a_shift_jis_letter_is_no_slash(tmp_path):
    names = {"XXa_": "表a_", "XXb_": "表b_", "YYYY": "能力"}

    def packed(slash):
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for path in lay_out(tmp_path, lambda k, c: f"{[*names][c]}/{k}.png").glob("*/*"):
                archive.writestr(path.parent.name + slash + path.name, path.read_bytes())
        data = stream.getvalue()
        for old, new in names.items():
            data = data.replace(old.encode(), new.encode("shift_jis"))
        (tmp_path / "set.zip").write_bytes(data)
        return tmp_path / "set.zip"

    assert own(packed("/")).digest == WHOLE
    with pytest.raises(InputError, match="unpack it yourself"):
        own(packed("\\"))
