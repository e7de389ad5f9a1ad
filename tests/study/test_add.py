import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from study.add import main
from tasks import Model
from tasks.pipeline import Pipeline


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch):
    """A model of ann and bob, and in `people` two more pictures of bob and of two others."""
    monkeypatch.chdir(tmp_path)
    rng, names = np.random.default_rng(0), ("ann", "bob", "Zoë", "007")
    images = 0.8 * rng.random((4, 1, 10, 8)) + 0.2 * rng.random((4, 3, 10, 8))
    Model(Pipeline(None, images[:2, 2], np.arange(2)), names[:2], ("a", "b")).save("model.npz")
    for name, own in zip(names[1:], images[1:], strict=True):
        Path("people", name).mkdir(parents=True)
        for index in range(2):
            Image.fromarray(np.uint8(255 * own[index])).save(f"people/{name}/{index}.png")
    shutil.make_archive("people", "zip", ".", "people")
    shutil.make_archive("Zoë", "gztar", "people/Zoë")
    return images[:, 2]


def add(*arguments):
    return CliRunner().invoke(main, ["model.npz", *arguments], catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "labels", "count"),
    [
        (["people"], {1: "bob", 2: "Zoë", 3: "007"}, 8),
        (["people.zip"], {1: "bob", 2: "Zoë", 3: "007"}, 8),
        (["people/Zoë/", "people/007"], {2: "Zoë", 3: "007"}, 6),
        (["Zoë.tar.gz"], {2: "Zoë"}, 4),
        (["people/007/1.png", "--label", "James"], {3: "James"}, 3),
    ],
)
def test_classes_come_from_folders_or_the_label(people, arguments, labels, count):
    before = Path("model.npz").read_bytes()
    result = add(*arguments, "-o", "new/model.npz")
    assert result.exit_code == 0
    assert all(f"{label}: " in result.stdout for label in labels.values())
    model = Model.load("new/model.npz")
    assert len(model.names) == count
    assert [found.label for found in model.predict(people[list(labels)])] == list(labels.values())
    assert Path("model.npz").read_bytes() == before


@pytest.mark.parametrize("inner", [("2019", "2020"), ("indoors", "outdoors"), ("2019", "2019")])
def test_the_subfolders_of_one_person_are_no_classes(inner):
    for name in "bob", "Zoë":
        for index, folder in enumerate(inner):
            Path("people", name, folder).mkdir(exist_ok=True)
            Path(f"people/{name}/{index}.png").rename(f"people/{name}/{folder}/{index}.png")
    assert "bob: 2 added to its class" in add("people/bob", "-o", "bob.npz").stdout
    assert "add --depth 0 for Zoë, or" in add("people/Zoë", "-o", "zoe.npz").stderr
    assert add("people/Zoë", "--depth", "0", "-o", "zoe.npz").exit_code == 0
    assert Model.load("zoe.npz").classes == ("ann", "bob", "Zoë")
    assert add("people", "-o", "all.npz").exit_code == 0
    assert set(Model.load("all.npz").classes) == {"ann", "bob", "Zoë", "007"}


def test_a_folder_of_folders_holds_new_classes_unless_they_may_be_parts_of_one():
    shutil.rmtree("people/bob")
    assert add("people", "-o", "both.npz").exit_code == 0
    assert Model.load("both.npz").classes == ("ann", "bob", "007", "Zoë")

    Path("people/Zoë").rename("Zoë")
    assert "--depth 0 for people, or --depth 1 for 007" in add("people", "-o", "new.npz").stderr
    assert "007: 2 added to a new class" in add("people", "--depth", "1", "-o", "new.npz").stdout
    add("Zoë", "--label", "6", "--replace")
    assert "007: 2 added to a new class" in add("people", "--replace").stdout


def test_subfolders_that_the_models_own_images_had_are_no_new_classes():
    replace(Model.load("model.npz"), names=("ann/side/a", "bob/front/b")).save("model.npz")
    Path("eve").mkdir()
    Path("people/007").rename("eve/side")
    assert "--depth 0 for eve, or --depth 1 for side" in add("eve", "-o", "new.npz").stderr


def test_adding_twice_in_place_adds_once():
    assert "Zoë: 2 added to a new class" in add("people/Zoë", "--replace").stdout
    assert "2 left out" in add("people", "--replace").stdout
    assert len(Model.load("model.npz").names) == 8


@pytest.mark.parametrize(
    ("arguments", "extra", "message"),
    [
        (["people"], None, "model.npz would be replaced"),
        (["people", "-o", "./model.npz"], None, "model.npz would be replaced"),
        (["people", "-o", "people.zip", "--replace"], None, "people.zip is there already"),
        (["people/bob/0.png", "--replace"], None, "give its class with --label"),
        (["nobody", "--replace"], None, "cannot read nobody"),
        (["people/bob", "--label", "Bob", "--replace"], None, "much like 'bob'"),
        (["people", "--replace"], "people/stray.png", "holds both images and folders"),
        (["people/bob", "--replace"], "people/bob/labels.csv", "holds a table"),
        (["people", "--replace"], "people/bob/cut.png", "people/bob/cut.png is damaged"),
    ],
)
def test_what_is_doubtful_is_refused_and_changes_nothing(arguments, extra, message):
    if extra:
        Path(extra).write_text("file,label")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = add(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
