"""`robust` on photographs as they come: moved, in colour, and one for each class.

STUDY_DATA must hold CroppedYale.zip, GT.mat and ETH-80.zip.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from benchmarks import record
from tasks.data.dataset import Dataset
from tasks.data.sources import Source, load
from tasks.images.filters import resize
from tasks.methods.catalogue import Step
from tasks.pipeline import Pipeline
from tests.yale import only, yale

MOVED = {"shift": 0.1, "rotate": 15, "zoom": 0.15}
HALF_AS_FAR = {name: most / 2 for name, most in MOVED.items()}

Labelled = tuple[np.ndarray, np.ndarray]


def covered(share: float) -> dict[str, Any]:
    return {"square": share, "fill": "texture"}


def georgia_tech(data_dir: Path) -> Labelled:
    """Return the Georgia Tech faces: 15 images of each of 50 people, in order."""
    stored = loadmat(data_dir / "GT.mat")
    return stored["x"].transpose(2, 0, 1) / 255, stored["label"].ravel().astype(int)


def eth80(data_dir: Path) -> Dataset:
    """Return ETH-80 in colour, with ten views of each object for training."""
    source = Source("eth80", data_dir / "ETH-80.zip", size=(32, 32), train_per_class=10)
    return load(source, data_dir)


def moved_yale(data_dir: Path | None) -> dict[str, dict[str, float]]:
    """Return the rate and the time for moved test images of Extended Yale B."""
    data = yale(data_dir)
    train = data.split(0).train
    pipeline = Pipeline(None, data.images[train], data.labels[train])
    rows = {
        "subset3": ("subset3", MOVED),
        "subset3, half covered": ("subset3", [covered(0.5), MOVED]),
        "subset5": ("subset5", MOVED),
    }
    return {name: record.yale_row(pipeline, data, *row) for name, row in rows.items()}


def moved_training(data_dir: Path | None) -> dict[str, dict[str, float]]:
    """The same for half of the training images, which are moved half as far as test images."""
    data = yale(data_dir)
    train = data.split(0).train[::2]
    pipeline = Pipeline(None, record.shown(data.images[train], HALF_AS_FAR, 1), data.labels[train])
    rows = {
        "subset3": ("subset3", None),
        "subset3, moved and half covered": ("subset3", [covered(0.5), MOVED]),
        "subset5": ("subset5", None),
        "subset5, moved": ("subset5", MOVED),
    }
    return {name: record.yale_row(pipeline, data, *row) for name, row in rows.items()}


def aligned_factorization(data_dir: Path | None, seeds: int) -> dict[str, dict[str, float]]:
    """Return mean rates of nmfsc on gradients at 42 by 48, from half of the training set."""
    data = yale(data_dir, ("42", "48"))
    methods: dict[str, Any] = {"features": "gradients", "algorithm": Step("nmfsc", {"r": 80})}
    variants = {
        "unmoved": (None, False),
        "moved": (HALF_AS_FAR, False),
        "moved, with align": (HALF_AS_FAR, True),
    }
    figures = {name: dict.fromkeys(data.test_sets(0), 0.0) for name in variants}
    for seed, (name, (move, align)) in product(range(seeds), variants.items()):
        train = np.random.default_rng(seed).permutation(data.split(0).train)[::2]
        images = record.shown(data.images[train], move, seed)
        pipeline = Pipeline.fit(images, data.labels[train], {**methods, "align": align}, seed=seed)
        for subset, rows in data.test_sets(0).items():
            right = pipeline.match(data.images[rows]).label == data.labels[rows]
            figures[name][subset] += float(right.mean()) / seeds
    return figures


def faces(data_dir: Path, seeds: int) -> dict[str, dict[str, float]]:
    """Return the rates on moved ORL, on Georgia Tech, and on Yale B from its frontal images."""
    orl = load(Source("orl", train_per_class=5), data_dir)
    rows = {"clean": MOVED, "30%": [covered(0.3), MOVED], "50%": [covered(0.5), MOVED]}
    figures = {"orl, moved": _over_seeds(orl, rows, seeds)}

    images, labels = georgia_tech(data_dir)
    first = np.arange(len(labels)) % 15 < 8
    train, test = (images[first], labels[first]), (images[~first], labels[~first])
    figures["georgia tech"] = _rates(train, test, {"clean": None})

    data = yale(data_dir)
    frontal = np.array(["A+000E+00" in name for name in data.names])
    train, figures["yale, one image"] = (data.images[frontal], data.labels[frontal]), {}
    for name, row, condition in ("subset5", "subset5", None), ("subset3", "60%", covered(0.6)):
        test = data.images[data.test_sets(0)[name]], data.labels[data.test_sets(0)[name]]
        figures["yale, one image"] |= _rates(train, test, {row: condition})
    return figures


def objects(data_dir: Path, seeds: int) -> dict[str, float]:
    """Return the rates on ETH-80, in colour."""
    return _over_seeds(eth80(data_dir), {"clean": None, "40%": covered(0.4)}, seeds)


def sweeps(data_dir: Path | None) -> dict[str, dict[str, float]]:
    """Return rates on Yale B with fewer images or classes, at other sizes, and with noise."""
    conditions = {"as given": None, "moved": MOVED}
    return {name: _rates(train, test, conditions) for name, train, test in _swept(data_dir)}


def _swept(data_dir: Path | None) -> Iterator[tuple[str, Labelled, Labelled]]:
    """Yield training images, and 48 of the first ten people's subset 5, changed in one way."""
    data, rng = yale(data_dir), np.random.default_rng(0)
    images, labels = data.images.reshape(data.images.shape[:3]), data.labels
    train, tests = data.split(0).train, rng.permutation(only(data, 10)[1]["subset5"])
    by_class = [rng.permutation(train[labels[train] == label]) for label in np.unique(labels)]
    six, test = np.concatenate([own[:6] for own in by_class]), tests[:48]

    def part(rows: np.ndarray, pictures: np.ndarray | None = None) -> Labelled:
        return images[rows] if pictures is None else pictures, labels[rows]

    for sizes in (1, 1), (2, 2), (3, 3), (1, 19):
        rows = np.concatenate([own[: sizes[n % 2]] for n, own in enumerate(by_class)])
        yield f"{sizes[0]} to {sizes[1]} images a class", part(rows), part(test)
    for count in 2, 3, 10:
        kept = np.isin(labels, np.unique(labels[tests])[:count])
        yield f"{count} classes", part(six[kept[six]]), part(tests[kept[tests]][:48])
    for shape in (16, 14), (24, 21), (32, 28), (48, 42), (192, 168):
        small = [part(rows, resize(images[rows], shape)) for rows in (six, test)]
        yield f"{shape[1]} by {shape[0]}", small[0], small[1]
    for sigma in 0.005, 0.01, 0.02:
        noisy = record.shown(images[test], {"gaussian": sigma}, 1)
        yield f"noise of {sigma}", part(six), part(test, noisy)
    for share in 0.1, 0.2, 0.4, 1:
        moved = record.shown(images[six], {key: share * most for key, most in MOVED.items()}, 1)
        yield f"training images moved by {share:.0%} as much", part(six, moved), part(test)


def _over_seeds(data: Dataset, conditions: Mapping[str, Any], seeds: int) -> dict[str, float]:
    found = []
    for seed in range(seeds):
        train, test = ((data.images[rows], data.labels[rows]) for rows in data.split(seed))
        found.append(_rates(train, test, conditions, seed))
    return {name: float(np.mean([rates[name] for rates in found])) for name in conditions}


def _rates(
    train: Labelled, test: Labelled, conditions: Mapping[str, Any], seed: int = 0
) -> dict[str, float]:
    pipeline, (images, labels) = Pipeline(None, *train), test
    found = (pipeline.match(record.shown(images, c, seed), "robust") for c in conditions.values())
    rates = [float(np.mean(matches.label == labels)) for matches in found]
    return dict(zip(conditions, rates, strict=True))


PARTS = {
    "moved": lambda data, repeats: moved_yale(data),
    "moved-training": lambda data, repeats: moved_training(data),
    "aligned-nmf": aligned_factorization,
    "faces": faces,
    "objects": objects,
    "sweeps": lambda data, repeats: sweeps(data),
}
