"""Time the Python interface: each method, reading photos, and small fits on many threads."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.timing import seconds
from tasks.data.sources import Source, load
from tasks.factorization.fitting import factorize
from tasks.methods import catalogue
from tasks.pipeline import Pipeline
from tasks.system import cores
from tests.cases import matrix

R = 100


def methods(data_dir: Path | None, repeats: int) -> dict[str, Any]:
    """Seconds on one thread for each default fit, and to match the test set in each way."""
    return {name: _methods(name, data_dir, repeats) for name in ("orl", "usps", "cbcl")}


def _methods(name: str, data_dir: Path | None, repeats: int) -> dict[str, float]:
    data = load(Source(name), data_dir)
    train, test = data.split(0)
    images, labels = data.images[train], data.labels[train]
    V = images.reshape(len(train), -1).T
    fit = factorize(V, "nmf", R)

    def match(distance: str, projection: str = "orthogonal") -> None:
        pipeline = Pipeline(fit.W, images, labels, projection=projection, H=fit.H)
        pipeline.match(data.images[test], distance)

    calls: dict[str, Any] = {a: partial(factorize, V, a, R) for a in catalogue.algorithms()}
    calls |= {distance: partial(match, distance) for distance in catalogue.distances()}
    calls["nnls"] = partial(match, "euclidean", "nnls")
    with threadpool_limits(1):
        return {label: seconds(call, repeats) for label, call in calls.items()}


def photos(repeats: int, count: int = 100) -> dict[str, float]:
    """Load a folder of 12-megapixel JPEGs, against opening and resizing each with Pillow."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(k % 5), f"{k}.jpg") for k in range(count)]
        for file in files:
            file.parent.mkdir(exist_ok=True)
            small = Image.fromarray(rng.integers(0, 256, (300, 400, 3), np.uint8))
            small.resize((4000, 3000)).save(file, quality=90)
        ours = seconds(lambda: load(Source("photos", Path(folder))), repeats)
        plain = seconds(lambda: [Image.open(f).convert("L").resize((100, 75)) for f in files], 1)
    return {"ms_per_photo": 1000 * ours / count, "ratio": plain / ours}


def threads(data_dir: Path | None, repeats: int) -> dict[str, float]:
    """How much sooner 50 sweeps of a small fit end if BLAS has every core than if it has one."""
    gains = {}
    for name in ("orl", "usps"):
        for r in (50, 250):
            fit = partial(
                factorize, matrix(name, data_dir), "nmfsc", r, s_w=0.5, max_iter=50, tol=0
            )
            with threadpool_limits(1):
                alone = seconds(fit, repeats)
            with threadpool_limits(cores()):
                gains[f"{name} r={r}"] = alone / seconds(fit, repeats)
    return gains


PARTS = {
    "methods": methods,
    "photos": lambda data, repeats: photos(repeats),
    "threads": threads,
}
