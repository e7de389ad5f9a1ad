"""What `robust`, NMF on gradients and a pretrained network each do best."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.solver_rates import yale
from study.config.datasets import source
from tasks import factorize
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.dataset import Dataset
from tasks.data.sources import load
from tasks.images.stacks import Selection, with_channels
from tasks.pipeline import Pipeline

RECIPES = Path(__file__).parents[1] / "docs/guides/recipes.md"
SIZES = "21x24", "42x48", "84x96"
HALF = {"square": 0.5, "fill": "texture"}


def lighting(data_dir: Path | None) -> dict[str, Any]:
    """nmfsc at r = 80 with `riemannian`, on Extended Yale B's subsets at three sizes."""
    figures = {}
    for size, features in ("42x48", "grey"), *((size, "gradients") for size in SIZES):
        data = yale(data_dir, size.split("x"))
        pipeline = _factorized(data, features)
        figures[f"{features} {size}"] = {
            name: _rate(pipeline, data, rows) for name, rows in data.test_sets(0).items()
        }
    return figures


def strengths(data_dir: Path | None, most: int = 400) -> dict[str, Any]:
    """Each method's rate on up to `most` evenly spaced test images. It needs timm."""
    recipe: dict[str, Any] = {}
    exec(
        re.findall(r"```python\n([^`]*import timm.*?)```", RECIPES.read_text("utf-8"), re.S)[0],
        recipe,
    )
    orl = {"path": "orl", "train_per_class": "5"}
    eth = {"path": "ETH-80.zip", "size": ["32", "32"], "train_per_class": "10"}
    # Eight kinds of object. Two objects of each train, and the other eight are never seen.
    unseen = {"path": "ETH-80.zip", "label": r"([a-z]+)\d+-", "train": "*[a-z][12]-*"}
    faces, objects, kinds = (
        load(source(entry, data_dir or Path()), data_dir) for entry in (orl, eth, unseen)
    )
    lit = yale(data_dir, ["42", "48"])
    figures: dict[str, Any] = {}
    for data, rows, tests in (
        (lit, lit.test_sets(0)["subset5"], {"Yale B, subset 5": None}),
        (faces, faces.split(0).test, {"ORL": None, "ORL, half covered": HALF}),
        (objects, objects.split(0).test, {"ETH-80": None}),
        (kinds, kinds.split(0).test, {"ETH-80, kinds of unseen objects": None}),
    ):
        rows, train = rows[:: -(-len(rows) // most)], data.split(0).train
        methods = {
            "robust": Pipeline(None, data.images[train], data.labels[train], classifier="robust"),
            "grey": _factorized(data, "grey"),
            "gradients": _factorized(data, "gradients"),
            "resnet": _factorized(data, recipe["resnet"]),
        }
        for test, damage in tests.items():
            rates = {name: _rate(method, data, rows, damage) for name, method in methods.items()}
            figures[test] = {"images": len(rows), **rates}
    return figures


def _factorized(data: Dataset, features: Any) -> Pipeline:
    train = data.split(0).train
    images, labels = Selection(with_channels(data.images[train])), data.labels[train]
    found = Pipeline(None, images, labels, features=features).train.features[:]
    fit = factorize(found.reshape(len(train), -1).T, "nmfsc", 80)
    return Pipeline.from_fit(fit, images, labels, {"features": features}, extracted=found)


def _rate(pipeline: Pipeline, data: Dataset, rows: np.ndarray, damage: Any = None) -> float:
    images = data.images[rows]
    if damage:
        images = occlude(images, Occlusion.parse(damage), 0).images
    return float((pipeline.match(images).label == data.labels[rows]).mean())


PARTS = {
    "gradients": lambda data, repeats: lighting(data),
    "strengths": lambda data, repeats: strengths(data),
}
