"""The fit: factorize the training images' features, as they are after any damage."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tasks import names
from tasks.data.dataset import Dataset
from tasks.factorization.algebra import inner
from tasks.factorization.fit import Fit
from tasks.factorization.fitting import factorize
from tasks.factorization.sparseness import sparseness
from tasks.feature_extraction.extraction import extract, spread
from tasks.images.stacks import Selection, blocks, plane
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.trial import artifacts
from tasks.trial.artifacts import FitSummary
from tasks.trial.steps import Memo, Trial

CURVE_POINTS = 30
HELD_OUT = 0.1
"""The share of the entries that `holdout_error` hides."""
_HOLDOUT_STREAM = 4


def run(trial: Trial, dataset: Dataset, memo: Memo) -> tuple[FitSummary, dict[str, bytes]]:
    """Return what was measured of a trial's fit, and its files."""
    sample, chosen = trial.fit.sample, trial.steps["features"]
    step = catalogue.step("features", *chosen, trial.plugins)
    images, labels, covered = sample.training(dataset, trial.plugins)
    features = memo.features(trial.fit, step, images)

    hidden = None if dataset.hidden is None else dataset.hidden[sample.indices]
    if trial.axes.get("loss") == "masked":
        told = np.zeros(images.shape[:3], bool) if covered is None else covered
        hidden = told if hidden is None else told | hidden
    mask = None if hidden is None else spread(hidden, step, features.shape).reshape(len(labels), -1)

    started = time.perf_counter()
    fit = _factorize(trial, features, labels, mask)
    metrics = {"fit_seconds": time.perf_counter() - started, **_describe(fit)}
    if sample.damage:
        undamaged = replace(sample, damage=None).training(dataset, trial.plugins).images
        metrics |= _recovery(extract(step, undamaged), features, fit, step)
    elif fit.W is not None and mask is None:
        metrics |= _recovery(features, features, fit, step)
    if trial.fit.holdout:
        metrics[names.HOLDOUT] = _holdout_error(trial, features, labels, mask)
    if mask is None and not names.repairs({"loss": trial.axes.get("loss")}):
        fit = replace(fit, trust=None)  # Scores that ignore the fit count on unrepaired images.
    summary = FitSummary(metrics, _curve(fit.errors), _curve(fit.objective))
    return summary, artifacts.pack_fit(fit, features.shape[1:])


def _factorize(
    trial: Trial, features: Selection, labels: np.ndarray, mask: np.ndarray | None
) -> Fit:
    """Return the fit. Features that are their own codes have no W and no H."""
    algorithm = catalogue.algorithms(trial.plugins)[trial.steps["algorithm"].method]
    values: dict[str, Any] = dict(trial.steps["algorithm"].values)
    if loss := trial.steps.get("loss"):
        values |= {"loss": catalogue.losses(trial.plugins)[loss.method], **loss.values}
    fit = factorize(
        features.array.reshape(-1, features.length).T,
        algorithm,
        seed=trial.axes["seed"],
        columns=features.rows,
        labels=labels if algorithm.sees_labels(values) else None,
        image_shape=shape if len(shape := features.shape[1:]) == 3 else plane(shape),
        mask=None if mask is None else mask.T,
        **values,
    )
    if algorithm is catalogue.algorithms()["pixels"]:
        return replace(fit, W=None, H=None)  # type: ignore[arg-type]
    return replace(fit, W=fit.W.toarray()) if hasattr(fit.W, "toarray") else fit


def _describe(fit: Fit) -> dict[str, float]:
    metrics = {"error": float(fit.errors[-1]), "iterations": fit.iterations}
    if len(fit.objective):
        metrics[names.OBJECTIVE] = float(fit.objective[-1])
    if fit.converged is not None:
        metrics["converged"] = float(fit.converged)
    if fit.W is not None:
        metrics["sparseness_w"] = float(sparseness(fit.W, axis=0).mean())
        metrics["sparseness_h"] = float(sparseness(fit.H, axis=1).mean())
    return metrics


def _curve(values: Sequence[float] | np.ndarray) -> dict[int, float]:
    if not len(values):
        return {}
    steps = np.geomspace(1, len(values), CURVE_POINTS).round().astype(int)
    return {int(step): float(values[step - 1]) for step in steps}


def _recovery(
    undamaged: Selection, damaged: Selection, fit: Fit, step: Step
) -> Mapping[str, float]:
    """Return ‖V − WH‖ / ‖V‖ and the PSNR in decibels, where V holds the `undamaged` features."""
    squares = total = peak = 0.0
    for rows in blocks(len(undamaged)):
        truth = undamaged.flat(rows)
        if damaged is not undamaged:
            rebuilt = damaged.flat(rows) if fit.W is None else fit.H[:, rows].T @ fit.W.T
            squares += np.square(truth - rebuilt).sum(dtype=float)
        total += inner(truth, truth)
        peak = 1.0 if step.method.pictorial else max(peak, float(truth.max()))
    squares = squares if damaged is not undamaged else fit.errors[-1] ** 2 * total
    mean = max(squares / math.prod(undamaged.shape), float(np.finfo(np.float32).eps * peak) ** 2)
    return {names.RECOVERY: math.sqrt(squares / total), names.PSNR: 10 * math.log10(peak**2 / mean)}


def _holdout_error(
    trial: Trial, features: Selection, labels: np.ndarray, mask: np.ndarray | None
) -> float:
    """Fit again with some entries hidden, and return the relative error on those (Wold 1978)."""
    rng = np.random.default_rng([trial.axes["seed"], _HOLDOUT_STREAM])
    held = rng.random((len(features), features.length), np.float32) < HELD_OUT
    if mask is not None:
        held &= ~mask
    fit = _factorize(trial, features, labels, held if mask is None else held | mask)
    squares = total = 0.0
    for rows in blocks(len(features)):
        truth, rebuilt = features.flat(rows), fit.H[:, rows].T @ fit.W.T
        squares += np.square((truth - rebuilt)[held[rows]]).sum(dtype=float)
        total += np.square(truth[held[rows]]).sum(dtype=float)
    return math.sqrt(squares / total) if total else 0.0
