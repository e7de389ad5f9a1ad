"""Time the losses on ORL at r = 40, on one thread."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import recovery, timing
from benchmarks.solver_races import MARGIN
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.sources import Source, load
from tasks.factorization.fitting import factorize
from tests.loss_references import FORMULAS, reference

_CHUNK = 50  # The peer's iterations between two looks at its error.


def rivals(data_dir: Path | None, repeats: int = 3) -> dict[str, Any]:
    """Race each reweighted loss to its reference's last objective, on all of ORL at 32 by 32.

    A fifth of the pixels are salt and pepper. `ratio` is the reference's time over that of a whole
    call of `factorize` that ends at or below its objective.
    """
    images = load(Source("orl", size=(32, 32)), data_dir).images
    noisy = occlude(images, Occlusion.parse({"pixels": 0.2, "fill": "salt_pepper"}), 0).images
    V, cases = np.ascontiguousarray(recovery.columns(noisy), float), {}
    with threadpool_limits(1):
        for name, formula in FORMULAS.items():
            start = time.perf_counter()
            fitted = reference(V, recovery.RANK, name)
            peer, target = time.perf_counter() - start, formula(V - fitted)[1]
            fit = partial(factorize, V, "nmf", recovery.RANK, loss=name)
            rounds = 1 + np.flatnonzero(np.less_equal(fit().objective, target))[0]
            ours = timing.seconds(partial(fit, max_iter=rounds), repeats)
            cases[name] = {"peer_seconds": peer, "rounds": int(rounds), "ratio": peer / ours}
    return {"cases": cases, "worst_ratio": min(case["ratio"] for case in cases.values())}


def masked(data_dir: Path | None, repeats: int = 3, seconds: float = 20) -> dict[str, Any]:
    """Race wNMF on the error over the pixels that two rectangles leave.

    `ratio` is its time to within 1% of its last error, over that of a whole call of `factorize`.
    Neither is told the images' shape. Its `fit` always works in float64, so the second case hands
    its inner loop float32 factors, as no user's call would.
    """
    V, hidden = map(
        recovery.columns, recovery.damaged(_images(data_dir), "two black rectangles", [0])
    )
    fit = partial(factorize, V, "nmf", recovery.RANK, mask=hidden, tol=0)
    cases = {}
    with threadpool_limits(1):
        for case, dtype in ("as shipped", "float64"), ("forced to float32", "float32"):
            trace = _wnmf(V.astype(dtype, order="C"), (~hidden).astype(dtype, order="C"), seconds)
            target = MARGIN * trace[-1][1]
            arrival = next(moment for moment, error in trace if error <= target)
            sweeps = next(k for k in range(8, 500, 2) if fit(max_iter=k).errors[-1] <= target)
            ours = timing.seconds(partial(fit, max_iter=sweeps), repeats)
            cases[case] = {
                "peer_error": trace[-1][1],
                "peer_seconds": arrival,
                "sweeps": sweeps,
                "seconds": ours,
                "ratio": arrival / ours,
            }
    return cases


def robust(data_dir: Path | None, repeats: int = 3) -> dict[str, Any]:
    """Time a robust fit over a squared one of the same images, each run until it converges."""
    clean, cases = _images(data_dir), {}
    with threadpool_limits(1):
        for kind in "undamaged", *recovery.DAMAGE:
            fit = partial(recovery.fit, recovery.damaged(clean, kind, [0])[0], 0)
            squared, ours = (
                timing.seconds(partial(fit, loss), repeats) for loss in ("squared", "robust")
            )
            cases[kind] = {"squared_seconds": squared, "seconds": ours, "ratio": ours / squared}
    return {"cases": cases, "worst_ratio": max(case["ratio"] for case in cases.values())}


def _images(data_dir: Path | None) -> np.ndarray:
    dataset = load(Source("orl"), data_dir)
    return dataset.images[dataset.split(0).train, ..., 0]


def _wnmf(V: np.ndarray, weights: np.ndarray, seconds: float) -> list[tuple[float, float]]:
    """Return the peer's time and weighted relative error after each chunk of iterations."""
    from wNMF import wNMF

    peer = wNMF(recovery.RANK, max_iter=_CHUNK, verbose=0)
    start = time.perf_counter()
    peer.fit(V.copy(), weights.copy())
    spent, trace = time.perf_counter() - start, []
    W, H = peer.U.astype(V.dtype), peer.V.astype(V.dtype)
    while True:
        error = np.linalg.norm(weights * (V - W @ H)) / np.linalg.norm(weights * V)
        trace.append((spent, float(error)))
        if spent >= seconds:
            return trace
        start = time.perf_counter()
        W, H, *_ = peer.weighted_euclidean(V, W, H, weights)
        spent += time.perf_counter() - start


PARTS = {
    "rival-losses": rivals,
    "masked": masked,
    "robust-loss": robust,
}
