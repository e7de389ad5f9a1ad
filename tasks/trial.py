"""One trial: factorize the training images, then recognise the test images in each condition."""

import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tasks import artifacts
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.factorization.fitting import factorize
from tasks.factorization.sparseness import sparseness
from tasks.methods import catalogue
from tasks.methods.parameters import Value
from tasks.occlusions.conditions import Occlusion
from tasks.occlusions.painting import occlude
from tasks.recognition.recognizer import Recognizer

CURVE_POINTS = 30
# Beside the trial's seed, these keep the random streams of the occlusions apart.
TEST_STREAM, VALIDATION_STREAM = 1, 2


@dataclass(frozen=True)
class Validation:
    """Hold out this `share` of the training images, and occlude them `repeats` times over."""

    share: float
    repeats: int


@dataclass(frozen=True)
class Trial:
    """All that decides a result, apart from the data and the code.

    `axes` holds dataset, algorithm, seed and projection, r where the algorithm has one, and the
    parameters of the algorithm and of the distances. `plugins` are the files that define them.
    """

    axes: Mapping[str, Any]
    distances: tuple[str, ...]
    occlusions: Mapping[str, Occlusion]
    validation: Validation | None = None
    plugins: tuple[catalogue.Plugin, ...] = ()


@dataclass(frozen=True)
class Result:
    """What a trial measured, or the `cause` of its failure. `curve` maps iterations to errors."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    curve: Mapping[int, float] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    cause: str | None = None


def run(trial: Trial, dataset: Dataset) -> Result:
    """Compute a trial. Whatever it raises becomes a failed result."""
    try:
        return _measure(trial, dataset)
    except (Exception, SystemExit) as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        trace = traceback.format_exc().encode(errors="replace")
        return Result(files={"traceback.txt": trace}, cause=f"{kind}{error}")


def conditions(
    images: np.ndarray, occlusions: Mapping[str, Occlusion], seed: int
) -> dict[str, np.ndarray]:
    """Return test images under each condition, exactly as the trials of this seed see them."""
    return {name: _shown(images, o, [(seed, TEST_STREAM)]) for name, o in _with_clean(occlusions)}


def _measure(trial: Trial, dataset: Dataset) -> Result:
    started = time.perf_counter()
    axes, seed = trial.axes, trial.axes["seed"]
    train, test = dataset.split(seed)
    exams: list[tuple[str, np.ndarray, list[Any]]] = [("rr", test, [(seed, TEST_STREAM)])]
    if trial.validation:
        train, held_out = dataset.hold_out(train, trial.validation.share, seed)
        streams = [(seed, VALIDATION_STREAM, k) for k in range(trial.validation.repeats)]
        exams.append(("val", held_out, streams))
    images, labels = dataset.images[train], dataset.labels[train]

    algorithm = catalogue.algorithms(trial.plugins)[axes["algorithm"]]
    parameters: dict[str, Value] = {name: axes[name] for name in algorithm.parameters}
    fitting = time.perf_counter()
    V = images.reshape(len(images), -1).T
    fit = factorize(V, algorithm, r=axes.get("r"), seed=seed, **parameters)
    fitted = time.perf_counter()

    W = fit.W if isinstance(fit.W, np.ndarray) else None  # Raw pixels have no basis.
    H = fit.H if W is not None and axes["projection"] == "nnls" else None
    recognizer = Recognizer(W, images, labels, projection=axes["projection"], H=H)
    distances = [catalogue.distances(trial.plugins)[name] for name in trial.distances]
    own = {d.name: {name: axes.get(name) for name in d.parameters} for d in distances}
    hits = {}
    for prefix, chosen, seeds in exams:
        for condition, occlusion in _with_clean(trial.occlusions):
            shown = _shown(dataset.images[chosen], occlusion, seeds)
            truth = np.resize(dataset.labels[chosen], len(shown))
            for name, found in recognizer.match(shown, distances, own).items():
                hits[f"{prefix}/{condition}/{name}"] = dataset.correct(labels[found.index], truth)

    metrics = {name: float(hit.mean()) for name, hit in hits.items()}
    metrics |= {
        "error": float(fit.errors[-1]),
        "iterations": len(fit.errors),
        "converged": float(bool(fit.converged)),
        "fit_seconds": fitted - fitting,
        "recognition_seconds": time.perf_counter() - fitted,
    }
    if W is not None:
        metrics["sparseness_w"] = float(sparseness(W, axis=0).mean())
        metrics["sparseness_h"] = float(sparseness(fit.H, axis=1).mean())
    files = artifacts.pack(W, H, dataset.shape, train, hits)
    for number, plugin in enumerate(trial.plugins):
        files[f"{artifacts.PLUGINS}/{number}-{plugin.filename}"] = plugin.source
    metrics["seconds"] = time.perf_counter() - started
    return Result(metrics, _thin(np.asarray(fit.errors)), files)


def _with_clean(occlusions: Mapping[str, Occlusion]) -> list[tuple[str, Occlusion | None]]:
    return [("clean", None), *occlusions.items()]


def _shown(images: np.ndarray, occlusion: Occlusion | None, seeds: list[Any]) -> np.ndarray:
    if occlusion is None:
        return images
    versions = [occlude(images, occlusion, seed).images for seed in seeds]
    return versions[0] if len(seeds) == 1 else np.concatenate(versions)


def _thin(errors: np.ndarray) -> dict[int, float]:
    steps = np.geomspace(1, len(errors), CURVE_POINTS).round().astype(int)
    return {int(step): float(errors[step - 1]) for step in steps}
