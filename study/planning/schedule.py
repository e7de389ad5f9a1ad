"""Decide which trial runs next. Trials that the store already holds are replayed, not run."""

import heapq
import itertools
from collections import Counter
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

from study.config.schema import Range
from study.planning.plan import Cell, Plan, Point
from study.tracking.records import Job, Record
from tasks.data.dataset import Dataset
from tasks.identity import identify
from tasks.methods import catalogue
from tasks.trial import Trial, Validation

Metrics = Mapping[str, float]  # Empty for a failed trial.
GIVE_UP_AFTER = 10


@dataclass
class Search:
    """A cell's search under way. `trials` are the identities of the jobs it has asked for."""

    cell: Cell
    batches: Generator[list[Job], list[Metrics], None]
    trials: list[str] = field(default_factory=list)
    batch: dict[str, Metrics | None] = field(default_factory=dict)
    ended: bool = False


class Schedule:
    """The jobs that are ready to run, longest first.

    A search goes on to its next batch when the whole of the last one has ended, so its points
    depend neither on the number of workers nor on the order in which they finish.
    """

    def __init__(
        self, plan: Plan, datasets: Mapping[str, Dataset], stored: Mapping[str, Record]
    ) -> None:
        self._plan, self._datasets = plan, datasets
        self._settings = plan.config.settings.search
        self._validation = Validation(self._settings.validation_share, self._settings.repeats)
        self._finished = {id: r.metrics for id, r in stored.items() if r.cause is None}
        self._ready: list[tuple[float, int, Job]] = []
        self._order = itertools.count()
        self._suspects: Counter[tuple[str, Any]] = Counter()
        self._open = 0
        self.reused = self.succeeded = self.failed = 0
        self.cost_left = 0.0
        self.changed: set[str] = set()
        """The searches whose lists of trials have grown. The caller clears it."""

        jobs = [self._job(point) for point in plan.grid]
        self.grid = [job.id for job in jobs]
        for job in jobs:
            self._offer(job, job.cost)
        self.searches: dict[str, Search] = {}
        for cell in plan.cells:
            id = self._job(cell.axes, "search", plan.objective, self._settings.batch).id
            self.searches[id] = Search(cell, self._batches(cell, id))
            self._advance(id)

    @property
    def done(self) -> bool:
        return self._open == 0

    @property
    def width(self) -> int:
        """How many workers the rest of the plan can use."""
        spare = sum(
            max(0, self._settings.batch - list(search.batch.values()).count(None))
            for search in self.searches.values()
            if len(search.trials) < self._settings.trials
        )
        return self._open + spare

    @property
    def work_left(self) -> float:
        """The cost of all that has not ended, the searches' later batches included."""
        return self.cost_left + sum(
            (self._plan.trials_per_cell - len(search.trials)) * self._cost(search.cell.axes)
            for search in self.searches.values()
            if not search.ended
        )

    @property
    def hopeless(self) -> bool:
        """Whether the rest is given up, and no running trial can change that."""
        return self._giving_up and 0 < self._open == len(self._ready)

    def take(self) -> Job | None:
        """Hand out the next job, if one is ready."""
        if not self._ready or self._giving_up:
            return None
        if self._all_failed:  # Look for one that works: the shortest, and least like the failures.
            entry = min(self._ready, key=lambda e: (self._suspicion(e[2]), e[2].cost))
            self._ready.remove(entry)
            heapq.heapify(self._ready)
            return entry[2]
        return heapq.heappop(self._ready)[2]

    def complete(self, job: Job, metrics: Metrics) -> None:
        """Take note that a job has ended."""
        self._open -= 1
        self.cost_left -= job.cost
        if metrics:
            self.succeeded += 1
        else:
            self.failed += 1
            self._suspects.update([_kind(job), *job.trial.axes.items()])
        if job.cell:
            self.searches[job.cell].batch[job.id] = metrics
            self._advance(job.cell)

    @property
    def _all_failed(self) -> bool:
        return self.failed > 0 and self.succeeded == self.reused == 0

    @property
    def _giving_up(self) -> bool:
        """Whether all trials have failed, among them one of each algorithm on each dataset."""
        enough = self._all_failed and self.failed >= GIVE_UP_AFTER
        return enough and all(self._suspects[_kind(job)] for *_, job in self._ready)

    def _suspicion(self, job: Job) -> tuple[bool, int]:
        alike = sum(self._suspects[pair] for pair in job.trial.axes.items())
        return self._suspects[_kind(job)] > 0, alike

    def _offer(self, job: Job, urgency: float) -> Metrics | None:
        if job.id in self._finished:
            self.reused += 1
            return self._finished[job.id]
        self._open += 1
        self.cost_left += job.cost
        heapq.heappush(self._ready, (-urgency, next(self._order), job))
        return None

    def _advance(self, id: str) -> None:
        search = self.searches[id]
        while None not in search.batch.values():
            told: Any = list(search.batch.values()) or None
            try:
                jobs = search.batches.send(told)
            except StopIteration:
                search.ended = True
                return
            search.trials += [job.id for job in jobs]
            self.changed.add(id)
            # A search's batches run one after another, so it is as long as all of them together.
            rounds = 1 + (self._plan.trials_per_cell - len(search.trials)) / self._settings.batch
            search.batch = {job.id: self._offer(job, job.cost * rounds) for job in jobs}

    def _batches(self, cell: Cell, id: str) -> Generator[list[Job], list[Metrics], None]:
        """Yield each batch of a search and be sent its metrics. The last is the winner's refit."""
        from study.planning.sampler import Sampler  # A study without ranges never imports Optuna.

        sampler, objective = Sampler(cell), f"val/{self._plan.objective}"
        points: list[Point] = []
        results: list[Metrics] = []
        while left := self._settings.trials - len(points):
            first = len(points)
            points += [{**cell.axes, **p} for p in sampler.ask(min(left, self._settings.batch))]
            numbers = range(first, len(points))
            results += yield [self._search_job(points[k], "search", id, k) for k in numbers]
            sampler.tell([results[k].get(objective) for k in numbers])
        if finished := [k for k, metrics in enumerate(results) if metrics]:
            best = max(finished, key=lambda k: results[k][objective])
            rates = {name: rate for name, rate in results[best].items() if name.startswith("val/")}
            yield [self._search_job(points[best], "best", id, best, rates)]

    def _search_job(
        self, point: Point, stage: str, cell: str, number: int, rates: Metrics | None = None
    ) -> Job:
        job = self._job(point, stage, cell, number)
        return Job(job.id, job.trial, job.cost, stage, cell, number, rates or {})

    def _job(self, point: Point, stage: str = "grid", *context: object) -> Job:
        config = self._plan.config
        validation = self._validation if stage == "search" else None
        algorithm = catalogue.algorithms(config.plugins)[point["algorithm"]]
        distances = [catalogue.distances(config.plugins)[name] for name in config.distances]
        plugins = catalogue.defining(config.plugins, [algorithm, *distances])
        trial = Trial(point, config.distances, config.occlusions, validation, plugins)
        id = identify(trial, self._datasets[point["dataset"]].digest, stage, *context)
        return Job(id, trial, self._cost(point))

    def _cost(self, point: Point) -> float:
        """A sweep multiplies pixels by images by r, and recognition compares pairs of images."""
        count, height, width = self._datasets[point["dataset"]].images.shape
        r = point["r"].high if isinstance(point.get("r"), Range) else point.get("r", 1)
        effort = 10 if point.get("solver") == "gradient" else 1
        return (r + 10) * (height * width + r) * min(count, 3000) * effort


def _kind(job: Job) -> tuple[str, str]:
    return f"{job.trial.axes['algorithm']} on", job.trial.axes["dataset"]
