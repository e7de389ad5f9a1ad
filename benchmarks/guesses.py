"""The paper's claims under other guesses at what it leaves unsaid, on the same fits.

Each guess changes one thing. See docs/reproduction.md.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import study
from dashboards.analysis import verdicts
from dashboards.analysis.claims import DISTANCES
from dashboards.analysis.verdicts import FAILS, HOLDS, Point, Points, Rate, tally
from study.results.results import Results
from tasks.data.dataset import Dataset
from tasks.methods import catalogue
from tasks.occlusions.conditions import Occlusion
from tasks.recognition.recognizer import Recognizer
from tasks.samples import TEST_STREAM, Sample

OUT = Path("runs/benchmarks")  # kept, so that a second run refits nothing


class Guess(NamedTuple):
    """The rectangles' sides, diffusion's σ, and the norm (1 or 2) that is 1 for W's columns."""

    side: tuple[float, float] = (0.1, 0.5)
    smoothing: float = 0.5
    norm: int | None = None


GUESSES = {
    "ours": Guess(),
    "smaller rectangles": Guess(side=(0.1, 0.3)),
    "larger rectangles": Guess(side=(0.2, 0.6)),
    "less smoothing": Guess(smoothing=0.25),
    "more smoothing": Guess(smoothing=2),
    "unit-length basis": Guess(norm=2),
    "unit-sum basis": Guess(norm=1),
}


def measure(data: Path | None, repeats: int) -> dict[str, Any]:
    """Run `paper` on `repeats` seeds, or reuse it, and check its claims under each guess."""
    results = study.run("paper", f"seed={list(range(repeats))}", out=OUT, data_dir=data)
    return summarise(rescore(results))


def rescore(results: Results) -> dict[str, dict[str, Points]]:
    """Return the points of the paper's figures, by guess and dataset."""
    points: dict[str, dict[str, Points]] = {name: defaultdict(dict) for name in GUESSES}
    trial: Any
    for trial in results.trials.itertuples():
        s_h = None if np.isnan(trial.s_h) else trial.s_h
        # Figures 8 to 10, which have no s_h, show no clean images.
        conditions = ("occluded",) if s_h is None else ("clean", "occluded")
        W, dataset = results.fit(trial.trial).W, results.stored(trial.trial).dataset
        for name, condition, distance, rate in _rates(W, dataset, int(trial.seed), conditions):
            point = Point(trial.algorithm, trial.s_w, s_h, int(trial.r), condition, distance)
            points[name][trial.dataset].setdefault(point, {})[trial.seed] = rate
    return points


def _rates(
    W: np.ndarray, dataset: Dataset, seed: int, conditions: tuple[str, ...]
) -> Iterator[tuple[str, str, str, Rate]]:
    train, test = dataset.split(seed)

    @cache
    def recognizer(norm: int | None) -> Recognizer:
        scaled = W / np.linalg.norm(W, norm, axis=0) if norm else W
        return Recognizer(scaled, dataset.images[train], dataset.labels[train])

    @cache
    def shown(side: tuple[float, float] | None) -> np.ndarray:
        occlusion = Occlusion.parse({"side": side}) if side else None
        sample = Sample(test, (seed, TEST_STREAM), occlusion=occlusion)
        return np.concatenate(list(sample.blocks(dataset, ())))

    @cache
    def rate(norm: int | None, side: Any, distance: str, smoothing: float | None) -> Rate:
        method, values = catalogue.distances()[distance], {"diffusion": {"smoothing": smoothing}}
        labels = recognizer(norm).match(shown(side), [method], values)[distance].label
        correct = dataset.correct(labels, dataset.labels[test])
        return Rate(float(correct.mean()), correct.view)

    for (name, guess), condition, distance in product(GUESSES.items(), conditions, DISTANCES):
        side = guess.side if condition == "occluded" else None
        smoothing = guess.smoothing if distance == "diffusion" else None
        yield name, condition, distance, rate(guess.norm, side, distance, smoothing)


def summarise(points: Mapping[str, Mapping[str, Points]]) -> dict[str, Any]:
    """For each claim, count the checks that hold and fail under each guess, and under them all."""
    checked = {name: verdicts.check_claims(own) for name, own in points.items()}
    summary = {}
    for number, claims in enumerate(zip(*checked.values(), strict=True), 1):
        by_guess = dict(zip(checked, (outcomes for _, outcomes in claims), strict=True))
        by_check = list(zip(*by_guess.values(), strict=True))
        summary[f"claim {number}"] = {
            "checks": len(by_check),
            "fail under every guess": sum(tally(each, FAILS) == len(each) for each in by_check),
            **{
                name: f"{tally(each, HOLDS)} hold and {tally(each, FAILS)} fail"
                for name, each in by_guess.items()
            },
        }
    return summary
