"""Cut trials into tasks for the workers, and put what comes back together into results.

A score's parts are fixed, so timings decide only who computes each part, and never what it gives.
A step that several trials need is computed for the first of them, while the others wait.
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


@dataclass(eq=False)
class _Open:
    """A trial under way. It computes the steps in `owned`, and waits for others to do the rest."""

    trial: Trial
    summary: FitSummary | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    owned: dict[str, dict[Part, Score | None]] = field(default_factory=dict)
    running: int = 0
    seconds: float = 0.0
    scoring_seconds: float = 0.0
    node: str | None = None
    failure: Failure | None = None


@dataclass(eq=False)
class _Queue:
    """The parts that one trial has to compute with one pipeline, after its fit if `fit` is set."""

    owner: _Open
    reads_fit: bool
    parts: deque[Part] = field(default_factory=deque)
    left: Counter[str] = field(default_factory=Counter)  # By distance, the running ones too.
    fit: bool = False
    factors: Mapping[str, bytes | Path] = field(default_factory=dict)
    running: int = 0

    @property
    def ready(self) -> bool:
        return not self.running if self.fit else bool(self.parts)


class Dispatcher:
    """Opens the schedule's trials as workers need them.

    Attributes:
        ended: The results that are not yet logged. The caller takes them, and tells the schedule.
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
        self._open: dict[str, _Open] = {}
        self._queues: list[_Queue] = []
        self._sources: dict[Task, _Queue] = {}
        self._owners: dict[str, _Open] = {}
        self._waiters: defaultdict[str, set[_Open]] = defaultdict(set)
        self._paces: dict[tuple[str, str], float] = {}
        self._steps_ended = 0
        self._most_parts = 1

    def take(self, warm: str | None = None, workers: int = 1) -> Task | None:
        """Hand a task to one of so many workers, which scored with the pipeline `warm` last.

        It goes on with that if it can, or else takes what no other has begun, or else helps out.
        """
        ready = [queue for queue in self._queues if queue.ready]
        queue = next((q for q in ready if q.parts and q.parts[0].score.pipeline == warm), None)
        # Many trials may wait for a score that ignores the fit, so it comes before a new one.
        queue = queue or next((q for q in ready if not (q.running and q.reads_fit)), None)
        while not queue and len(self.ended) < MOST_ENDED and (trial := self.schedule.take()):
            before = len(self._queues)
            self._begin(trial)
            queue = next(iter(self._queues[before:]), None)
        queue = queue or max(ready, key=self._seconds, default=None)
        return self._cut(queue, workers) if queue else None

    def complete(self, task: Task, output: Output, node: str) -> None:
        """Take in what a task found, or that it failed."""
        queue = self._sources.pop(task)
        own, fit = queue.owner, task.trial.fit.id
        queue.running -= 1
        own.running -= 1
        own.node = own.node or node
        own.seconds += output.total_seconds
        own.scoring_seconds += sum(output.seconds)
        if output.summary:
            self._cache.keep_fit(fit, output.summary, output.files)
            own.summary, queue.fit = output.summary, False
            queue.factors = self._factors(fit) or {}
        if found := dict(zip(task.parts, output.scores, strict=False)):
            self._cache.keep_parts(own.trial, found)
        finished = [fit] if output.summary else []
        for (part, score), seconds in zip(found.items(), output.seconds, strict=True):
            queue.left[part.score.distance] -= 1
            key = own.trial.dataset, part.score.distance
            self._paces[key] = (self._paces.get(key, seconds) + seconds) / 2
            own.owned[part.score.id][part] = score
            if whole := _joined(own.owned[part.score.id]):
                own.scores[part.score.id] = whole
                finished.append(part.score.id)
        own.failure = own.failure or output.failure
        if not own.failure and self._time_limit and own.seconds > self._time_limit:
            own.failure = overtime(self._time_limit)
        self._queues = [
            q for q in self._queues if not q.owner.failure and (q.fit or q.parts or q.running)
        ]
        self._hand_on(own, finished)
        self._end_if_over(own)

    @property
    def width(self) -> int:
        """How many workers are worth having."""
        more = (int(self._seconds(q) / WORKER_SECONDS) for q in self._queues)
        spare = len(self._queues) - len({queue.owner for queue in self._queues})
        return min(self.schedule.width + spare + sum(more), self.most_workers)

    @property
    def most_workers(self) -> int:
        """How many workers could ever be busy at once, from now on."""
        known = sum(queue.left.total() + queue.fit for queue in self._queues)
        return (
            known + (self.schedule.width - len({q.owner for q in self._queues})) * self._most_parts
        )

    @property
    def steps(self) -> tuple[int, int]:
        """How many steps this launch has finished, and about how many it has in all."""
        partly = sum(bool(own.summary) + len(own.scores) for own in self._open.values())
        return self._steps_ended + partly, self._steps_ended + self.schedule.steps_left

    @property
    def work_left(self) -> float:
        """The schedule's work, less the share of the open trials that is done."""
        left: defaultdict[_Open, float] = defaultdict(float)
        for queue in self._queues:
            left[queue.owner] += math.inf if queue.fit else self._seconds(queue)
        begun = (own for own in self._open.values() if own.seconds)
        done = sum(own.trial.cost * own.seconds / (own.seconds + left[own]) for own in begun)
        return self.schedule.work_left - done

    def _begin(self, trial: Trial) -> None:
        own = self._open[trial.id] = _Open(trial)
        self._cache.reserve(trial)
        self._claim(own)

    def _claim(self, own: _Open) -> None:
        """Look up a trial's steps, and queue those that no other trial is computing."""
        trial, fit = own.trial, own.trial.fit.id
        if fit in self._owners:
            self._waiters[fit].add(own)
            return
        own.summary = own.summary or self._cache.fit(fit)
        missing: dict[bool, list[Part]] = {True: [], False: []}  # By whether they read the fit.
        for step in trial.scores:
            if step.id in own.scores or step.id in own.owned:
                continue
            if step.id in self._owners:
                self._waiters[step.id].add(own)
                continue
            parts = {p: self._cache.part(p) for p in step.parts(self._datasets[trial.dataset])}
            if score := _joined(parts) or self._cache.score(trial, step):
                own.scores[step.id] = score
            else:
                own.owned[step.id], self._owners[step.id] = parts, own
                missing[step.reads_fit] += [part for part in parts if parts[part] is None]
        factors = self._factors(fit) if own.summary and missing[True] else {}
        if must_fit := own.summary is None or factors is None:
            own.owned[fit], self._owners[fit] = {}, own
        if must_fit or missing[True]:
            self._add(_Queue(own, True, fit=must_fit, factors=factors or {}), missing[True])
        if missing[False]:
            self._add(_Queue(own, False), missing[False])
        self._end_if_over(own)

    def _add(self, queue: _Queue, parts: list[Part]) -> None:
        """Queue parts, with those that label the same images, and share their codes, in a row."""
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
        own, parts = queue.owner, list[Part]()
        share = (
            self._seconds(queue) / (2 * workers) if self.schedule.width < workers + 1 else math.inf
        )
        room = LEAST_SECONDS if queue.fit else min(max(share, LEAST_SECONDS), TASK_SECONDS)
        while queue.parts:
            room -= self._paces.get((own.trial.dataset, queue.parts[0].score.distance), math.inf)
            if room < 0 and (parts or queue.fit):
                break
            parts.append(queue.parts.popleft())
        task = Task(own.trial, queue.fit, tuple(parts), queue.factors, own.seconds)
        self._sources[task] = queue
        queue.running += 1
        own.running += 1
        return task

    def _seconds(self, queue: _Queue) -> float:
        """Guess how long a queue's parts will take, going by the last ones of their kinds."""
        dataset = queue.owner.trial.dataset
        return sum(n * self._paces.get((dataset, name), 0.0) for name, n in queue.left.items())

    def _hand_on(self, own: _Open, steps: list[str]) -> None:
        """Give up these steps, finished or not, and let the trials that waited look again."""
        waiting = set()
        for id in steps:
            del own.owned[id], self._owners[id]
            waiting |= self._waiters.pop(id, set())
        for other in [other for other in self._open.values() if other in waiting]:
            if other.trial.id in self._open and not other.failure:
                self._claim(other)

    def _end_if_over(self, own: _Open) -> None:
        trial = own.trial
        whole = own.summary and not own.owned and all(s.id in own.scores for s in trial.scores)
        if trial.id not in self._open or own.running or not (whole or own.failure):
            return
        del self._open[trial.id]
        self._hand_on(own, list(own.owned))
        self._steps_ended += trial.step_count
        seconds = {"seconds": own.seconds, "recognition_seconds": own.scoring_seconds}
        node, dataset = own.node or socket.gethostname(), self._datasets[trial.dataset]
        self.ended.append(
            conclude(trial, dataset, own.summary, own.scores, own.failure, seconds, node)
        )


def _joined(parts: Mapping[Part, Score | None]) -> Score | None:
    """Return a score, if all its parts are known."""
    known = [score for score in parts.values() if score]
    if len(known) < len(parts):
        return None
    return Score(*map(np.concatenate, zip(*known, strict=True)))
