"""Run the commands as a user would, and watch their time and memory."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

IDLE = Path(__file__).with_name("idle.py")


@dataclass(frozen=True)
class Usage:
    """Wall time, and the peak resident memory of the command and of its largest Ray actor.

    The actor's leaves out the images, which all actors of a machine share.
    """

    seconds: float
    driver_mb: float
    worker_mb: float


def start(
    command: str, *arguments: object, root: Path | None = None, **variables: str
) -> subprocess.Popen:
    """Start a command of this checkout, or of the one at `root`."""
    words = [sys.executable, "-m", f"study.{command}", *map(str, arguments)]
    environment = os.environ | variables | ({"PYTHONPATH": str(root)} if root else {})
    return subprocess.Popen(words, env=environment, cwd=root, stdout=subprocess.DEVNULL)


def actors(driver: subprocess.Popen) -> list[psutil.Process]:
    with suppress(psutil.Error):
        family = psutil.Process(driver.pid).children(recursive=True)
        return [member for member in family if member.name().startswith("ray::Actor")]
    return []


def run(command: str, *arguments: object, root: Path | None = None, **variables: str) -> Usage:
    started = time.perf_counter()
    process = start(command, *arguments, root=root, **variables)
    driver = worker = shared = 0.0
    while True:
        try:
            status = process.wait(timeout=0.5)
            break
        except subprocess.TimeoutExpired:
            driver = max(driver, _memory(process.pid, "VmHWM"))
            for actor in actors(process):
                worker = max(worker, _memory(actor.pid, "VmHWM"))
                shared = max(shared, _memory(actor.pid, "RssShmem"))
    if status:
        raise RuntimeError(f"study.{command} ended with status {status}")
    return Usage(round(time.perf_counter() - started, 2), round(driver), round(worker - shared))


def median(measure: Callable[[], float], repeats: int) -> float:
    return statistics.median(measure() for _ in range(repeats))


def results(out: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(out / name / "results.csv", dtype={"trial": str})


def _memory(pid: int, field: str) -> float:
    """One of the kernel's own figures, in MB. Linux only."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1000
    return 0.0
