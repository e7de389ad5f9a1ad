"""Cut trials into tasks for the workers, and put what comes back together into results.

A trial has *steps*: one fit, and a score for each distance and condition. A score is cut into
*parts*, each a block of test images. The parts are fixed, so the speed of the workers decides only
who computes a part, and never its result.

A step that several trials need is computed once. The first of them *owns* it, and the others wait.
"""

import itertools
import math
import socket
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from study.execution.worker import Output, Task, overtime
from study.planning.schedule import Schedule
from tasks import names
from tasks.data.dataset import Dataset
from tasks.trial import artifacts
from tasks.trial.artifacts import FitSummary, Score
from tasks.trial.result import Failure, Result, conclude
from tasks.trial.steps import Part, Trial

if TYPE_CHECKING:
    from study.tracking.cache import Cache

TASK_SECONDS = 1.0
"""Parts are handed out for about this long at a time, which is what a kill may lose of them."""
LEAST_SECONDS = 0.2
"""Less work than this is not worth a task of its own."""
WORKER_SECONDS = 3.0
"""Less work than this is not worth starting another worker for."""
MOST_ENDED = 64
"""Trials whose steps are all known need no worker. So many are ended at a time."""


@dataclass(eq=False)
class _OpenTrial:
    """A trial that has begun and not ended.

    Attributes
    ----------
    owned
        The steps that it computes itself, each with its parts. A part is None until it is known.
    running
        How many of its tasks the workers have now.
    test_seconds
        For each distance, the time that it took to label the test images.
    reused
        The distances for which another trial did some of that work.
    """

    trial: Trial
    summary: FitSummary | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    owned: dict[str, dict[Part, Score | None]] = field(default_factory=dict)
    running: int = 0
    seconds: float = 0.0
    scoring_seconds: float = 0.0
    test_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    reused: set[str] = field(default_factory=set)
    node: str | None = None
    failure: Failure | None = None


@dataclass(eq=False)
class _Queue:
    """The parts that one trial has to compute with one pipeline.

    Attributes
    ----------
    parts
        Those that no worker has been given yet.
    left
        For each distance, how many parts have not ended.
    fit
        Whether the fit must be computed first.
    """

    owner: _OpenTrial
    reads_fit: bool
    parts: deque[Part] = field(default_factory=deque)
    left: Counter[str] = field(default_factory=Counter)
    fit: bool = False
    factors: Mapping[str, bytes | Path] = field(default_factory=dict)
    running: int = 0

    @property
    def ready(self) -> bool:
        """Whether a worker could take a task from it now."""
        return not self.running if self.fit else bool(self.parts)


class Dispatcher:
    """Begins the schedule's trials as workers need them, and ends each when its steps are known.

    Attributes
    ----------
    ended
        The results that are not yet stored. The caller takes them, and tells the schedule.
    """

    def __init__(
        self,
        schedule: Schedule,
        cache: "Cache",
        datasets: Mapping[str, Dataset],
        time_limit: float | None = None,
    ) -> None:
        self.schedule, self._cache, self._datasets = schedule, cache, datasets
        self._time_limit = time_limit
        self.ended: list[Result] = []
        self._open: dict[str, _OpenTrial] = {}
        self._queues: list[_Queue] = []
        self._sources: dict[Task, _Queue] = {}
        self._owners: dict[str, _OpenTrial] = {}
        self._waiters: defaultdict[str, set[_OpenTrial]] = defaultdict(set)
        self._paces: dict[tuple[str, str], float] = {}  # Seconds a part, by dataset and distance.
        self._steps_ended = 0
        self._most_parts = 1

    def take(self, warm: str | None = None, workers: int = 1) -> Task | None:
        """Return the next task for an idle worker, or None.

        Parameters
        ----------
        warm : str, optional
            The pipeline that the worker has in memory. A task that reuses it comes first.
        workers : int
            How many workers there are.
        """
        ready = [queue for queue in self._queues if queue.ready]
        for queue in ready:
            if queue.parts and queue.parts[0].score.pipeline == warm:
                return self._cut(queue, workers)
        for queue in ready:
            # Many trials may wait for a score that ignores the fit, so several workers share it.
            if not queue.running or not queue.reads_fit:
                return self._cut(queue, workers)
        while len(self.ended) < MOST_ENDED and (trial := self.schedule.take()):
            before = len(self._queues)
            self._begin(trial)
            if len(self._queues) > before:
                return self._cut(self._queues[before], workers)
        # No trial is left to begin, so help with the longest queue.
        return self._cut(max(ready, key=self._seconds), workers) if ready else None

    def complete(self, task: Task, output: Output, node: str) -> None:
        """Take in what a task found, or that it failed."""
        queue = self._sources.pop(task)
        state, fit = queue.owner, task.trial.fit.id
        queue.running -= 1
        state.running -= 1
        state.node = state.node or node
        state.seconds += output.total_seconds
        state.scoring_seconds += sum(output.seconds)
        if output.summary:
            self._cache.keep_fit(fit, output.summary, output.files)
            state.summary, queue.fit = output.summary, False
            queue.factors = self._factors(fit) or {}
        if found := dict(zip(task.parts, output.scores, strict=False)):
            self._cache.keep_parts(state.trial, found)
        finished = [fit] if output.summary else []
        for (part, score), seconds in zip(found.items(), output.seconds, strict=True):
            queue.left[part.score.distance] -= 1
            if part.score.side == names.TEST:
                state.test_seconds[part.score.distance] += seconds
            key = state.trial.dataset, part.score.distance
            self._paces[key] = (self._paces.get(key, seconds) + seconds) / 2
            state.owned[part.score.id][part] = score
            if whole := _joined(state.owned[part.score.id]):
                state.scores[part.score.id] = whole
                finished.append(part.score.id)
        state.failure = state.failure or output.failure
        if not state.failure and self._time_limit and state.seconds > self._time_limit:
            state.failure = overtime(self._time_limit)
        self._queues = [
            q for q in self._queues if not q.owner.failure and (q.fit or q.parts or q.running)
        ]
        self._hand_on(state, finished)
        self._end_if_over(state)

    @property
    def width(self) -> int:
        """How many workers are worth having."""
        helpers = sum(int(self._seconds(queue) / WORKER_SECONDS) for queue in self._queues)
        second_queues = len(self._queues) - len({queue.owner for queue in self._queues})
        return min(self.schedule.width + second_queues + helpers, self.most_workers)

    @property
    def most_workers(self) -> int:
        """How many workers could ever be busy at once, from now on."""
        known = sum(queue.left.total() + queue.fit for queue in self._queues)
        unqueued_trials = self.schedule.width - len({queue.owner for queue in self._queues})
        return known + unqueued_trials * self._most_parts

    @property
    def steps(self) -> tuple[int, int]:
        """How many steps this launch has finished, and about how many it has in all."""
        partly = sum(bool(state.summary) + len(state.scores) for state in self._open.values())
        return self._steps_ended + partly, self._steps_ended + self.schedule.steps_left

    @property
    def work_left(self) -> float:
        """The schedule's work, less the share of the open trials that is done."""
        left: defaultdict[_OpenTrial, float] = defaultdict(float)
        for queue in self._queues:
            left[queue.owner] += math.inf if queue.fit else self._seconds(queue)
        done = 0.0
        for state in self._open.values():
            if state.seconds:
                done += state.trial.cost * state.seconds / (state.seconds + left[state])
        return self.schedule.work_left - done

    def _begin(self, trial: Trial) -> None:
        state = self._open[trial.id] = _OpenTrial(trial)
        self._cache.reserve(trial)
        self._claim(state)

    def _claim(self, state: _OpenTrial) -> None:
        """Look up a trial's steps, and queue those that no other trial is computing."""
        trial, fit = state.trial, state.trial.fit.id
        if fit in self._owners:
            self._waiters[fit].add(state)
            return
        state.summary = state.summary or self._cache.fit(fit)
        missing: dict[bool, list[Part]] = {True: [], False: []}  # By whether they read the fit.
        for step in trial.scores:
            if step.id in state.scores or step.id in state.owned:
                continue
            if step.id in self._owners:
                self._waiters[step.id].add(state)
                state.reused.add(step.distance)
                continue
            parts = {p: self._cache.part(p) for p in step.parts(self._datasets[trial.dataset])}
            if score := _joined(parts) or self._cache.score(trial, step):
                state.scores[step.id] = score
                state.reused.add(step.distance)
            else:
                if any(parts.values()):
                    state.reused.add(step.distance)
                state.owned[step.id], self._owners[step.id] = parts, state
                missing[step.reads_fit] += [part for part in parts if parts[part] is None]
        factors = self._factors(fit) if state.summary and missing[True] else {}
        if must_fit := state.summary is None or factors is None:
            state.owned[fit], self._owners[fit] = {}, state
        if must_fit or missing[True]:
            self._add(_Queue(state, True, fit=must_fit, factors=factors or {}), missing[True])
        if missing[False]:
            self._add(_Queue(state, False), missing[False])
        self._end_if_over(state)

    def _add(self, queue: _Queue, parts: list[Part]) -> None:
        """Queue parts. Those that label the same images share their codes, so they go together."""
        by_place = defaultdict(list)
        for part in parts:
            by_place[part.place].append(part)
        queue.parts += itertools.chain(*by_place.values())
        queue.left.update(part.score.distance for part in parts)
        self._queues.append(queue)
        self._most_parts = max(self._most_parts, len(parts))

    def _factors(self, fit: str) -> Mapping[str, bytes | Path] | None:
        return self._cache.factors(fit, (artifacts.BASIS, artifacts.CODES))

    def _cut(self, queue: _Queue, workers: int) -> Task:
        """Take parts off a queue: fewer towards its end, so that the workers finish together."""
        state, parts = queue.owner, list[Part]()
        if queue.fit:
            room = LEAST_SECONDS
        elif self.schedule.width > workers:
            room = TASK_SECONDS
        else:
            share = self._seconds(queue) / (2 * workers)
            room = min(max(share, LEAST_SECONDS), TASK_SECONDS)
        while queue.parts:
            room -= self._paces.get((state.trial.dataset, queue.parts[0].score.distance), math.inf)
            if room < 0 and (parts or queue.fit):
                break
            parts.append(queue.parts.popleft())
        task = Task(state.trial, queue.fit, tuple(parts), queue.factors, state.seconds)
        self._sources[task] = queue
        queue.running += 1
        state.running += 1
        return task

    def _seconds(self, queue: _Queue) -> float:
        """Guess how long a queue's parts will take, going by the last ones of their kinds."""
        dataset = queue.owner.trial.dataset
        return sum(n * self._paces.get((dataset, name), 0.0) for name, n in queue.left.items())

    def _hand_on(self, state: _OpenTrial, steps: list[str]) -> None:
        """Give up these steps, finished or not, and let the trials that waited look again."""
        waiting = set()
        for id in steps:
            del state.owned[id], self._owners[id]
            waiting |= self._waiters.pop(id, set())
        for other in [other for other in self._open.values() if other in waiting]:
            if other.trial.id in self._open and not other.failure:
                self._claim(other)

    def _end_if_over(self, state: _OpenTrial) -> None:
        """End a trial that is complete or has failed, unless a worker still has a task of it."""
        trial = state.trial
        scored = all(step.id in state.scores for step in trial.scores)
        whole = scored and state.summary and not state.owned
        if trial.id not in self._open or state.running or not (whole or state.failure):
            return
        del self._open[trial.id]
        self._hand_on(state, list(state.owned))
        self._steps_ended += trial.step_count
        seconds = {"seconds": state.seconds, "recognition_seconds": state.scoring_seconds}
        for distance in state.test_seconds.keys() - state.reused:
            seconds[f"recognition_seconds/{distance}"] = state.test_seconds[distance]
        node, dataset = state.node or socket.gethostname(), self._datasets[trial.dataset]
        self.ended.append(
            conclude(trial, dataset, state.summary, state.scores, state.failure, seconds, node)
        )


def _joined(parts: Mapping[Part, Score | None]) -> Score | None:
    """Return a score, if all its parts are known."""
    known = [score for score in parts.values() if score]
    if len(known) < len(parts):
        return None
    return Score(*map(np.concatenate, zip(*known, strict=True)))
