"""Compute the steps of trials, inside a Ray actor or in the calling process."""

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
from tasks.system import use_threads
from tasks.trial import fit_step, identity
from tasks.trial.artifacts import FitSummary, Score
from tasks.trial.result import Failure
from tasks.trial.score_step import Scorer
from tasks.trial.steps import Memo, Part, Trial
from tasks.trial.warming import Uses


@dataclass(frozen=True, eq=False)
class Task:
    """What a worker is given at one time: a trial's fit, some parts of its scores, or both.

    Attributes
    ----------
    fit
        Whether to compute the fit.
    parts
        The parts to score. They all use the same pipeline.
    factors
        The files of the fit, if the parts read it and it was computed earlier.
    spent
        The seconds that the trial has taken so far.
    """

    trial: Trial
    fit: bool
    parts: tuple[Part, ...]
    factors: Mapping[str, bytes | Path] = field(default_factory=dict)
    spent: float = 0.0

    @property
    def pipeline(self) -> str | None:
        """The identity of the pipeline that scores the parts."""
        return self.parts[0].score.pipeline if self.parts else None

    def for_worker(self, warm: str | None) -> "Task":
        """Return the task as it is sent to a worker that has the pipeline `warm` in memory."""
        needed = {} if warm == self.pipeline else self.factors
        factors = {
            name: file.read_bytes() if isinstance(file, Path) else file
            for name, file in needed.items()
        }
        return replace(self, trial=replace(self.trial, scores=(), plugins=()), factors=factors)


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
    """Computes tasks. It keeps its last pipeline in memory, since building one is costly.

    Parameters
    ----------
    plugins : tuple of Plugin
        The study's plugins. They are sent once, and not with each task.
    threads : int or callable
        How many threads a large fit may use. A function is asked again as the fit goes on.
    """

    def __init__(self, plugins: tuple[Plugin, ...], threads: int | Callable[[], int] = 1) -> None:
        self._plugins, self._threads = plugins, threads
        self._memo = Memo()
        self._scorers: dict[str | None, Scorer] = {}

    def compute(self, task: Task, dataset: Dataset) -> Output:
        """Compute a task on one BLAS thread, so that its result is the same on any machine size.

        Whatever the task raises becomes its failure.
        """
        with _thread_pools(len(sys.modules)).limit(limits=1):
            return self.compute_within_limits(task, dataset)

    def compute_within_limits(self, task: Task, dataset: Dataset) -> Output:
        """Compute a task, for a caller that has limited the threads of BLAS itself."""
        trial, output = replace(task.trial, plugins=self._plugins), Output()
        started = time.perf_counter()
        if task.fit or task.pipeline not in self._scorers:
            self._scorers.clear()
        try:
            if task.fit:
                with use_threads(self._threads):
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
    """Find the thread pools. That takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


def overtime(limit: float) -> Failure:
    """Return the failure of a trial that took longer than the config's `time_limit`."""
    return Failure(f"it passed the time limit of {limit:g} s")
