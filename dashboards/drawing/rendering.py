"""Draw many figures on several cores.

The helpers are fresh interpreters that run this module. A fork would inherit the caller's threads,
and a `multiprocessing` pool would import the caller's script and outlive a caller that is killed.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dashboards.drawing.figures import Figure, Grid
from study.system import packages
from tasks.system import cores

_FIGURE_COST = 2  # a figure's own cost, in panels
_WORTH_A_PROCESS = 18  # panels, to repay importing Matplotlib


def render(figures: Sequence[Figure], folder: Path) -> None:
    """Save each figure into `folder`."""
    if not figures:
        return
    count = max(1, min(cores(), sum(map(_cost, figures)) // _WORTH_A_PROCESS))
    shares: list[list[Figure]] = [[] for _ in range(count)]
    for figure in sorted(figures, key=_cost, reverse=True):
        min(shares, key=lambda share: sum(map(_cost, share))).append(figure)
    with ThreadPoolExecutor(count) as threads:
        helpers = [threads.submit(_delegate, share, folder) for share in shares[1:]]
        _draw(shares[0], folder)
        for helper, share in zip(helpers, shares[1:], strict=True):
            if not helper.result():
                _draw(share, folder)  # so that the cause, such as a full disk, is raised here


def _cost(figure: Figure) -> int:
    return _FIGURE_COST + (len(figure.body.panels) if isinstance(figure.body, Grid) else 1)


def _delegate(figures: Sequence[Figure], folder: Path) -> bool:
    helper = subprocess.run(
        packages.python(__name__),
        input=pickle.dumps((figures, folder)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        check=False,
    )
    return helper.returncode == 0


def _draw(figures: Sequence[Figure], folder: Path) -> None:
    for library in ("matplotlib", "fontTools"):
        logging.getLogger(library).setLevel(logging.ERROR)
    collecting = gc.isenabled()
    gc.disable()  # Matplotlib's many objects would set off searches of all the caller's.
    try:
        from dashboards.drawing.layout import save

        for figure in figures:
            save(figure, folder)
            gc.collect(0)
    finally:
        if collecting:
            gc.enable()


if __name__ == "__main__":
    _draw(*pickle.load(sys.stdin.buffer))
