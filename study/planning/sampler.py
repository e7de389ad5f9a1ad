"""Optuna, behind ask and tell."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.samplers import RandomSampler, TPESampler

from study.config.schema import Choose
from study.planning.plan import Cell, Point

RANDOM_POINTS = 4
"""How many points are drawn at random for each searched axis, before TPE begins to steer."""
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
        with quiet():
            self._study = optuna.create_study(direction="maximize")
        self._asked: list[optuna.Trial] = []
        self._seen: set[tuple] = set()

    def ask(self) -> list[Point]:
        """Return the next batch of points, or none when the search is over."""
        tried = len(self._seen)
        end = self._random_points if tried < self._random_points else math.inf
        count = int(min(self._batch, end - tried, self._cell.points - tried))
        with quiet():
            asked = [self._new_point() for _ in range(count)]
        self._asked = [trial for trial, _ in asked]
        return [point for _, point in asked]

    def tell(self, scores: Sequence[float | None]) -> None:
        """Take the last batch's scores, in the order asked.

        None is a failed trial. It counts as the worst of all, since TPE would take a region with
        only failures for one that is unexplored.
        """
        with quiet():
            for trial, score in zip(self._asked, scores, strict=True):
                self._study.tell(trial, -math.inf if score is None else score)

    def _new_point(self) -> tuple[optuna.Trial, Point]:
        repeats = 0
        while True:
            steer = len(self._seen) >= self._random_points and repeats < _REPEATS
            self._study.sampler = self._tpe if steer else self._random
            trial = self._study.ask()
            # The methods come first, since they decide which parameters there are to search.
            methods = {kind: self._suggest(trial, kind) for kind in self._cell.steps}
            rest = self._cell.with_methods(methods)
            point = {**rest.axes, **{axis: self._suggest(trial, axis) for axis in rest.ranges}}
            if (key := tuple(trial.params.items())) not in self._seen:
                self._seen.add(key)
                return trial, point
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            repeats += 1

    def _suggest(self, trial: optuna.Trial, axis: str) -> Any:
        span = self._cell.axes[axis]
        if isinstance(span, Choose):
            return trial.suggest_categorical(axis, span.choose)
        if axis in self._cell.whole:
            return trial.suggest_int(axis, int(span.low), int(span.high), log=span.log)
        return trial.suggest_float(axis, span.low, span.high, log=span.log)


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Optuna from logging, and leave the user's own setting as it was."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
