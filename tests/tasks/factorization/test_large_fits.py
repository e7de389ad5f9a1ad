"""Fits that read V in place, and those that sweep on a low-rank approximation of it."""

import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from tasks import InputError, factorize
from tasks.factorization import problem, targets
from tasks.factorization.targets import Matrix

RNG = np.random.default_rng(0)
SIDE = 500


def planted(rank, density, noise):
    W, H = (RNG.random(s) * (RNG.random(s) < density) for s in [(SIDE, rank), (rank, SIDE)])
    return (W @ H + noise * RNG.random((SIDE, SIDE))).astype(np.float32)


DATA = {
    "low rank": planted(12, 0.5, 0.2),
    "exactly low rank": planted(3, 0.5, 0),
    "many small parts": planted(150, 0.03, 0),
    "noise": RNG.random((SIDE, SIDE), np.float32),
}
SETTINGS = [("nmf", {}), ("nmfsc", {"s_w": 0.5, "s_h": 0.4}), ("modnmf", {"s_w": 0.4})]


@pytest.fixture
def reads(monkeypatch):
    """Make small matrices count as large, and list the products HVᵀ that read V itself."""
    monkeypatch.setattr(targets, "_SMALLEST", 0)
    monkeypatch.setattr(targets, "HELD", 0)
    seen, right = [], Matrix.right
    monkeypatch.setattr(Matrix, "right", lambda V, H: seen.append(V) or right(V, H))
    return seen


@pytest.mark.parametrize(("name", "parameters"), SETTINGS, ids=str)
@pytest.mark.parametrize("kind", DATA)
def test_a_default_fit_is_as_good_as_one_on_v_itself(kind, name, parameters, reads):
    V = DATA[kind]
    fit = factorize(V, name, 8, **parameters)
    if kind == "low rank":
        assert len(reads) <= 1 + 2 < len(fit.errors)  # The sketch, and two sweeps that check it.
    if kind == "many small parts":
        assert len(reads) > 10
    error = np.linalg.norm(V - fit.W @ fit.H) / np.linalg.norm(V)
    assert fit.errors[-1] == pytest.approx(error, abs=1e-5)
    np.testing.assert_array_equal(fit.W, factorize(V, name, 8, **parameters).W)

    reads.clear()
    exact = factorize(V, name, 8, max_iter=500, **parameters)
    assert len(reads) == len(exact.errors)
    # Near an exact fit, rounding decides on which plateau either of them stops.
    assert error < max(1.01 * exact.errors[-1], 0.01)


def test_the_sketch_leaves_out_little_more_than_it_must():
    V = DATA["low rank"]
    sketch = targets.sketch(Matrix(V), 30, np.random.default_rng(0))
    least = np.linalg.norm(np.linalg.svd(V, compute_uv=False)[30:])
    assert least <= np.linalg.norm(V - sketch.Qt.T @ sketch.B) < 1.03 * least


def test_the_tangent_approximation_has_exact_products_with_its_factors():
    V, rng = DATA["noise"], np.random.default_rng(0)
    Wt, H = rng.random((2, 6, SIDE), np.float32)
    Wt[5] = Wt[4]  # Components may be dependent.
    near = targets.tangent(Matrix(V), Wt, H)
    assert len(near.B) == 11
    np.testing.assert_allclose(near.left(Wt), Wt @ V, rtol=1e-4)
    np.testing.assert_allclose(near.right(H), H @ V.T, rtol=1e-4)


@pytest.mark.parametrize(("name", "parameters"), [("nmf", {}), ("nmfsc", {"s_w": 0.6})], ids=str)
def test_refining_a_fit_to_pictures_reads_v_less_often(name, parameters, reads, monkeypatch):
    photo = load_sample_image("china.jpg").mean(axis=2)
    V = extract_patches_2d(photo, (20, 20), max_patches=1200, random_state=0).reshape(1200, -1).T
    monkeypatch.setattr(problem, "_SHARE", 0)
    fit = factorize(V, name, 30, **parameters)
    fewer = len(reads)
    reads.clear()
    monkeypatch.setattr(problem, "tangent", lambda V, Wt, H: V)
    plain = factorize(V, name, 30, **parameters)
    assert fewer < len(reads) / 2
    assert fit.errors[-1] < 1.002 * plain.errors[-1]


@pytest.mark.parametrize("name", ["nmfsc", "modnmf", "pca", "pixels"])
@pytest.mark.parametrize("large", [False, True])
def test_chosen_columns_give_the_bits_of_a_copy_and_the_others_are_not_read(name, large, request):
    if large:
        request.getfixturevalue("reads")
    columns = np.random.default_rng(1).permutation(SIDE)[:400]
    counts = np.rint(40 * DATA["low rank"])
    expected = factorize(counts[:, columns], name, 4)
    spoilt = np.full_like(counts, np.nan)
    spoilt[:, columns] = counts[:, columns]
    for V in spoilt, np.asfortranarray(spoilt), counts.astype(np.uint16):
        fit = factorize(V, name, 4, columns=columns)
        np.testing.assert_array_equal(fit.H, expected.H)
        np.testing.assert_array_equal(fit.errors, expected.errors)


@pytest.mark.parametrize("columns", [[], [SIDE], [0.5], [[0, 1]], 3, "a", [[0], [1, 2]]], ids=str)
def test_bad_columns_are_refused(columns):
    with pytest.raises(InputError, match="indices of V's 500 columns"):
        factorize(DATA["noise"], r=2, columns=columns)


@pytest.mark.parametrize("name", ["nmfsc", "modnmf"])
@pytest.mark.parametrize("columns", [None, np.arange(1, 8000)], ids=["all", "chosen"])
def test_a_large_v_is_not_copied(name, columns, reads):
    V = np.tile(100 * DATA["low rank"], 16)
    factorize(V[:, :50], name, 2)
    tracemalloc.start()
    factorize(V, name, 2, columns=columns)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < V.nbytes / 2
