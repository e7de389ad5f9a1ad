"""What every algorithm in the catalogue promises, with every solver, on easy and awkward input."""

import numpy as np
import pytest

from tasks import factorize
from tasks.factorization.sparseness import sparseness
from tasks.methods.catalogue import algorithms

CONSTRAINTS = {
    "nmfsc": [{}, {"s_w": 0.6}, {"s_h": 0.4}, {"s_w": 0.3, "s_h": 0.7}],
    "modnmf": [{}, {"s_w": 0.6}],
}
SETTINGS = [
    (name, constraint | ({"solver": solver} if solver else {}))
    for name, method in algorithms().items()
    for constraint in CONSTRAINTS.get(name, [{}])
    for solver in getattr(method.parameters.get("solver"), "options", [None])
    if solver != "published" or name not in ("nmf", "nmfsc", "modnmf")  # There it is "gradient".
]
SIGNED = {"modnmf": "H", "seminmf": "W", "pca": "WH", "rpca": "WH"}
UNIT_CODES = {"nmfsc", "modnmf", "nmf", "nsnmf", "seminmf"}

pytestmark = [
    pytest.mark.parametrize(("name", "parameters"), SETTINGS, ids=str),
    pytest.mark.filterwarnings("error"),
]

RNG = np.random.default_rng(0)
V = RNG.random((30, 5)) ** 3 @ RNG.random((5, 20)) ** 3 + 0.02 * RNG.random((30, 20))
AWKWARD = {
    "ordinary": (V, 4),
    "wide": (RNG.random((8, 70)), 3),
    "all ones": (np.ones((12, 9)), 3),
    "zero row": (V * (np.arange(30) != 3)[:, None], 4),
    "zero column": (V * (np.arange(20) != 3), 4),
    "one entry set": (np.pad([[2.0]], ((3, 4), (2, 3))), 3),
    "one row": (V[:1], 2),
    "one column": (V[:, :1], 2),
    "r = 1": (V, 1),
    "r above both sizes": (V[:7, :5], 40),
}


def fit(V, name, parameters, r=4, seed=0):
    limit = {"max_iter": 60} if "max_iter" in algorithms()[name].parameters else {}
    return factorize(V, name, r, seed=seed, **limit, **parameters)


def dense(W):
    return W.toarray() if hasattr(W, "toarray") else W


def assert_same(first, second):
    np.testing.assert_array_equal(dense(first.W), dense(second.W))
    np.testing.assert_array_equal(first.H, second.H)
    np.testing.assert_array_equal(first.errors, second.errors)


@pytest.mark.parametrize("case", AWKWARD)
def test_the_fit_is_feasible_and_its_error_is_true(name, parameters, case):
    V, r = AWKWARD[case]
    if any(key in parameters and d == 1 for key, d in zip(("s_w", "s_h"), V.shape, strict=True)):
        with pytest.raises(ValueError, match="one entry cannot have sparseness"):
            fit(V, name, parameters, r)
        return
    result = fit(V, name, parameters, r)
    W, H = dense(result.W), result.H

    assert W.shape == (len(V), r if algorithms()[name].ranked else len(V))
    error = np.linalg.norm(V - W @ H) / np.linalg.norm(V)
    assert result.errors[-1] == pytest.approx(error, abs=1e-4)
    assert np.isfinite(result.errors).all()
    assert error < 1 or (name == "rpca" and error == 1)  # To rpca, a lone entry is an outlier.
    assert "W" in SIGNED.get(name, "") or W.min() >= 0
    assert "H" in SIGNED.get(name, "") or H.min() >= 0
    if "s_w" in parameters:
        np.testing.assert_allclose(sparseness(W), parameters["s_w"], atol=1e-4)
    if "s_h" in parameters:
        np.testing.assert_allclose(sparseness(H, axis=1), parameters["s_h"], atol=1e-4)
    if name in UNIT_CODES:
        assert W.any(axis=0).all()
        np.testing.assert_allclose(np.linalg.norm(H, axis=1), 1, rtol=1e-5)


def test_the_trace_holds_the_error_of_each_iteration(name, parameters):
    result = fit(V, name, parameters)
    best = np.linalg.norm(np.linalg.svd(V)[1][result.H.shape[0] :]) / np.linalg.norm(V)
    assert result.errors.min() >= best - 1e-4
    if len(result.errors) > 1:
        early = factorize(V, name, 4, max_iter=10, **parameters)
        assert not early.converged
        np.testing.assert_array_equal(early.errors[:-1], result.errors[:9])
        if name == "modnmf":  # Its last step, to H = W⁺V, lowers the error once more.
            assert early.errors[-1] <= result.errors[9] + 1e-4
        else:
            assert early.errors[-1] == pytest.approx(result.errors[9], abs=1e-4)


def test_the_seed_alone_decides_the_bits(name, parameters):
    first = fit(V, name, parameters)
    other = fit(V, name, parameters, seed=1)
    assert_same(first, fit(V, name, parameters))
    assert np.array_equal(first.H, other.H) == (name in {"pca", "pixels", "rpca"})


def test_type_and_layout_do_not_matter_and_the_input_is_kept(name, parameters):
    counts = np.rint(100 * V)
    expected = fit(counts, name, parameters)
    frozen = counts.copy()
    frozen.flags.writeable = False
    strided = np.repeat(counts, 2, axis=1)[:, ::2]
    for same in (
        counts.astype(np.uint8),
        frozen,
        strided,
        np.asfortranarray(counts),
        counts.tolist(),
    ):
        assert_same(fit(same, name, parameters), expected)
    np.testing.assert_array_equal(counts, np.rint(100 * V))


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e-9, np.float32), (1e20, np.float32), (1e-200, float), (1e200, float)]
)
def test_the_fit_is_in_the_scale_of_v(name, parameters, scale, dtype):
    result = fit((scale * V).astype(dtype), name, parameters)
    assert result.W.dtype == result.H.dtype == dtype
    error = np.linalg.norm(V - (result.W @ result.H).astype(float) / scale) / np.linalg.norm(V)
    assert result.errors[-1] == pytest.approx(error, abs=1e-4)
    if (name, parameters.get("solver")) == ("gnmf", "published"):
        return  # Cai's start is uniform from 0 to 1, whatever the scale of V.
    power_of_two = 2.0 ** np.round(np.log2(scale))
    same = fit((power_of_two * V).astype(dtype), name, parameters)
    np.testing.assert_array_equal(same.errors, fit(V, name, parameters).errors)
