"""The size and power of the report's tests, and its intervals' coverage, by simulation.

In each world two methods are equally good, or the first is better. A figure is the share of draws
in which a test finds a difference at 0.05, or in which an interval holds the true rate.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from study.results.statistics import friedman, over_seeds, paired, rate_interval

SEEDS = (1, 2, 3, 5, 10)
IMAGES, TESTED = 375, 150
RATE, LEAD = 0.7, 0.05

Drawn = tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]
"""For each seed: its test images, and which of them each of the two methods recognised."""
World = Callable[[np.random.Generator, int, float], Drawn]


def latent(rng: np.random.Generator, seeds: int, lead: float, redrawn: bool, luck: float) -> Drawn:
    """An image has a difficulty for both methods, one for each, and one for each seed.

    `luck` is the deviation of a method's skill from seed to seed, in units of that difficulty.
    """
    hard = 0.8 * rng.normal(size=IMAGES) + 0.4 * rng.normal(size=(2, IMAGES))
    skill = ndtri([[RATE + lead], [RATE]]) * (1 + luck**2) ** 0.5
    drawn: Drawn = [], [], []
    for _ in range(seeds):
        images = rng.permutation(IMAGES)[:TESTED] if redrawn else np.arange(TESTED)
        difficulty = hard[:, images] + 0.2**0.5 * rng.normal(size=(2, TESTED))
        right = difficulty < skill + luck * rng.normal(size=(2, 1))
        for part, value in zip(drawn, (images, *right), strict=True):
            part.append(value)
    return drawn


def neighbours(rng: np.random.Generator, seeds: int, lead: float) -> Drawn:
    """Two nearest-neighbour classifiers, each on its own features, under redrawn splits."""
    labels = np.arange(IMAGES) % 5
    views = [rng.normal(size=(IMAGES, 5)) + gap * np.eye(5)[labels] for gap in (2 + 4 * lead, 2)]
    distances = [cdist(view, view) for view in views]
    drawn: Drawn = [], [], []
    for _ in range(seeds):
        test, train = np.split(rng.permutation(IMAGES), [TESTED])
        right = (labels[train][d[test][:, train].argmin(axis=1)] == labels[test] for d in distances)
        for part, value in zip(drawn, (test, *right), strict=True):
            part.append(value)
    return drawn


WORLDS: dict[str, World] = {
    "one test set": partial(latent, redrawn=False, luck=0),
    "redrawn splits": partial(latent, redrawn=True, luck=0),
    "one test set, lucky seeds": partial(latent, redrawn=False, luck=0.1),
    "redrawn splits, lucky seeds": partial(latent, redrawn=True, luck=0.1),
    "nearest neighbours": neighbours,
}


def simulate(world: str, seeds: int, lead: float, draws: int) -> dict[str, float]:
    """Return how often each test rejects, and how often the second rate's interval holds `RATE`."""
    rng, rows = np.random.default_rng(0), []
    overlap = 0 if world.startswith("one") else TESTED / (IMAGES - TESTED)
    for _ in range(draws):
        images, first, second = WORLDS[world](rng, seeds, lead)
        leads = [a.astype(int) - b for a, b in zip(first, second, strict=True)]
        student = over_seeds([each.mean() for each in leads], overlap)
        rate = rate_interval([each.mean() for each in second], TESTED)
        rows.append([paired(images, leads).p < 0.05, student.p < 0.05, rate.low < RATE < rate.high])
    return dict(zip(("images", "seeds", "covered"), np.mean(rows, axis=0).tolist(), strict=True))


def measure(data: Path | None, repeats: int) -> dict[str, Any]:
    """Give each figure by the number of seeds, from 1,000 draws for each repeat."""
    found: dict[str, Any] = {}
    for world in WORLDS:
        null, real = (
            {seeds: simulate(world, seeds, lead, 1000 * repeats) for seeds in SEEDS}
            for lead in (0, LEAD)
        )
        found[world] = {
            f"{what} over {test}": {seeds: row[test] for seeds, row in rows.items()}
            for test in ("images", "seeds")
            for what, rows in {"size": null, "power": real}.items()
        }
        if WORLDS[world] is not neighbours:  # Its true rate is not known.
            found[world]["coverage"] = {seeds: row["covered"] for seeds, row in null.items()}
    rng = np.random.default_rng(0)
    for datasets, methods in [(4, 2), (3, 5)]:
        p = np.array([friedman(rng.random((datasets, methods)))[2:] for _ in range(300 * repeats)])
        sizes = dict(zip(("χ²", "shuffled"), (p < 0.05).mean(axis=0).tolist(), strict=True))
        found[f"Friedman's size, {datasets} datasets and {methods} methods"] = sizes
    return found


PARTS = {"significance": measure}
