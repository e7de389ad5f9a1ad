"""What computes the steps of trials, inside a Ray actor or in the calling process."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.methods.plugins import Plugin
from tasks.trial import fit_step, identity
from tasks.trial.artifacts import FitSummary, Score
from tasks.trial.result import Failure
from tasks.trial.score_step import Scorer
from tasks.trial.steps import Memo, Part, Trial
from tasks.trial.warming import Uses


@dataclass(frozen=True, eq=False)
class Task:
    """What a worker is given at a time: a trial's fit, or parts of scores of one pipeline, or both.

    Attributes:
        factors: The files of the fit, where the parts read it and it is known.
        spent: The seconds that the trial has taken so far.
    """

    trial: Trial
    fit: bool
    parts: tuple[Part, ...]
    factors: Mapping[str, bytes | Path] = field(default_factory=dict)
    spent: float = 0.0

    @property
    def pipeline(self) -> str | None:
        return self.parts[0].score.pipeline if self.parts else None

    def for_worker(self, warm: str | None) -> "Task":
        """Leave out what a worker has already, given the pipeline that it scored with last."""
        factors = {} if warm == self.pipeline else self.factors
        read = {name: f.read_bytes() if isinstance(f, Path) else f for name, f in factors.items()}
        return replace(self, trial=replace(self.trial, scores=(), plugins=()), factors=read)


@dataclass
class Output:
    """What a task found, up to any `failure`. `seconds` has the time of each part."""

    summary: FitSummary | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    total_seconds: float = 0.0
    failure: Failure | None = None


class Worker:
    """Keeps its last pipeline, since what classifiers derive from the training images is costly."""

    def __init__(self, plugins: tuple[Plugin, ...]) -> None:
        self._plugins, self._memo = plugins, Memo()
        self._scorers: dict[str | None, Scorer] = {}

    def run(self, task: Task, dataset: Dataset) -> Output:
        """Compute on one BLAS thread, so that a result is the same on any number of cores."""
        with _thread_pools(len(sys.modules)).limit(limits=1):
            return self.compute(task, dataset)

    def compute(self, task: Task, dataset: Dataset) -> Output:
        """Compute a task. Whatever it raises becomes its failure."""
        trial, output = replace(task.trial, plugins=self._plugins), Output()
        started = time.perf_counter()
        if task.fit or task.pipeline not in self._scorers:
            self._scorers.clear()
        try:
            if task.fit:
                output.summary, output.files = fit_step.run(trial, dataset, self._memo)
            if task.parts and not self._scorers:
                factors = output.files or task.factors
                scorer = Scorer(trial, task.parts[0].score, factors, dataset, self._memo)  # type: ignore[arg-type]
                self._scorers[task.pipeline] = scorer
            for part in task.parts:
                before = time.perf_counter()
                output.scores.append(self._scorers[task.pipeline].compute(part))
                output.seconds.append(time.perf_counter() - before)
        except (Exception, SystemExit) as error:
            output.failure = Failure.of(error)
        output.total_seconds = time.perf_counter() - started
        return output


def prepare(sources: Mapping[str, str], uses: Uses, announce: Callable[[str], None]) -> None:
    """Load the kernels, and check that the code is what the trials' identities were made from."""
    from study.execution.compiling import load_kernels  # It imports Numba.

    load_kernels(uses, announce)
    if identity.read_sources() != sources:
        raise InputError(
            "the source of `tasks` was edited during the study; launch it again, in a new Python"
        )


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def overtime(limit: float) -> Failure:
    return Failure(f"it passed the time limit of {limit:g} s")
