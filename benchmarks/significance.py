"""How fair the verdict is, and how often its tests are wrong.

`verdict` and `significance` judge simulated studies, whose true values are known, with the
product's own code. `placebo` does the same with real fits. `crossfit` times a large grid's verdict.
"""

import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import study
from study.results.results import Results
from study.results.statistics import friedman
from study.results.verdict import BETTER
from tests.study.results import simulated

SEEDS = (1, 2, 3, 5, 10)
LEAD = 0.05
"""How much better a method is, where it really is better."""

_DATASETS = {"recognition": "digits", "clustering": {"name": "digits", "test_share": 0}}
_STARTS = {"grid": list(range(1, 9)), "search": {"low": 1, "high": 1000}}
_SUBSETS = 60  # of the seeds, for each number of them
_PLACEBO = """
import numpy as np
from tasks import Fit, Number, algorithm

def updates(V, r, rng):
    W, H = rng.random((len(V), r)), rng.random((r, V.shape[1]))
    for _ in range(40):
        H *= (W.T @ V) / (W.T @ W @ H + 1e-9)
        W *= (V @ H.T) / (W @ (H @ H.T) + 1e-9)
    return Fit(W, H)

@algorithm("plain")
def plain(V, r, rng):
    return updates(V, r, rng)

@algorithm("placebo", start=Number(1, 1000, default=1, integer=True))
def placebo(V, r, rng, start):
    return updates(V, r, np.random.default_rng([rng.integers(2**31), start]))
"""
"""A plugin whose NMF stops early, so that its random start matters more than ours does."""


def verdict(data: Path | None, repeats: int) -> dict[str, Any]:
    """Give each figure by the number of seeds, from 200 simulated studies for each repeat.

    The bias of the winner's value should be under 0.01, and a placebo should be called better at
    most 5% of the time. A bias of NaN means that the verdict gives no fair value, and says so.
    """
    found: dict[str, Any] = {}
    draws = 200 * repeats
    for name, world in simulated.WORLDS.items():
        counts = (world.folds,) if world.folds else SEEDS
        biases = {seeds: simulated.bias(world, seeds, draws) for seeds in counts}
        untuned = replace(world, values=1)
        found[name] = {
            "bias": {seeds: fair for seeds, (fair, _) in biases.items()},
            "bias of the best setting's own value": {s: own for s, (_, own) in biases.items()},
            "placebo called better": {s: simulated.called_better(world, s, draws) for s in counts},
            "one of 8 placebos called better": {
                seeds: simulated.called_better(untuned, seeds, draws, rows=8) for seeds in counts
            },
            "a real gain of 0.1 called better": {
                seeds: simulated.called_better(world, seeds, draws // 4, gain=0.1)
                for seeds in counts
            },
        }
    return found


def placebo(data: Path | None, repeats: int) -> dict[str, Any]:
    """Run a placebo against plain NMF on the digits, and judge many subsets of the seeds."""
    with TemporaryDirectory() as folder:
        return {
            f"{task} {tuning}": _placebo(task, tuning, 10 * repeats, Path(folder))
            for task in _DATASETS
            for tuning in _STARTS
        }


def _placebo(task: str, tuning: str, seeds: int, folder: Path) -> dict[str, Any]:
    (plugin := folder / "placebo.py").write_text(_PLACEBO)
    config = {
        "name": f"{task}-{tuning}",
        "plugins": [str(plugin)],
        "dataset": _DATASETS[task],
        "r": 8,
        "seed": list(range(seeds)),
        "distances": ["euclidean"],
        "grid": [{"algorithm": "plain"}, {"algorithm": "placebo", "start": _STARTS[tuning]}],
        "search": {"trials": 8, "repeats": 1},
    }
    results, rng = study.run(config, out=folder, workers=0, quiet=True), np.random.default_rng(0)
    whole = _placebos_lead(results)
    return {
        "on all the seeds": {"lead": float(whole["lead"]), "p": float(whole["p"])},
        "called better": {some: _called_better(results, some, seeds, rng) for some in SEEDS},
    }


def _placebos_lead(results: Results) -> Any:
    table = results.compare(by="algorithm", against="plain").set_index(["algorithm", "condition"])
    return table.loc["placebo", results.judge.focus("digits")]


def _called_better(results: Results, seeds: int, among: int, rng: np.random.Generator) -> float:
    outcomes = []
    for _ in range(_SUBSETS):
        kept = set(rng.choice(among, seeds, replace=False).tolist())
        records = {id: each for id, each in results.records.items() if each.axes["seed"] in kept}
        part = Results(results.store, results.launch, records, results.plugins)
        outcomes.append(_placebos_lead(part)["outcome"] == BETTER)
    return float(np.mean(outcomes))


def crossfit(data: Path | None, repeats: int) -> dict[str, Any]:
    """Time the verdict and the table of a grid of 300 trials and of 3,000, on the digits.

    Only 30 trials are run. The others are copies of their records, whose files are read anew.
    """
    config = {"name": "large", "algorithm": ["nmf", "pca"], "r": [4, 6, 8], "seed": [0, 1, 2, 3, 4]}
    found = {}
    with TemporaryDirectory() as folder:
        small = study.run(config, out=folder, workers=0, quiet=True)
        for copies in (10, 100):
            records = {}
            for copy, record in product(range(copies), small.records.values()):
                axes = {**record.axes, "r": 10 * copy + record.axes["r"]}
                records[f"{record.id}-{copy}"] = replace(
                    record, id=f"{record.id}-{copy}", axes=axes
                )
            launch = replace(small.launch, grid=list(records), planned=len(records))
            seconds = [_seconds(Results(small.store, launch, records)) for _ in range(repeats)]
            medians = np.median(seconds, axis=0).tolist()
            found[f"{len(records)} trials"] = {
                "verdict (s)": medians[0],
                "then the table (s)": medians[1],
            }
    return found


def _seconds(results: Results) -> list[float]:
    marks = [time.perf_counter()]
    for step in (results.verdict, results.compare):
        step()
        marks.append(time.perf_counter())
    return np.diff(marks).tolist()


def significance(data: Path | None, repeats: int) -> dict[str, Any]:
    """Give each test's size and power, and how often a rate's interval holds the true rate.

    In each world two methods are equally good, or the first is better by `LEAD`. A figure is a
    share of 1,000 draws for each repeat.
    """
    found: dict[str, Any] = {}
    for pair in simulated.PAIRS:
        equal, unequal = (
            {seeds: simulated.rejections(pair, seeds, lead, 1000 * repeats) for seeds in SEEDS}
            for lead in (0, LEAD)
        )
        found[pair] = {
            f"{what} over {test}": {seeds: row[test] for seeds, row in rows.items()}
            for test in ("images", "seeds")
            for what, rows in {"size": equal, "power": unequal}.items()
        }
        if pair != "nearest neighbours":  # Its true rate is not known.
            found[pair]["coverage"] = {seeds: row["covered"] for seeds, row in equal.items()}
    rng = np.random.default_rng(0)
    for datasets, methods in [(4, 2), (3, 5)]:
        p = np.array([friedman(rng.random((datasets, methods)))[1] for _ in range(300 * repeats)])
        found[f"Friedman's size, {datasets} datasets, {methods} methods"] = float(np.mean(p < 0.05))
    return found


PARTS = {"verdict": verdict, "placebo": placebo, "crossfit": crossfit, "significance": significance}
