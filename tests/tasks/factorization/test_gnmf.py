"""gnmf against a plain port of Cai's program, and its variant against SciPy's minimum."""

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter, rotate
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import normalized_mutual_info_score

from tasks import InputError, factorize
from tasks.factorization.algorithms.gnmf import adjacency, balanced_laplacian, smoothest
from tests import published

RNG = np.random.default_rng(0)
V = RNG.random((15, 3)) ** 3 @ RNG.random((3, 24)) + 0.2 * RNG.random((15, 24))
LABELS = np.array([*"aaaaaaaaaabbbbbbbbbbcccd"])


def plain_adjacency(labels, k):
    apart = cdist(V.T, V.T)
    allowed = (labels[:, None] == labels) | (labels[:, None] == -1)
    apart[~allowed | np.eye(24, dtype=bool)] = np.inf
    near = (apart <= np.sort(apart)[:, [k - 1]]) & np.isfinite(apart)
    return near | near.T


def plain_laplacian(labels, k):
    joined = plain_adjacency(labels, k)
    degrees = joined.sum(axis=1).clip(1)
    A = joined / np.maximum.outer(degrees, degrees)
    return np.diag(A.sum(axis=1)) - A


@pytest.mark.parametrize(
    "labels",
    [LABELS, np.zeros(24), np.arange(24), np.arange(24) % 3 - 1, np.append(np.arange(23), -1)],
    ids=["four classes", "one class", "no classmates", "a third unlabelled", "one unlabelled"],
)
def test_the_graph_joins_the_nearest_images_of_a_class_or_of_all(labels):
    A = adjacency(V.T, labels, 4)
    np.testing.assert_array_equal(A.toarray(), plain_adjacency(labels, 4))
    found = balanced_laplacian(A).toarray()
    np.testing.assert_allclose(found, plain_laplacian(labels, 4), atol=1e-6)


@pytest.mark.parametrize("scale", ["unit length", 1, 255])
def test_by_default_it_follows_a_plain_port_at_any_scale(scale):
    images = load_digits().data[:200].T / 16
    images += 0.01 * np.random.default_rng(0).random(images.shape)  # No two distances may tie.
    images *= 1 / np.linalg.norm(images, axis=0) if scale == "unit length" else scale
    fit = factorize(images, "gnmf", 10, seed=2)
    W, H = published.gnmf(images, 10, np.random.default_rng(2))
    np.testing.assert_allclose(fit.W, W, atol=1e-4)
    np.testing.assert_allclose(fit.H, H, atol=1e-4 * H.max())
    assert (fit.iterations, fit.converged) == (100, None)
    assert np.diff(fit.objective).max() < 0


def test_it_has_the_nmi_that_cai_notes_for_coil_20(data_dir):
    stored = loadmat(data_dir / "COIL20.mat")
    fit = factorize(stored["X"].T / np.linalg.norm(stored["X"], axis=1), "gnmf", 20)
    assert published.nmi(fit.H, stored["Y"].ravel()) == pytest.approx(0.876, abs=0.03)


def variant(V, r, **settings):
    return factorize(V, "gnmf", r, solver="spectral", **settings)


def test_the_variant_reaches_the_minimum_that_scipy_finds():
    L = plain_laplacian(LABELS, 5)

    def objective(x):
        W, H = x[:45].reshape(15, 3), x[45:].reshape(3, 24)
        unit = H * np.linalg.norm(W, axis=0)[:, None]
        return np.sum((V - W @ H) ** 2) + 0.5 * np.trace(unit @ L @ unit.T)

    start = np.random.default_rng(1).random(117)
    best = minimize(objective, start, bounds=[(0, None)] * 117, options={"maxfun": 40_000}).fun
    for limits, slack in ({}, 1e-2), ({"tol": 0, "max_iter": 1000}, 1e-4):
        fit = variant(V, 3, labels=LABELS, graph="supervised", graph_weight=0.5, **limits)
        assert objective(np.append(fit.W, fit.H)) == pytest.approx(best, rel=slack)
        assert fit.objective[-1] * np.sum(V**2) == pytest.approx(best, rel=slack)
        np.testing.assert_allclose(np.linalg.norm(fit.W, axis=0), 1, rtol=1e-5)


def test_the_default_ignores_the_labels():
    ignoring = factorize(V, "gnmf", 3, labels=LABELS)
    np.testing.assert_array_equal(ignoring.W, factorize(V, "gnmf", 3).W)
    np.testing.assert_array_equal(ignoring.W, factorize(V, "gnmf", 3, labels=np.ones(24)).W)


def test_a_supervised_graph_with_every_label_hidden_is_the_unsupervised_one():
    fit = factorize(V, "gnmf", 3, graph="supervised", labels=np.full(24, -1))
    np.testing.assert_array_equal(fit.H, factorize(V, "gnmf", 3).H)


def test_a_supervised_graph_needs_labels():
    with pytest.raises(InputError, match="needs labels"):
        factorize(V, "gnmf", 3, graph="supervised")


def test_the_variants_weight_follows_the_spectrum_of_the_graph():
    cutoff = np.linalg.eigvalsh(plain_laplacian(np.zeros(24), 5))[2]
    L = balanced_laplacian(adjacency(V.T, np.zeros(24), 5))
    found = smoothest(L, 3, np.random.default_rng(0))[1]
    assert found == pytest.approx(cutoff, rel=0.01)
    stated = variant(V, 3, graph_weight=3 / cutoff)
    assert variant(V, 3).objective[-1] == pytest.approx(stated.objective[-1], rel=0.01)


@pytest.mark.parametrize("views", [72, 144])
def test_the_variant_clusters_turning_objects_that_nmf_cannot(views):
    rng = np.random.default_rng(0)
    disc = np.hypot(*np.ogrid[-7.5:8, -7.5:8]) < 7  # Corners would show the turn, not the object.
    objects = disc * gaussian_filter(rng.random((6, 16, 16)) ** 4, (0, 1.5, 1.5))
    turned = [rotate(objects, 360 * k / views, (1, 2), False, order=1) for k in range(views)]
    images, truth = np.concatenate(turned).reshape(-1, 256).T, np.tile(np.arange(6), views)

    def nmi(fit):
        clusters = KMeans(6, n_init=5, random_state=0).fit_predict(fit.H.T)
        return normalized_mutual_info_score(truth, clusters)

    assert nmi(variant(images, 6)) > max(0.85, nmi(factorize(images, "nmf", 6)) + 0.15)
