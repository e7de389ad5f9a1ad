import csv
import io
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from study.predict import main
from tasks import Model, factorize, trial
from tasks.data.sources import Source, load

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
    Model.from_training(dataset, train, W, distance="riemannian").save("model.npz")
    return dataset


def predict(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return result, list(csv.DictReader(io.StringIO(result.stdout_bytes.decode(), newline="")))


def test_the_test_images_get_exactly_the_trials_rate(photos):
    axes = {"algorithm": "pca", "r": 6, "seed": 0, "projection": "orthogonal"}
    metrics = trial.run(trial.Trial(axes, ("riemannian",), {}), photos).metrics
    paths = [f"photos/{photos.names[index]}" for index in photos.split(0).test]
    result, rows = predict("model.npz", *paths)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith("path,label,distance,match\n")
    assert [row["path"] for row in rows] == paths
    rate = np.mean([row["label"].lstrip("'") == Path(row["path"]).parent.name for row in rows])
    assert 0 < rate == metrics["rr/clean/riemannian"] < 1


def test_folders_and_zips_are_searched_in_blocks(photos, monkeypatch):
    monkeypatch.setattr("tasks.models.model.FILES_AT_ONCE", 5)
    Path("photos/README").write_text("Mine.")
    shutil.make_archive("photos", "zip", "photos")
    _, rows = predict("model.npz", "photos", "photos.zip")
    found = {row.pop("path"): row for row in rows}
    assert len(found) == 72
    assert all(found[f"photos/{name}"] == found[f"photos.zip/{name}"] for name in photos.names)
    for index in photos.split(0).train:
        row = found[f"photos/{photos.names[index]}"]
        assert row["match"].lstrip("'") == photos.names[index]
        assert float(row["distance"]) == pytest.approx(0, abs=1e-9)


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
    replace(Model.load("model.npz"), distance="mine").save("model.npz")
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
