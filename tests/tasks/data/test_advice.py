"""Data that could give a wrong rate is refused, and the error's own advice gives the right one."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from sklearn.datasets import load_iris, load_wine

from study.config.datasets import source
from tasks.data.new_rows import read_new_rows
from tasks.data.sources import load
from tasks.errors import InputError
from tests.tasks.data.make_data import DIVIDED, IMAGES, LABELS, WHOLE, from_arrays, lay_out

SIDES = ["train"] * 9 + ["test"] * 3
TRAINING_ONLY = from_arrays(IMAGES[:9], LABELS[:9]).digest


def read(path, **entry):
    return load(source({"path": str(path), **entry}, path))


def follow_advice(path, ending="", **entry):
    """Add to the config the first key that the error spells out, and that `ending` follows."""
    with pytest.raises(InputError) as raised:
        read(path, **entry)
    spelled_out = r"\w+: (?:\[[^]]*\]|\{[^}]*\}|'[^']*'|0\.33)"
    advice = re.search(f"({spelled_out}){ending}", str(raised.value).partition("; ")[2])
    assert advice, raised.value
    return entry | yaml.safe_load(advice[1])


@pytest.mark.parametrize(
    "layout",
    ["seg_{0}/seg_{0}", "seg_{0}", "{0}/images", "scenes-{0}/v2/jpg", "{0}", "{0}_2020/{0}_2020"],
)
def test_unlabelled_images_beside_a_split_are_no_class(tmp_path, layout):
    lay_out(tmp_path, lambda k, c: f"{layout.format(SIDES[k])}/{c}/{k}.png")
    lay_out(tmp_path, lambda k, _: f"{layout.format('pred')}/{k}.png", ~IMAGES)
    assert read(tmp_path, **follow_advice(tmp_path)).digest == DIVIDED
    assert read(tmp_path, train=layout.format("train").partition("/")[0]).digest == DIVIDED


@pytest.mark.parametrize("tops", [("gallery", "probe"), ("a/a", "b/b"), ("known/jpg", "new")])
def test_unlabelled_images_beside_a_split_in_other_words_are_no_class(tmp_path, tops):
    lay_out(tmp_path, lambda k, c: f"{tops[k // 9]}/{c}/{k}.png")
    lay_out(tmp_path, lambda k, _: f"rest/rest/{k}.png", ~IMAGES)
    entry = follow_advice(tmp_path, " for 0, 1, 2")
    assert read(tmp_path, train=tops[0].partition("/")[0], **entry).digest == DIVIDED


def test_labelled_images_beside_unlabelled_ones_are_not_two_classes(tmp_path):
    lay_out(tmp_path, lambda k, c: f"sorted/{c}/{k}.png")
    lay_out(tmp_path, lambda k, _: f"unsorted/{k}.png", ~IMAGES)
    assert read(tmp_path, **follow_advice(tmp_path, " for 0, 1, 2")).digest == WHOLE


@pytest.mark.parametrize("entry", [{"train_per_class": 2}, {"test_share": 0}, {"folds": 2}, {}])
@pytest.mark.parametrize(
    "place", ["day{four}/{c}", "{four}/{c}", "201{two}/{c}", "{c}/view{two}", "x{two}/y{four}/{c}"]
)
def test_of_two_levels_that_cross_the_user_says_which_is_the_class(tmp_path, place, entry):
    lay_out(tmp_path, lambda k, c: place.format(two=k // 6, four=k // 3, c=c) + f"/{k}.png")
    chosen = follow_advice(tmp_path, " for 0, 1, 2(?!, 3)", **entry)
    dataset = read(tmp_path, **chosen | ({} if entry else {"test_share": 1 / 3}))
    assert dataset.digest_of(np.arange(12)) == from_arrays(IMAGES, LABELS).digest_of(np.arange(12))


def test_a_level_above_the_split_or_below_it_is_not_taken_for_the_class(tmp_path):
    for name, place in {"above": "site{0}/{1}/{2}", "below": "{1}/site{0}/{2}"}.items():
        root = lay_out(
            tmp_path / name, lambda k, c, p=place: p.format(k % 2, SIDES[k], c) + f"/{k}"
        )
        assert read(root, **follow_advice(root, " for 0, 1, 2")).digest == DIVIDED


def test_the_advice_finds_a_level_that_lies_at_several_depths(tmp_path):
    tops = {"train": "train/train", "test": "test"}
    lay_out(tmp_path, lambda k, c: f"{tops[SIDES[k]]}/{c}/view{k % 2}/{k}.png")
    assert read(tmp_path, **follow_advice(tmp_path, " for 0, 1, 2")).digest == DIVIDED


def test_days_that_share_only_some_classes_are_asked_about(tmp_path):
    lay_out(tmp_path, lambda k, c: f"{'mon' if c == 1 or k in (0, 3) else 'tue'}/{c}/{k}.png")
    entry = follow_advice(tmp_path, " for 0, 1, 2", train_per_class=2)
    assert read(tmp_path, label=entry["label"]).digest == WHOLE


def test_a_class_may_have_subfolders_beside_its_own_images(tmp_path):
    lay_out(tmp_path, lambda k, c: f"{c}/{f'trip{k}/' if k in (0, 3, 6) else ''}{k}.png")
    assert read(tmp_path).digest == WHOLE


def test_places_are_counted_through_all_the_subfolders_of_a_class(tmp_path):
    lay_out(tmp_path, lambda k, c: f"{c}/{2019 + k // 6}/{k}.png")
    assert read(tmp_path, train="1..3").digest == DIVIDED


def test_an_animation_is_read_by_its_first_frame_and_named(tmp_path):
    lay_out(tmp_path, lambda k, c: f"{c}/{k}.png")
    (tmp_path / "0/0.png").unlink()
    first, second = map(Image.fromarray, IMAGES[:2])
    first.save(tmp_path / "0/0.gif", save_all=True, append_images=[second])
    dataset = read(tmp_path)
    assert dataset.digest == WHOLE
    assert "animated, and read by the first frame: 0/0.gif" in dataset.summary()


def test_the_level_that_gives_the_groups_is_not_the_class(tmp_path):
    dataset = read(lay_out(tmp_path, lambda k, c: f"p{k // 3}/{c}/{k}.png"), group="^[^/]+")
    assert dataset.summary()[2:] == [
        "labels from the folders at depth 2",
        "4 groups from the names, by '^[^/]+'",
        "classes (train/test): 0 (3/1), 1 (3/1), 2 (3/1)",
    ]


def table_of_files(root, place, **columns):
    lay_out(root, lambda k, c: place.format(side=SIDES[k], k=k, c=c))
    return pd.DataFrame({"id": [f"{k}.png" for k in range(12)], "label": LABELS, **columns})


@pytest.mark.parametrize("place", ["{side}_images/{k}.png", "images/{k}.png"])
@pytest.mark.parametrize(
    ("name", "labels"), [("sample_submission", 0), ("test", -1), ("answer sheet", [2, 0, 1])]
)
def test_placeholders_are_not_test_labels(tmp_path, place, name, labels):
    table = table_of_files(tmp_path, place)
    table[:9].to_csv(tmp_path / "train.csv", index=False)
    table[9:].assign(label=labels).to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(InputError, match=f"{name}.csv .* may be placeholders"):
        read(tmp_path, test_share=0.5)
    dataset = read(tmp_path, **follow_advice(tmp_path))
    assert (dataset.digest, dataset.labels_from) == (TRAINING_ONLY, "the column label of train.csv")


def test_placeholders_beside_class_folders(tmp_path):
    lay_out(tmp_path, lambda k, c: f"train/{c}/{k}.png" if k < 9 else f"test/{k}.png")
    (tmp_path / "submit.csv").write_text("file,label\n9.png,0\n10.png,0\n11.png,0")
    assert read(tmp_path, **follow_advice(tmp_path)).digest == TRAINING_ONLY


@pytest.mark.parametrize("form", ["column", "folder", "arrays"])
def test_a_test_set_of_one_class_is_refused_in_any_form(tmp_path, form):
    labels, path = np.where(np.arange(12) < 9, LABELS, 0), tmp_path
    if form == "column":
        table = table_of_files(tmp_path, "{k}.png", label=labels, split=SIDES)
        table.to_csv(tmp_path / "metadata.csv")
    elif form == "folder":
        lay_out(tmp_path, lambda k, _: f"{SIDES[k]}/{labels[k]}/{k}.png")
    else:
        parts = {"x_train": IMAGES[:9], "y_train": labels[:9]}
        np.savez(path := tmp_path / "a.npz", **parts, x_test=IMAGES[9:], y_test=labels[9:])
    assert read(path, **follow_advice(path)).digest == TRAINING_ONLY
    assert len(read(path, exact_labels=True).split(0).test) == 3


def test_each_class_may_have_a_table_of_its_own(tmp_path):
    for label, rows in table_of_files(tmp_path, "{k}.png").groupby("label"):
        rows.to_csv(tmp_path / f"kind{label}.csv")
    assert read(tmp_path).digest == WHOLE


def test_a_table_of_any_name_may_state_its_own_split(tmp_path):
    table = table_of_files(tmp_path, "{k}.png", split=SIDES)
    table[:9].to_csv(tmp_path / "train.csv", index=False)
    table[9:].to_csv(tmp_path / "holdout.csv", index=False)
    assert read(tmp_path).digest == DIVIDED


def test_a_trait_that_nearly_all_classes_share_does_not_stop_a_launch(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (48, 6, 4), np.uint8)
    lay_out(tmp_path, lambda k, _: f"{k}.png", images)
    table = pd.DataFrame(
        {"id": range(48), "label": np.arange(48) // 2, "sex": [*"ffff" + "m" * 44]}
    )
    table.to_csv(tmp_path / "metadata.csv", index=False)
    assert len(read(tmp_path).classes) == 24


@pytest.mark.parametrize("sex", ["fmf" * 4, "fm" * 6, "ffmmfmfmmfmf"])
def test_a_trait_does_not_stop_a_launch(tmp_path, sex):
    table_of_files(tmp_path, "{k}.png", sex=[*sex]).to_csv(tmp_path / "metadata.csv", index=False)
    dataset = read(tmp_path)
    assert dataset.digest == WHOLE
    assert "labels from the column label of metadata.csv" in dataset.summary()
    assert "other columns of metadata.csv: sex" in dataset.summary()


@pytest.mark.parametrize("form", ["label table", "features", "array", "memory"])
def test_groups_come_from_a_column_of_any_kind(tmp_path, form):
    people, path, entry = np.arange(12) // 3, tmp_path, {"group": "Person", "folds": 4}
    if form == "label table":
        table_of_files(tmp_path, "{k}.png", person=people).to_csv(tmp_path / "metadata.csv")
    elif form == "features":
        table = pd.DataFrame(IMAGES.reshape(12, -1)).assign(label=LABELS, person=people)
        table.to_csv(tmp_path / "a.csv")
        entry["stored_size"] = [4, 6]
    else:
        np.savez(path := tmp_path / "a.npz", X=IMAGES, y=LABELS, Person=people)
    in_memory = {str(path): (IMAGES, LABELS, people)} if form == "memory" else None
    dataset = load(source({"path": str(path), **entry}, path, in_memory))
    assert (
        dataset.digest
        == read(
            lay_out(tmp_path / "files", lambda k, c: f"{c}/p{k // 3}-{k}.png"),
            group=r"p\d",
            folds=4,
        ).digest
    )


CLASSES = np.arange(120) % 4
NOISE = pd.DataFrame(np.random.default_rng(0).random((120, 3)), columns=[*"abc"])
LEAKS = {
    "a copy": {"target": CLASSES},
    "other numbers": {"code": np.array([0.5, 7, 3, 90])[CLASSES]},
    "a corrected copy": {"old": np.where(np.arange(120) < 3, 3, CLASSES)},
    "one-hot": {f"is {k}": np.equal(CLASSES, k) * 1 for k in range(4)},
    "a coarser class": {"family": CLASSES // 2},
    "a finer class": {"subject": np.arange(120) % 8},
    "one-hot but for the first": {f"is {k}": np.equal(CLASSES, k) * 1 for k in (1, 2, 3)},
    "subjects numbered by class": {"subject": CLASSES * 100 + np.arange(120) // 24},
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_label_away_is_no_feature(tmp_path, leak):
    clean = NOISE.assign(label=[f"kind {k}" for k in CLASSES])
    clean.to_csv(tmp_path / "clean.csv")
    clean.assign(**LEAKS[leak]).to_csv(path := tmp_path / "leak.csv")
    assert read(path, **follow_advice(path)).digest == read(tmp_path / "clean.csv").digest
    assert read(path, exact_labels=True).columns == (*"abc", *LEAKS[leak])
    with pytest.raises(InputError, match="has no column headed tagret"):
        read(path, columns={"ignore": "tagret"})


def test_a_leak_in_an_array_is_refused_and_good_features_are_not():
    with pytest.raises(InputError, match=r"column 1 \(counted from 0\) gives the label away"):
        from_arrays(np.column_stack([NOISE["a"], CLASSES / 7, NOISE["b"] * 9]), CLASSES)
    many = np.random.default_rng(0).integers(0, 1500, 9000)
    with pytest.raises(InputError, match=r"column 0 \(counted from 0\) gives the label away"):
        from_arrays(np.column_stack([many * 3.7, np.arange(9000) % 7 / 3]), many)
    for data in load_iris(), load_wine():
        entry = {"path": "x", "stored_size": [data.data.shape[1], 1]}
        assert len(load(source(entry, None, {"x": (data.data, data.target)})).classes) == 3


def test_a_true_feature_may_tell_the_classes_apart(tmp_path):
    grams = 100 * CLASSES + np.random.default_rng(0).integers(0, 6, 120)
    table = NOISE.assign(grams=grams, feathers=np.equal(CLASSES, 2) * 1, label=CLASSES)
    table.to_csv(path := tmp_path / "animals.csv", index=False)
    assert read(path).columns == (*"abc", "grams", "feathers")


def png(image):
    Image.fromarray(image).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


PNGS, FILES = [png(image) for image in IMAGES], [f"{k}.png" for k in range(12)]


@pytest.mark.parametrize(
    "columns",
    [
        {"jpg": [{"bytes": data, "path": None} for data in PNGS]},
        {"content": PNGS, "id": [bytes([k]) * 16 for k in range(12)]},
        {"file_name": FILES, "scan": [{"path": "a.png", "data": data} for data in PNGS]},
        {"mask": PNGS[::-1], "image": PNGS},
    ],
)
def test_a_column_of_images_is_known_by_its_type(tmp_path, columns):
    table = pd.DataFrame({"width": range(4, 16), "height": 6, **columns})
    table.assign(label=LABELS).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path).digest == WHOLE
    table.to_parquet(tmp_path / "new.parquet")
    _, files = read_new_rows(tmp_path / "new.parquet", (), (6, 4, 1))
    assert [file.open().read() for file in files] == PNGS


def test_two_columns_of_images_are_asked_about(tmp_path):
    pd.DataFrame({"a": PNGS[::-1], "b": PNGS, "label": LABELS}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a and b could each give the images.*{file: HEADING}"):
        read(tmp_path)
    assert read(tmp_path, columns={"file": "b"}).digest == WHOLE


def test_a_column_of_file_names_is_known_by_what_it_holds(tmp_path):
    table = table_of_files(tmp_path, "{k}.png", id=range(100, 112), photo=FILES, width=4, height=6)
    table.to_csv(tmp_path / "list.csv")
    with pytest.raises(InputError, match="lists files; give the folder"):
        read(tmp_path / "list.csv")
    assert read(tmp_path).digest == WHOLE


@pytest.mark.parametrize("others", [["url"], ["url", "thumbnail"], ["mask"]])
def test_a_column_that_names_other_pictures_is_not_the_files(tmp_path, others):
    lay_out(tmp_path, lambda k, _: f"mask/{k}-m.png", ~IMAGES)
    columns = {heading: [f"{heading}/{k}-m.png" for k in range(12)] for heading in others}
    table = table_of_files(tmp_path, "photos/{k}.png", id=range(12), **columns)
    table.to_csv(tmp_path / "metadata.csv", index=False)
    assert read(tmp_path, exclude="mask").digest == WHOLE


def test_tables_of_features_without_labels_are_left_out_by_the_advice(tmp_path):
    NOISE.assign(label=CLASSES).to_csv(tmp_path / "train.csv", index=False)
    NOISE.to_csv(tmp_path / "test.csv", index=False)
    pd.DataFrame({"id": range(120), "label": 0}).to_csv(tmp_path / "sample.csv", index=False)
    assert read(tmp_path, **follow_advice(tmp_path)).digest == read(tmp_path / "train.csv").digest


def test_new_rows_are_taken_by_their_headings(tmp_path):
    NOISE.assign(label=CLASSES).to_csv(tmp_path / "train.csv")
    columns = read(tmp_path / "train.csv").columns
    NOISE[[*"cab"]].assign(extra=1.5).to_csv(path := tmp_path / "new.csv", sep=";", index=False)
    names, rows = read_new_rows(path, columns, (1, 3, 1))
    assert names[7] == f"{path}[7]"
    np.testing.assert_allclose(rows[:, 0], NOISE)
    with pytest.raises(InputError, match="needs one column headed d"):
        read_new_rows(path, [*"abd"], (1, 3, 1))
    with pytest.raises(InputError, match=r"hold 4 numbers \(c, a, b and 1 more\), .* takes 3"):
        read_new_rows(path, (), (1, 3, 1))
