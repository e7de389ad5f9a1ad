"""How much sooner one trial ends on more workers."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import study
from benchmarks import commands, large_fit

WAITING = """
import os, time
import numpy as np
from tasks import distance

@distance("waiting")
def waiting(test, train):
    started = time.time()
    time.sleep(1)
    with open(os.environ["CALLS"], "a") as calls:
        print(started, time.time(), os.getpid(), file=calls)
    return np.zeros((len(test), len(train)))
"""


def yaleb(data: Path, *overrides: str) -> dict[str, Any]:
    """The shipped `yaleb`, from launch to report, on two workers against one."""
    arguments = "yaleb", f"dataset.path={data / 'CroppedYale.zip'}", *overrides
    seconds, tables = {}, []
    for workers in (2, 1):
        with tempfile.TemporaryDirectory() as out:
            seconds[workers] = commands.run(
                "launch", *arguments, "--out", out, "--workers", workers
            )
            tables.append(commands.results(Path(out), "yaleb").filter(like="rr/"))
    one, two = seconds[1].seconds, seconds[2].seconds
    rates = tables[0].iloc[0].to_dict()
    same = tables[0].equals(tables[1])
    return {"one": one, "two": two, "sooner": one / two, "same rates": same, "rates": rates}


def lone_fit(data: Path, people: int = 38, r: int = large_fit.RANK) -> dict[str, Any]:
    """One large `nmf` fit in a study, with `--workers 2` against `--workers 1`.

    The study trains on all the shifted copies of Yale B. `sooner` compares the times of the fit,
    and `study_sooner` those of the whole call, from the start of Ray to the report.
    """
    arrays = {"large": large_fit.shifted_yale(data, people)}
    config = {
        "name": "lone",
        "dataset": {"path": "large", "test_share": 0},
        "algorithm": "nmf",
        "r": r,
        "measures": ["nmi"],
    }
    fitting, whole, fits = {}, {}, {}
    for workers in (2, 1):
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            results = study.run(config, datasets=arrays, out=out, workers=workers, quiet=True)
            whole[workers] = time.perf_counter() - started
            (row,) = results.table.to_dict("records")
            fitting[workers], fits[workers] = row["fit_seconds"], results.fit(row["trial"])
    return {
        "one": fitting[1],
        "two": fitting[2],
        "sooner": fitting[1] / fitting[2],
        "study_sooner": whole[1] / whole[2],
        "error": row["error"],
        "same bits": np.array_equal(fits[1].W, fits[2].W) and np.array_equal(fits[1].H, fits[2].H),
    }


def waiting(workers: int = 16) -> dict[str, Any]:
    """One trial of 336 blocks whose distance waits a second for each, on 16 workers and on one.

    Start-up is left out: a time runs from when every worker has begun, and is for each call.
    """
    each = {}
    for count, levels in (workers, 47), (1, 2):
        with tempfile.TemporaryDirectory() as name:
            (plugin := Path(name, "waiting.py")).write_text(WAITING)
            sweep = f"occlusions={{block: {{square: {[k / 100 for k in range(1, levels + 1)]}}}}}"
            given = f"plugins={plugin}", "algorithm=pixels", "distances=waiting", "grid=[{}]", sweep
            calls = Path(name, "calls")
            commands.run("launch", *given, "--out", name, "--workers", count, CALLS=str(calls))
            starts, ends, processes = np.loadtxt(calls, unpack=True)
        begun = max(starts[processes == process].min() for process in np.unique(processes))
        done = np.clip((ends - begun) / (ends - starts), 0, 1).sum()
        each[count] = (ends.max() - begun) / done
    return {"one": each[1], "many": each[workers], "sooner": each[1] / each[workers]}


PARTS = {
    "yaleb": lambda data, repeats: yaleb(data),
    "yaleb-without-src": lambda data, repeats: yaleb(data, "classifiers=[lrc, crc]"),
    "lone-fit": lambda data, repeats: lone_fit(data),
    "waiting": lambda data, repeats: waiting(),
}
