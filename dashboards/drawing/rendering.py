"""Draw many figures on several cores.

The helpers are fresh interpreters that run this module. A fork would inherit the caller's threads,
and a `multiprocessing` pool would import the caller's script and outlive a caller that is killed.
"""

import gc
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Self

from dashboards.drawing.figures import Figure, Grid
from study.system import packages
from tasks.system import cores

_FIGURE_COST = 2  # a figure's own cost, in panels
_WORTH_A_PROCESS = 25  # panels, to repay importing Matplotlib
_DONE = b"\0"


class Renderer:
    """Draws figures, here and in helpers, which end with its `with` block."""

    def __init__(self) -> None:
        self._helpers: list[Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for helper in self._helpers:
            with suppress(BrokenPipeError), helper:
                helper.kill()

    def prepare(self, helpers: int) -> None:
        """Have so many helpers, cores allowing. They import Matplotlib while the caller goes on."""
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        while len(self._helpers) < min(helpers, cores() - 1):
            command = packages.python(__name__)
            self._helpers.append(
                Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
            )

    def render(self, figures: Sequence[Figure], folder: Path) -> None:
        """Save each figure into `folder`."""
        self.prepare(sum(map(_cost, figures)) // _WORTH_A_PROCESS)
        for figure in self._left_over(figures, folder) if self._helpers else figures:
            with _drawing() as save:
                save(figure, folder)

    def _left_over(self, figures: Sequence[Figure], folder: Path) -> Iterator[Figure]:
        """Give helpers the costliest figures first, and yield the rest from the cheapest up.

        One that a helper fails on is yielded too, so that the cause is raised in this process.
        """
        idle = SimpleQueue[Popen[bytes]]()
        for helper in self._helpers:
            idle.put(helper)

        def delegate(figure: Figure) -> bool:
            helper: Any = idle.get()
            try:
                pickle.dump((figure, folder), helper.stdin)
                helper.stdin.flush()
                return helper.stdout.read(1) == _DONE
            except (OSError, ValueError):
                return False
            finally:
                idle.put(helper)

        threads = ThreadPoolExecutor(len(self._helpers))
        try:
            costliest = sorted(figures, key=_cost, reverse=True)
            jobs = [(figure, threads.submit(delegate, figure)) for figure in costliest]
            for figure, job in reversed(jobs):
                if job.cancel() or not job.result():
                    yield figure
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def _cost(figure: Figure) -> int:
    if callable(figure.body):
        return _WORTH_A_PROCESS
    return _FIGURE_COST + (len(figure.body.panels) if isinstance(figure.body, Grid) else 1)


@contextmanager
def _drawing() -> Iterator[Callable[[Figure, Path], None]]:
    """Yield `layout.save`. Garbage waits, or its many objects set off searches of the caller's."""
    for library in ("matplotlib", "fontTools"):
        logging.getLogger(library).setLevel(logging.ERROR)
    collecting = gc.isenabled()
    gc.disable()
    try:
        from dashboards.drawing.layout import save

        yield save
        gc.collect(0)
    finally:
        if collecting:
            gc.enable()


def _serve() -> None:
    """Draw the figures that arrive, and acknowledge each, until the caller has gone."""
    with _drawing() as save, suppress(EOFError):
        while True:
            save(*pickle.load(sys.stdin.buffer))
            os.write(sys.stdout.fileno(), _DONE)
            gc.collect(0)


if __name__ == "__main__":
    _serve()
