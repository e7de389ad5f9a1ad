import re
import shutil

import mlflow
import numpy as np
import pytest
from PIL import Image

import study
from study import export, predict
from study.tracking import database
from tasks import Model
from tasks.data.sources import Source, load
from tests import support

SEARCH = "power={low: 0.5, high: 2}"


@pytest.fixture
def photos(tmp_path):
    """Some of the digits as a user's folder of PNG files, divided into train and test."""
    digits = load(Source("digits"), None)
    for k in range(240):
        folder = tmp_path / "photos" / ("test" if k < 90 else "train") / f"0{digits.labels[k]}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * digits.images[k, ..., 0])).save(folder / f"{k}.png")
    return tmp_path / "photos"


def test_the_winner_of_a_search_predicts_at_the_logged_rate(launch, invoke, out, photos, tmp_path):
    launch(SEARCH, f"dataset={photos}")
    shutil.rmtree(photos / "train")  # The store is enough.
    said = invoke(export, "small", file := tmp_path / "model.npz", "--out", out)
    best = study.load("small", out=out).winner()
    winner, distance = support.table(out, "small").set_index("trial").loc[best.trial], best.distance
    assert winner["run_id"] in said

    rows = [line.split(",") for line in invoke(predict, file, photos / "test").splitlines()[1:]]
    right = [path.split("/")[-2] == label for path, label, *_ in rows]
    assert len(right) == 90
    assert np.mean(right) == pytest.approx(winner[f"rr/clean/{distance}"], abs=1e-12)

    mlflow.set_tracking_uri(database.uri(out / "mlflow.db"))
    try:
        served = mlflow.pyfunc.load_model(re.search(r"models:/\S+", said)[0])
    finally:
        mlflow.set_tracking_uri(None)
    images = np.stack([Image.open(path) for path, *_ in rows])
    assert served.predict(images)["label"].tolist() == [label for _, label, *_ in rows]


def test_any_run_and_distance_give_their_logged_occluded_rate(launch, invoke, out, tmp_path):
    launch(
        "algorithm=[nmf, pixels]", "r=6", "projection=[orthogonal, nnls]", "distances=[l1, robust]"
    )
    digits = load(Source("digits"), None)
    test = digits.split(0).test
    results = study.load("small", out=out)
    hidden = results.shown(results.table["trial"][0], "occluded")
    for row in support.table(out, "small").to_dict("records"):
        for distance in ("l1", "robust"):
            choice = "--run", row["run_id"], "--distance", distance
            invoke(export, "small", tmp_path / "model.npz", *choice, "--out", out)
            labels = [int(p.label) for p in Model.load(tmp_path / "model.npz").predict(hidden)]
            rate = np.mean(labels == digits.labels[test])
            assert rate == pytest.approx(row[f"rr/occluded/{distance}"], abs=1e-12)


def test_a_renamed_class_is_exported_under_its_new_name(launch, invoke, out, photos, tmp_path):
    launch(f"dataset={photos}", "r=3")
    for side in ("train", "test"):
        (photos / side / "09").rename(photos / side / "nine")
    assert "1 reused" in launch(f"dataset={photos}", "r=3")
    invoke(export, "small", tmp_path / "model.npz", "--out", out)
    assert "nine" in Model.load(tmp_path / "model.npz").classes


def test_a_control_is_not_the_winner(launch, invoke, out, tmp_path):
    launch("algorithm=[pca, faulty]", "r={low: 2, high: 4}", "search.trials=2")
    refits = support.table(out, "small").query("stage == 'best'").set_index("algorithm")
    assert refits["val/occluded/euclidean"].idxmax() == "pca"
    assert refits["run_id"]["faulty"] in invoke(export, "small", tmp_path / "m.npz", "--out", out)


def test_it_says_how_to_pick(launch, invoke, out, photos, tmp_path):
    def refusal(*options, file=tmp_path / "model.npz"):
        return invoke(export, "small", file, "--out", out, *options, status=2)

    launch(f"dataset=[digits, {photos}]")
    assert "(digits, photos); pick one with --dataset" in refusal()
    assert "did you mean 'photos'" in refusal("--dataset", "fotos")
    assert "has no run 0123" in refusal("--run", "0123")
    assert "choose from euclidean, riemannian" in refusal(
        "--distance", "arc", "--dataset", "photos"
    )
    assert not (tmp_path / "model.npz").exists()

    np.savez(precious := tmp_path / "images.npz", images=[1])
    assert "is there already" in refusal(file=precious)
    assert np.load(precious)["images"] == [1]


@pytest.mark.parametrize("axes", [[], [SEARCH, "seed=[0, 1]"]], ids=["grid", "search"])
def test_export_writes_the_winner_that_the_launch_named(launch, invoke, out, tmp_path, axes):
    [named] = re.findall(r"Winner on digits: (.*)", launch(*axes))
    said = invoke(export, "small", file := tmp_path / "model.npz", "--out", out)
    results = study.load("small", out=out)
    winner, model = results.winner(), Model.load(file)
    assert f"The winner is {named}. {winner.explain()}" in said
    assert model.about["run_id"] == results.records[winner.trial].run_id
    assert model.distance == winner.distance


def test_an_unfinished_study_is_exported_only_when_asked(launch, invoke, out, tmp_path):
    launch()
    support.client(out).delete_run(support.table(out, "small")["run_id"][1])
    arguments = "small", tmp_path / "model.npz", "--out", out
    assert "unfinished (1 of 2 trials to go)" in invoke(export, *arguments, status=2)
    assert "1 trials not run" in invoke(export, *arguments, "--unfinished")


def test_the_gallery_can_hold_every_image(launch, invoke, out, photos, tmp_path):
    launch(f"dataset={photos}", "r=12", "projection=nnls")
    invoke(export, "small", file := tmp_path / "model.npz", "--out", out, "--gallery", "all")
    paths = sorted((photos / "test").rglob("*.png"))
    model = Model.load(file)
    assert len(model.images) == 240
    assert [p.label for p in model.predict_files(paths)] == [path.parent.name for path in paths]
    assert not [key for key in model.about if key.startswith("rr/")]


def test_a_model_with_added_images_is_never_replaced(launch, invoke, out, tmp_path):
    launch()
    file = tmp_path / "model.npz"
    arguments = "small", file, "--out", out
    for gallery in "all", "train":  # A model that was only exported may be replaced.
        said = invoke(export, *arguments, "--gallery", gallery)
    model = Model.load(file)
    assert f"{model.calibration.admitted:.0%} of the impostors" in said
    model.add([np.eye(8)], "stroke").save(file)
    before = file.read_bytes()
    assert "images that were added" in invoke(export, *arguments, status=2)
    assert file.read_bytes() == before
