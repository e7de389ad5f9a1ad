"""A plugin that prints what its worker was given."""

import os
import socket
import sys
import time
from pathlib import Path

import numpy as np

from tasks import Fit, Number, algorithm
from tasks.system import threads


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


@algorithm("observer", cores=Number(1, 64, 1), together=Number(1, 64, 1))
def observer(V, r, rng, cores, together):
    """Wait for so many cores, or for so many workers to be here together."""
    if together > 1:
        meeting = Path(os.environ["MEETING"])
        (meeting / f"{socket.gethostname()}-{os.getpid()}").touch()
        wait_until(lambda: len(list(meeting.iterdir())) >= together)
    wait_until(lambda: threads() >= cores)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    print(f"[bold]{socket.gethostname()} sees GPUs {gpus!r}")
    print("threads:", threads(), end="", file=sys.stderr)
    return Fit(np.eye(len(V), r), V[:r])
