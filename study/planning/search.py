"""One cell's search, as batches of trials."""

from collections.abc import Mapping
from dataclasses import replace

from study.planning.design import Design
from study.planning.plan import Cell, Point
from tasks import names
from tasks.trial.identity import digest
from tasks.trial.steps import Trial

Metrics = Mapping[str, float]  # Empty for a failed trial.


def search_id(cell: Cell, design: Design) -> str:
    """Return the identity of a search, which covers every method that it may choose."""
    return digest([design.cell_id(variant) for variant in cell.variants])


class Search:
    """A search under way. It goes on only when the whole of a batch has ended.

    So its points depend neither on the number of workers nor on the order in which they finish.

    Attributes
    ----------
    trials
        The identities of the trials that it has asked for.
    batch
        The metrics of each trial in the latest batch, or None for one that has not ended.
    cost, step_count
        The `Trial.cost` and `Trial.step_count` that one of its trials is expected to have.
    """

    def __init__(self, cell: Cell, design: Design) -> None:
        from study.planning.sampler import Sampler  # A study without ranges never imports Optuna.

        self.cell, self.id = cell, search_id(cell, design)
        self.trials: list[str] = []
        self.batch: dict[str, Metrics | None] = {}
        self.ended = False
        typical = design.trial(cell.variants[0].axes, names.SEARCH)
        self.cost, self.step_count = typical.cost, typical.step_count
        self._design, self._sampler = design, Sampler(cell, design.config.settings.search.batch)
        self._objective = design.config.objective.metric
        self._points: list[Point] = []
        self._results: list[Metrics] = []

    @property
    def left(self) -> int:
        """How many trials it has still to ask for."""
        return 0 if self.ended else self.cell.points + 1 - len(self.trials)

    def advance(self) -> list[Trial]:
        """Return the batch after the one that has ended. The last is the best point's refit."""
        trials = self._next() if self.left else []
        self.trials += [trial.id for trial in trials]
        self.batch = dict.fromkeys(trial.id for trial in trials)
        self.ended = not trials
        return trials

    def _next(self) -> list[Trial]:
        results = [metrics or {} for metrics in self.batch.values()]
        self._results += results
        self._sampler.tell([self._merit(metrics) if metrics else None for metrics in results])
        first = len(self._points)
        self._points += self._sampler.ask()
        if len(self._points) > first:
            return [self._trial(names.SEARCH, number) for number in range(first, len(self._points))]
        finished = [number for number, metrics in enumerate(self._results) if metrics]
        if not finished:
            return []
        best = max(finished, key=lambda number: self._merit(self._results[number]))
        rates = {name: v for name, v in self._results[best].items() if names.is_validation(name)}
        return [replace(self._trial(names.BEST, best), inherits=rates)]

    def _merit(self, metrics: Metrics) -> float:
        return names.merit(self._objective.measure, metrics[self._objective.name])

    def _trial(self, stage: str, number: int) -> Trial:
        trial = self._design.trial(self._points[number], stage, self.id, number)
        return replace(trial, cell=self.id, number=number)
