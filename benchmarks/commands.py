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
    """Wall time, and the peak resident memory of the command and of its largest Ray actor."""

    seconds: float
    driver_mb: float
    worker_mb: float


def start(command: str, *arguments: object, **variables: str) -> subprocess.Popen:
    words = [sys.executable, "-m", f"study.{command}", *map(str, arguments)]
    return subprocess.Popen(words, env=os.environ | variables, stdout=subprocess.DEVNULL)


def actors(driver: subprocess.Popen) -> list[psutil.Process]:
    with suppress(psutil.Error):
        family = psutil.Process(driver.pid).children(recursive=True)
        return [member for member in family if member.name().startswith("ray::Actor")]
    return []


def run(command: str, *arguments: object, **variables: str) -> Usage:
    started = time.perf_counter()
    process = start(command, *arguments, **variables)
    driver = worker = 0.0
    while True:
        try:
            status = process.wait(timeout=0.5)
            break
        except subprocess.TimeoutExpired:
            driver = max(driver, _peak(process))
            worker = max([worker, *map(_peak, actors(process))])
    if status:
        raise RuntimeError(f"study.{command} ended with status {status}")
    return Usage(round(time.perf_counter() - started, 2), round(driver), round(worker))


def median(measure: Callable[[], float], repeats: int) -> float:
    return statistics.median(measure() for _ in range(repeats))


def results(out: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(out / name / "results.csv", dtype={"trial": str})


def _peak(process: psutil.Process | subprocess.Popen) -> float:
    """The kernel's own high-water mark, in MB. Linux only."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1000
    return 0.0
