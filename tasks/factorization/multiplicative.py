"""Run a multiplicative update rule: as it was published, or with momentum.

An algorithm gives its rule as a function `update(*factors)`. It returns the fit at those factors,
and the factors after one update. Solvers hold the basis transposed, as Wt.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tasks.factorization.algebra import TINY, row_norms
from tasks.factorization.fit import Fit
from tasks.factorization.stopping import Iterate, Rule
from tasks.methods.parameters import Choice

Factors: TypeAlias = tuple[np.ndarray, ...]
Update: TypeAlias = tuple[Iterate, Factors]

SOLVER = Choice(("momentum", "published"))
# A random start first settles near the fit of rank 1, where the objective barely moves. It takes
# up to 200 updates to leave that plateau, or 30 with momentum, so no fit may stop sooner.
RULES = {
    "momentum": Rule(max_iter=1000, tol=1e-4, min_iter=50),
    "published": Rule(max_iter=5000, tol=1e-5, min_iter=300),
}

_MOST_MOMENTUM = 0.95  # Momentum then takes the place of about 20 plain updates.
_LARGEST_LEAP = 5  # Momentum multiplies no entry by more, so that a tiny one cannot explode.
_MOST_CANDIDATES = 4096  # Choosing the first centres takes memory for the square of this.


def solve(
    update: Callable[..., Update],
    start: Factors,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Repeat `update` from `start`, by the named solver, until its stopping rule is met."""
    _, factors = update(*start)  # A random start is at the wrong scale, so it is not reported.
    iterates = with_momentum if solver == "momentum" else repeated
    return RULES[solver].run(iterates(update, *factors), max_iter, tol)


def repeated(update: Callable[..., Update], *factors: np.ndarray) -> Iterator[Iterate]:
    """Yield the fit at these factors, and then after each update."""
    while True:
        fit, factors = update(*factors)
        yield fit


def with_momentum(update: Callable[..., Update], *factors: np.ndarray) -> Iterator[Iterate]:
    """Do as `repeated` does, but start each update beyond the end of the last one.

    Every entry is first multiplied again by nearly as much as the last time. This is Nesterov's
    momentum, in the logarithms. If the objective then rises, the momentum is dropped.
    """
    ahead, streak, least = factors, 0, np.inf
    while True:
        fit, updated = update(*ahead)
        value = fit.squared_error if fit.objective is None else fit.objective
        if value > least and streak:
            ahead, streak = factors, 0
        else:
            best, least, streak = fit, value, streak + 1
            momentum = min(streak / (streak + 1), _MOST_MOMENTUM)
            ahead = tuple(
                _beyond(old, new, momentum) for old, new in zip(factors, updated, strict=True)
            )
            factors = updated
        yield best


def _beyond(old: np.ndarray, new: np.ndarray, momentum: float) -> np.ndarray:
    """Return new ⊙ (1 + momentum × (new / old − 1)), computed in place for speed."""
    ahead = new / old
    ahead *= momentum
    ahead += 1 - momentum
    np.minimum(ahead, _LARGEST_LEAP, out=ahead)
    ahead *= new
    return np.maximum(ahead, TINY, out=ahead)


def uniform_start(shape: tuple[int, ...], r: int, rng: np.random.Generator) -> Factors:
    """Return Wt and H for a V of this shape, with entries drawn uniformly from 0 to 1."""
    return tuple(rng.random((r, side)).astype(np.float32) + TINY for side in shape)


def unit_sums(Wt: np.ndarray) -> np.ndarray:
    """Return Wt with each row scaled to sum to 1."""
    return Wt / Wt.sum(axis=1, keepdims=True)


def cluster_start(
    V: np.ndarray, r: int, rng: np.random.Generator, rounds: int, spread: float, candidates: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wt and H. Each row of Wt is a cluster of V's rows that vary alike, and sums to 1.

    The clusters come from `rounds` of spherical k-means, begun at the best of some `candidates`.
    Each has `spread` times its weight scattered over all of V's rows, so that it can grow anywhere.
    """
    count = min(candidates or max(4 * r, 400), _MOST_CANDIDATES)
    H = _centres(V[rng.permutation(len(V))[:count]], r)
    for _ in range(rounds):
        Wt = (H / np.maximum(row_norms(H), TINY)) @ V.T
        Wt *= Wt == Wt.max(axis=0, initial=0)  # Each row of V joins its nearest centre.
        Wt /= np.maximum(row_norms(Wt), TINY)
        H = Wt @ V
    H *= Wt.sum(axis=1, keepdims=True)
    noise = rng.random(Wt.shape, np.float32) + 0.5
    return unit_sums(unit_sums(Wt + TINY) + spread / len(V) * noise), H + TINY


def _centres(rows: np.ndarray, r: int) -> np.ndarray:
    """Choose r rows in turn, each the one that explains most of what the others leave."""
    directions = rows / np.maximum(row_norms(rows), TINY)
    explained = np.square(rows @ directions.T)  # How much of row i is explained by row j.
    gains = explained.sum(axis=0)
    best = np.zeros((len(rows), 1), np.float32)
    chosen = []
    for _ in range(r):
        chosen.append(gains.argmax())
        new = explained[:, chosen[-1], None]
        nearer = np.flatnonzero(new > best)
        gains -= (np.clip(explained[nearer], best[nearer], new[nearer]) - best[nearer]).sum(axis=0)
        best[nearer] = new[nearer]
    return rows[chosen]
