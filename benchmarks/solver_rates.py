"""Check `src` against its published rates on Extended Yale B, with `lrc` and `crc` beside it."""

import time
from pathlib import Path
from typing import Any

from sklearn import datasets

from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.pipeline import Pipeline
from tests.yale import yale

PHOTOGRAPHS = Path(datasets.__file__).with_name("images")
# Wright et al. 2009, on subset 3. Their block is a photograph of a baboon; ours are scikit-learn's.
PUBLISHED = {
    "block40, china": ({"square": 0.4, "fill": "china.jpg"}, 0.903),
    "block40, flower": ({"square": 0.4, "fill": "flower.jpg"}, 0.903),
    "block50, china": ({"square": 0.5, "fill": "china.jpg"}, 0.653),
    "block50, flower": ({"square": 0.5, "fill": "flower.jpg"}, 0.653),
    "speckle70": ({"pixels": 0.7, "fill": "noise"}, 0.907),
}


def rates(data_dir: Path | None) -> dict[str, Any]:
    """Return each classifier's rate on raw pixels, and its milliseconds for each image."""
    data = yale(data_dir)
    train, test = data.split(0).train, data.test_sets(0)["subset3"]
    pipeline = Pipeline(None, data.images[train], data.labels[train])
    figures: dict[str, Any] = {}
    for condition, (entry, published) in PUBLISHED.items():
        shown = occlude(data.images[test], Occlusion.parse(entry, PHOTOGRAPHS), 0).images
        row = figures[condition] = {"published_src": published}
        for name in "src", "lrc", "crc":
            pipeline.fitted(name)  # Training is not timed.
            started = time.perf_counter()
            labels = pipeline.match(shown, name).label
            row[name] = float((labels == data.labels[test]).mean())
            row[f"{name}_ms"] = 1000 * (time.perf_counter() - started) / len(test)
    return figures


PARTS = {"src-rates": lambda data, repeats: rates(data)}
