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
from tasks.errors import InputError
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


SPY = b"""
import numpy as np
from tasks import Fit, algorithm

@algorithm("spy")
def spy(V, r, rng, labels):
    return Fit(np.ones((len(V), r)), np.tile(labels + 1.0, (r, 1)))
"""


def test_every_method_sees_the_same_stratified_share_of_labels(tmp_path):
    (tmp_path / "spy.py").write_bytes(SPY)

    def seen(**changes):
        given = trial(algorithm="spy", plugins=str(tmp_path / "spy.py"), **{"r": 1} | changes)
        output = Worker(given.plugins).compute(Task(given, True, ()), DIGITS)
        return given.fit, unpack_fit(output.files).H[0].astype(int) - 1

    (fit, few), (other_fit, more) = seen(labelled=0.1), seen(labelled=0.3)
    truth = DIGITS.labels[fit.sample.indices]
    assert fit.id != other_fit.id
    np.testing.assert_array_equal(seen()[1], truth)
    np.testing.assert_array_equal(seen(labelled=0.1, r=2)[1], few)
    np.testing.assert_array_equal(few[few >= 0], more[few >= 0])
    for share, labels in (0.1, few), (0.3, more):
        assert ((labels == truth) | (labels == -1)).all()
        np.testing.assert_allclose(
            np.bincount(labels[labels >= 0]), share * np.bincount(truth), atol=0.5001
        )
    drawn_fit, drawn = seen(dataset={"path": "digits", "classes": 3})
    digits, numbers = np.unique(DIGITS.labels[drawn_fit.sample.indices], return_inverse=True)
    assert digits.tolist() != [0, 1, 2]
    np.testing.assert_array_equal(drawn, numbers)
    assert len({trial(algorithm="nmf", labelled=share).fit.id for share in (0.1, 0.3, None)}) == 1


@pytest.mark.parametrize(("share", "kept"), [(0, [0, 0]), (0.01, [1, 1]), (1, [3, 40])])
def test_a_small_class_keeps_a_label_unless_none_is_wanted(share, kept):
    seen = samples.hide_labels(np.repeat([2, 7], [3, 40]), share, seed=0)
    assert [np.sum(seen == 2), np.sum(seen == 7)] == kept


@pytest.mark.parametrize("measure", ["nmi", "holdout_error"])
def test_a_search_by_the_fit_itself_is_scored_on_a_fresh_start(measure):
    data = replace(DIGITS, images=DIGITS.images[:200], labels=DIGITS.labels[:200], test_share=0)
    # The fit of pixels has no start, so only k-means can make its values differ.
    config = {"algorithm": "pixels" if measure == "nmi" else "nmf", "r": 4, "measures": measure}
    searched, refit = (
        trial(stage, data, search={"objective": measure}, **config) for stage in ("search", "best")
    )
    assert searched.fit.id != refit.fit.id
    first, second = run(searched, data), run(refit, data)
    name = f"{measure}/train/{'kmeans' if measure == 'nmi' else 'fit'}"
    assert 0 < abs(first.metrics[name] - second.metrics[name]) < 0.1
    assert (first.metrics["error"] == second.metrics["error"]) == (measure == "nmi")


def test_a_search_by_validation_images_refits_as_the_grid_would():
    assert trial("best", algorithm="nmf").fit.id == trial("grid", algorithm="nmf").fit.id


@pytest.mark.parametrize(
    ("changes", "side", "declined"),
    [
        ({}, 8, []),
        ({"align": True}, 8, ["declined/align"]),
        ({"align": True}, 16, []),
        ({"loss": "robust"}, 8, ["declined/loss"]),
        ({"projection": "robust"}, 8, ["declined/projection"]),
    ],
)
def test_a_step_that_declined_says_so(changes, side, declined):
    images = DIGITS.images[:300].repeat(side // 8, axis=1).repeat(side // 8, axis=2)
    data = replace(DIGITS, images=images, labels=DIGITS.labels[:300])
    given = trial(data=data, algorithm="nmf", r=4, **changes)
    metrics = run(given, data).metrics
    assert [name for name in metrics if name.startswith("declined/") and metrics[name]] == declined


@pytest.mark.parametrize(
    ("changes", "masked", "message"),
    [
        ({"features": "gradients", "loss": "masked"}, False, "'gradients' can't be used with"),
        ({"features": "gradients"}, True, "'gradients' can't be used with masked"),
        ({"algorithm": "pca"}, True, "pca cannot leave masked entries out"),
        ({"algorithm": "modnmf", "loss": "kl"}, False, "modnmf's codes are signed"),
        ({"solver": "gradient", "loss": "robust"}, False, "needs solver coordinate"),
        ({"solver": "gradient", "measures": "holdout_error"}, False, "holdout_error.* coordinate"),
    ],
)
def test_methods_that_cannot_work_together_are_refused_in_the_plan(changes, masked, message):
    data = replace(DIGITS, hidden=DIGITS.images[..., 0] == 1) if masked else DIGITS
    with pytest.raises(InputError, match=message):
        trial(data=data, **{"algorithm": "nmf"} | changes)
