"""What runs trials, inside a Ray actor or in the calling process."""

import os
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from tasks import identity
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.trial import Result, Trial, run

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Worker:
    """Runs trials on one BLAS thread, so that a result is the same on any number of cores."""

    def prepare(self, sources: Mapping[str, str], environment: Mapping[str, str]) -> str:
        """Load the kernels, check that the code is the driver's, and return the host's name."""
        os.environ.update(environment)
        load_kernels()
        if identity.read_sources() != sources:
            raise InputError("the source of `tasks` was edited during the study; launch it again")
        return socket.gethostname()

    def run(self, trial: Trial, dataset: Dataset) -> Result:
        with threadpool_limits(1):
            return run(trial, dataset)


def load_kernels() -> None:
    """Let one process on each machine compile the kernels, while the others wait for its cache."""
    from tasks.warming import warm_up

    owner = identity.digest(identity.ROOT.as_posix(), getattr(os, "getuid", int)())
    lock = FileLock(Path(tempfile.gettempdir(), f"nmf-study-{owner}.lock"))
    try:
        with lock.acquire(blocking=False):
            warm_up()
    except Timeout:
        with lock:
            pass
        warm_up()
