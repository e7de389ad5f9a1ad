"""Errors, rates and clusters of `nmf` at r = 40 on damaged images, as means over seeds."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.samples import columns, sample
from tasks.classification.clustering import cluster
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.dataset import Dataset
from tasks.data.sources import Source, load
from tasks.factorization.fit import Fit
from tasks.factorization.fitting import factorize
from tasks.pipeline import Pipeline

RANK = 40
SEEDS = range(5)
DAMAGE: dict[str, dict[str, object]] = {
    "two black rectangles": {},
    "white 15% square": {"square": 0.15, "fill": "white"},
    "40% salt and pepper": {"pixels": 0.4, "fill": "salt_pepper"},
    "30% random pixels": {"pixels": 0.3, "fill": "noise"},
    "textured 30% square": {"square": 0.3, "fill": "texture"},
    "black 40% square": {"square": 0.4},
}
# The trust model favours boxes with sharp sides, so these show what it does without them.
UNBOXED = ("textured 30% square, blurred edge", "textured 20% disc", "dark 20% disc")
RATED = ("two black rectangles", "40% salt and pepper", "textured 30% square", "black 40% square")
NOISE: dict[str, dict[str, object]] = {
    "40% salt and pepper": DAMAGE["40% salt and pepper"],
    "30% random pixels": DAMAGE["30% random pixels"],
    **{
        f"{fill} 15% square": {"square": 0.15, "fill": fill}
        for fill in ("black", "white", "gray", "noise", "salt_pepper", "texture")
    },
    "gaussian 0.1": {"gaussian": 0.1},
    "laplace 0.1": {"laplace": 0.1},
}
LOSSES = ("squared", "l1", "l21", "huber", "correntropy", "cauchy", "robust")

Figures = dict[str, dict[str, float]]


def errors(data_dir: Path | None, name: str, seeds: Sequence[int] = SEEDS) -> Figures:
    """Return each loss's recovery error, over that of a squared fit to the undamaged images."""
    dataset, rows = load(Source(name), data_dir), []
    for seed in seeds:
        clean = dataset.images[dataset.split(seed).train, ..., 0]
        least = fit(clean, seed).errors[-1] * np.linalg.norm(clean)
        for kind in "undamaged", *DAMAGE, *(UNBOXED if name == "orl" else ()):
            images, hidden = damaged(clean, kind, (seed, 0))
            for loss in ["squared", "masked", "robust"] if hidden.any() else ["robust"]:
                found = fit(images, seed, loss, hidden)
                rows.append(
                    (kind, loss, np.linalg.norm(columns(clean) - found.W @ found.H) / least)
                )
    return _means(rows)


def rates(data_dir: Path | None, name: str, seeds: Sequence[int] = SEEDS) -> Figures:
    """Return rates on damaged test images, by training images, loss, projection and distance."""
    dataset, rows = load(Source(name), data_dir), []
    for seed in seeds:
        train, test = (dataset.images[side, ..., 0] for side in dataset.split(seed))
        clean = fit(train, seed)
        for kind in "undamaged", *RATED:
            rate = partial(_rates, dataset, seed, damaged(test, kind, (seed, 1))[0])
            settings = {
                "clean training, orthogonal": rate(train, clean, "orthogonal", ["riemannian"]),
                "clean training, robust projection": rate(train, clean, "robust", ["riemannian"]),
            }
            images, both = damaged(train, kind, (seed, 0))[0], ["riemannian", "robust"]
            settings["pixels"] = rate(images, None, "orthogonal", ["robust"])
            settings["robust loss and projection"] = rate(
                images, fit(images, seed, "robust"), "robust", both
            )
            for setting, found in settings.items():
                rows += [(kind, f"{setting}/{method}", value) for method, value in found.items()]
    return _means(rows)


def clusters(data_dir: Path, name: str, seeds: Sequence[int]) -> Figures:
    """Return the NMI of k-means on each loss's H, where every image is damaged and fitted."""
    (clean, labels), rows = sample(data_dir, name), []
    for seed, kind in product(seeds, ["undamaged", *NOISE]):
        images = damaged(clean, kind, (seed, 0))[0]
        for loss in LOSSES:
            codes = fit(images, seed, loss).H.T
            found = cluster(codes, len(set(labels)), np.random.default_rng(seed))
            rows.append((kind, loss, normalized_mutual_info_score(labels, found)))
    return _means(rows)


def damaged(images: np.ndarray, kind: str, seed: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the images with that kind of damage, and the pixels that it touched."""
    if kind == "undamaged":
        return images, np.zeros(images.shape, bool)
    if kind in DAMAGE | NOISE:
        return occlude(images, Occlusion.parse((DAMAGE | NOISE)[kind]), seed)
    rng, (count, height, width) = np.random.default_rng(seed), images.shape
    if "disc" in kind:
        radius = (0.2 * height * width / np.pi) ** 0.5
        y, x = (rng.uniform(radius, side - radius, (count, 1, 1)) for side in (height, width))
        cover = np.hypot(np.arange(height)[:, None] - y, np.arange(width) - x) < radius
    else:
        square = damaged(images, "textured 30% square", seed)[1]
        cover = gaussian_filter(square.astype(np.float32), (0, 1, 1))
    if "dark" in kind:
        fill = rng.uniform(0.04, 0.12, images.shape)
    else:
        fill = occlude(images, Occlusion.parse({"square": 1, "fill": "texture"}), seed).images
    return (cover * fill + (1 - cover) * images).astype(np.float32), cover > 0.1


def fit(
    images: np.ndarray, seed: int, loss: str = "squared", hidden: np.ndarray | None = None
) -> Fit:
    """Fit as a study does. Only `masked` is told what is `hidden`."""
    mask = columns(hidden) if loss == "masked" and hidden is not None else None
    shape = images.shape[1:]
    return factorize(
        columns(images), "nmf", RANK, seed=seed, loss=loss, mask=mask, image_shape=shape
    )


def _rates(
    dataset: Dataset,
    seed: int,
    test: np.ndarray,
    train: np.ndarray,
    found: Fit | None,
    projection: str,
    names: list[str],
) -> dict[str, float]:
    labels, truth = (dataset.labels[side] for side in dataset.split(seed))
    if found:
        train = found.repaired(columns(train)).T.reshape(train.shape).clip(0, 1)
    pipeline = Pipeline(found.W if found else None, train, labels, projection=projection)
    matches = {name: pipeline.match(test, name) for name in names}
    return {name: float(dataset.correct(matches[name].label, truth).mean()) for name in names}


def _means(rows: Sequence[tuple[str, str, float]]) -> Figures:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, column, value in rows:
        values[row][column].append(value)
    return {
        row: {column: float(np.mean(found)) for column, found in cells.items()}
        for row, cells in values.items()
    }


PARTS = {
    "nmi": lambda data, repeats: clusters(data, "orl", range(repeats)),
    "nmi-gt": lambda data, repeats: clusters(data, "gt", range(repeats)),
    "nmi-eth": lambda data, repeats: clusters(data, "eth", range(repeats)),
    "nmi-yale": lambda data, repeats: clusters(data, "yale", range(repeats)),
    "recovery": lambda data, repeats: errors(data, "orl"),
    "recovery-usps": lambda data, repeats: errors(data, "usps"),
    "recovery-cbcl": lambda data, repeats: errors(data, "cbcl"),
    "repair": lambda data, repeats: rates(data, "orl"),
    "repair-usps": lambda data, repeats: rates(data, "usps"),
    "repair-cbcl": lambda data, repeats: rates(data, "cbcl"),
}
