"""Time one large fit: on one core, on all cores and on a GPU.

V is Extended Yale B with its mirror images, each shifted in nine ways: 8,064 by 43,452. A fit takes
about a minute on one core, so each is timed once.
"""

import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tasks import Fit, InputError, factorize
from tasks.factorization import devices, problem
from tasks.factorization.sparseness import sparseness
from tasks.system import cores, use_threads
from tests.yale import yale

RANK = 200
SHIFT = 3  # Pixels. What a shift uncovers is black.
SPARSE = {"nmfsc": {"s_w": 0.5}, "modnmf": {"s_w": 0.5}}
_MOST_SWEEPS = 5000  # Of plain HALS.


def shifted_yale(data_dir: Path | None, people: int = 38) -> tuple[np.ndarray, np.ndarray]:
    """Return the images of the first so many people, 96 by 84, and their labels."""
    dataset = yale(data_dir)
    kept = np.isin(dataset.labels, np.unique(dataset.labels)[:people])
    images = dataset.images[kept, ..., 0]
    height, width = images.shape[1:]
    framed = np.pad(images, ((0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT)))
    copies = [
        side[:, top : top + height, left : left + width]
        for side in (framed, framed[..., ::-1])
        for top, left in product((0, SHIFT, 2 * SHIFT), repeat=2)
    ]
    return np.concatenate(copies), np.tile(dataset.labels[kept], len(copies))


def matrix(data_dir: Path | None) -> np.ndarray:
    images, _ = shifted_yale(data_dir)
    return images.reshape(len(images), -1).T


def threads(V: np.ndarray, r: int = RANK) -> dict[str, Any]:
    """Time `nmf` on one core and on all cores, and check that both give the same bits."""
    with use_threads(1):
        one, alone = _timed(V, "nmf", r)
    with use_threads(cores()):
        every, shared = _timed(V, "nmf", r)
    same = np.array_equal(alone.W, shared.W) and np.array_equal(alone.H, shared.H)
    return {
        "error": float(alone.errors[-1]),
        "one_core_seconds": one,
        "seconds": every,
        "ratio": one / every,
        "same_bits": same,
    }


def one_core(V: np.ndarray, r: int = RANK) -> dict[str, Any]:
    """Time default fits against fits that refine their sketch by sweeps on V itself."""
    cases = {}
    for name, parameters in {"nmf": {}, "nmfsc": SPARSE["nmfsc"]}.items():
        with use_threads(1):
            seconds, fit = _timed(V, name, r, **parameters)
            with patch.object(problem, "tangent", lambda V, Wt, H: V):
                plain_seconds, plain = _timed(V, name, r, **parameters)
        cases[name] = {
            "error": float(fit.errors[-1]),
            "plain_error": float(plain.errors[-1]),
            "seconds": seconds,
            "ratio": plain_seconds / seconds,
        }
    return cases


def gpu(V: np.ndarray, r: int = RANK, device: str = "cuda") -> dict[str, Any]:
    """Time `nmf` against plain HALS on the same GPU, and the sparse algorithms against `nmf`.

    Every time includes copying V to the GPU, and the factors back. None includes starting CUDA.
    """
    try:
        devices.check_machine(device, V.shape, r)
    except InputError as error:
        return {"not_measured": str(error)}
    hals = partial(plain_hals, device="cuda" if device == "cuda" else "cpu")
    hals(V[:, :100], 4, target=1)

    seconds, fit = _timed(V, "nmf", r, device=device)
    started = time.perf_counter()
    peer_error = hals(V, r, target=fit.errors[-1])
    peer_seconds = time.perf_counter() - started
    cases: dict[str, Any] = {}
    cases["nmf"] = {
        "error": float(fit.errors[-1]),
        "seconds": seconds,
        "peer_error": peer_error,
        "peer_seconds": peer_seconds,
        "ratio": peer_seconds / seconds,
    }
    for name, parameters in SPARSE.items():
        sparse_seconds, fit = _timed(V, name, r, device=device, **parameters)
        cases[name] = {
            "times_nmf": sparse_seconds / seconds,
            "sparseness_error": float(np.abs(sparseness(fit.W) - parameters["s_w"]).max()),
        }
    return cases


def plain_hals(V: np.ndarray, r: int, target: float, device: str) -> float:
    """Run textbook HALS in PyTorch until its relative error reaches `target`, and return that."""
    import torch

    data = torch.tensor(V, device=device)
    torch.manual_seed(0)
    Wt, H = (torch.rand(r, side, device=device) for side in V.shape)
    H *= data.mean() / (Wt.mean(dim=1) @ H.mean(dim=1))
    total = torch.linalg.vector_norm(data, dim=0).square().sum()
    for _ in range(_MOST_SWEEPS):
        for X, other, images in (H, Wt, data), (Wt, H, data.T):
            B, G = other @ images, other @ other.T
            for k in range(r):
                X[k] = (X[k] + (B[k] - G[k] @ X) / G[k, k]).clamp(min=1e-12)
        error = float(1 + ((G * (Wt @ Wt.T)).sum() - 2 * (Wt * B).sum()) / total) ** 0.5
        if error <= target:
            break
    for factor in Wt, H:
        factor.cpu()
    return error


def _timed(V: np.ndarray, algorithm: str, r: int, **parameters: Any) -> tuple[float, Fit]:
    """Return the seconds of a whole call of `factorize`, after a tiny one has loaded its code."""
    factorize(V[:, :100], algorithm, 4, max_iter=2, **parameters)
    started = time.perf_counter()
    fit = factorize(V, algorithm, r, **parameters)
    return time.perf_counter() - started, fit


PARTS = {
    "large-fit-threads": lambda data, repeats: threads(matrix(data)),
    "large-fit-one-core": lambda data, repeats: one_core(matrix(data)),
    "large-fit-gpu": lambda data, repeats: gpu(matrix(data)),
}
