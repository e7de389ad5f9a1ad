"""What a search gains over random points, at the same budget."""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from study.config.loading import load
from study.execution.worker import Task, Worker
from study.planning.design import Design
from study.planning.plan import Cell, Point, expand
from study.planning.sampler import Sampler
from tasks import names
from tasks.data import sources

SEEDS = 10


def measure(data: Path | None) -> dict[str, Any]:
    """The shipped `search` of s_w and s_h for nmfsc at r = 25, with TPE and without."""
    measured = {}
    for name in ("orl", "usps"):
        axes = f"dataset={name}", "algorithm=nmfsc", "r=25", "distances=euclidean"
        plan = expand(load("search", [*axes, f"seed={list(range(SEEDS))}"]))
        design = Design(plan.config, {name: sources.load(plan.config.sources[name], data)})
        with threadpool_limits(1):
            steered, random = ([_best(design, c, way) for c in plan.cells] for way in (True, False))
        for side in (names.VALIDATION, names.TEST):
            gains = [a[side] - b[side] for a, b in zip(steered, random, strict=True)]
            measured[f"{name}, {side}"] = {
                "steered": fmean(best[side] for best in steered),
                "random": fmean(best[side] for best in random),
                "gain": fmean(gains),
                "standard error": stdev(gains) / SEEDS**0.5,
            }
    return measured


def _best(design: Design, cell: Cell, steered: bool) -> dict[str, float]:
    """Return the best point's validation rate, and the test rate of its refit."""
    objective, dataset = design.config.objective.metric, design.datasets[cell.axes["dataset"]]

    def rate(point: Point, stage: str, side: str) -> float:
        trial = design.trial(point, stage)
        wanted = side, objective.condition, objective.distance
        (score,) = (s for s in trial.scores if (s.side, s.condition, s.distance) == wanted)
        output = Worker(()).compute(Task(trial, True, tuple(score.parts(dataset))), dataset)
        labels = np.concatenate([part.label for part in output.scores])
        return dataset.correct(labels, dataset.labels[score.sample.order]).mean()

    sampler = Sampler(cell, design.config.settings.search.batch, steered=steered)
    tried: list[tuple[float, Point]] = []
    while batch := sampler.ask():
        rates = [rate(point, names.SEARCH, names.VALIDATION) for point in batch]
        sampler.tell(rates)
        tried += zip(rates, batch, strict=True)
    validation, point = max(tried, key=lambda pair: pair[0])
    return {names.VALIDATION: validation, names.TEST: rate(point, names.BEST, names.TEST)}


PARTS = {"search": lambda data, repeats: measure(data)}
