"""What each term of the trust model buys.

Both halves of a small sample are damaged. One is completed, as `loss: robust` does, and gives a
basis. The other is repaired in that basis, as `projection: robust` does, and recognised.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.recovery import damaged
from benchmarks.samples import sample
from tasks.factorization import completion, regions, trust
from tasks.factorization.fit import blend
from tasks.projection import repair

RANK = 30
DATABASES = ("orl", "cbcl", "yale", "gt", "coil")
KINDS = (
    "undamaged",
    "two black rectangles",
    "40% salt and pepper",
    "textured 30% square",
    "black 40% square",
    "noise 15% square",
    "dark 20% disc",
)
WITHOUT: dict[str, list[tuple[Any, str, float]]] = {
    "half of the rounds on the mean image": [(trust, "_MEAN_ROUNDS", 3)],
    "the cap on the early variance": [(completion, "_CAPPED", 0)],
    "pooled deviations": [(trust, "_POOLING", 0)],
    "each image's own variance": [(trust, "_LEAST_SCALE", 1), (trust, "_MOST_SCALE", 1)],
    "the limits on a pixel's evidence": [
        (trust, "_LEAST_EVIDENCE", -99),
        (trust, "_MOST_EVIDENCE", 99),
    ],
    "the evidence of a flat fill": [(trust, "_FILL_EVIDENCE", 0)],
    "the reluctance to find regions": [(trust, "_RELUCTANCE", 0), (trust, "_VAGUENESS", 0)],
    "the rule for unfamiliar images": [(trust, "_FAMILIAR", 0)],
    "patches of speckle": [(trust, "_LONE_IN_WINDOW", 1)],
    "cheap outlines along sharp steps": [(regions, "_CHEAPEST", 1)],
    "the cost of an outline on the border": [(regions, "_BORDER", 0)],
    "boxes": [(regions, "_BOXES", 0)],
}


def outcome(clean: np.ndarray, labels: np.ndarray, kind: str) -> tuple[float, float]:
    """Return the rate, and the relative error of all the repaired images."""
    clean = clean[..., 0]
    images = damaged(clean, kind, (0, 0))[0].reshape(len(clean), -1)
    train, test = np.ascontiguousarray(images[::2]), images[1::2]
    found = completion.complete(train, np.ones_like(train), clean.shape[1:], RANK, robust=True)
    train = blend(train, found.trust, found.guess)
    U = np.linalg.svd(train, full_matrices=False)[2][:RANK].T
    restorer = repair.Restorer(U, train.reshape(-1, *clean.shape[1:]))
    test, _ = restorer.restore(test, np.zeros(test.shape, bool), robust=True)

    nearest = cdist(test @ U, train @ U).argmin(axis=1)
    wanted = np.concatenate([clean[::2], clean[1::2]]).reshape(images.shape)
    error = np.linalg.norm(np.concatenate([train, test]) - wanted) / np.linalg.norm(wanted)
    return float(np.mean(labels[::2][nearest] == labels[1::2])), float(error)


def ablate(data_dir: Path, terms: Iterable[str] = WITHOUT) -> dict[str, dict[str, str]]:
    """Return the most rate that is lost, and the most error that is added, without each term."""
    cases = list(product(DATABASES, KINDS))
    samples = {name: sample(data_dir, name) for name in DATABASES}

    def outcomes() -> np.ndarray:
        return np.array([outcome(*samples[name], kind) for name, kind in cases])

    def worst(losses: np.ndarray) -> str:
        return f"{losses.max():.3f} ({', '.join(cases[losses.argmax()])})"

    whole, figures = outcomes(), {}
    for term in terms:
        with ExitStack() as patches:
            for change in WITHOUT[term]:
                patches.enter_context(patch.object(*change))
            rates, errors = (outcomes() - whole).T
        figures[term] = {"rate": worst(-rates), "error": worst(errors)}
    return figures


PARTS = {"trust-ablation": lambda data, repeats: ablate(data)}
