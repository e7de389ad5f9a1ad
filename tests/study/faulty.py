"""A plugin whose trials misbehave on request."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from tasks import Choice, Fit, Number, algorithm

FAULTS = ("none", "raise", "crash", "crash_once", "hang", "nan", "shape", "exit")


@algorithm("faulty", fault=Choice(FAULTS), pause=Number(0, 60, 0), power=Number(0.1, 4, 1))
def faulty(V, r, rng, fault, pause, power):
    time.sleep(pause)
    for _ in range(100):
        if Path(os.environ.get("BRAKE", "")).is_file():
            time.sleep(0.1)
    if fault == "raise" and not os.environ.get("MENDED"):
        raise RuntimeError("no [bold]luck[/bold]")
    if fault == "exit":
        raise SystemExit(3)
    if fault == "hang":
        time.sleep(600)
    if fault == "crash_once" and not (mark := Path(os.environ["MARK"])).exists():
        mark.touch()
        fault = "crash"
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    W = V[:, rng.choice(V.shape[1], r, replace=False)].astype(float) ** power
    H = np.linalg.lstsq(W, V)[0]
    return Fit({"nan": W * np.nan, "shape": W[1:]}.get(fault, W), H)
