"""Each step of the pipeline as an axis of a whole study, and the study that tests nothing."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

import study
from study.api import publishing
from tasks import InputError, Model

DIGITS = load_digits()
FEW = DIGITS.images[:240], DIGITS.target[:240]
PLUGIN = """
import os
import numpy as np
from tasks import Number, features, loss

@features("halves", power=Number(1, 3, default=1))
def halves(images, power):
    with open(os.environ["CALLS"], "a") as calls:
        print(len(images), file=calls)
    return (images[:, ::2] + images[:, 1::2]).reshape(len(images), -1) ** power

@features("signed")
def signed(images):
    return images - 0.5

@loss("welsch", width=Number(0.01, 1, default=0.1))
def welsch(residuals, width):
    return np.exp(-((residuals / width) ** 2))
"""


@pytest.fixture
def run(out, tmp_path, monkeypatch):
    monkeypatch.setattr(publishing, "write_report", lambda studies, folder: folder)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    (tmp_path / "mine.py").write_text(PLUGIN)

    def run(arrays=FEW, quiet=True, **changes):
        config = {"name": "mine", "algorithm": "pca", "r": 6, "distances": "riemannian"}
        config |= {"plugins": tmp_path / "mine.py", **changes}
        return study.run(config, datasets={"few": arrays}, out=out, workers=0, quiet=quiet)

    return run


def patterns(channels=1):
    """Ten noisy copies of each of eight smooth patterns."""
    rng = np.random.default_rng(0)
    smooth = gaussian_filter(rng.normal(size=(8, 32, 32, channels)), (0, 1, 1, 0))
    images = 0.5 + 0.6 * smooth.repeat(10, axis=0) + rng.normal(0, 0.02, (80, 32, 32, channels))
    return images.clip(0, 1), np.arange(80) // 10


def test_features_are_taken_once_for_all_fits_and_their_model_needs_the_plugin(run, tmp_path):
    results = run(features="halves", power=2, r=[4, 6, 8])
    assert np.loadtxt(tmp_path / "calls").sum() == 160 + 2 * 80
    winner = results.winner()
    assert results.fit(winner.trial).W.shape[0] == 32
    results.model().save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="halves"):
        Model.load(tmp_path / "model.npz")
    model = Model.load(tmp_path / "model.npz", [tmp_path / "mine.py"])
    labels = [found.label for found in model.predict(results.shown(winner.trial, "clean"))]
    assert labels == list(results.predictions(winner.trial).query("condition == 'clean'").label)


def test_negative_features_are_named(run):
    (cause,) = run(features="signed").table["cause"]
    assert "the features 'signed' must be finite and non-negative" in cause


def test_colour_tells_apart_what_grey_cannot(run):
    images, labels = patterns()
    hues = np.array([[0.587, -0.299, 0], [-0.587, 0.299, 0]]) / 4  # Neither changes the brightness.
    odd = np.arange(80) % 2
    tinted = (0.25 + images / 2 + hues[odd][:, None, None]).clip(0, 1)
    results = run((tinted, 2 * labels + odd), features=["grey", "colour"], r=10)
    rates = results.table.set_index("features")["rr/clean/riemannian"]
    assert rates["grey"] < 0.8 < 0.95 < rates["colour"]


def test_alignment_lets_any_distance_see_moved_images(run):
    moved = {"moved": {"shift": 0.1, "rotate": 15, "zoom": 0.15}}
    results = run(patterns(), align=[False, True], r=8, occlusions=moved)
    rates = results.table.set_index("align")
    assert rates["rr/moved/riemannian"][False] < 0.95 < rates["rr/moved/riemannian"][True]
    assert rates["rr/clean/riemannian"].tolist() == [1, 1]


def test_only_its_own_loss_has_a_parameters_axis(run):
    table = run(algorithm="nmf", max_iter=10, loss=["squared", "welsch"], width=[0.3, 1]).table
    assert table["loss"].tolist() == ["squared", "welsch", "welsch"]
    assert table["width"].fillna(0).tolist() == [0, 0.3, 1]
    assert table["error"].nunique() == 3


def test_a_search_finds_the_rank_without_labels_or_test_images(run):
    rng = np.random.default_rng(0)
    V = rng.random((150, 4)) ** 3 @ rng.random((4, 64)) ** 3 / 4 + rng.normal(0.1, 0.02, (150, 64))
    results = run(
        (V.clip(0, 1).reshape(150, 8, 8), np.arange(150) % 2),
        dataset={"path": "few", "test_share": 0},
        algorithm="nmf",
        r={"low": 2, "high": 9},
        search={"objective": "holdout_error"},
    )
    (best,) = results.table.query("stage == 'best'")["r"]
    assert best in (4, 5)  # The constant is a fifth component.
    assert not results.table.filter(like="rr/").size


def test_a_study_that_tests_nothing_clusters_and_refuses_a_rate(run):
    whole = {"path": "few", "test_share": 0}
    results = run(dataset=whole, algorithm="nmf", r=10)
    assert list(results.table.filter(like="/")) == [
        f"{measure}/train/kmeans" for measure in ("nmi", "cluster_accuracy", "purity")
    ]
    assert results.winner().value > 0.6
    with pytest.raises(InputError, match="no image is tested"):
        run(dataset=whole, search={"objective": "clean/riemannian"})


def test_what_a_mask_hides_changes_no_result(run):
    hidden = np.random.default_rng(0).random(FEW[0].shape) < 0.2
    first, second = (
        run((np.ma.masked_array(np.where(hidden, junk, FEW[0]), hidden), FEW[1]), algorithm="nmf")
        for junk in (0, 16)
    )
    assert first.table["rr/clean/riemannian"][0] == second.table["rr/clean/riemannian"][0] > 0.6
    trust = first.training(first.winner().trial).trust
    assert np.mean(trust == 0) == pytest.approx(0.2, abs=0.02)


def test_a_launch_that_reuses_nothing_says_why(run, capsys):
    run()
    run((FEW[0][1:], FEW[1][1:]), quiet=False)
    assert "because of a change to the images of few" in capsys.readouterr().out
    run((FEW[0][1:], FEW[1][1:]), quiet=False, r=[6, 7])
    assert "Nothing of" not in capsys.readouterr().out
