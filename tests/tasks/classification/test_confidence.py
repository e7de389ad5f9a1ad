import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tasks.classification.confidence import THRESHOLD, Likeness, calibrate, evidence
from tasks.data.sources import Source, load
from tasks.methods.catalogue import recognisers
from tasks.models import weighing
from tasks.pipeline import Pipeline
from tests import impostors


def people(seed, classes, each=4):
    """Noisy pictures of each of these classes, whose patterns are the same for every seed."""
    labels = np.repeat(classes, each)
    patterns = np.random.default_rng(0).random((100, 24, 24, 1))
    noise = np.random.default_rng(seed).normal(0, 0.1, (len(labels), 24, 24, 1))
    return np.float32(patterns[labels] + noise), labels


def accepted(pipeline, *shown):
    calibration = weighing.calibrate(pipeline)
    tables = (weighing.weigh(pipeline, pipeline.batch(images))[2] for images in shown)
    return [np.mean(calibration.confidence(table) >= THRESHOLD) for table in tables]


@pytest.mark.parametrize("name", ["euclidean", "cosine", "crc", "robust"])
@pytest.mark.parametrize("count", [8, 30])
def test_tells_impostors_from_known_classes(name, count):
    classes = np.arange(count) * 2
    pipeline = Pipeline(None, *people(1, classes), classifier=name)
    known, unknown = accepted(pipeline, people(2, classes)[0], people(2, np.arange(60, 100))[0])
    assert known >= 0.95
    assert unknown <= 0.15


@pytest.mark.parametrize("noise", [0, 3])
def test_the_share_admitted_in_calibration_foretells_that_of_new_impostors(noise):
    """Classes differ only in a faint pattern, so noise makes them hard to tell apart."""

    def faces(seed, classes):
        images, labels = people(seed, classes, 6)
        grain = np.random.default_rng([seed, 1]).normal(0, noise / 10, images.shape)
        return np.float32(people(0, [99], 1)[0] + 0.3 * images + grain), labels

    pipeline = Pipeline(None, *faces(1, np.arange(30)), classifier="euclidean")
    (share,) = accepted(pipeline, faces(2, np.arange(40, 90))[0])
    assert weighing.calibrate(pipeline).admitted == pytest.approx(share, abs=0.15)
    assert (share > 0.2) == bool(noise)


def test_two_classes_leave_no_impostors_to_count():
    assert weighing.calibrate(Pipeline(None, *people(1, np.arange(2)))).admitted is None


@pytest.mark.parametrize(("count", "each"), [(1, 1), (1, 12), (2, 1), (2, 12), (3, 2), (12, 1)])
def test_the_smallest_galleries_reject_blanks_and_noise(count, each):
    pipeline = Pipeline(None, *people(1, np.arange(count), each), classifier="arc")
    blanks = np.linspace(0, 1, 5)[:, None, None] * np.ones((24, 24))
    noise = np.random.default_rng(5).random((40, 24, 24))
    known, *others = accepted(pipeline, people(2, np.arange(count), 40)[0], blanks, noise)
    assert known >= 0.85
    assert others[0] == 0
    assert others[1] <= 0.05


@pytest.mark.parametrize("count", [5, 20])
def test_the_unit_of_costs_does_not_matter(count):
    images, labels = people(1, np.arange(count))

    def confidence(unit):
        def examine(kept, shown):
            pipeline = Pipeline(None, images[kept], labels[kept], classifier="l1")
            costs, likeness = pipeline.costs(shown), Likeness(images[kept, ..., 0], labels[kept])
            table = evidence(unit * costs, likeness(shown[..., 0]), count)
            return pipeline.classes[costs.argmin(axis=1)], table

        _, table = examine(slice(None), people(2, np.arange(40))[0])
        return calibrate(images, labels, examine).confidence(table)

    np.testing.assert_allclose(confidence(1e6), confidence(1), atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_evidence_is_finite_and_not_negative(count):
    rng = np.random.default_rng(count)
    costs = rng.normal(size=(50, count))
    costs[:, 1:][rng.random((50, count - 1)) < 0.5] = np.inf
    costs[0] = 0
    table = evidence(costs, rng.random(50), count)
    assert np.isfinite(table).all()
    assert table.min() >= 0


def test_likeness_ignores_lighting_and_is_nothing_for_a_blank_or_a_ramp():
    images, labels = people(1, np.arange(3))
    likeness, ramp = Likeness(images[..., 0], labels), np.linspace(0, 1, 24) * np.ones((24, 1))
    same, dim, blank, slope = likeness(
        np.float32([images[0, ..., 0], 0.2 * images[0, ..., 0] + 0.3 * ramp, 0 * ramp, ramp])
    )
    assert (same, blank) == (pytest.approx(1, abs=1e-5), 0)
    assert slope < 0.1 < 0.95 < dim


def test_probes_are_held_out_and_few_however_large_the_gallery():
    labels, calls = np.arange(30_000) % 50, []
    images = np.arange(30_000.0)[:, None, None, None] * np.ones((1, 4, 4, 1))

    def examine(kept, shown):
        calls.append(len(shown))
        assert not np.isin(shown[:64, 0, 0, 0], kept).any()
        classes = np.unique(labels[kept])
        costs = cdist(shown[:, 0, 0] % 50, classes[:, None])
        return classes[costs.argmin(axis=1)], evidence(costs, np.ones(len(shown)), 50)

    calibrate(images, labels, examine)
    assert calls == [3 * 64 + 50] * 2


def test_one_threshold_serves_clean_and_occluded_faces(data_dir):
    for shares in impostors.measure(data_dir, seeds=[100]).values():
        assert min(shares.values()) >= 0.8


@pytest.mark.parametrize("each", [5, 1])
def test_every_method_rejects_other_pictures_and_accepts_ten_people(data_dir, each):
    figures = impostors.unlike(load(Source("orl"), data_dir), 10, each, list(recognisers()), 100)
    for method, shares in figures.items():
        assert shares["known"] >= 0.85, method
        assert shares["blanks"] == shares["noise"] == 0, method
        assert shares["scenery"] <= 0.04, method
