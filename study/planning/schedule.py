"""Decide which trial runs next. Trials that the store already holds are replayed, not run."""

import heapq
import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

from study.planning.design import Design
from study.planning.plan import Plan
from study.planning.search import Metrics, Search
from tasks.trial.steps import Trial

GIVE_UP_AFTER = 10
"""A study may stop early once so many trials have failed, and none has finished."""

Entry = tuple[float, int, Trial]


class Schedule:
    """The trials that are ready to run, longest first.

    Parameters
    ----------
    finished
        The metrics of the stored trials, by identity.

    Attributes
    ----------
    changed
        The searches whose lists of trials have grown. The caller clears it.
    fits
        The fits that the trials offered so far need, without those of reused trials.
    """

    def __init__(self, plan: Plan, design: Design, finished: Mapping[str, Metrics]) -> None:
        self._finished = finished
        self._batch = plan.config.settings.search.batch
        self._ready: list[Entry] = []
        self._order = itertools.count()
        self._suspects: Counter[tuple[str, Any]] = Counter()
        self._open = self._steps_left = 0
        self._cost_left = 0.0
        self.reused = self.succeeded = self.failed = 0
        self.changed: set[str] = set()
        self.fits: set[str] = set()

        for trial in map(design.trial, plan.grid):
            self._offer(trial, trial.cost)
        searches = (Search(cell, design) for cell in plan.cells)
        self.searches = {search.id: search for search in searches}
        for search in self.searches.values():
            self._advance(search)

    @property
    def done(self) -> bool:
        return self._open == 0

    @property
    def width(self) -> int:
        """How many of the remaining trials can run at once."""
        spare = sum(
            max(0, min(self._batch, search.left - 1) - list(search.batch.values()).count(None))
            for search in self.searches.values()
        )
        return self._open + spare

    @property
    def work_left(self) -> float:
        """The cost of all that has not ended, the searches' later batches included."""
        return self._cost_left + sum(s.left * s.cost for s in self.searches.values())

    @property
    def steps_left(self) -> int:
        """The number of fits and scores that have not ended, later batches included."""
        return self._steps_left + sum(s.left * s.step_count for s in self.searches.values())

    @property
    def abandoned(self) -> bool:
        """Whether the rest is given up, and no running trial can change that."""
        return self._giving_up and 0 < self._open == len(self._ready)

    def take(self) -> Trial | None:
        """Hand out the next trial, if one is ready."""
        return self._pop()[2] if self._ready and not self._giving_up else None

    def complete(self, trial: Trial, metrics: Metrics) -> None:
        """Take note that a trial has ended."""
        self._open -= 1
        self._cost_left -= trial.cost
        self._steps_left -= trial.step_count
        if metrics:
            self.succeeded += 1
        else:
            self.failed += 1
            self._suspects.update([_kind(trial), *trial.axes.items()])
        if trial.cell:
            self.searches[trial.cell].batch[trial.id] = metrics
            self._advance(self.searches[trial.cell])

    @property
    def _all_failed(self) -> bool:
        return self.failed > 0 and self.succeeded == self.reused == 0

    @property
    def _giving_up(self) -> bool:
        """Whether all trials have failed, among them one of each algorithm on each dataset."""
        enough = self._all_failed and self.failed >= GIVE_UP_AFTER
        return enough and all(self._suspects[_kind(trial)] for *_, trial in self._ready)

    def _pop(self) -> Entry:
        if not self._all_failed:
            return heapq.heappop(self._ready)
        # Every trial has failed so far, so try the one least like them, and then the shortest.
        entry = min(self._ready, key=lambda entry: (self._suspicion(entry[2]), entry[2].cost))
        self._ready.remove(entry)
        heapq.heapify(self._ready)
        return entry

    def _suspicion(self, trial: Trial) -> tuple[bool, int]:
        alike = sum(self._suspects[pair] for pair in trial.axes.items())
        return self._suspects[_kind(trial)] > 0, alike

    def _offer(self, trial: Trial, urgency: float) -> Metrics | None:
        if trial.id in self._finished:
            self.reused += 1
            return self._finished[trial.id]
        self._open += 1
        self._cost_left += trial.cost
        self._steps_left += trial.step_count
        self.fits.add(trial.fit.id)
        heapq.heappush(self._ready, (-urgency, next(self._order), trial))
        return None

    def _advance(self, search: Search) -> None:
        while None not in search.batch.values() and (trials := search.advance()):
            self.changed.add(search.id)
            # A search's batches run one after another, so it is as long as all of them together.
            rounds = 1 + search.left / self._batch
            search.batch = {trial.id: self._offer(trial, trial.cost * rounds) for trial in trials}


def _kind(trial: Trial) -> tuple[str, str]:
    return f"{trial.axes['algorithm']} on", trial.dataset
