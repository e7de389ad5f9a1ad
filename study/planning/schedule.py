"""Decide which trial runs next. Trials that the store already holds are replayed, not run."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from study.planning.design import Design
from study.planning.jobs import Job
from study.planning.plan import Plan
from study.planning.search import Metrics, Search
from tasks.steps import Trial
from tasks.trial import Task

GIVE_UP_AFTER = 10

Entry = tuple[float, int, Job]


class Schedule:
    """The jobs that are ready to run, longest first.

    A job that needs a step which another is computing waits for that one, so no step runs twice.

    Args:
        finished: The metrics of the stored trials, by identity.
        recall: Returns a trial's task, with what is known of its steps.

    Attributes:
        changed: The searches whose lists of trials have grown. The caller clears it.
        fits: The fits that the trials offered so far need, without those of reused trials.
    """

    def __init__(
        self,
        plan: Plan,
        design: Design,
        finished: Mapping[str, Metrics],
        recall: Callable[[Trial], Task] = Task,
    ) -> None:
        self._design, self._finished, self._recall = design, finished, recall
        self._batch = plan.config.settings.search.batch
        self._ready: list[Entry] = []
        self._order = itertools.count()
        self._computing: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
        self._waiting: defaultdict[str, list[Entry]] = defaultdict(list)
        self._suspects: Counter[tuple[str, Any]] = Counter()
        self._open = 0
        self._cost_left = 0.0
        self.reused = self.succeeded = self.failed = 0
        self.changed: set[str] = set()
        self.fits: set[str] = set()

        for job in map(design.job, plan.grid):
            self._offer(job, job.cost)
        searches = (Search(cell, design) for cell in plan.cells)
        self.searches = {search.id: search for search in searches}
        for search in self.searches.values():
            self._advance(search)

    @property
    def done(self) -> bool:
        return self._open == 0

    @property
    def width(self) -> int:
        """How many workers the rest of the plan can use."""
        spare = sum(
            max(0, min(self._batch, search.left - 1) - list(search.batch.values()).count(None))
            for search in self.searches.values()
        )
        return self._open + spare

    @property
    def work_left(self) -> float:
        """The cost of all that has not ended, the searches' later batches included."""
        return self._cost_left + sum(
            search.left * self._design.cost(search.cell.axes) for search in self.searches.values()
        )

    @property
    def abandoned(self) -> bool:
        """Whether the rest is given up, and no running trial can change that."""
        return self._giving_up and 0 < self._open == len(self._ready)

    def take(self) -> Job | None:
        """Hand out the next job, if one is ready."""
        while self._ready and not self._giving_up:
            entry = self._pop()
            job = entry[2]
            fit, scores = job.trial.fit.id, {step.id for step in job.trial.scores}
            running = self._computing.get(fit, {})
            ahead = next((id for id, steps in running.items() if steps & {fit, *scores}), None)
            if ahead:
                self._waiting[ahead].append(entry)
                continue
            task = self._recall(job.trial)
            missing = scores - task.scores.keys()
            fitting = {fit} if missing and task.factors is None else set()
            self._computing[fit][job.id] = missing | fitting
            return replace(job, task=task)
        return None

    def complete(self, job: Job, metrics: Metrics) -> None:
        """Take note that a job has ended. By now, `recall` must know the steps that it computed."""
        self._open -= 1
        self._cost_left -= job.cost
        running = self._computing[job.trial.fit.id]
        del running[job.id]
        if not running:
            del self._computing[job.trial.fit.id]
        for entry in self._waiting.pop(job.id, []):
            heapq.heappush(self._ready, entry)
        if metrics:
            self.succeeded += 1
        else:
            self.failed += 1
            self._suspects.update([_kind(job), *job.trial.axes.items()])
        if job.cell:
            self.searches[job.cell].batch[job.id] = metrics
            self._advance(self.searches[job.cell])

    @property
    def _all_failed(self) -> bool:
        return self.failed > 0 and self.succeeded == self.reused == 0

    @property
    def _giving_up(self) -> bool:
        """Whether all trials have failed, among them one of each algorithm on each dataset."""
        enough = self._all_failed and self.failed >= GIVE_UP_AFTER
        return enough and all(self._suspects[_kind(job)] for *_, job in self._ready)

    def _pop(self) -> Entry:
        if not self._all_failed:
            return heapq.heappop(self._ready)
        # Look for one that works: the least like the failures, and then the shortest.
        entry = min(self._ready, key=lambda entry: (self._suspicion(entry[2]), entry[2].cost))
        self._ready.remove(entry)
        heapq.heapify(self._ready)
        return entry

    def _suspicion(self, job: Job) -> tuple[bool, int]:
        alike = sum(self._suspects[pair] for pair in job.trial.axes.items())
        return self._suspects[_kind(job)] > 0, alike

    def _offer(self, job: Job, urgency: float) -> Metrics | None:
        if job.id in self._finished:
            self.reused += 1
            return self._finished[job.id]
        self._open += 1
        self._cost_left += job.cost
        self.fits.add(job.trial.fit.id)
        heapq.heappush(self._ready, (-urgency, next(self._order), job))
        return None

    def _advance(self, search: Search) -> None:
        while None not in search.batch.values() and (jobs := search.advance()):
            self.changed.add(search.id)
            # A search's batches run one after another, so it is as long as all of them together.
            rounds = 1 + search.left / self._batch
            search.batch = {job.id: self._offer(job, job.cost * rounds) for job in jobs}


def _kind(job: Job) -> tuple[str, str]:
    return f"{job.trial.axes['algorithm']} on", job.dataset
