"""A trial's fit: train the pipeline up to the factorization, and measure the result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from tasks import names
from tasks.classification.batch import Batch
from tasks.data.dataset import Dataset
from tasks.factorization.algebra import inner
from tasks.factorization.fit import Fit
from tasks.factorization.sparseness import sparseness
from tasks.feature_extraction.extraction import unknown_features
from tasks.images.stacks import blocks
from tasks.pipeline import Pipeline
from tasks.pipeline.pipeline import untouched
from tasks.pipeline.steps import FITTED_STEPS, PREPARATIONS, Align, Factorize, no_memory
from tasks.trial import artifacts
from tasks.trial.artifacts import FitSummary
from tasks.trial.steps import Memo, Trial

CURVE_POINTS = 30
"""At most so many points of an error curve are stored. They are spaced on a log scale."""
HELD_OUT = 0.1
"""The share of the entries that `holdout_error` hides."""
_HOLDOUT_STREAM = 4  # Keeps its random numbers apart from the other uses of the seed.


def run(trial: Trial, dataset: Dataset, memo: Memo) -> tuple[FitSummary, dict[str, bytes]]:
    """Return what was measured of a trial's fit, and its files."""
    sample = trial.fit.sample
    images, labels, covered = sample.training(dataset, trial.plugins)
    hidden = None if dataset.hidden is None else dataset.hidden[sample.indices]
    if trial.axes.get("loss") == "masked":  # This loss is told which pixels the damage covered.
        told = np.zeros(images.shape[:3], bool) if covered is None else covered
        hidden = told if hidden is None else told | hidden
    pipeline = Pipeline.fit(
        images,
        labels,
        trial.steps,
        hidden=hidden,
        labels_seen=trial.labels_seen(labels),
        memory=memo.for_images(trial.fit.images),
        seed=trial.fit.seed,
        plugins=trial.plugins,
    )

    step = cast(Factorize, pipeline.steps[Factorize.name])
    fit, train = step.result, step.factorized
    metrics = {"fit_seconds": step.seconds, **_describe(fit)}
    if sample.damage:
        metrics |= _recovery(_undamaged(trial, dataset, pipeline), train, fit)
    elif fit.W is not None and hidden is None:
        metrics |= _recovery(train, train, fit)
    if trial.fit.holdout:
        metrics[names.HOLDOUT] = _holdout_error(step)
    learned = {kind.name: dict(pipeline.steps[kind.name].state or {}) for kind in FITTED_STEPS}
    declined = {"loss": fit.declined} | {name: s.get("declined") for name, s in learned.items()}
    metrics |= {f"declined/{kind}": 1.0 for kind in declined if declined[kind]}

    if hidden is None and not names.repairs({"loss": trial.axes.get("loss")}):
        # Scores that ignore the fit are shared between trials, so the images must stay unrepaired.
        learned[Factorize.name].pop("trust", None)
    summary = FitSummary(metrics, _curve(fit.errors), _curve(fit.objective))
    return summary, artifacts.pack_states(learned, train.features.shape[1:])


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


def _undamaged(trial: Trial, dataset: Dataset, pipeline: Pipeline) -> Batch:
    """Return the training images without their damage, prepared as the damaged ones were."""
    sample = trial.fit.sample
    images, labels, _ = replace(sample, damage=None).training(dataset, trial.plugins)
    batch = untouched(images, labels)
    for kind in PREPARATIONS:
        # Where the damage moved the images, their poses undo a move that these have not made.
        if not (kind is Align and sample.damage and sample.damage.moves):
            batch = replace(pipeline.steps[kind.name], memory=no_memory).transform_training(batch)
    return batch


def _recovery(undamaged: Batch, fitted: Batch, fit: Fit) -> dict[str, float]:
    """Return ‖V − WH‖ / ‖V‖ and the PSNR in decibels, where V holds the `undamaged` features."""
    squared_error = squared_norm = peak = 0.0
    for rows in blocks(len(undamaged)):
        truth = undamaged.features.flat(rows)
        if fitted is not undamaged:
            rebuilt = fitted.features.flat(rows) if fit.W is None else fit.H[:, rows].T @ fit.W.T
            squared_error += np.square(truth - rebuilt).sum(dtype=float)
        squared_norm += inner(truth, truth)
        peak = 1.0 if fitted.feature_method.pictorial else max(peak, float(truth.max()))
    if fitted is undamaged:  # The fit has computed this error already.
        squared_error = fit.errors[-1] ** 2 * squared_norm
    rounding = float(np.finfo(np.float32).eps * peak) ** 2  # Keeps a perfect fit's PSNR finite.
    mean_square = max(squared_error / math.prod(undamaged.features.shape), rounding)
    return {
        names.RECOVERY: math.sqrt(squared_error / squared_norm),
        names.PSNR: 10 * math.log10(peak**2 / mean_square),
    }


def _holdout_error(step: Factorize) -> float:
    """Fit again with some entries hidden, and return the relative error on those (Wold 1978)."""
    train, rng = step.factorized, np.random.default_rng([step.seed, _HOLDOUT_STREAM])
    features, unknown = train.features, unknown_features(train)
    held = rng.random(features.shape, np.float32) < HELD_OUT
    if unknown is not None:
        held &= ~unknown
    fit = step.factorize(train, held if unknown is None else held | unknown)
    squared_error = squared_norm = 0.0
    for rows in blocks(len(features)):
        truth = features[rows]
        rebuilt = (fit.H[:, rows].T @ fit.W.T).reshape(truth.shape)
        squared_error += np.square((truth - rebuilt)[held[rows]]).sum(dtype=float)
        squared_norm += np.square(truth[held[rows]]).sum(dtype=float)
    return math.sqrt(squared_error / squared_norm) if squared_norm else 0.0
