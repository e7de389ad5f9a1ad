import shutil

import pytest

from tasks.errors import InputError
from tests.tasks.data.make_data import DIVIDED, WHOLE, lay_out, own, rows

TABLE = "file_name,label,split\n" + "".join(
    f"images/p{k}.png,{'abc'[k % 3]},{'train' if k < 9 else 'test'}\n" for k in range(12)
)


@pytest.fixture
def listed(tmp_path):
    root = lay_out(tmp_path / "set", lambda k, _: f"images/p{k}.png")

    def load(table, name="metadata.csv", **settings):
        (root / name).write_bytes(table if isinstance(table, bytes) else table.encode())
        return own(root, **settings)

    return load


SAVED = {
    "plain": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "a separator line": "sep=;\n" + TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "spaces": TABLE.replace(",", " , "),
    "quotes": '"' + TABLE.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "Windows": "\ufeff" + TABLE.replace("/", "\\").replace("\n", "\r\n"),
    "old Mac": TABLE.replace("\n", "\r"),
    "capitals": TABLE.upper(),
    "other headings": TABLE.replace("file_name,label", "File Name,Class"),
    "a title": "My photos, 2020\n\n" + TABLE,
    "empty rows and columns": TABLE.replace("\n", ",,\n,,,,\n\n"),
    "an index": "".join(f"{k or ''},{line}\n" for k, line in enumerate(TABLE.splitlines())),
    "twice over": TABLE + TABLE,
    "bare names": TABLE.replace("images/", "").replace(".png", ""),
    "full paths": TABLE.replace("images/", "C:\\Users\\ada\\set\\images\\"),
    "unseen characters": TABLE.replace(",a,", ",a\u00a0,", 1).replace(",b,", ",\u200bb\0,", 1),
    "dots": TABLE.replace("images/", "./images/"),
    "other words": TABLE.replace("train", "Training").replace("test", "validation"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_is_read_however_it_was_saved(listed, how):
    dataset = listed(SAVED[how])
    assert dataset.digest == DIVIDED
    assert sorted(name.lower() for name in dataset.classes) == ["a", "b", "c"]


def test_without_a_split_one_is_drawn_in_a_zip_too(listed, tmp_path):
    assert listed(TABLE.replace("split", "note"), "Metadata.CSV").digest == WHOLE
    shutil.make_archive(str(tmp_path / "packed"), "zip", tmp_path, "set")
    assert own(tmp_path / "packed.zip").digest == WHOLE


def test_each_side_may_have_its_own_table(tmp_path):
    lay_out(tmp_path, lambda k, _: f"{'train' if k < 9 else 'test'}/{k % 9}.png")
    for side, count in ("train", 9), ("test", 3):
        lines = "".join(f"{k}.png,{k % 3}\n" for k in range(count))
        (tmp_path / side / "metadata.csv").write_text("file_name,label\n" + lines)
    assert own(tmp_path).digest == DIVIDED


def test_a_validation_split_is_kept(listed):
    dataset = listed(TABLE.replace("p0.png,a,train", "p0.png,a,val"))
    assert rows(dataset, dataset.hold_out(dataset.split(0).train, 0.5, 0).test) == [0]


def test_a_table_with_no_labels_leaves_them_to_the_folders_and_says_so(tmp_path):
    lay_out(tmp_path, lambda k, label: f"{label}/{k}.png")
    (tmp_path / "metadata.csv").write_text("file_name,caption\n0/0.png,A cat\n")
    assert own(tmp_path).digest == WHOLE
    assert "metadata.csv has no column headed label" in own(tmp_path).summary()


def test_what_is_excluded_needs_no_row_and_no_file(listed):
    table = TABLE.replace("images/p0.png", "images/lost.png")
    assert len(listed(table, exclude=("p0.png", "lost*")).labels) == 11


FAULTS = {
    "line 2: 'images/q0.png' is not among the images": TABLE.replace("p0", "q0"),
    "gives no label for images/p0.png": TABLE.replace("p0.png,a", "p0.png,"),
    "gives no split for images/p11.png": TABLE.rpartition("images")[0],
    "line 14 gives images/p0.png a second label, 'b'": TABLE + "images/p0.png,b,train",
    "line 11: the split must be train, val or test, not 'tset'": TABLE.replace("test", "tset"),
    "has the split train": TABLE.replace("train", "test"),
    "line 2 has more cells": TABLE.replace("p0.png,a", "p0.png,Lovelace, Ada"),
    "save it as CSV UTF-8": TABLE.replace(",a,", ",Zoë,").encode("cp1252"),
    "has no column headed label": TABLE.replace("label", "species"),
    "has no column headed filename": TABLE.partition("\n")[2],
    "labels 'Ada L' and 'ada L'": TABLE.replace(",a,", ",Ada\u00a0L,", 1).replace(",a,", ",ada L,"),
    "two columns headed label": TABLE.replace("split", "Label"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_table_that_is_unclear_gets_a_message(listed, message):
    with pytest.raises(InputError) as raised:
        listed(FAULTS[message])
    assert message in str(raised.value)
