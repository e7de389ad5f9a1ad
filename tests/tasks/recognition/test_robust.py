import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, uniform_filter

from tasks.data.sources import Source, load
from tasks.factorization.fitting import factorize
from tasks.methods.catalogue import distances
from tasks.occlusions.conditions import FILLS, Occlusion
from tasks.occlusions.painting import occlude
from tasks.recognition.explanation import explain
from tasks.recognition.recognizer import Recognizer
from tasks.recognition.robust.patches import mismatch, most_similar

LABELS = np.arange(60) % 20


def pictures(seed, shape=(24, 20), noise=0.01, blur=1.5):
    """Three pictures of each of twenty smooth patterns, which are the same for every seed."""
    patterns = gaussian_filter(np.random.default_rng(0).normal(size=(20, *shape)), (0, blur, blur))
    grain = noise * np.random.default_rng([1, seed]).normal(size=(60, *shape))
    return (0.5 + 0.1 * patterns[LABELS] / patterns.std() + grain).clip(0, 1).astype(np.float32)


def match(recognizer, images, name="robust"):
    return recognizer.match(images, [distances()[name]])[name]


def rate(recognizer, images, name="robust"):
    return np.mean(LABELS[match(recognizer, images, name).index] == LABELS)


@pytest.mark.parametrize("fill", FILLS)
def test_sees_past_any_fill(fill):
    train = pictures(0)
    recognizer = Recognizer(factorize(train.reshape(60, -1).T, "pca", 15).W, train, LABELS)
    assert (
        rate(
            recognizer,
            occlude(pictures(1), Occlusion.parse({"square": 0.5, "fill": fill}), 0).images,
        )
        >= 0.95
    )


@pytest.mark.parametrize("lit_training", [False, True])
def test_lighting_is_not_taken_for_occlusion(lit_training):
    def lit(images, seed):
        ends = np.random.default_rng(seed).uniform(0.05, 1, (2, len(images), 1))
        return images * np.linspace(*ends, images.shape[2], axis=2)

    recognizer = Recognizer(None, lit(pictures(0), 0) if lit_training else pictures(0), LABELS)
    test = occlude(lit(pictures(1), 1), Occlusion.parse({}), 0).images
    assert rate(recognizer, test, "riemannian") < 0.8
    assert rate(recognizer, test) >= 0.95


def test_keeps_up_with_the_riemannian_distance_on_noisy_images():
    train, test = (pictures(seed, noise=0.15, blur=3) for seed in (0, 1))
    recognizer = Recognizer(None, train, LABELS)
    assert rate(recognizer, test) >= rate(recognizer, test, "riemannian") - 0.01


def test_classes_may_differ_in_brightness_alone():
    noise = 0.02 * np.random.default_rng(0).normal(size=(2, 30, 12, 12))
    labels = np.arange(30) % 3
    train, test = 0.2 + 0.3 * labels[:, None, None] + noise
    np.testing.assert_array_equal(
        labels[match(Recognizer(None, train, labels), test).index], labels
    )


def test_black_is_treated_like_white():
    train, test = pictures(0), occlude(pictures(1), Occlusion.parse({}), 0).images
    found, trust = explain(Recognizer(None, train, LABELS), test)
    negative, negative_trust = explain(Recognizer(None, 1 - train, LABELS), 1 - test)
    np.testing.assert_array_equal(found.index, negative.index)
    assert np.abs(trust - negative_trust).mean() < 1e-3


def test_scales_follow_the_training_images():
    train, test = pictures(0), occlude(pictures(1), Occlusion.parse({"fill": "noise"}), 0).images
    bright, dim = (match(Recognizer(None, train * k, LABELS), test * k) for k in (1, 1 / 16))
    np.testing.assert_array_equal(bright.index, dim.index)
    np.testing.assert_allclose(bright.distance, dim.distance, rtol=1e-2)


def test_a_better_basis_gives_closer_templates():
    train = pictures(0)
    bases = (factorize(train.reshape(60, -1).T, "pca", r).W for r in (2, 20))
    poor, good = (match(Recognizer(W, train, LABELS), pictures(1)).distance for W in bases)
    assert good.mean() < poor.mean()


@pytest.mark.parametrize("shape", [(24, 20), (70, 50)])
def test_explains_which_pixels_it_discounted(shape):
    clean = pictures(1, shape, blur=3)
    test = occlude(clean, Occlusion.parse({"square": 0.25, "fill": "white"}), 0).images
    recognizer = Recognizer(None, pictures(0, shape, blur=3), LABELS)
    found, trust = explain(recognizer, test)
    np.testing.assert_array_equal(found, match(recognizer, test))
    assert 0 <= trust.min() <= trust[test != clean].mean() < 0.2
    assert 0.8 < trust[test == clean].mean() <= trust.max() <= 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 2), (1, 3000), (100, 100)])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_finds_each_lone_image_whatever_its_shape(shape, count):
    images = np.random.default_rng(0).random((count, *shape))
    found = match(Recognizer(None, images, 1000 * np.arange(count) - 7), images)
    np.testing.assert_array_equal(found.index, np.arange(count))
    assert (found.distance >= 0).all()


@pytest.mark.parametrize("level", [0, 0.5])
def test_identical_training_images_tie_to_the_first(level):
    recognizer = Recognizer(np.ones((16, 2)), np.full((70, 4, 4), level), np.arange(70)[::-1])
    test = np.stack([np.zeros((4, 4)), np.eye(4)])
    np.testing.assert_array_equal(match(recognizer, test).index, 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (6, 7)])
def test_mismatch_agrees_with_whole_array_filters(shape):
    rng = np.random.default_rng(0)
    probes, features = rng.random((2, 3, *shape), "f4"), rng.random((9, 3, *shape), "f4")
    chosen = rng.integers(9, size=(2, 5))
    padded = np.pad(features, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")[chosen]
    shifted = []
    for y, x in np.ndindex(3, 3):
        squares = (probes[:, None] - padded[..., y : y + shape[0], x : x + shape[1]]) ** 2
        total = squares[:, :, 0] + squares[:, :, 1] + np.minimum(squares[:, :, 2], 0.2)
        cost = 0.02 * ((y - 1) ** 2 + (x - 1) ** 2)
        shifted.append(uniform_filter(total, 3, mode="constant", axes=(2, 3)) + cost)
    expected = np.min(shifted, axis=0).reshape(2, 5, -1).mT
    np.testing.assert_allclose(mismatch(probes, features, chosen), expected, rtol=1e-5)


def test_most_similar_agrees_with_a_stable_sort():
    rng = np.random.default_rng(0)
    similarity = rng.integers(5, size=(4, 30)).astype(np.float32)
    members, starts = rng.permutation(30), np.array([0, 2, 12, 30])
    groups = rng.integers(3, size=(4, 3))
    found = most_similar(similarity, members, starts, groups, 6)
    for (n, g), group in np.ndenumerate(groups):
        pool = sorted(members[starts[group] : starts[group + 1]], key=lambda j: -similarity[n, j])
        assert list(found[n, g]) == (pool + [-1] * 6)[:6]


@pytest.mark.parametrize("name", ["orl", "usps", "cbcl"])
def test_occluded_validation_images_do_nearly_as_well_as_clean_ones(name, data_dir):
    data = load(Source(name), data_dir)
    train, held_out = data.hold_out(data.split(0).train, 0.2, 0)
    images, labels = data.images[train], data.labels[train]
    recognizer = Recognizer(
        factorize(images.reshape(len(train), -1).T, "pca", 100).W, images, labels
    )

    def correct(shown, distance):
        found = labels[match(recognizer, shown, distance).index]
        return data.correct(found, data.labels[held_out]).mean()

    clean = data.images[held_out]
    baseline = correct(clean, "riemannian")
    assert correct(clean, "robust") >= baseline - 0.01
    for fill in FILLS:
        assert (
            correct(occlude(clean, Occlusion.parse({"fill": fill}), 0).images, "robust")
            >= baseline - 0.07
        ), fill
