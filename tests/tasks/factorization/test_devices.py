"""The solver in PyTorch, against the usual one. The tests of "cuda" itself need a GPU."""

import subprocess
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tasks import Choice, Fit, InputError, algorithm, factorize
from tasks.factorization import coordinate, devices, problem, targets
from tasks.factorization.algorithms.modnmf import SignedSweeps
from tasks.factorization.coordinate import Descent, Restraint
from tasks.factorization.sparseness import norm_ratio, project, sparseness

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from tasks.factorization import torch_backend  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
V = RNG.random((60, 12)) ** 4 @ RNG.random((12, 110)) ** 4 + 0.3 * RNG.random((60, 110))
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = pytest.mark.parametrize("device", ["torch", pytest.param("cuda", marks=NEEDS_GPU)])
SETTINGS = [
    ("nmf", {}),
    ("nmfsc", {"s_w": 0.6}),
    ("nmfsc", {"s_w": 0.3, "s_h": 0.5}),
    ("modnmf", {"s_w": 0.4}),
    ("modnmf", {"s_w": 0.9}),
]


@pytest.fixture(scope="module", autouse=True)
def _one_torch_thread():
    torch.set_num_threads(1)


def assert_feasible(fit, V, parameters):
    assert isinstance(fit.W, np.ndarray)
    assert fit.W.dtype == fit.H.dtype == V.dtype
    assert fit.W.min() >= 0
    assert fit.W.any(axis=0).all()
    error = np.linalg.norm(V - fit.W @ fit.H) / np.linalg.norm(V)
    assert fit.errors[-1] == pytest.approx(error, abs=1e-4)
    for key, factor in ("s_w", fit.W), ("s_h", fit.H.T):
        if key in parameters:
            np.testing.assert_allclose(sparseness(factor), parameters[key], atol=1e-5)


@DEVICES
@pytest.mark.parametrize(("name", "parameters"), SETTINGS, ids=str)
def test_a_fit_is_as_good_as_the_usual_one(name, parameters, device):
    fit = factorize(V, name, 8, device=device, **parameters)
    assert_feasible(fit, V, parameters)
    assert fit.converged
    usual = factorize(V, name, 8, **parameters)
    assert fit.errors[-1] == pytest.approx(usual.errors[-1], rel=0.01)


@DEVICES
def test_nmf_takes_the_usual_steps(device):
    arguments = {"columns": np.arange(5, 100), "max_iter": 12}
    fit, usual = (factorize(V, "nmf", 37, device=d, **arguments) for d in (device, "cpu"))
    np.testing.assert_allclose(fit.errors, usual.errors, atol=1e-4)
    np.testing.assert_allclose(fit.H, usual.H, atol=1e-3)


@DEVICES
def test_a_large_fit_uses_the_same_approximations(device, monkeypatch):
    monkeypatch.setattr(targets, "_SMALLEST", 0)
    monkeypatch.setattr(targets, "_SAVING", 0)
    monkeypatch.setattr(targets, "_SPARE_RANK", 0)
    monkeypatch.setattr(problem, "tangent", tangent := Mock(wraps=problem.tangent))
    fit = factorize(V, "nmf", 4, device=device)
    assert tangent.called
    assert fit.errors[-1] == pytest.approx(factorize(V, "nmf", 4).errors[-1], abs=1e-4)


@DEVICES
@pytest.mark.parametrize(
    ("matrix", "r"),
    [(np.ones((12, 9)), 3), (np.pad([[2.0]], ((3, 4), (2, 3))), 3), (V[:7, :5], 33), (V, 1)],
    ids=["all ones", "one entry set", "r above both sizes", "r = 1"],
)
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("nmf", {}), ("nmfsc", {"s_w": 1, "s_h": 0}), ("modnmf", {"s_w": 0.6})],
    ids=str,
)
def test_awkward_input_gives_a_feasible_fit(matrix, r, name, parameters, device):
    fit = factorize(matrix, name, r, device=device, max_iter=15, **parameters)
    assert_feasible(fit, matrix, parameters)


@pytest.mark.parametrize("s", [0, 1e-9, 0.01, 0.3, 0.75, 0.99, 1])
@pytest.mark.parametrize("d", [2, 9, 200])
def test_sorting_finds_the_same_projection_as_searching(d, s):
    noise = np.random.default_rng(d).standard_normal((8, d)).astype(np.float32)
    spike = np.eye(1, d, d - 1, np.float32)
    rows = np.vstack([noise, noise.round(), 1e4 + noise, -abs(noise), 0 * spike + 1, spike])
    shortest = torch.full((len(rows), 1), 1e-3)
    found, _ = torch_backend._project_sparse(torch.tensor(rows), shortest, norm_ratio(d, s))
    found = found.numpy() / np.linalg.norm(found.numpy(), axis=1, keepdims=True)
    np.testing.assert_allclose(found, [project(row, s, 1) for row in rows], atol=2e-5)


@pytest.mark.parametrize("s", [None, 0.2, 0.8])
def test_repeated_rounds_converge_to_the_usual_rows(s, monkeypatch):
    monkeypatch.setattr(torch_backend, "_ROUNDS", 32)
    rng = np.random.default_rng(1)
    W, H = rng.random((60, 37)) ** 4, rng.random((37, 110)) / 40
    X, B, G = (matrix.astype(np.float32) for matrix in (H, W.T @ V, W.T @ W))
    tensors = [torch.tensor(matrix) for matrix in (X, B, G)]
    change = Descent(37, 110, s).sweep(*tensors, Restraint(2.0, 1e-6))
    expected = Descent(37, 110, s).sweep(X, B, G, Restraint(2.0, 1e-6))
    np.testing.assert_allclose(tensors[0].numpy(), X, atol=1e-5)
    assert float(change) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("signed", [False, True])
def test_a_sweep_never_reads_a_value_from_the_device(signed):
    """Tensors on the device "meta" have no values, so reading one raises an error."""
    Wt, H, Qt, B = (torch.empty(s, device="meta") for s in [(3, 9), (3, 7), (4, 9), (4, 7)])
    target = targets.LowRank(Qt, B, total=1.0)
    sweeps = SignedSweeps(Wt, target, 0.5) if signed else coordinate.alternating(Wt, H, 0.5, None)
    error = sweeps.sweep(target, Restraint(1.0, 0.1))
    with pytest.raises(RuntimeError, match="meta"):
        float(error)


class RecordedGraph(TorchDispatchMode):
    """Acts like a CUDA graph: a replay repeats the recorded operations on the same memory."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        results = result if isinstance(result, tuple) else (result,)
        assert all(torch.is_tensor(value) for value in results), "a graph cannot read values"
        self.calls.append((operation, arguments, keywords or {}, results))
        return result

    def replay(self):
        for operation, arguments, keywords, results in self.calls:
            new = operation(*arguments, **keywords)
            for old, value in zip(results, new if isinstance(new, tuple) else (new,), strict=True):
                if old.data_ptr() != value.data_ptr():
                    old.copy_(value)


def test_replaying_recorded_operations_gives_the_same_fit(monkeypatch):
    graphs = []

    @contextmanager
    def capture(graph, stream, capture_error_mode):
        graphs.append(graph)
        with graph:
            yield

    arguments = {"r": 67, "s_w": 0.5, "device": "torch", "max_iter": 4}
    expected = factorize(V, **arguments)
    monkeypatch.setattr(torch_backend, "can_capture", lambda X: True)
    monkeypatch.setattr(torch_backend, "_side_stream", Mock())
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    fit = factorize(V, **arguments)
    assert len(graphs) == 4  # Each factor has blocks of 32 rows, and one of 3.
    np.testing.assert_array_equal(fit.W, expected.W)
    np.testing.assert_array_equal(fit.errors, expected.errors)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algorithm": "pca"}, "pca cannot run on device cuda"),
        ({"loss": "kl"}, "only loss squared"),
        ({"solver": "gradient"}, "only solver coordinate"),
        ({"mask": V > 1}, "cannot leave unknown entries out"),
        ({"device": "cude"}, "did you mean 'cuda'"),
    ],
)
def test_other_methods_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        factorize(V, **{"r": 2, "device": "cuda"} | arguments)


def test_every_algorithm_takes_the_cpu_and_a_plugin_may_have_its_own_device():
    assert factorize(V, "pca", 2, device="cpu").converged

    @algorithm("mine", device=Choice(["tpu", "cuda"]))
    def mine(V, r, rng, device):
        return Fit(V[:, :r], V[:r], converged=device == "cuda")

    assert factorize(V, mine, 2, device="cuda").converged


def test_a_machine_without_pytorch_or_a_gpu_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for build, message in (None, "built for the CPU only"), ("12.8", "PyTorch finds none"):
        monkeypatch.setattr(torch.version, "cuda", build)
        with pytest.raises(InputError, match=message):
            factorize(V, r=2, device="cuda")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="needs PyTorch; install"):
        factorize(V, r=2, device="torch")


def test_too_little_memory_is_reported(monkeypatch):
    gpu = SimpleNamespace(total_memory=8 * 2**30)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: gpu)
    devices.check_machine("cuda", (8064, 43_452), 200)
    with pytest.raises(InputError, match=r"43,452 images .* may use only 2\.0 GiB"):
        devices.check_machine("cuda", (8064, 43_452), 200, share=0.25)

    monkeypatch.setattr(torch_backend, "TorchMatrix", Mock(side_effect=torch.cuda.OutOfMemoryError))
    with pytest.raises(InputError, match="the GPU has less than that free"):
        factorize(V, r=2, device="cuda")


def test_the_usual_solver_does_not_import_pytorch():
    code = "import sys, tasks; tasks.factorize([[1, 2], [3, 4]], r=1); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
