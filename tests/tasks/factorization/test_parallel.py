"""Large fits on several threads."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tasks import factorize, system
from tasks.factorization import coordinate, parallel, targets
from tasks.factorization.sparseness import sparseness
from tasks.system import threads, use_threads

RNG = np.random.default_rng(0)
WIDE = (RNG.random((90, 12)) ** 4 @ RNG.random((12, 400)) ** 4).astype(np.float32)
WIDE += 0.2 * RNG.random(WIDE.shape, np.float32)
LARGE = (4096, 4096)


@pytest.fixture
def all_large(monkeypatch):
    """Treat every matrix as large, and cut it into a few parts."""
    monkeypatch.setattr(parallel, "LARGE", 0)
    monkeypatch.setattr(parallel, "_LEAST_WORK", 0)
    monkeypatch.setattr(parallel, "_PARTS", 4)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("V", [WIDE, WIDE.T], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("name", "parameters", "held"),
    [("nmf", {}, 0), ("nmfsc", {"s_w": 0.5, "s_h": 0.4}, 2**25), ("modnmf", {"s_w": 0.4}, 0)],
    ids=str,
)
def test_any_number_of_threads_gives_the_same_bits(V, name, parameters, held, request, monkeypatch):
    def fit(count):
        with use_threads(count):
            return factorize(V, name, 5, max_iter=15, **parameters)

    uncut = fit(1)
    request.getfixturevalue("all_large")
    monkeypatch.setattr(targets, "HELD", held)
    expected = fit(1)
    np.testing.assert_allclose(expected.errors, uncut.errors, atol=1e-4)
    if "s_w" in parameters:
        np.testing.assert_allclose(sparseness(expected.W), parameters["s_w"], atol=1e-4)

    changing = itertools.cycle([1, 2, 5]).__next__
    with threadpool_limits(2):
        for other in fit(3), fit(changing):
            np.testing.assert_array_equal(other.W, expected.W)
            np.testing.assert_array_equal(other.H, expected.H)
            np.testing.assert_array_equal(other.errors, expected.errors)


@pytest.mark.usefixtures("all_large")
def test_a_sweep_in_parts_keeps_every_component_above_the_floor():
    W, H = RNG.random((90, 37)) ** 4, RNG.random((37, 400))  # This H is far too large.
    X, B, G = (matrix.astype(np.float32) for matrix in (H, W.T @ WIDE, W.T @ W))
    with parallel.threaded(WIDE.shape):
        change = coordinate.Descent(37, 400, None).sweep(X, B, G, coordinate.Restraint(0.0, 0.5))
    sizes = np.linalg.norm(W, axis=0) * np.linalg.norm(X, axis=1)
    assert sizes.min() == pytest.approx(0.5, rel=1e-4)
    before, after = (np.sum((WIDE - W @ codes) ** 2) for codes in (H, X))
    assert change == pytest.approx(after - before, rel=1e-4)


def test_parts_really_run_at_the_same_time():
    everyone = threading.Barrier(4, timeout=30)
    with use_threads(4), parallel.threaded(LARGE):
        arrivals = list(parallel.each(lambda part: everyone.wait(), parallel.parts(4, 1e12)))
    assert sorted(arrivals) == [0, 1, 2, 3]


def test_small_fits_are_not_cut():
    with use_threads(4), parallel.threaded((2668, 222)):
        assert parallel.parts(1000, 1e12) == [slice(0, 1000)]


@pytest.mark.parametrize("seed", range(20))
def test_parts_cover_everything_once(seed):
    length, longest, power = np.random.default_rng(seed).integers(1, [5000, 300, 12]).tolist()
    with parallel.threaded(LARGE):
        parts = parallel.parts(length, 10.0**power, longest)
    pieces = [range(length)[part] for part in parts]
    assert list(itertools.chain(*pieces)) == list(range(length))
    assert all(1 <= len(piece) <= longest for piece in pieces)


def test_the_default_is_every_core_within_the_limit_of_blas(monkeypatch):
    monkeypatch.setattr(system, "cores", lambda: 2)
    for limit, expected in (1, 1), (2, 2), (3, 2):
        with threadpool_limits(limit):
            assert threads() == expected


def test_blas_has_one_thread_inside_and_gets_its_limit_back_after_an_error():
    def fail(part):
        raise ZeroDivisionError(blas_threads())

    with threadpool_limits(2), use_threads(2):
        with pytest.raises(ZeroDivisionError, match=r"\{1\}"), parallel.threaded(LARGE):
            parallel.run(fail, parallel.parts(4, 1e12))
        assert blas_threads() == {2}
    assert not parallel.is_threaded()


@pytest.mark.usefixtures("all_large")
def test_fits_on_a_users_own_threads_do_not_disturb_each_other():
    def fit(seed):
        with use_threads(2):
            return factorize(WIDE, "nmf", 5, seed=seed, max_iter=5).W

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(fit, range(3)))
    np.testing.assert_array_equal(together, [fit(seed) for seed in range(3)])
