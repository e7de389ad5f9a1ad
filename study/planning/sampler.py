"""Optuna, behind ask and tell."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler

from study.planning.plan import Cell

RANDOM_POINTS = 4
"""For each range. TPE has nothing to go by until they have been scored."""
_REPEATS = 8  # Once TPE has proposed so many known points in a row, a random one is taken.


class Sampler:
    """A seeded search of one cell. The same asks and tells give the same points, and none twice.

    It lives in memory only: a search is resumed by telling it the finished trials again.
    """

    def __init__(self, cell: Cell, batch: int, *, steered: bool = True) -> None:
        self._cell, self._batch = cell, batch
        self._random_points = RANDOM_POINTS * len(cell.ranges)
        seed = cell.axes["seed"]
        self._random = RandomSampler(seed)
        self._tpe = TPESampler(seed=seed, n_startup_trials=0) if steered else self._random
        with _quiet():
            self._study = optuna.create_study(direction="maximize")
        self._asked: list[optuna.Trial] = []
        self._seen: set[tuple] = set()
        self._space: dict[str, BaseDistribution] = {
            name: IntDistribution(int(span.low), int(span.high), span.log)
            if name in cell.whole
            else FloatDistribution(span.low, span.high, span.log)
            for name, span in cell.ranges.items()
        }

    def ask(self) -> list[dict[str, Any]]:
        """Return the next batch of points, or none when the search is over."""
        tried = len(self._seen)
        end = self._random_points if tried < self._random_points else math.inf
        count = int(min(self._batch, end - tried, self._cell.points - tried))
        with _quiet():
            self._asked = [self._new_point() for _ in range(count)]
        return [trial.params for trial in self._asked]

    def tell(self, scores: Sequence[float | None]) -> None:
        """Take the last batch's scores, in the order asked.

        None is a failed trial. It counts as the worst of all, since TPE would take a region with
        only failures for one that is unexplored.
        """
        with _quiet():
            for trial, score in zip(self._asked, scores, strict=True):
                self._study.tell(trial, -math.inf if score is None else score)

    def _new_point(self) -> optuna.Trial:
        repeats = 0
        while True:
            steer = len(self._seen) >= self._random_points and repeats < _REPEATS
            self._study.sampler = self._tpe if steer else self._random
            trial = self._study.ask(self._space)
            if (point := tuple(trial.params.values())) not in self._seen:
                self._seen.add(point)
                return trial
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            repeats += 1


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
