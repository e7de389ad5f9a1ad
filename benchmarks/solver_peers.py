"""Run the solvers that ours is compared with, for a budget of time, and trace their errors."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeAlias
from unittest.mock import MagicMock, patch

import numpy as np

from tasks.factorization import gradient
from tasks.factorization.targets import Matrix
from tests.cases import Case

Trace: TypeAlias = list[tuple[float, float]]
"""Seconds since the start, and the relative error by then."""


class _OutOfTimeError(Exception):
    pass


def torchnmf(V: np.ndarray, case: Case, seconds: float) -> Trace:
    """Trace one call of `sparse_fit` through its progress bar, which hears every tenth error."""
    import torch
    from torchnmf import nmf

    torch.set_num_threads(1)
    target, norm = torch.tensor(V.T), float(np.linalg.norm(V))
    levels = {"sW": case.s_w, "sH": case.s_h}
    nmf.NMF(target.shape, 2).sparse_fit(target, max_iter=3, **levels)  # Compiles its projection.
    trace: Trace = []

    def record(loss: float) -> None:
        trace.append((time.perf_counter() - start, loss / norm))
        if trace[-1][0] >= seconds:
            raise _OutOfTimeError

    bar = MagicMock()
    bar().__enter__().set_postfix = record
    torch.manual_seed(0)
    with patch.object(nmf, "tqdm", bar), suppress(_OutOfTimeError):
        start = time.perf_counter()
        nmf.NMF(target.shape, case.r).sparse_fit(target, max_iter=10**9, **levels)
    return trace


def gradient_modnmf(V: np.ndarray, case: Case, seconds: float) -> Trace:
    """Trace our own implementation of the published solver."""
    next(gradient.modnmf(V, 2, np.random.default_rng(0), case.s_w))  # Loads the projection.
    steps = gradient.modnmf(V, case.r, np.random.default_rng(0), case.s_w)
    trace: Trace = []
    start = time.perf_counter()
    while not trace or trace[-1][0] < seconds:
        error = next(steps).squared_error ** 0.5
        trace.append((time.perf_counter() - start, error))
    return trace


def scikit_learn(V: np.ndarray, r: int, solver: str) -> Callable[..., tuple[np.ndarray, ...]]:
    """Return a function that runs scikit-learn's NMF, from its default start or a given one.

    It takes a number of iterations, and returns codes and components in scikit-learn's layout.
    """
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    def run(iterations: int, *start: np.ndarray) -> tuple[np.ndarray, ...]:
        init = "custom" if start else None
        model = NMF(r, init=init, solver=solver, max_iter=iterations, tol=0, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit_transform(V.T, None, *start), model.components_

    return run


def scikit_learn_errors(V: np.ndarray, r: int, solver: str, seconds: float) -> Iterator[float]:
    """Yield the error after each iteration, up to scikit-learn's default of 200 or `seconds`."""
    run, deadline = scikit_learn(V, r, solver), time.perf_counter() + seconds
    factors: tuple[np.ndarray, ...] = ()
    for _ in range(200):
        Ht, Wt = factors = run(1, *factors)
        yield Matrix(V).error(Wt.T, Ht.T)
        if time.perf_counter() > deadline:
            return
