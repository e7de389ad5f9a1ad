import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from tasks.alignment.poses import UNMOVED, apart, compose, inverse, unwarp_each, warp, warp_each
from tasks.alignment.registration import Registration
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude

MOVED = {"shift": 0.1, "rotate": 15, "zoom": 0.15}


def patterns(shape, count=6, channels=1):
    noise = np.random.default_rng(0).normal(size=(count, *shape, channels))
    smooth = gaussian_filter(noise, (0, shape[0] / 25, shape[0] / 25, 0))
    return (0.5 + 0.1 * smooth / smooth.std()).clip(0, 1).astype(np.float32)


def changed(images, condition):
    return occlude(images, Occlusion.parse(condition), 0).images


def register(registration, images):
    return warp_each(images, registration.find(images))


def test_poses_compose_and_undo_as_warps_do():
    image = patterns((60, 50), count=1)
    first, second = np.array([[1.05 + 0.1j, 0.03 - 0.02j], [0.95 - 0.05j, 0.04j]])
    in_turn, at_once = warp(warp(image[0], first), second), warp(image[0], compose(first, second))
    assert np.abs(in_turn - at_once)[10:-10, 10:-10].max() < 0.02
    back = unwarp_each(warp_each(image, first[None]), first[None])
    assert np.abs(back - image)[:, 10:-10, 10:-10].max() < 0.02


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nearest", [False, True])
def test_warp_agrees_with_scipy(seed, nearest):
    rng = np.random.default_rng(seed)
    image, pose = rng.random((9, 14), np.float32), UNMOVED + rng.normal(0, 0.1, (2, 2)) @ (1, 1j)
    rows, columns = np.indices(image.shape)
    points = pose[0] * (columns - 6.5 + 1j * (rows - 4)) + pose[1] * (9 * 14) ** 0.5
    places = points.imag + 4, points.real + 6.5
    expected = map_coordinates(image, places, order=0 if nearest else 1, mode="mirror")
    np.testing.assert_allclose(warp(image, pose, nearest), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(32, 32), (40, 70), (150, 120)])
@pytest.mark.parametrize("covered", [0, 0.4])
def test_finds_a_known_pose_under_new_lighting(shape, covered):
    train, rng = patterns(shape), np.random.default_rng(1)
    registration = Registration(train, np.arange(len(train)))
    lit = train * np.linspace(0.5, 1, shape[1], dtype=np.float32)[:, None]
    for image in changed(lit, {"square": covered, "fill": "gray"}) if covered else lit:
        zoom, turn, x, y = rng.uniform(-1, 1, 4)
        pose = np.array([np.exp(0.13 * zoom + 0.25j * turn), 0.07 * complex(x, y)])
        found, gains = registration.candidates(warp(image, inverse(pose)))
        assert apart(found[0], pose) < 0.015
        assert gains[0] > 0


@pytest.mark.parametrize("channels", [1, 3])
def test_undoes_a_move_and_leaves_aligned_images_alone(channels):
    train = patterns((40, 36), channels=channels)
    registration, moved = Registration(train, np.arange(len(train))), changed(train, MOVED)
    registered = register(registration, moved)
    assert (registered.shape, registered.dtype) == (train.shape, train.dtype)
    before, after = (np.abs(x - train)[:, 8:-8, 8:-8].mean() for x in (moved, registered))
    assert after < before / 5
    for aligned in train, changed(train, {"square": 0.3}), changed(train, {"gaussian": 0.02}):
        np.testing.assert_array_equal(register(registration, aligned), aligned)


def test_an_image_does_not_depend_on_the_others():
    train = patterns((32, 32))
    registration, moved = Registration(train, np.arange(6) // 2), changed(train, MOVED)
    alone = [register(registration, image[None])[0] for image in moved]
    np.testing.assert_array_equal(register(registration, moved), alone)


def test_classes_may_outnumber_the_templates():
    train = patterns((32, 32), count=200)
    registered = register(Registration(train, 7 * np.arange(200)), changed(train[::20], MOVED))
    assert np.median(np.abs(registered - train[::20])[:, 8:-8, 8:-8].mean(axis=(1, 2, 3))) < 0.02


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (8, 8), (9, 700)])
def test_takes_any_shape_and_blank_images(shape):
    train = np.random.default_rng(0).random((2, *shape, 1), np.float32)
    for known in train, 0 * train:
        registration = Registration(known, np.arange(2))
        for images in known, 0 * train, train[:0]:
            np.testing.assert_array_equal(register(registration, images), images)
