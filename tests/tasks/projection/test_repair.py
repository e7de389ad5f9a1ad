"""Damage to images, as a robust fit and the robust projection find and repair it."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from tasks import factorize
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.errors import InputError
from tasks.projection.basis import Basis

pytestmark = pytest.mark.filterwarnings("error")

SHAPE, RANK = (36, 30), 8
DAMAGE = {
    "black": {},
    "white": {"square": 0.2, "fill": "white"},
    "texture": {"square": 0.2, "fill": "texture"},
    "salt and pepper": {"pixels": 0.4, "fill": "salt_pepper"},
    "noise": {"pixels": 0.3, "fill": "noise"},
    "patch of noise": {"square": 0.25, "fill": "noise"},
}


def scenes(count):
    """Return smooth pictures that are of low rank but for a fine grain."""
    rng = np.random.default_rng(0)
    parts = gaussian_filter(rng.normal(size=(RANK - 1, *SHAPE)), (0, 2.5, 2.5))
    pictures = np.tensordot(rng.normal(size=(count, RANK - 1)), parts / parts.std(), 1)
    grain = gaussian_filter(rng.normal(0, 0.04, pictures.shape), (0, 0.7, 0.7))
    return np.clip(0.5 + 0.04 * pictures + grain, 0, 1).astype(np.float32)


TRAIN, TEST = np.split(scenes(140), [100])


def columns(images):
    return images.reshape(len(images), -1).T


def damaged(images, kind):
    return occlude(images, Occlusion.parse(DAMAGE[kind]), 0)


@pytest.fixture(scope="module")
def clean():
    return factorize(columns(TRAIN), "nmf", RANK)


@pytest.fixture(scope="module")
def basis(clean):
    return Basis(clean.W, "robust", TRAIN)


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_robust_fit_recovers_the_undamaged_images(clean, kind):
    images, hidden = damaged(TRAIN, kind)

    def recovery(**options):
        fit = factorize(columns(images), "nmf", RANK, image_shape=SHAPE, **options)
        return np.linalg.norm(columns(TRAIN) - fit.W @ fit.H) / np.linalg.norm(TRAIN)

    assert recovery(mask=columns(hidden)) < 1.15 * clean.errors[-1]
    assert recovery(loss="robust") < 1.25 * clean.errors[-1] < recovery() / 2


def test_a_robust_fit_trusts_undamaged_images(clean):
    fit = factorize(columns(TRAIN), "nmf", RANK, loss="robust", image_shape=SHAPE)
    assert not fit.declined
    assert fit.trust.mean() > 0.995
    assert np.linalg.norm(columns(TRAIN) - fit.W @ fit.H) < 1.02 * np.linalg.norm(
        columns(TRAIN) - clean.W @ clean.H
    )


@pytest.mark.parametrize("kind", [None, "black", "salt and pepper", "noise"])
def test_no_pixel_is_distrusted_in_digits_which_look_like_damage_themselves(kind):
    digits = (load_digits().images[:300] / 16).astype(np.float32)
    images = damaged(digits, kind).images if kind else digits
    plain, fit = (
        factorize(columns(images), "nmf", RANK, loss=loss, image_shape=(8, 8))
        for loss in ("squared", "robust")
    )
    assert fit.declined
    assert fit.trust.min() == 1
    np.testing.assert_array_equal(fit.H, plain.H)
    test = damaged(digits[:20], "salt and pepper").images
    np.testing.assert_array_equal(Basis(fit.W, "robust", images).repair(test)[0], test)


def test_speckled_training_images_do_not_pass_for_digits(clean):
    basis = Basis(clean.W, "robust", damaged(TRAIN, "noise").images)
    assert basis.repair(damaged(TEST, "salt and pepper").images)[1].mean() < 0.9


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_repair_finds_the_damage_and_fills_it(basis, kind):
    images, hidden = damaged(TEST, kind)
    repaired, trust = basis.repair(images)
    assert trust[hidden].mean() < 0.2
    assert trust[~hidden].mean() > 0.9
    assert np.linalg.norm(repaired - TEST) < 0.2 * np.linalg.norm(images - TEST)


@pytest.mark.parametrize("kind", DAMAGE)
def test_colour_images_are_fitted_and_repaired_as_grey_ones_are(kind):
    train, test = (images[..., None] * np.float32([1, 0.8, 0.5]) for images in (TRAIN, TEST))
    images = damaged(train, kind).images
    fit = factorize(columns(images), "nmf", RANK, loss="robust", image_shape=(*SHAPE, 3))
    repaired = fit.repaired(columns(images))
    assert np.linalg.norm(repaired - columns(train)) < 0.2 * np.linalg.norm(images - train)
    images = damaged(test, kind).images
    repaired, _ = Basis(fit.W, "robust", train).repair(images)
    assert np.linalg.norm(repaired - test) < 0.2 * np.linalg.norm(images - test)


def test_an_occluder_need_be_neither_a_box_nor_flat(basis):
    rows, across = np.indices(SHAPE)
    disc = np.hypot(rows - 20, across - 12) < 9
    dark = np.random.default_rng(1).uniform(0, 0.1, TEST.shape)
    trust = basis.repair(np.where(disc, dark, TEST))[1]
    assert trust[:, disc].mean() < 0.05
    assert trust[:, ~disc].mean() > 0.95


@pytest.mark.parametrize("light", [1, 0.2])
def test_sound_images_come_back_as_they_were_even_in_another_light(basis, light):
    images = np.float32(light) * TEST
    assert (basis.repair(images)[0] == images).mean() > 0.99


def test_an_image_is_repaired_alone_to_the_last_bit(basis):
    images = np.concatenate([damaged(TEST[:7], kind).images for kind in DAMAGE])
    together = basis.repair(images)
    for chosen in [3], [30, 8], np.random.default_rng(2).permutation(len(images)):
        for part, whole in zip(basis.repair(images[chosen]), together, strict=True):
            np.testing.assert_array_equal(part, whole[chosen])


def test_the_scale_of_the_values_does_not_matter(clean, basis):
    images = damaged(TEST, "texture").images
    scaled = Basis(clean.W, "robust", 256 * TRAIN).repair(256 * images)
    np.testing.assert_allclose(scaled[0] / 256, basis.repair(images)[0], atol=1e-4)


@pytest.mark.parametrize("projection", ["orthogonal", "nnls", "robust"])
@pytest.mark.parametrize("shape", [SHAPE, (-1,)])
def test_hidden_pixels_are_filled_whatever_they_hold(clean, projection, shape):
    train, test = TRAIN.reshape(len(TRAIN), *shape), TEST.reshape(len(TEST), *shape)
    basis, hidden = Basis(clean.W, projection, train), damaged(TEST, "white").hidden
    hidden = hidden.reshape(test.shape)
    repaired, trust = basis.repair(np.where(hidden, np.nan, test), hidden)
    assert not trust[hidden].any()
    assert np.abs(repaired - test)[hidden].mean() < 0.02
    assert (repaired == test)[~hidden].mean() > (0.98 if projection == "robust" else 0.9999)
    np.testing.assert_array_equal(basis.repair(np.ma.array(test, mask=hidden))[0], repaired)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_bases_and_images_give_finite_repairs(seed):
    rng = np.random.default_rng(seed)
    height, width, count, r = rng.choice([1, 2, 3, 9], 4)
    train = rng.random((count, height, width)) * rng.choice([0, 1, 1e6]) - rng.choice([0, 0.5])
    W = rng.random((height * width, r)) * (seed % 5 > 0)
    images = rng.random((3, height, width)) * np.array([0, 1, 1e4])[:, None, None]
    basis = Basis(W, "robust", train)
    repaired, trust = basis.repair(images, rng.random(images.shape) < rng.choice([0, 0.5, 1]))
    assert np.isfinite(repaired).all()
    assert 0 <= trust.min() <= trust.max() <= 1
    assert basis.repair(images[:0])[0].shape == (0, height, width)


def test_images_one_pixel_high_are_plain_rows(clean):
    rows, test = columns(TRAIN).T, columns(damaged(TEST, "noise").images).T
    plain, _ = Basis(clean.W, "robust", rows).repair(test)
    thin, _ = Basis(clean.W, "robust", rows[:, None]).repair(test[:, None])
    np.testing.assert_array_equal(thin[:, 0], plain)
    assert np.linalg.norm(plain - columns(TEST).T) < 0.2 * np.linalg.norm(test - columns(TEST).T)


def test_raw_pixels_are_trusted_as_they_are():
    repaired, trust = Basis(None, "robust", TRAIN).repair(TEST)
    np.testing.assert_array_equal(repaired, TEST)
    assert trust.all()


def test_bad_input_is_named(clean, basis):
    with pytest.raises(InputError, match="training images"):
        Basis(clean.W, "robust").repair(TEST)
    with pytest.raises(InputError, match="1080 pixels"):
        basis.repair(TEST[:, 1:])
    with pytest.raises(InputError, match="NaN"):
        basis.repair(np.nan * TEST)
    with pytest.raises(InputError, match="boolean"):
        basis.repair(TEST, np.zeros(TEST.shape))
    with pytest.raises(InputError, match="no basis"):
        Basis(None).repair(TEST, TEST > 0.5)
