"""Time the factorizations against their peers, on one thread each.

A peer runs once, for `seconds`. Our time is the median of `repeats` whole calls of `factorize`,
checks and start included, each stopped at the first iteration within 1% of the peer's last error.
The peer's time is counted to that same error. Kernels are already loaded, on both sides.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import solver_peers as peers
from benchmarks import timing
from tasks.factorization import coordinate
from tasks.factorization.fit import Fit
from tasks.factorization.fitting import factorize
from tasks.factorization.targets import Matrix
from tests.cases import CASES, Case, matrix

Figures: TypeAlias = dict[str, Any]
MARGIN = 1.01
DATASETS = ("orl", "usps")


def nmfsc(data_dir: Path | None, repeats: int = 5, seconds: float = 20) -> Figures:
    """Race torchnmf's `sparse_fit` on the ten cases."""
    race = partial(_race, "nmfsc", peers.torchnmf, data_dir, repeats, seconds)
    return _summary({str(case): race(case) for case in CASES})


def modnmf(data_dir: Path | None, repeats: int = 5, seconds: float = 20) -> Figures:
    """Race our `gradient` solver on the eight cases that have no s_h."""
    race = partial(_race, "modnmf", peers.gradient_modnmf, data_dir, repeats, seconds)
    return _summary({str(case): race(case) for case in CASES if case.s_h is None})


def nmf(data_dir: Path | None, repeats: int = 5, seconds: float = 20) -> Figures:
    """Race scikit-learn's quicker solver to within 1% of the least error that either ends with."""
    return _summary(
        {
            f"{dataset} r={r}": _race_scikit_learn(matrix(dataset, data_dir), r, repeats, seconds)
            for dataset in DATASETS
            for r in (50, 250)
        }
    )


def sweep(data_dir: Path | None, repeats: int = 5) -> Figures:
    """Time a sweep at r = 250 against the six matrix products that it needs. Lower is better."""
    cases = {dataset: _sweep(matrix(dataset, data_dir), repeats) for dataset in DATASETS}
    return {"cases": cases, "worst_ratio": max(case["ratio"] for case in cases.values())}


def _race(
    algorithm: str,
    peer: Callable[[np.ndarray, Case, float], peers.Trace],
    data_dir: Path | None,
    repeats: int,
    seconds: float,
    case: Case,
) -> Figures:
    """`ratio` is the peer's time to within 1% of its last error, over ours."""
    V = matrix(case.dataset, data_dir)
    fit = partial(factorize, V, algorithm, case.r, s_w=case.s_w, s_h=case.s_h)
    with threadpool_limits(1):
        trace = peer(V, case, seconds)
        target = MARGIN * trace[-1][1]
        ours = _time_to(fit, target, repeats)
        whole = _trace(fit)
    arrival = next(moment for moment, error in trace if error <= target)
    return ours | {
        "ratio": _ratio(arrival, ours),
        "peer_seconds": arrival,
        "peer_error": trace[-1][1],
        "default_error": whole[-1][1],
        "peer_trace": _thinned(trace),
        "trace": _thinned(whole),
    }


def _race_scikit_learn(V: np.ndarray, r: int, repeats: int, seconds: float) -> Figures:
    with threadpool_limits(1):
        errors = {s: np.array([*peers.scikit_learn_errors(V, r, s, seconds)]) for s in ("cd", "mu")}
        least = min(float(trace.min()) for trace in errors.values())
        times = {
            solver: timing.seconds(partial(peers.scikit_learn(V, r, solver), count), repeats)
            for solver, trace in errors.items()
            if (count := _iterations_to(trace, MARGIN * least))
        }
        ours = _time_to(partial(factorize, V, "nmf", r), MARGIN * least, repeats)
    solver = min(times, key=times.__getitem__)
    peer = {"peer_solver": solver, "peer_error": least, "peer_seconds": times[solver]}
    return ours | peer | {"ratio": _ratio(times[solver], ours)}


def _sweep(V: np.ndarray, repeats: int) -> Figures:
    target = Matrix(V)
    start = coordinate.start(target, 250, np.random.default_rng(0), 0.5)
    steps = map(coordinate.alternating(*start, 0.5, None).step, repeat(target))

    def products() -> tuple[np.ndarray, ...]:
        return Wt @ V, (Wt @ Wt.T) @ H, H @ V.T, (H @ H.T) @ Wt

    with threadpool_limits(1):
        W, H, *_ = next(islice(steps, 5, None))
        Wt = W.T
        ours, theirs = (
            timing.seconds(steps.__next__, 5 * repeats),
            timing.seconds(products, 5 * repeats),
        )
    return {"seconds": ours, "product_seconds": theirs, "ratio": ours / theirs}


def _time_to(fit: Callable[..., Fit], target: float, repeats: int) -> Figures:
    """Return the iterations and seconds that `fit` needs to reach `target`; None if it can't."""
    for limit in 50, 200, 2000:
        if count := _iterations_to(np.asarray(fit(max_iter=limit, tol=0).errors), target):
            seconds = timing.seconds(partial(fit, max_iter=count, tol=0), repeats)
            return {"iterations": count, "seconds": seconds}
    return {"iterations": None, "seconds": None}


def _iterations_to(errors: np.ndarray, target: float) -> int | None:
    return int(np.argmax(errors <= target)) + 1 if errors.min() <= target else None


def _trace(fit: Callable[..., Fit]) -> peers.Trace:
    """Time whole calls that stop ever later, the last at the default fit's own end."""
    trace: peers.Trace = []
    for count in np.unique(np.geomspace(1, len(fit().errors), 12).round()):
        start = time.perf_counter()
        error = float(fit(max_iter=count).errors[-1])
        trace.append((time.perf_counter() - start, error))
    return trace


def _thinned(trace: peers.Trace) -> peers.Trace:
    return [trace[int(i) - 1] for i in np.unique(np.geomspace(1, len(trace), 60).round())]


def _ratio(peer_seconds: float, ours: Figures) -> float:
    return peer_seconds / ours["seconds"] if ours["seconds"] else 0.0


def _summary(cases: dict[str, Figures]) -> Figures:
    """Add the ratios' geometric mean and the least. A target never reached counts as 0."""
    ratios = [case["ratio"] for case in cases.values()]
    mean = float(np.prod(ratios) ** (1 / len(ratios)))
    return {"cases": cases, "mean_ratio": mean, "worst_ratio": min(ratios)}


PARTS = {
    "nmfsc": nmfsc,
    "modnmf": modnmf,
    "nmf": nmf,
    "sweep": sweep,
}
