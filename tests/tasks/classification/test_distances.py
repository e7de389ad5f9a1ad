import tracemalloc

import numpy as np
import pytest
from scipy.ndimage import convolve1d

from tasks.classification import screening
from tasks.images.stacks import Selection
from tasks.methods.catalogue import Step, distances
from tasks.pipeline import Pipeline


def plain_diffusion(d, sigma=0.5):
    taps = np.exp(-(np.arange(-1, 2) ** 2) / (2 * sigma**2))
    total = np.abs(d).sum(axis=-1)
    while d.shape[-1] > 1:
        weights = convolve1d(np.ones(d.shape[-1]), taps, mode="constant")
        d = (convolve1d(d, taps, mode="constant") / weights)[..., : d.shape[-1] // 2 * 2]
        d = d[..., ::2] + d[..., 1::2]
        total += np.abs(d).sum(axis=-1)
    return total


def plain(name, a, b, W):
    """Every pair's distance, straight from its definition."""
    d = a[:, None] - b[None]
    l1, l2 = np.abs(d).sum(axis=-1), np.linalg.norm(d, axis=-1)
    riemannian, root = np.square(d @ W.T).sum(axis=-1), np.sqrt(d.shape[-1])
    return {
        "euclidean": lambda: l2**2,
        "riemannian": lambda: riemannian,
        "arc": lambda: riemannian * (1 - ((root - l1 / l2) / (root - 1) if root > 1 else 0)),
        "diffusion": lambda: plain_diffusion(d),
        "l1": lambda: l1,
        "cosine": lambda: 1 - a @ b.T / np.outer(*(np.linalg.norm(x, axis=1) for x in (a, b))),
    }[name]()


def basis(kind, rng, n=42):
    W = rng.random((n, 11))
    return {
        "plain": W,
        "pixels": None,
        "wide": rng.random((n, 70)),
        "repeated columns": np.hstack([W, W[:, :3], np.zeros((n, 1))]),
        "ill-conditioned": np.hstack([W, W[:, :3] + 1e-5 * rng.random((n, 3))]),
        "huge": W * 1e20,
        "tiny": W * 1e-20,
    }[kind]


def match(name, W, train, test):
    pipeline = Pipeline(W, train, np.arange(len(train)))
    return pipeline.match(test, distances()[name])


NAMES = ["euclidean", "riemannian", "arc", "diffusion", "l1", "cosine"]
KINDS = ["plain", "pixels", "wide", "repeated columns", "ill-conditioned", "huge", "tiny"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
def test_matches_the_plain_definition(name, kind):
    rng = np.random.default_rng(0)
    train, test = rng.random((130, 6, 7), np.float32), rng.random((101, 6, 7), np.float32)
    W = basis(kind, rng)
    dense = np.eye(42) if W is None else W
    a, b = (x.reshape(-1, 42) @ np.linalg.pinv(dense, 1e-12).T for x in (test, train))
    expected = plain(name, a, b, dense)
    found = match(name, W, train, test)
    np.testing.assert_array_equal(found.index, expected.argmin(axis=1))
    np.testing.assert_allclose(found.distance, expected.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_tells_apart_neighbours_that_float32_cannot(name):
    rng = np.random.default_rng(1)
    centres = rng.random((4, 6, 7))
    train = (np.repeat(centres, 50, axis=0) + 1e-7 * rng.normal(size=(200, 6, 7))).astype("f4")
    test, W = rng.random((40, 6, 7), np.float32), rng.random((42, 20))
    a, b = (x.reshape(-1, 42) @ np.linalg.pinv(W).T for x in (test, train))
    expected = plain(name, a, b, W).argmin(axis=1)
    np.testing.assert_array_equal(match(name, W, train, test).index, expected)


@pytest.mark.parametrize("kind", ["plain", "pixels", "ill-conditioned"])
@pytest.mark.parametrize("name", NAMES)
def test_a_training_image_matches_its_first_copy_at_distance_zero(name, kind):
    rng = np.random.default_rng(2)
    images = rng.random((53, 6, 7), np.float32)
    images[7] = 0
    found = match(name, basis(kind, rng), np.tile(images, (3, 1, 1)), images[::-1])
    np.testing.assert_array_equal(found.index, np.arange(53)[::-1])
    np.testing.assert_array_equal(found.distance, 0)


@pytest.mark.parametrize("name", ["euclidean", "riemannian", "arc", "diffusion", "l1"])
def test_one_component(name):
    rng = np.random.default_rng(3)
    train, test, W = rng.random((9, 2, 2), "f4"), rng.random((5, 2, 2), "f4"), rng.random((4, 1))
    a, b = (x.reshape(-1, 4) @ np.linalg.pinv(W).T for x in (test, train))
    expected = plain(name, a, b, W).min(axis=1)
    np.testing.assert_allclose(match(name, W, train, test).distance, expected)


def test_diffusion_grows_with_the_gap_between_unit_vectors():
    units = np.eye(8)[:, None]
    found = match("diffusion", None, units[:1], units[[1, 2, 4, 7]])
    np.testing.assert_allclose(found.distance, [2.2432, 3.9646, 5.6293, 5.9241], atol=5e-5)


def test_a_zero_code_is_at_right_angles_to_the_others():
    found = match("cosine", None, np.ones((1, 2, 2)), np.zeros((1, 2, 2)))
    np.testing.assert_allclose(found.distance, 1)


def test_diffusion_takes_its_smoothing():
    train, test = np.random.default_rng(4).random((2, 30, 3, 7), np.float32)
    pipeline = Pipeline(None, train, np.arange(30))
    d = (test[:, None].astype(float) - train).reshape(30, 30, -1)
    for sigma in 0.25, 2.0:
        given = {"diffusion": {"smoothing": sigma}}
        found = pipeline.match(test, Step("diffusion", given.get("diffusion", {})))
        np.testing.assert_allclose(found.distance, plain_diffusion(d, sigma).min(axis=1))


@pytest.mark.parametrize("name", NAMES)
def test_pairs_that_are_ruled_out_keep_a_close_lower_bound(name):
    train, test = np.random.default_rng(5).random((2, 30, 3, 7), np.float32)
    exact = plain(name, *(x.reshape(30, -1).astype(float) for x in (test, train)), np.eye(21))
    costs = Pipeline(None, train, np.arange(30)).costs(test, distances()[name])
    assert (costs <= exact + 1e-12).all()
    np.testing.assert_allclose(costs, exact, rtol=1e-3)


@pytest.mark.parametrize("name", [*NAMES, "emd"])
def test_many_raw_pixels_are_matched_alike_with_no_copy(name, monkeypatch):
    images = np.random.default_rng(6).random((4000, 20, 20), np.float32)
    rows, test = np.arange(3, 4000), images[:3]
    expected = Pipeline(None, Selection(images[..., None], rows), rows).match(test, name)
    monkeypatch.setattr(screening, "_HELD", 0)
    monkeypatch.setattr(screening, "_CHUNK", 50_000)
    pipeline = Pipeline(None, Selection(images[..., None], rows), rows)
    tracemalloc.start()
    found = pipeline.match(test, name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak < images.nbytes / 2
