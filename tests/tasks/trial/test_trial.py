from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score, normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

from study.config.loading import load
from study.execution.worker import Task, Worker
from study.planning.design import Design
from study.planning.plan import expand
from tasks.data import sources
from tasks.trial import samples
from tasks.trial.artifacts import DETAILS, Details, Score, unpack_fit
from tasks.trial.result import conclude

DIGITS = sources.load(sources.Source("digits"), None)
PIXELS = {"algorithm": "pixels", "seed": 3, "distances": "euclidean"}
PIXELS |= {"occlusions": {"occluded": {"fill": "noise"}}}


def trial(stage="grid", data=DIGITS, **changes):
    plan = expand(load(PIXELS | changes))
    return Design(plan.config, {"digits": data}).trial(plan.grid[0], stage)


def run(trial, data):
    """Compute a trial a score at a time. Its files have the factors too."""
    worker, scores = Worker(()), {}
    fitted = worker.compute(Task(trial, True, ()), data)
    for step in trial.scores:
        output = worker.compute(Task(trial, False, tuple(step.parts(data)), fitted.files), data)
        assert not output.failure, output.failure.account
        scores[step.id] = Score(*map(np.concatenate, zip(*output.scores, strict=True)))
    result = conclude(trial, data, fitted.summary, scores, None, {}, "here")
    return replace(result, files={**result.files, **fitted.files})


def rows(images):
    return images.reshape(len(images), -1).astype(float)


def shown(sample, data=DIGITS):
    return np.concatenate([sample.shown(data, (), run) for run in range(len(sample.runs(data)))])


@pytest.mark.parametrize("pixels_at_a_time", [2**23, 64 * 100])
def test_rates_equal_scikit_learns_nearest_neighbour(monkeypatch, pixels_at_a_time):
    monkeypatch.setattr(samples, "_PIXELS_AT_A_TIME", pixels_at_a_time)
    train, test = DIGITS.split(3)
    reference = KNeighborsClassifier(1).fit(rows(DIGITS.images[train]), DIGITS.labels[train])
    metrics = run(given := trial(), DIGITS).metrics
    for step in given.scores:
        rate = reference.score(rows(shown(step.sample)), DIGITS.labels[test])
        assert np.array_equal(
            step.sample.at(np.array([420, 3]), DIGITS, ()), shown(step.sample)[[420, 3]]
        )
        tie = 1.01 / len(test)
        assert metrics[f"rr/{step.condition}/euclidean"] == pytest.approx(rate, abs=tie)


def test_measures_follow_from_the_stored_labels():
    result = run(trial(measures=["balanced", "nmi"]), DIGITS)
    scores = {(s.condition, s.distance): s for s in Details.unpack(result.files[DETAILS]).scores}
    labelled, clustered = scores["occluded", "euclidean"], scores["clean", "kmeans"]
    assert result.metrics["balanced/occluded/euclidean"] == pytest.approx(
        balanced_accuracy_score(labelled.truth, labelled.label)
    )
    nmi = normalized_mutual_info_score(clustered.truth, clustered.label)
    assert result.metrics["nmi/clean/kmeans"] == pytest.approx(nmi)
    assert nmi > 0.6


def test_validation_uses_no_test_image_and_is_not_fitted_on():
    train, test = DIGITS.split(3)
    is_test = np.isin(np.arange(len(DIGITS.labels)), test)
    divided = replace(DIGITS, is_test=is_test)
    spoiled = replace(divided, images=np.where(is_test[:, None, None, None], 0, DIGITS.images))
    result = run(trial("search", divided), divided)
    other = run(trial("search", spoiled), spoiled).metrics
    for condition in ("clean", "occluded"):
        name = f"{condition}/euclidean"
        assert result.metrics[f"val/{name}"] == other[f"val/{name}"]
        assert result.metrics[f"rr/{name}"] > 0.5 > other[f"rr/{name}"]
    fitted = Details.unpack(result.files[DETAILS]).train
    assert set(fitted) < set(train)
    assert len(fitted) == pytest.approx(0.75 * len(train), abs=1)


@pytest.mark.parametrize("loss", ["squared", "masked", "robust"])
def test_only_the_recovery_error_depends_on_what_the_damage_hid(loss):
    given = trial(
        "search", algorithm="nmf", r=8, max_iter=20, loss=loss, train_occlusion="occluded"
    )
    fitted = given.fit.sample
    held_out = next(step.sample for step in given.scores if step.side == "val")
    images = DIGITS.images.copy()
    for sample in (fitted, held_out):
        hidden = sample.training(DIGITS, ()).hidden
        images[sample.indices] = np.where(hidden[..., None], 1, images[sample.indices])
    first, second = run(given, DIGITS), run(given, replace(DIGITS, images=images))
    differing = {name for name in first.metrics if first.metrics[name] != second.metrics[name]}
    assert {name for name in differing if "seconds" not in name} == {"recovery_error", "psnr"}

    factors, V = unpack_fit(first.files), rows(DIGITS.images[fitted.indices]).T
    error = np.linalg.norm(V - factors.W @ factors.H) / np.linalg.norm(V)
    assert first.metrics["recovery_error"] == pytest.approx(error, rel=1e-5)


def test_the_fit_itself_is_measured_by_clustering_its_own_h():
    whole = replace(DIGITS, test_share=0)
    given = trial(data=whole, algorithm="nmf", r=10, measures=["nmi", "purity"])
    result = run(given, whole)
    (score,) = Details.unpack(result.files[DETAILS]).scores
    H = unpack_fit(result.files).H.T.astype(float)
    centres = np.array([H[score.label == k].mean(axis=0) for k in range(10)])
    assert np.mean(cdist(H, centres).argmin(axis=1) == score.label) > 0.995
    nmi = normalized_mutual_info_score(DIGITS.labels, score.label)
    assert {name for name in result.metrics if "/" in name} == {
        "nmi/train/kmeans",
        "purity/train/kmeans",
    }
    assert result.metrics["nmi/train/kmeans"] == pytest.approx(nmi)


def test_the_held_out_error_is_least_at_the_true_rank():
    rng = np.random.default_rng(0)
    V = rng.random((150, 4)) ** 3 @ rng.random((4, 64)) ** 3 / 4 + rng.normal(0.1, 0.02, (150, 64))
    images = V.clip(0, 1).reshape(150, *DIGITS.images.shape[1:]).astype(np.float32)
    data = replace(DIGITS, images=images, labels=DIGITS.labels[:150], test_share=0)
    found = {
        r: run(trial(data=data, algorithm="nmf", r=r, measures="holdout_error"), data).metrics
        for r in (2, 5, 20)
    }
    assert min(found, key=lambda r: found[r]["error"]) == 20
    assert min(found, key=lambda r: found[r]["holdout_error/train/fit"]) == 5


@pytest.mark.parametrize("damage", ["clean", "occluded"])
def test_psnr_is_that_of_the_reconstruction(damage):
    given = trial(algorithm="pca", r=8, train_occlusion=damage)
    result = run(given, DIGITS)
    fit, V = unpack_fit(result.files), rows(DIGITS.images[given.fit.sample.indices]).T
    expected = -10 * np.log10(np.mean((V - fit.W @ fit.H) ** 2))
    assert result.metrics["psnr"] == pytest.approx(expected, abs=1e-3)
