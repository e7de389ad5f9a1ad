"""What runs trials, inside a Ray actor or in the calling process."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from tasks import identity, trial
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.trial import Result
from tasks.warming import Uses


def prepare(sources: Mapping[str, str], uses: Uses, announce: Callable[[str], None]) -> None:
    """Load the kernels, and check that the code is what the trials' identities were made from."""
    from study.execution.compiling import load_kernels  # It imports Numba.

    load_kernels(uses, announce)
    if identity.read_sources() != sources:
        raise InputError(
            "the source of `tasks` was edited during the study; launch it again, in a new Python"
        )


def run(task: Any, dataset: Dataset) -> Result:
    """Compute on one BLAS thread, so that a result is the same on any number of cores."""
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return trial.run(task, dataset)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def overtime(limit: float) -> Result:
    """The result of a trial that was stopped."""
    return Result(cause=f"it passed the time limit of {limit:g} s")
