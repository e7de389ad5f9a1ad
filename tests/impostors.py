"""What `--reject` accepts: known images, impostors, and pictures that are nothing like them."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from tasks import Model, factorize
from tasks.classification.confidence import THRESHOLD
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.dataset import Dataset
from tasks.data.sources import Source, load
from tasks.methods import catalogue
from tasks.pipeline import Pipeline

FILLS = ("black", "white", "gray", "noise", "texture")
_MOST_SHOWN = 200


def measure(
    data_dir: Path | None, seeds: Sequence[int] = range(20), method: str = "robust"
) -> dict[str, dict[str, float]]:
    """Return the shares of ORL's known people accepted and of impostors rejected, by fill."""
    data = load(Source("orl"), data_dir)
    shares = np.mean([_shares(data, seed, method) for seed in seeds], axis=0)
    return {
        name: {"accepted": accepted, "rejected": rejected}
        for name, (accepted, rejected) in zip(("clean", *FILLS), shares.tolist(), strict=True)
    }


def _shares(data: Dataset, seed: int, method: str) -> list[tuple[float, float]]:
    """Train without a quarter of the people, and cover 30% of each test image."""
    train, test = data.split(seed)
    unseen = np.random.default_rng(seed).permutation(len(data.classes))[: len(data.classes) // 4]
    model = _model(data, train[~np.isin(data.labels[train], unseen)], None, method)
    squares = (Occlusion.parse({"square": 0.3, "fill": fill}) for fill in FILLS)
    clean, impostor = data.images[test], np.isin(data.labels[test], unseen)
    shares = []
    for shown in clean, *(occlude(clean, square, seed).images for square in squares):
        accepted = _accepted(model, shown)
        shares.append((accepted[~impostor].mean(), 1 - accepted[impostor].mean()))
    return shares


def unlike(
    data: Dataset, classes: int, each: int, methods: Sequence[str], seed: int = 0
) -> dict[str, dict[str, float]]:
    """Return the shares that each method accepts, on an NMF basis and on pixels."""
    rng = np.random.default_rng(seed)
    known = rng.permutation(len(data.classes))[:classes]
    members = [rng.permutation(np.flatnonzero(data.labels == label)) for label in known]
    train = np.concatenate([own[:each] for own in members])
    pools = {"known": np.concatenate([own[each:] for own in members])}
    if classes < len(data.classes):
        pools["impostors"] = np.flatnonzero(~np.isin(data.labels, known))
    shown = {name: data.images[rng.permutation(pool)[:_MOST_SHOWN]] for name, pool in pools.items()}
    shown |= _other_pictures(data.images.shape[1], data.images.shape[2], rng)
    V = data.images[train].reshape(len(train), -1).T
    bases = {"nmfsc": factorize(V, "nmfsc", min(25, len(train)), s_w=0.5).W, "pixels": None}
    figures = {}
    for method in methods:
        for basis in bases if catalogue.recognisers()[method].reads_fit else ["pixels"]:
            model = _model(data, train, bases[basis], method)
            shares = {name: _accepted(model, images).mean() for name, images in shown.items()}
            figures[f"{method} on {basis}"] = shares
    return figures


def _other_pictures(height: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The scenery is scikit-learn's two photographs, whole and in 24 random parts each."""
    scenery = []
    for name in "china", "flower":
        with Image.open(str(files("sklearn") / f"datasets/images/{name}.jpg")) as photograph:
            size = np.array(photograph.size)
            for share in 1, *rng.uniform(0.2, 0.8, 24):
                corner = rng.random(2) * (1 - share) * size
                box = (*corner, *(corner + share * size))
                scenery.append(photograph.convert("L").resize((width, height), box=box))
    noise = rng.random((20, height, width)), rng.normal(0.5, 0.1, (20, height, width)).clip(0, 1)
    blanks = np.linspace(0, 1, 5)[:, None, None] * np.ones((height, width))
    return {"blanks": blanks, "noise": np.concatenate(noise), "scenery": np.array(scenery) / 255}


def _model(data: Dataset, train: np.ndarray, W: np.ndarray | None, method: str) -> Model:
    pipeline = Pipeline(W, data.images[train], data.labels[train], classifier=method)
    return Model(pipeline, data.classes, tuple(data.names[index] for index in train))


def _accepted(model: Model, images: np.ndarray) -> np.ndarray:
    return np.array([found.confidence >= THRESHOLD for found in model.predict(images, (0, 1))])
