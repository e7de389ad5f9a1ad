"""How much sooner `kl`, `lnmf`, `nsnmf` and `pnmf` reach the objective of plain updates."""

import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import kl_div
from sklearn.decomposition import NMF
from threadpoolctl import threadpool_limits

from benchmarks.timing import seconds
from tasks import Fit, factorize
from tests.cases import matrix

PROBLEMS = ("orl", 100), ("orl", 25), ("usps", 100), ("usps", 25)


def divergence(V: np.ndarray, W: np.ndarray, H: np.ndarray) -> float:
    """Return D(V‖WH) / ΣV, at the best scale of WH."""
    fitted, mass = np.maximum(W.astype(float) @ H, 1e-30), V.sum(dtype=float)
    return float(kl_div(V, fitted * mass / fitted.sum()).sum() / mass)


def kl(data_dir: Path | None, repeats: int, problems: Any = PROBLEMS) -> dict[str, Any]:
    """Race scikit-learn's `mu` solver, with its defaults, on the same float32 matrix."""
    figures = {}
    for dataset, r in problems:
        V = matrix(dataset, data_dir)
        peer = NMF(r, solver="mu", beta_loss="kullback-leibler", random_state=0)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            started = time.perf_counter()
            H = peer.fit_transform(V.T).T
            theirs = time.perf_counter() - started
        target = divergence(V, peer.components_.T, H)
        setting = {"algorithm": "nmf", "r": r, "loss": "kl"}
        figures[f"{dataset} r={r}"] = _race(V, setting, target, theirs, repeats)
    return figures


def baselines(data_dir: Path | None, repeats: int, problems: Any = PROBLEMS) -> dict[str, Any]:
    """Race the default solvers against 1,000 updates of `solver: published`, in float32 too."""
    figures = {}
    for (dataset, r), name in product(problems, ("lnmf", "nsnmf", "pnmf")):
        V, setting = matrix(dataset, data_dir), {"algorithm": name, "r": r}
        with threadpool_limits(1):
            started = time.perf_counter()
            fit = factorize(V, name, r, solver="published", max_iter=1000, tol=0)
            theirs = time.perf_counter() - started
        figures[f"{name} {dataset} r={r}"] = _race(V, setting, _curve(fit)[-1], theirs, repeats)
    return figures


def _curve(fit: Fit) -> np.ndarray:
    return np.asarray(fit.objective if len(fit.objective) else fit.errors)


def _race(
    V: np.ndarray, setting: dict[str, Any], target: float, theirs: float, repeats: int
) -> dict[str, Any]:
    """`ratio` is their time over ours to `target`, or 0 where our default fit stops above it."""
    with threadpool_limits(1):
        curve = _curve(factorize(V, **setting))
        needed = int(np.argmax(curve <= target)) + 1 if curve.min() <= target else None
        ours = seconds(lambda: factorize(V, **setting, max_iter=needed), repeats)
        whole = seconds(lambda: factorize(V, **setting), 1)
    return {
        "iterations": needed,
        "ratio": theirs / ours if needed else 0.0,
        "ratio_of_whole_fits": theirs / whole,
        "objective_ratio": curve[-1] / target,
    }


PARTS = {"kl": kl, "baseline-solvers": baselines}
