"""The paper's claims under other guesses at what it leaves unsaid, on the same fits.

Each guess changes one thing. See docs/background/reproduction.md.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import study
from dashboards.claims import (
    DISTANCES,
    FAILS,
    HOLDS,
    Finding,
    Point,
    Points,
    Rate,
    check_claims,
    tally,
    verdict,
)
from study.results.results import Results
from tasks.conditions.conditions import Occlusion
from tasks.data.dataset import Dataset
from tasks.methods import catalogue
from tasks.pipeline import Matches, Pipeline
from tasks.trial.samples import TEST_STREAM, Sample

OUT = Path("runs/benchmarks")  # kept, so that a second run refits nothing


class Guess(NamedTuple):
    """The rectangles' sides, diffusion's σ, and the norm (1 or 2) that is 1 for W's columns."""

    side: tuple[float, float] = (0.1, 0.5)
    smoothing: float = 0.5
    norm: int | None = None


OURS = Guess()
GUESSES = {
    "ours": OURS,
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
    for (dataset, seed), trials in results.trials.groupby(["dataset", "seed"], sort=False):
        split = _Split(results.stored(trials["trial"].iloc[0]).dataset, int(seed))
        trial: Any
        for trial in trials.itertuples():
            s_h = None if np.isnan(trial.s_h) else trial.s_h
            # Figures 8 to 10, which have no s_h, show no clean images.
            conditions = ("occluded",) if s_h is None else ("clean", "occluded")
            W = results.fit(trial.trial).W
            for name, condition, distance, rate in split.rates(W, conditions):
                point = Point(trial.algorithm, trial.s_w, s_h, int(trial.r), condition, distance)
                points[name][dataset].setdefault(point, {})[seed] = rate
    return points


class _Split:
    """One seed's training images, and its test images under each guess at the rectangles."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        train, test = dataset.split(seed)
        self._dataset, self._test, self._truth = dataset, test, dataset.labels[test]
        self._train = dataset.images[train], dataset.labels[train]
        self._shown = {}
        for side in {None, *(guess.side for guess in GUESSES.values())}:
            occlusion = Occlusion.parse({"side": side}) if side else None
            sample = Sample(test, (seed, TEST_STREAM), occlusion=occlusion)
            self._shown[side] = sample.at(np.arange(len(test)), dataset, ())

    def rates(
        self, W: np.ndarray, conditions: tuple[str, ...]
    ) -> Iterator[tuple[str, str, str, Rate]]:
        """Yield the rate of each guess, condition and distance. None is computed twice."""

        @cache
        def pipeline(norm: int | None) -> Pipeline:
            return Pipeline(W / np.linalg.norm(W, norm, axis=0) if norm else W, *self._train)

        @cache
        def matches(norm: int | None, side: Any, distance: str, smoothing: float) -> Matches:
            values = {"smoothing": smoothing} if distance == "diffusion" else {}
            return pipeline(norm).match(self._shown[side], catalogue.Step(distance, values))

        for (name, guess), condition, distance in product(GUESSES.items(), conditions, DISTANCES):
            side = guess.side if condition == "occluded" else None
            smoothing = guess.smoothing if distance == "diffusion" else OURS.smoothing
            labels = matches(guess.norm, side, distance, smoothing).label
            correct = self._dataset.correct(labels, self._truth)
            rate = Rate(float(correct.mean()), correct.view, self._test.view)
            yield name, condition, distance, rate


def summarise(points: Mapping[str, Mapping[str, Points]]) -> dict[str, Any]:
    """Give each claim's verdict under each guess, and the checks that no guess rescues."""
    checked = {name: check_claims(own) for name, own in points.items()}
    summary = {}
    for number, claims in enumerate(zip(*checked.values(), strict=True), 1):
        by_guess = dict(zip(checked, (findings for _, findings in claims), strict=True))
        by_check = list(zip(*by_guess.values(), strict=True))
        summary[f"claim {number}"] = {
            "checks": len(by_check),
            "hold under every guess": sum(tally(each, HOLDS) == len(each) for each in by_check),
            "fail under every guess": sum(tally(each, FAILS) == len(each) for each in by_check),
            **{
                name: f"{verdict(each)} ({tally(each, HOLDS)} hold, {tally(each, FAILS)} fail)"
                for name, each in by_guess.items()
            },
            "measured": [_measured(dict(zip(checked, each, strict=True))) for each in by_check],
        }
    return summary


def _measured(by_guess: Mapping[str, Finding]) -> dict[str, Any]:
    """Return one check's value and verdict under each guess."""
    first = next(iter(by_guess.values()))
    return {"dataset": first.dataset, "check": first.check.what} | {
        name: [finding.estimate and finding.estimate.value, finding.verdict]
        for name, finding in by_guess.items()
    }


PARTS = {"guesses": measure}
