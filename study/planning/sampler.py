"""Optuna, behind ask and tell."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from study.planning.plan import Cell

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Sampler:
    """A seeded search of one cell. The same asks and tells give the same points.

    It lives in memory only: a search is resumed by telling it the finished trials again.
    """

    def __init__(self, cell: Cell) -> None:
        sampler = optuna.samplers.TPESampler(seed=cell.axes["seed"])
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._asked: list[optuna.Trial] = []
        self._space: dict[str, BaseDistribution] = {
            name: IntDistribution(int(span.low), int(span.high), span.log)
            if name in cell.whole
            else FloatDistribution(span.low, span.high, span.log)
            for name, span in cell.ranges.items()
        }

    def ask(self, count: int) -> list[dict[str, Any]]:
        """Return a batch of points."""
        self._asked = [self._study.ask(self._space) for _ in range(count)]
        return [trial.params for trial in self._asked]

    def tell(self, scores: Sequence[float | None]) -> None:
        """Take the last batch's scores, in the order asked. None is a failed trial."""
        for trial, score in zip(self._asked, scores, strict=True):
            state = optuna.trial.TrialState.FAIL if score is None else None
            self._study.tell(trial, score, state)
