"""The rates and the speed of `robust` on Extended Yale B and on the paper's databases."""

import time
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.dataset import Dataset
from tasks.data.sources import Source, load
from tasks.pipeline import Pipeline
from tests.yale import people, yale

LAST_TUNED_ON = 20
"""The constants were chosen on the people of Yale B up to this number, and on those below."""
ALSO_TUNED_ON = (23, 26, 27, 34)

PHOTOGRAPHS = {
    "texture": "texture",
    "china": str(files("sklearn") / "datasets/images/china.jpg"),
    "flower": str(files("sklearn") / "datasets/images/flower.jpg"),
    "portrait": str(files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg"),
}
BLOCKS = [("subset5", 0.3), *(("subset3", share) for share in (0.6, 0.7, 0.8, 0.9))]
FILLS = "black", "white", "gray", "noise", "texture"


def shown(images: np.ndarray, condition: Any, seed: int) -> np.ndarray:
    """Return the images under a condition as a config writes it, if any."""
    return images if condition is None else occlude(images, Occlusion.parse(condition), seed).images


def yale_row(pipeline: Pipeline, data: Dataset, subset: str, condition: Any) -> dict[str, float]:
    """Return the rate for all people and for those not tuned on, and the time on one thread."""
    rows = data.test_sets(0)[subset]
    images, who = shown(data.images[rows], condition, 0), people(data)[rows]
    with threadpool_limits(1):
        pipeline.match(images[:8], "robust")  # This builds the gallery and the kernels.
        start = time.perf_counter()
        right = pipeline.match(images, "robust").label == data.labels[rows]
        seconds = time.perf_counter() - start
    unseen = (who > LAST_TUNED_ON) & ~np.isin(who, ALSO_TUNED_ON)
    return {
        "all_38": float(right.mean()),
        "not_tuned_on": float(right[unseen].mean()),
        "ms_per_image": 1000 * seconds / len(images),
    }


def on_yale(data_dir: Path | None) -> dict[str, dict[str, float]]:
    """Return the figures for each subset, and under blocks and random pixels."""
    data = yale(data_dir)
    train = data.split(0).train
    pipeline = Pipeline(None, data.images[train], data.labels[train])
    rows: dict[str, tuple[str, dict | None]] = {name: (name, None) for name in data.test_sets(0)}
    for name, share in BLOCKS:
        for picture, fill in PHOTOGRAPHS.items():
            rows[f"{name}, {picture} over {share:.0%}"] = name, {"square": share, "fill": fill}
    for share in 0.8, 0.9:
        rows[f"subset3, {share:.0%} random"] = "subset3", {"pixels": share, "fill": "noise"}
    return {name: yale_row(pipeline, data, *row) for name, row in rows.items()}


def on_the_papers(data_dir: Path | None, seeds: int) -> dict[str, dict[str, float]]:
    """Return mean rates under two rectangles in each fill, and the time with training included."""
    conditions = {"clean": None, **{fill: {"fill": fill} for fill in FILLS}}
    figures = {}
    for name in "orl", "usps", "cbcl":
        data, seconds = load(Source(name), data_dir), 0.0
        right: dict[str, list[bool]] = {column: [] for column in conditions}
        for seed in range(seeds):
            train, test = data.split(seed)
            pipeline = Pipeline(None, data.images[train], data.labels[train])
            for column, condition in conditions.items():
                images = shown(data.images[test], condition, seed)
                with threadpool_limits(1):
                    start = time.perf_counter()
                    found = pipeline.match(images, "robust").label
                    seconds += time.perf_counter() - start
                right[column].extend(data.correct(found, data.labels[test]))
        figures[name] = {column: float(np.mean(right[column])) for column in conditions}
        figures[name]["ms_per_image"] = 1000 * seconds / sum(map(len, right.values()))
    return figures


PARTS = {"record": lambda data, repeats: on_yale(data), "robust": on_the_papers}
