import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from tasks.errors import InputError
from tasks.factorization.sparseness import norm_ratio, project, sparseness


def test_sparseness_follows_its_definition():
    X = np.random.default_rng(0).normal(size=(9, 4))
    expected = (3 - np.linalg.norm(X, 1, axis=0) / np.linalg.norm(X, axis=0)) / 2
    for scale in 1, 1e-200, 1e200:
        np.testing.assert_allclose(sparseness(scale * X), expected)
    np.testing.assert_allclose(sparseness(X.T, axis=1), expected)


@pytest.mark.parametrize(("x", "s"), [([2, 2, 2], 0), ([0, 5, 0], 1), ([0, 0], 0), ([3], 0)])
def test_sparseness_at_its_ends(x, s):
    assert sparseness(x) == pytest.approx(s, abs=1e-12)


def test_a_worked_example():
    np.testing.assert_allclose(project([1, 2, 3, 4], 0.5, 1), [0, 0.1464, 0.5, 0.8536], atol=1e-4)


@pytest.mark.parametrize("s", [0.01, 0.2, 0.5, 0.9])
@pytest.mark.parametrize("x", [*np.random.default_rng(0).normal(size=(4, 7)), [2, 2, 1, 0]])
def test_a_general_optimiser_finds_the_same_distance(x, s):
    d = len(x)
    constraints = [
        {"type": "eq", "fun": lambda y: y.sum() - (d**0.5 - s * (d**0.5 - 1))},
        {"type": "eq", "fun": lambda y: y @ y - 1},
    ]

    def feasible(y):
        return all(abs(constraint["fun"](y)) < 1e-7 for constraint in constraints)

    attempts = [
        minimize(
            lambda y: (y - x) @ (y - x),
            start,
            method="SLSQP",
            bounds=[(0, 1)] * d,
            constraints=constraints,
            tol=1e-10,
        )
        for start in np.eye(d) + 0.1 * np.random.default_rng(1).random((d, d))
    ]
    least = min(attempt.fun for attempt in attempts if feasible(attempt.x))
    assert np.sum((project(x, s, 1) - x) ** 2) == pytest.approx(least, abs=1e-6)


ENTRIES = st.sampled_from([0.0, 1.0, 1 + 2**-52, 1 - 1e-9, 2.0, -1.0]) | st.floats(-1e30, 1e30)
LEVELS = st.sampled_from([0, 1e-17, 1e-12, 0.01, 0.5, 0.9, 1 - 1e-12, 1]) | st.floats(0, 1)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(ENTRIES, min_size=2, max_size=16), LEVELS)
def test_any_vector_projects_to_a_feasible_one_in_the_same_order(x, s):
    y = project(x, s, 2)
    assert y.min() >= 0
    assert np.linalg.norm(y) == pytest.approx(2)
    assert sparseness(y) == pytest.approx(s, abs=1e-6)
    np.testing.assert_allclose(project(y, s), y, atol=1e-5)
    clearly_larger = np.subtract.outer(x, x) > 1e-12 * np.abs(x).max()
    assert (np.subtract.outer(y, y)[clearly_larger] >= 0).all()


@pytest.mark.parametrize("s", [0, 0.01, 0.5, 0.9, 1])
@pytest.mark.parametrize(
    "x", [[3, 3, 3, 3], [0, 0, 0, 0], [2, 2, 1, 0], [-1, -1, -2, -3], [1, 1, 1, 1, 0, 0, 0, 0, 0]]
)
def test_ties_go_to_earlier_entries(x, s):
    y = project(x, s, 1)
    assert sparseness(y) == pytest.approx(s, abs=1e-9)
    assert (np.diff(y) <= 0).all()


def test_the_norm_is_kept_by_default():
    assert np.linalg.norm(project([3, -4], 0.5)) == pytest.approx(5)


def test_the_search_ends_at_the_same_point_from_any_guess():
    from tasks.factorization.kernels import _align

    x = np.random.default_rng(0).normal(size=200)
    for s in 0.05, 0.5, 0.95:
        expected = project(x, s, 1)
        for guess in np.linspace(-5, 5, 41):
            u = x.copy()
            length, _ = _align(u, norm_ratio(200, s), guess)
            np.testing.assert_allclose(u, expected, atol=1e-12)
            assert length == pytest.approx(x @ expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], 1.5), "s must be a number from 0 to 1"),
        (([1, 2], -0.1), "s must be a number from 0 to 1"),
        (([1, 2], float("nan")), "s must be a number from 0 to 1"),
        (([1, 2], None), "s must be a number from 0 to 1"),
        (([0, 0], 0.5), "give a positive norm"),
        (([1, 2], 0.5, -1), "give a positive norm"),
        (([1, np.nan], 0.5), "finite"),
        (([], 0.5), "one or more"),
        (([[1, 2]], 0.5), "must be a vector"),
        (([1], 0.5), "one entry"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        project(*arguments)
