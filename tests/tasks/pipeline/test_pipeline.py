import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

from tasks.errors import InputError
from tasks.images.stacks import Selection
from tasks.methods import catalogue
from tasks.methods.catalogue import Step, distances
from tasks.methods.declarations import distance
from tasks.methods.parameters import Number
from tasks.pipeline import Pipeline

rng = np.random.default_rng(0)
TRAIN, TEST = rng.random((150, 40, 31), np.float32), rng.random((110, 40, 31), np.float32)
W, LABELS = rng.random((40 * 31, 37), np.float32) ** 4, np.arange(150) % 7


@pytest.mark.parametrize(
    ("W", "projection"), [(None, "orthogonal"), *((W, p) for p in catalogue.of_kind("projection"))]
)
def test_a_match_does_not_depend_on_the_other_images(W, projection):
    together = Pipeline(W, TRAIN, LABELS, projection=projection)
    pipeline = Pipeline(W, TRAIN, LABELS, projection=projection)
    for name in distances():
        whole = together.match(TEST, name)
        for chosen in ([95], [109, 3], np.arange(len(TEST))[::-1]):
            apart = pipeline.match(TEST[chosen], name)
            np.testing.assert_array_equal(apart.index, whole.index[chosen], name)
            np.testing.assert_array_equal(apart.distance, whole.distance[chosen], name)


def test_no_images_give_no_matches():
    pipeline = Pipeline(W, TRAIN, LABELS)
    assert pipeline.match(TEST[:0], distances()["arc"]).index.shape == (0,)
    assert pipeline.encode(TEST[:0]).shape == (0, 37)


def test_only_nnls_takes_the_training_codes_from_h():
    H, l1 = np.random.default_rng(1).random((37, 150)), "l1"
    codes = np.array([nnls(W.astype(float), y.ravel())[0] for y in TEST[:5]])
    found = Pipeline(W, TRAIN, LABELS, projection="nnls", H=H).match(TEST[:5], l1)
    np.testing.assert_allclose(found.distance, cdist(codes, H.T, "cityblock").min(axis=1))
    assert not Pipeline(W, TRAIN, LABELS, H=H).match(TRAIN[:5], l1).distance.any()


@pytest.mark.parametrize(("given", "p"), [({}, 3), ({"p": 1.5}, 1.5)])
def test_a_users_distance_gets_its_own_parameters(given, p):
    @distance("minkowski", p=Number(1, default=3))
    def minkowski(test, train, p):
        return cdist(test.codes, train.codes, "minkowski", p=p)

    pipeline = Pipeline(W, TRAIN, LABELS)
    expected = cdist(pipeline.encode(TEST), pipeline.encode(TRAIN), "minkowski", p=p)
    found = pipeline.match(TEST, Step(minkowski, given))
    np.testing.assert_array_equal(found.index, expected.argmin(axis=1))
    np.testing.assert_array_equal(found.distance, expected.min(axis=1))


def test_its_arrays_are_freed_without_waiting_for_garbage_collection():
    def run():
        images = TRAIN.copy()
        pipeline = Pipeline(W, images, LABELS)
        for name in distances():
            pipeline.match(TEST[:2], name)
        return weakref.ref(images)

    run()  # Numba's compiler leaves cycles of its own.
    gc.disable()
    try:
        assert run()() is None
    finally:
        gc.enable()


def test_work_on_the_training_images_is_done_once():
    sizes = []

    def means(batch):
        sizes.append(len(batch))
        return batch.images.mean(axis=(1, 2))

    @distance("brightness")
    def brightness(test, train):
        return np.abs(test.once(means)[:, None] - train.once(means))

    pipeline = Pipeline(None, TRAIN, LABELS)
    pipeline.match(TEST, brightness)
    pipeline.match(TEST, brightness)
    assert sizes.count(len(TRAIN)) == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.transpose, r"returned shape \(150, 5\); it must be test by training images, \(5, 150"),
        (lambda table: np.where(table == table.max(), np.nan, table), "returned NaN"),
        (lambda table: table + np.inf, "returned an infinite"),
        (lambda table: None, "must return a NumPy array of real numbers, not NoneType"),
        (lambda table: table + 1j, "must return a NumPy array of real numbers, not complex"),
    ],
)
def test_a_faulty_distance_is_named(spoil, message):
    mine = distance("mine")(lambda test, train: spoil(cdist(test.codes, train.codes)))
    with pytest.raises(InputError, match=f"the distance 'mine' {message}"):
        Pipeline(W, TRAIN, LABELS).match(TEST[:5], mine)


@pytest.mark.parametrize("attribute", ["codes", "images", "labels"])
def test_a_distance_cannot_spoil_the_training_set(attribute):
    mine = distance("mine")(lambda test, train: getattr(train, attribute).fill(0))
    with pytest.raises(ValueError, match="read-only"):
        Pipeline(W, TRAIN, LABELS).match(TEST, mine)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Pipeline(W, TRAIN[:0], LABELS[:0]), "no training images"),
        (lambda: Pipeline(W, TRAIN, LABELS[1:]), "as many labels"),
        (lambda: Pipeline(W[1:], TRAIN, LABELS), "1239 rows"),
        (lambda: Pipeline(W, np.ma.masked_less(TRAIN, 0.1), LABELS), "must not be masked"),
        (lambda: Pipeline(W, TRAIN[0], LABELS), "count by height by width"),
        (lambda: Pipeline(W, TRAIN, LABELS, projection="nnls", H=W), "H must be"),
        (lambda: Pipeline(W, TRAIN, LABELS).encode(TEST.mT), "height and width"),
        (lambda: Pipeline(W, TRAIN, LABELS).encode(TEST * np.nan), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call().train  # noqa: B018


def test_listing_distances_and_occluding_load_no_heavy_library():
    code = """
import sys, numpy
from tasks.methods.catalogue import distances
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.pipeline import Pipeline
images = occlude(numpy.ones((2, 4, 4)), Occlusion.parse({"fill": "texture"}), 0).images
Pipeline(numpy.eye(16), images, [0, 1]).match(images, distances()["riemannian"])
sys.exit(", ".join({"numba", "scipy", "sklearn"} & set(sys.modules)) or 0)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_a_class_costs_its_least_distance():
    mine = distance("mine")(lambda test, train: cdist(test.codes, train.codes))
    labels = np.random.default_rng(1).choice([8, 2, 5], len(TRAIN))
    pipeline = Pipeline(W, TRAIN, labels)
    table = cdist(pipeline.encode(TEST), pipeline.encode(TRAIN))
    expected = [table[:, labels == label].min(axis=1) for label in (2, 5, 8)]
    np.testing.assert_array_equal(pipeline.costs(TEST, mine).T, expected)
    found = pipeline.match(TEST, mine)
    np.testing.assert_array_equal(found.label, labels[table.argmin(axis=1)])


@pytest.mark.parametrize("W", [None, W])
def test_chosen_rows_are_as_good_as_a_copy_and_are_not_gathered(W):
    rows = np.random.default_rng(1).integers(len(TRAIN), size=500)
    lazy = Pipeline(W, Selection(TRAIN[..., None], rows), LABELS[rows])
    copy = Pipeline(W, TRAIN[rows], LABELS[rows])
    np.testing.assert_equal(lazy.match(TEST), copy.match(TEST))
    kept = [value for value in lazy.train._results.values() if isinstance(value, np.ndarray)]
    assert kept
    assert all(array.ndim < 3 for array in kept)


def test_under_the_robust_projection_methods_see_the_repair():
    pipeline = Pipeline(W, TRAIN, LABELS, projection="robust")
    ((_, test),) = pipeline.batches(TEST[:3])
    repaired, trust = pipeline.train.basis.repair(TEST[:3])
    codes = pipeline.train.basis.encode(repaired.reshape(3, -1))
    np.testing.assert_equal((test.codes, test.images, test.trust), (codes, repaired, trust))
    np.testing.assert_array_equal(test.raw, TEST[:3])
    np.testing.assert_array_equal(pipeline.encode(TEST[:3]), codes)


def test_euclidean_in_lius_orthogonalised_basis_is_riemannian():
    Q, _ = np.linalg.qr(W.astype(float))
    liu = Pipeline(Q, TRAIN, LABELS).match(TEST, distances()["euclidean"])
    ours = Pipeline(W, TRAIN, LABELS).match(TEST, distances()["riemannian"])
    np.testing.assert_array_equal(liu.index, ours.index)
    np.testing.assert_allclose(liu.distance, ours.distance)
