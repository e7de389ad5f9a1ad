import csv
import io
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import study
from study.predict import main
from tasks import Model, factorize
from tasks.data.sources import Source, load
from tests import support

CLASSES = ["=1+1", "-1", "007", 'Zoë, "Z"']


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Noisy colour JPEGs of mixed sizes in `photos`, and a model of them in `model.npz`."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in CLASSES:
        Path("photos", name).mkdir(parents=True)
        pattern = rng.integers(0, 70, (6, 5, 3))
        for index in range(9):
            image = Image.fromarray((pattern + rng.integers(0, 180, (6, 5, 3))).astype(np.uint8))
            image.resize((20 + index, 24)).save(f"photos/{name}/{index}.jpg")
    dataset = load(Source("photos", Path("photos"), size=(10, 12)))
    train = dataset.split(0).train
    W = factorize(dataset.images[train].reshape(len(train), -1).T, "pca", r=6).W
    support.model(dataset, train, W, "riemannian", features="colour").save("model.npz")
    return dataset


def predict(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return result, list(csv.DictReader(io.StringIO(result.stdout_bytes.decode(), newline="")))


CLASSIFIER = """
from helper import nearest_mean
from tasks import classifier

mine = classifier("mine")(nearest_mean)
"""
HELPER = """
import numpy as np

def nearest_mean(train, rng):
    means = [train.codes[train.labels == k].mean(axis=0) for k in np.unique(train.labels)]
    means += rng.normal(0, train.codes.std(), np.shape(means))
    return lambda test: -abs(test.codes[:, None] - means).sum(axis=2)
"""


def test_the_test_images_get_exactly_the_trials_labels(photos, monkeypatch):
    monkeypatch.setattr("study.api.publishing.write_report", lambda *arguments, **options: None)
    Path("code").mkdir()
    Path("code/mine.py").write_text(CLASSIFIER)
    Path("code/helper.py").write_text(HELPER)
    config = {
        "dataset": {"path": "photos", "size": [10, 12]},
        "plugins": "code/mine.py",
        "occlusions": {"speckle": {"pixels": 0.3, "fill": "salt_pepper"}},
        "train_occlusion": "speckle",
        "distances": "riemannian",
        "classifiers": "mine",
    } | {"algorithm": "nmf", "r": 4, "seed": 3, "loss": "robust", "projection": "robust"}
    results = study.run(config, workers=0, quiet=True)
    (trial,) = results.table["trial"]
    clean = results.predictions(trial).query("condition == 'clean'")
    for distance, scored in clean.groupby("distance", observed=True):
        results.model(distance=distance).save("model.npz")
        paths = [f"photos/{name}" for name in scored["image"]]
        result, rows = predict("model.npz", *paths, "--plugin", "code/mine.py")
        assert (result.exit_code, result.stderr) == (0, "")
        assert result.stdout.startswith("path,label,distance,match,confidence\n")
        assert [row["path"] for row in rows] == paths
        assert [row["label"].lstrip("'") for row in rows] == scored["label"].tolist()
        assert {bool(row["match"] or row["distance"]) for row in rows} == {distance != "mine"}


def test_reject_changes_only_the_labels_of_the_doubtful(photos):
    Image.new("L", (20, 24), "gray").save("blank.png")
    _, plain = predict("model.npz", "photos", "blank.png")
    result, rows = predict("model.npz", "photos", "blank.png", "--reject")
    assert f"{Model.load('model.npz').calibration.admitted:.0%} of the impostors" in result.stderr
    doubtful = [float(row["confidence"]) < 0.5 for row in plain]
    assert (doubtful[-1], all(doubtful)) == (True, False)
    changed = [{"label": "unknown"} if doubt else {} for doubt in doubtful]
    assert rows == list(map(dict.__or__, plain, changed))


def test_repairs_are_written_but_never_over_the_users_files_nor_read_as_images(photos):
    Path("photos/007/cut.jpg").write_bytes(b"")
    result, rows = predict("model.npz", "photos", "--repair", "photos/out")
    assert (result.exit_code, len(rows)) == (2, 36)
    assert predict("model.npz", "photos", "--repair", "photos/out")[1] == rows
    row = next(row for row in rows if row["path"] == "photos/007/3.jpg")
    assert row["hidden"] == "photos/out/hidden/007/3.png"
    assert Image.open(row["hidden"]).size == Image.open(row["repaired"]).size == (10, 12)

    Path("mine/hidden").mkdir(parents=True)
    Path("mine/hidden/3.png").write_text("Mine.")
    result, _ = predict("model.npz", "photos/-1", "--repair", "mine")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "mine/hidden/3.png is not nmf-study's" in result.stderr
    assert [path.read_text() for path in Path("mine").rglob("*.*")] == ["Mine."]


def test_folders_and_zips_are_searched_in_blocks(photos):
    Path("photos/README").write_text("Mine.")
    shutil.make_archive("photos", "zip", "photos")
    _, rows = predict("model.npz", "photos", "photos.zip", "photos")
    assert rows[:36] == rows[72:]
    found = {row.pop("path"): row for row in rows}
    assert len(found) == 72
    assert all(found[f"photos/{name}"] == found[f"photos.zip/{name}"] for name in photos.names)
    for index in photos.split(0).train:
        row = found[f"photos/{photos.names[index]}"]
        assert row["match"].lstrip("'") == photos.names[index]
        assert float(row["distance"]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_model_of_a_table_finds_its_columns_by_name(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("study.api.publishing.write_report", lambda *arguments, **options: None)
    rng, kinds = np.random.default_rng(0), np.arange(45) % 3
    table = pd.DataFrame(20 * np.eye(3)[kinds] + rng.random((45, 3)), columns=["ash", "oil", "tar"])
    table["label"] = np.array(["a", "o", "t"])[kinds]
    table[:30].to_csv("known.csv", index=False)
    config = {"dataset": "known.csv", "algorithm": "nmf", "r": 3, "distances": "euclidean"}
    study.run(config, workers=0, quiet=True).model().save("model.npz")

    new = table[30:][["tar", "ash", "oil"]].assign(weight=7.5)
    getattr(new, f"to_{ending}")(f"new.{ending}", index=False)
    result, rows = predict("model.npz", f"new.{ending}", "known.csv")
    assert result.exit_code == 0
    assert [row["label"] for row in rows] == [*table["label"][30:], *table["label"][:30]]
    assert rows[1]["path"] == f"new.{ending}[1]"

    new.drop(columns="oil").to_csv("short.csv", index=False)
    assert "needs one column headed oil" in predict("model.npz", "short.csv")[0].stderr
    assert (
        "leave it out for a table" in predict("model.npz", "known.csv", "--repair", "r")[0].stderr
    )


def test_text_stays_text(photos):
    for name in "@sum.jpg", "a\rb.jpg":
        shutil.copy("photos/007/0.jpg", name)
    _, rows = predict("model.npz", "@sum.jpg", "a\rb.jpg", "photos")
    assert [row["path"] for row in rows[:2]] == ["'@sum.jpg", "a\rb.jpg"]
    assert {row["label"] for row in rows} == {"'=1+1", "-1", "007", 'Zoë, "Z"'}
    assert not any(row["match"].startswith(("=", "-")) for row in rows)


def test_a_damaged_image_is_named_and_the_others_are_labelled(photos):
    _, before = predict("model.npz", "photos")
    Path("photos/007/3 cut.jpg").write_bytes(Path("photos/007/3.jpg").read_bytes()[:-60])
    result, rows = predict("model.npz", "photos")
    assert (result.exit_code, rows) == (2, before)
    assert result.stderr.startswith("error: photos/007/3 cut.jpg is damaged")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.npz", "photos"], "cannot read the model file none.npz"),
        (["photos/007/0.jpg", "photos"], "is not an nmf-study model file"),
        (["model.npz", "photos", "none.png"], "cannot read none.png"),
        (["model.npz", "none.zip"], "cannot read none.zip"),
        (["model.npz", "empty"], "there are no images in empty"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(photos, arguments, message):
    Path("empty").mkdir()
    result, _ = predict(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in line


def test_a_plugin_supplies_its_distance(photos):
    model = Model.load("model.npz")
    replace(model, pipeline=model.pipeline.replace(classifier="mine")).save("model.npz")
    Path("mine.py").write_text(
        "from tasks import distance\n"
        "@distance('mine')\n"
        "def mine(test, train):\n"
        "    return 5 + abs(test.codes[:, None] - train.codes).max(axis=2)\n"
    )
    assert "--plugin" in predict("model.npz", "photos")[0].stderr
    _, rows = predict("model.npz", "photos", "--plugin", "mine.py")
    assert min(float(row["distance"]) for row in rows) == 5


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "PIL"}),
        (["model.npz", "photos"], {"ray", "mlflow", "sklearn", "pandas", "matplotlib", "optuna"}),
    ],
)
def test_it_imports_only_what_it_needs(photos, monkeypatch, pytestconfig, arguments, unwanted):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    command = [sys.executable, "-X", "importtime", "-m", "study.predict", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & unwanted
