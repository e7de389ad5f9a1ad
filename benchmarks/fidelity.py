"""How far each method that bears a paper's name is from a plain port of that paper's updates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from benchmarks.samples import NAMES, columns, sample
from tasks import factorize
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tests import published

RANK = 25
MEASURES = ("euclidean", "riemannian", "occluded euclidean", "occluded riemannian", "nmi")


def gaps(
    images: np.ndarray, labels: np.ndarray, name: str, seeds: Iterable[int], **settings: Any
) -> dict[str, str]:
    """Return each measure's mean, ours less the port's, with the port's deviation over seeds.

    Every other image is fitted, and the rest are recognised. gnmf gets images of unit length, as in
    its paper.
    """
    test = images[1::2]
    stacks = images[::2], test, occlude(test, Occlusion.parse({}), 0).images
    V, clean, occluded = (np.float64(columns(stack)) for stack in stacks)
    if name == "gnmf":
        V, clean, occluded = (X / np.linalg.norm(X, axis=0) for X in (V, clean, occluded))

    def measures(W: np.ndarray, H: np.ndarray) -> list[float]:
        return [
            *published.rates(W, V, labels[::2], clean, labels[1::2]),
            *published.rates(W, V, labels[::2], occluded, labels[1::2]),
            published.nmi(H, labels[::2]),
        ]

    ours, theirs = [], []
    for seed in seeds:
        fit = factorize(V, name, RANK, seed=seed, **settings)
        ours.append(measures(fit.W, fit.H))
        theirs.append(measures(*published.PORTS[name](V, RANK, np.random.default_rng(seed))))
    found = zip(MEASURES, np.transpose(ours), np.transpose(theirs), strict=True)
    return {
        measure: f"{own.mean() - port.mean():+.3f} (sd {port.std(ddof=1):.3f})"
        for measure, own, port in found
    }


def every_database(data_dir: Path, seeds: Iterable[int]) -> dict[str, dict[str, dict[str, str]]]:
    samples = {database: sample(data_dir, database) for database in NAMES}
    return {
        name: {database: gaps(*samples[database], name, seeds) for database in NAMES}
        for name in published.PORTS
    }


def cai(data_dir: Path, seeds: Iterable[int]) -> dict[str, float]:
    """Return the NMI on all of COIL-20, for which Cai's demonstration notes 0.876 and 0.744."""
    stored = loadmat(data_dir / "COIL20.mat")
    V, labels = stored["X"].T / np.linalg.norm(stored["X"], axis=1), stored["Y"].ravel()
    figures = {}
    for title, weight in ("GNMF", 100), ("NMF", 0):
        fits = (factorize(V, "gnmf", 20, seed=seed, graph_weight=weight) for seed in seeds)
        figures[title] = float(np.mean([published.nmi(fit.H, labels) for fit in fits]))
    return figures


PARTS = {
    "fidelity": lambda data, repeats: every_database(data, range(max(repeats, 2))),
    "cai": lambda data, repeats: cai(data, range(repeats)),
}
