import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tasks.alignment.poses import UNMOVED, apart, compose, inverse, warp_each
from tasks.alignment.search import PoseSearch
from tasks.alignment.training import enrol_poses, learn_poses
from tasks.data.sources import Source, load


def views(labels, shape=(48, 40), seed=0):
    """Each class's own pattern, under lighting and noise that differ from image to image."""
    noise = np.random.default_rng(0).normal(size=(10, *shape))
    patterns = gaussian_filter(noise, (0, shape[0] / 30, shape[0] / 30))
    rng = np.random.default_rng([1, seed])
    light = np.linspace(*rng.uniform(0.4, 1, (2, len(labels), 1)), shape[1], axis=2)
    images = light * (0.5 + 0.1 * patterns[labels] / patterns.std())
    return (images + rng.normal(0, 0.002, images.shape)).clip(0, 1).astype(np.float32)[..., None]


def moves(count, seed=0):
    """Poses of up to 5% in shift, 7.5 degrees in turn, and 7.5% in zoom."""
    zoom, turn, x, y = np.random.default_rng(seed).uniform(-1, 1, (4, count))
    return np.stack([np.exp(0.072 * zoom + 0.13j * turn), 0.05 * (x + 1j * y)], axis=1)


def scatter(poses, labels):
    """How far each pose is from the mean of its class."""
    means = np.array([poses[labels == label].mean(axis=0) for label in labels])
    return apart(poses, means)


@pytest.mark.parametrize(
    ("classes", "each", "shape"),
    [(8, 2, (48, 40)), (4, 6, (24, 20)), (4, 6, (130, 100)), (1, 60, (48, 40))],
)
def test_brings_each_class_into_line_in_its_mean_pose(classes, each, shape):
    labels = np.arange(classes * each) % classes
    true = moves(len(labels))
    poses = learn_poses(warp_each(views(labels, shape), true), 3 * labels - 5)
    left = compose(true, poses)
    assert scatter(left, labels).max() < 0.015 < scatter(true, labels).mean() / 2
    assert apart(left.mean(axis=0), true.mean(axis=0)) < 0.02


def test_some_moved_images_are_found_among_aligned_ones():
    labels = np.arange(40) // 8
    true = np.where(np.arange(40)[:, None] % 3 == 0, moves(40), UNMOVED)
    poses = learn_poses(warp_each(views(labels), true), labels)
    assert scatter(compose(true, poses), labels).max() < 0.01


def test_images_that_are_in_line_cost_no_search(monkeypatch):
    monkeypatch.delattr(PoseSearch, "on_grid")
    labels = np.arange(30) % 6
    assert (learn_poses(views(labels), labels) == UNMOVED).all()


def test_a_large_set_that_cannot_be_aligned_costs_few_searches(monkeypatch):
    searches, on_grid = [], PoseSearch.on_grid
    monkeypatch.setattr(PoseSearch, "on_grid", lambda *given: searches.append(1) or on_grid(*given))
    images = np.random.default_rng(0).random((2000, 24, 24, 1), np.float32)
    assert (learn_poses(images, np.arange(2000) % 50) == UNMOVED).all()
    assert 0 < len(searches) < 50


@pytest.mark.parametrize("name", ["orl", "usps", "cbcl"])
def test_sets_whose_poses_really_differ_are_left_alone(name, data_dir):
    data = load(Source(name), data_dir)
    train = data.split(0).train
    assert (learn_poses(data.images[train], data.labels[train]) == UNMOVED).all()


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (9, 700), (30, 30)])
@pytest.mark.parametrize("labels", [[], [0], [0, 1], [0, 0, 0]])
def test_takes_any_shape_and_blank_images(shape, labels):
    poses = learn_poses(np.zeros((len(labels), *shape, 3), np.float32), np.array(labels, int))
    np.testing.assert_array_equal(poses, np.tile(UNMOVED, (len(labels), 1)))


def test_enrols_an_image_in_line_with_its_class_and_a_new_class_with_itself():
    labels, new_labels = np.arange(12) % 4, np.array([2, 7, 7, 7, 8])
    true = moves(5, seed=1)
    true[0] = 1.05 + 0.1j, 0.04 - 0.04j
    new = warp_each(views(new_labels, seed=1), true)
    poses = enrol_poses(views(labels), labels, new, new_labels)
    left = compose(true, poses)
    assert apart(left[0], UNMOVED) < 0.005
    assert scatter(left, new_labels).max() < 0.005
    assert (poses[4] == UNMOVED).all()  # It has no classmate.
    alone = enrol_poses(views(labels), labels, new[:1], new_labels[:1])
    assert apart(compose(true[0], alone[0]), UNMOVED) < 0.005


def test_classmates_supply_the_border_that_a_move_lost():
    labels = np.arange(16) % 2
    images, true = views(labels), moves(16)
    moved = warp_each(images, true)
    mirrored, supplied = (warp_each(moved, inverse(true), given) for given in (None, labels))
    border = mirrored != supplied
    assert 0 < border.mean() < 0.15
    assert np.abs(supplied - images)[border].mean() < np.abs(mirrored - images)[border].mean() / 2
