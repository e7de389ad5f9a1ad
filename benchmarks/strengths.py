"""Which method does best on which kind of picture, and what each one costs.

The parts that use the pretrained network need `pip install torch transformers`.
"""

import math
import re
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import timing
from study.config import reading
from study.config.datasets import source
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.dataset import Dataset
from tasks.data.sources import load
from tasks.methods.catalogue import Step
from tasks.pipeline import Pipeline

GUIDE = Path(__file__).parents[1] / "docs/guides/pretrained-network.md"
MOST_TESTED, MOST_TRAINED = 200, 250
"""The network is slow, so it and its rivals get so many images at most, evenly spaced."""
RECTANGLES = {"rectangles": 2}


def sparse_parts(data_dir: Path, seeds: int = 5) -> dict[str, Any]:
    """Rates on ORL at r = 100 under two rectangles, and the milliseconds to label an image."""
    orl = _load("orl", data_dir)
    algorithms = {f"s_w={s}": Step("nmfsc", {"r": 100, "s_w": s}) for s in (0.5, 0.8, 0.9)}
    figures: dict[str, Any] = {}
    for name, algorithm in (algorithms | {"pixels": Step("pixels")}).items():
        rates: dict[str, list[float]] = {"parts": [], "riemannian": []}
        for seed in range(seeds):
            train, test = orl.split(seed)
            pipeline = _fit(orl, train, {"algorithm": algorithm}, seed)
            for distance, found in rates.items():
                found.append(
                    _rate(pipeline.replace(classifier=distance), orl, test, RECTANGLES, seed)
                )
        figures[name] = {distance: fmean(found) for distance, found in rates.items()}
        figures[name]["ms"] = _milliseconds(pipeline.replace(classifier="parts"), orl.images[test])
    return figures


def lighting(data_dir: Path) -> dict[str, Any]:
    """nmfsc at r = 80 with `riemannian`, on Extended Yale B's subsets at three sizes."""
    figures = {}
    sizes = "21x24", "42x48", "84x96"
    for size, features in ("42x48", "grey"), *((size, "gradients") for size in sizes):
        data = _yale(data_dir, size.split("x"))
        methods = {"features": features, "algorithm": Step("nmfsc", {"r": 80})}
        pipeline = _fit(data, data.split(0).train, methods)
        figures[f"{features} {size}"] = {
            name: _rate(pipeline, data, rows) for name, rows in data.test_sets(0).items()
        }
    return figures


def objects(data_dir: Path) -> dict[str, Any]:
    """COIL-20 from four evenly spaced views, and ETH-80's kinds from two objects of each."""
    coil = _load("COIL20.mat", data_dir)
    views = coil.given_order
    train, test = views[::18], np.delete(views, np.s_[::18])
    tests = {"COIL-20": None, "COIL-20, 40% covered": {"square": 0.4, "fill": "texture"}}
    unseen = {"path": "ETH-80.zip", "label": r"([a-z]+)\d+-", "train": "*[a-z][12]-*"}
    eth = _load(unseen, data_dir)
    return _rivals(coil, train, test, tests) | _rivals(eth, *eth.split(0), {"ETH-80": None})


def faces(data_dir: Path) -> dict[str, Any]:
    """ORL from five images of each person, and Extended Yale B under its hardest light."""
    orl = _load({"path": "orl", "train_per_class": "5"}, data_dir)
    tests = {"ORL": None, "ORL, half covered": {"square": 0.5, "fill": "texture"}}
    yale = _yale(data_dir, ["84", "96"])
    dark = yale.split(0).train, yale.test_sets(0)["subset5"]
    return _rivals(orl, *orl.split(0), tests) | _rivals(yale, *dark, {"Yale B, subset 5": None})


def costs(data_dir: Path) -> dict[str, float]:
    """The milliseconds that each rival takes to label one of ORL's images, on one thread."""
    orl = _load({"path": "orl", "train_per_class": "2"}, data_dir)
    train, test = orl.split(0)
    images = orl.images[test[:32]]
    return {name: _milliseconds(_fit(orl, train, own), images) for name, own in _methods().items()}


def _rivals(data: Dataset, train: np.ndarray, test: np.ndarray, tests: dict) -> dict[str, Any]:
    train = train[:: math.ceil(len(train) / MOST_TRAINED)]
    test = test[:: math.ceil(len(test) / MOST_TESTED)]
    pipelines = {name: _fit(data, train, methods) for name, methods in _methods().items()}
    return {
        title: {name: _rate(pipeline, data, test, cover) for name, pipeline in pipelines.items()}
        for title, cover in tests.items()
    }


@cache
def _methods() -> dict[str, dict[str, Any]]:
    """Return the rivals. The network is the plugin in the guide, exactly as it stands there."""
    plugin: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)[0], plugin)
    return {
        "network": {"features": plugin["dino"], "classifier": plugin["better_half"]},
        "robust": {"classifier": "robust"},
        "parts": {"algorithm": Step("nmfsc", {"r": 80, "s_w": 0.9}), "classifier": "parts"},
        "gradients": {"features": "gradients", "algorithm": Step("nmfsc", {"r": 80})},
    }


def _load(entry: Any, data_dir: Path) -> Dataset:
    return load(source(entry, data_dir), data_dir)


def _yale(data_dir: Path, size: list[str]) -> Dataset:
    entry = reading.read(reading.SHIPPED["yaleb"])["dataset"]
    return _load(entry | {"path": "CroppedYale.zip", "size": size}, data_dir)


def _fit(data: Dataset, train: np.ndarray, methods: dict[str, Any], seed: int = 0) -> Pipeline:
    return Pipeline.fit(data.images[train], data.labels[train], methods, seed=seed)


def _rate(
    pipeline: Pipeline, data: Dataset, rows: np.ndarray, cover: Any = None, seed: int = 0
) -> float:
    images = data.images[rows]
    if cover:
        images = occlude(images, Occlusion.parse(cover), seed).images
    return float((pipeline.match(images).label == data.labels[rows]).mean())


def _milliseconds(pipeline: Pipeline, images: np.ndarray) -> float:
    with threadpool_limits(1):
        return 1000 * timing.seconds(partial(pipeline.match, images), 3) / len(images)


PARTS = {
    "parts": lambda data, repeats: sparse_parts(data),
    "gradients": lambda data, repeats: lighting(data),
    "network-objects": lambda data, repeats: objects(data),
    "network-faces": lambda data, repeats: faces(data),
    "network-cost": lambda data, repeats: costs(data),
}
