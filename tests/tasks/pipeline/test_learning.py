"""Steps that learn, added from outside: as axes, in identities, in a model, and learned once."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import study
from study.config.loading import load
from study.planning.design import Design
from study.planning.plan import expand
from tasks import InputError, Model, NMFClassifier, aligner, features
from tasks.data import sources
from tasks.images.stacks import Selection
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Distance
from tasks.pipeline import AXES, Pipeline

PLUGIN = """
import os
import numpy as np
from tasks import Number, aligner, features

def note(what, labels):
    with open(os.environ["LEARNED"], "a") as log:
        print(what, len(np.unique(labels)), file=log)

def heavier_half(images):
    top, bottom = (half.sum(axis=(1, 2, 3)) for half in np.split(images, 2, axis=1))
    return np.where(top >= bottom, 1, -1)

def learn_usual(images, labels):
    note("align", labels)
    return {"usual": np.median(heavier_half(images))}

@aligner("upright", learn=learn_usual)
def upright(images, usual):
    return np.stack([usual * heavier_half(images), np.zeros(len(images))], axis=1)

def learn_spread(images, labels, keep):
    note("features", labels)
    return {"chosen": np.argsort(-images.std(axis=0).ravel())[:keep]}

@features("varied", learn=learn_spread, keep=Number(1, 64, default=40, integer=True))
def varied(images, keep, chosen):
    return images.reshape(len(images), -1)[:, chosen]
"""


def top_heavy(count):
    """Noisy pictures of four patterns with a brighter top, of which a third are upside down."""
    patterns = np.random.default_rng(0).random((4, 8, 8)) * np.repeat([0.9, 0.4], 4)[:, None]
    rng, labels = np.random.default_rng(count), np.arange(count) % 4
    images = patterns[labels] + 0.05 * rng.random((count, 8, 8))
    images[::3] = images[::3, ::-1, ::-1]
    return np.float32(images), labels


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEARNED", str(tmp_path / "learned.log"))
    monkeypatch.setattr("study.api.publishing.write_report", lambda *arguments, **options: None)
    Path("mine.py").write_text(PLUGIN)
    images, labels = top_heavy(60)
    np.savez("data.npz", images=images, labels=labels)
    steps = {"align": "upright", "features": "varied", "algorithm": "pca", "r": 3}
    return {"dataset": "data.npz", "plugins": "mine.py", "distances": ["euclidean", "l1"], **steps}


def test_a_plugins_learning_steps_are_axes_learn_once_and_survive_export(config):
    grid = {"align": [False, "upright"], "keep": [30, 50], "algorithm": ["pca", "pixels"]}
    results = study.run(config | grid | {"r": [2, 3]}, workers=0, quiet=True)
    table = results.table
    assert (len(table), results.failed) == (12, 0)
    assert set(zip(table["align"], table["keep"], strict=True)) == {
        (align, keep) for align in (False, "upright") for keep in (30, 50)
    }
    # The features are learned for each `keep`, from the images as given and as aligned.
    learned = Path("learned.log").read_text()
    assert sorted(learned.splitlines()) == ["align 4"] + ["features 4"] * 4

    aligned = table[(table["align"] == "upright") & (table["keep"] == 30)]
    for trial in aligned.groupby("algorithm")["trial"].last():
        results.model(trial, distance="l1").save("model.npz")
        with pytest.raises(InputError, match="'upright' came from a plugin"):
            Model.load("model.npz")
        model = Model.load("model.npz", ["mine.py"])
        assert model.from_plugins == ["align", "features"]
        assert (model.images[:, :4].sum(axis=(1, 2)) > model.images[:, 4:].sum(axis=(1, 2))).all()
        scored = results.predictions(trial).query("condition == 'occluded' and distance == 'l1'")
        found = model.predict(results.shown(trial, "occluded"), scale=(0, 1))
        assert [one.label for one in found] == scored["label"].tolist()

    upright = np.float32(np.triu(np.ones((8, 8))))
    larger = model.add([upright[::-1, ::-1]], "new", scale=(0, 1))
    np.testing.assert_allclose(larger.images[-1], upright, atol=1e-5)
    assert larger.add([upright[::-1, ::-1]], "new", scale=(0, 1)) is larger
    given = results.training(trial)
    assert model.add(given.damaged, given.labels, scale=(0, 1)) is model
    assert Path("learned.log").read_text() == learned


def test_every_step_is_in_the_identities(config):
    def identities(**changes):
        plan = expand(load(config | {"algorithm": "nmf"} | changes))
        datasets = {name: sources.load(source) for name, source in plan.config.sources.items()}
        trial = Design(plan.config, datasets).trial(plan.grid[0])
        return trial.fit.id, {score.id for score in trial.scores}

    fit, scores = identities()
    others = {"algorithm": "pca", "align": True, "features": "grey", "loss": "kl"}
    others |= {"projection": "nnls", "keep": 20}
    assert set(AXES) < set(others)
    for axis, value in others.items():
        other_fit, other_scores = identities(**{axis: value})
        assert (other_fit == fit) == (axis == "projection")
        assert not other_scores & scores
    Path("mine.py").write_text(PLUGIN.replace("np.median", "np.mean"))
    assert identities()[0] != fit


def test_no_label_reaches_a_learning_step_where_the_codes_are_clustered(config):
    assert not study.run(config | {"measures": "nmi"}, workers=0, quiet=True).failed
    assert Path("learned.log").read_text().splitlines() == ["align 1", "features 1"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"align": aligner("a")(lambda images: np.ones(len(images)))}, r"a pose \(a, b\) for each"),
        ({"align": aligner("a")(lambda images: np.zeros((len(images), 2)))}, "a is not 0"),
        ({"features": features("f", learn=lambda x, y: x)(print)}, "must learn a dict of arrays"),
        ({"features": features("f", learn=lambda x, y: {"m": print})(print)}, "learned 'm'"),
    ],
)
def test_a_faulty_learning_step_is_named(step, message):
    images, labels = top_heavy(8)
    with pytest.raises(InputError, match=message):
        NMFClassifier(2, image_shape=(8, 8), **step).fit(images.reshape(8, -1), labels)


def turned(images):
    """The pose that turns each image whose bottom is brighter."""
    top, bottom = (half.sum(axis=(1, 2, 3)) for half in np.split(images, 2, axis=1))
    return np.stack([np.where(top >= bottom, 1, -1), 0 * top], axis=1)


def test_a_distance_can_have_a_gallery_in_line_that_no_other_method_sees():
    calls = []
    upright = aligner("upright", learn=lambda images, labels: calls.append(len(images)) or {})
    mine = Distance(
        "mine",
        lambda test, train: abs(test.images[:, None] - train.images).sum(axis=(2, 3)),
        align=upright(turned),
    )
    images, labels = top_heavy(24)
    in_line = images.copy()
    in_line[::3] = images[::3, ::-1, ::-1]
    pipeline = Pipeline.fit(images[:18], labels[:18], {"classifier": mine})
    pipeline = pipeline.add(images[18:], labels[18:])
    np.testing.assert_allclose(pipeline.gallery().images, in_line, atol=1e-5)
    np.testing.assert_array_equal(pipeline.gallery("l1").images, images)
    assert Model(pipeline, tuple("abcd"), ("",) * 24).calibration
    assert calls == [18]


@pytest.mark.parametrize("changes", [{}, {"classifier": "robust"}, {"algorithm": "pixels"}])
def test_maps_and_repairs_lie_over_the_image_as_it_was_given(changes):
    rng, labels = np.random.default_rng(0), np.arange(40) % 4
    patterns = 0.4 + 0.5 * gaussian_filter(rng.normal(size=(4, 20, 20)), (0, 1.5, 1.5))
    train = (patterns[labels] + rng.normal(0, 0.01, (40, 20, 20))).clip(0, 1)
    turning = aligner("turning", learn=lambda images, labels: {"poses": [[1, 0]] * len(images)})
    methods = {"align": turning(lambda images: [[-1, 0]] * len(images))}
    methods |= {"algorithm": Step("pca", {"r": 4}), **changes}
    model = Model(Pipeline.fit(train, labels, methods), tuple("abcd"), ("",) * 40)

    clean, hidden = np.float32(patterns[:1, ::-1, ::-1]), np.zeros((1, 20, 20), bool)
    hidden[:, 1:8, 2:11] = True
    covered = np.where(hidden, 1, clean)
    repaired, mapped = model.repair(covered)
    assert np.abs(repaired - clean).mean() < 0.3 * np.abs(covered - clean).mean()
    for found in mapped, model.occlusion_map(covered):
        assert found[hidden].mean() > 0.7
        assert found[hidden[:, ::-1, ::-1]].mean() < 0.2
    if model.W is not None:
        repaired, mapped = model.repair(np.ma.masked_array(covered, hidden))
        assert (mapped[hidden] == 1).all()
        np.testing.assert_allclose(repaired, clean, atol=0.05)


def test_a_repair_is_clipped_by_the_training_images_alone():
    images = np.float32([2, 2, 50]).reshape(3, 1, 1, 1)
    factors = {"W": np.ones((1, 1)), "H": np.full((1, 2), 9), "trust": np.zeros((1, 2))}
    training = Selection(images, np.arange(2))
    pipeline = Pipeline.fit(training, np.arange(2), {}, learned={"algorithm": factors})
    assert pipeline.train.images.ravel().tolist() == [2, 2]
