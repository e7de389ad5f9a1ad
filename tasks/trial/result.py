"""A trial's result: the measures of its labels, once its fit and all its scores are known."""

import math
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tasks import names
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.methods import catalogue
from tasks.trial import artifacts
from tasks.trial.artifacts import Details, FitSummary, Labelled, Score
from tasks.trial.steps import DECLINED_PROJECTION, Trial


class Failure(NamedTuple):
    """Why a trial failed: the `cause` in one line, and any traceback as its `account`."""

    cause: str
    account: str = ""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return cls(f"{kind}{error}", "".join(traceback.format_exception(error)))


@dataclass(frozen=True, eq=False)
class Result:
    """A trial that has ended, on `node`: what it measured, or the `cause` of its failure.

    `files` has everything except the factors. Those of a failed trial have the steps that it
    finished, so that another launch can reuse them.
    """

    trial: Trial
    node: str
    metrics: Mapping[str, float]
    summary: FitSummary | None
    files: Mapping[str, bytes]
    cause: str | None = None


def conclude(
    trial: Trial,
    dataset: Dataset,
    summary: FitSummary | None,
    scores: Mapping[str, Score],
    failure: Failure | None,
    seconds: Mapping[str, float],
    node: str,
) -> Result:
    """Return the result of a trial that has all its steps, or has failed."""
    files = {}
    if summary:
        files[artifacts.DETAILS] = _details(trial, dataset, summary, scores).pack()
    if summary and not failure:
        try:
            metrics = _measure(trial, dataset, summary, scores) | dict(seconds)
        except (Exception, SystemExit) as error:
            failure = Failure.of(error)
        else:  # A run keeps only the plugins' code. Their data may be large, and is private.
            code = artifacts.pack_plugins(replace(plugin, data=()) for plugin in trial.plugins)
            return Result(trial, node, metrics, summary, files | code)
    assert failure
    if failure.account:
        files[artifacts.TRACEBACK] = failure.account.encode(errors="replace")
    return Result(trial, node, {}, summary, files, failure.cause)


def _measure(
    trial: Trial, dataset: Dataset, summary: FitSummary, scores: Mapping[str, Score]
) -> dict[str, float]:
    known = catalogue.measures(trial.plugins)
    metrics = dict(summary.metrics)
    if (error := metrics.pop(names.HOLDOUT, None)) is not None:
        for side in names.sides(trial.stage):
            metrics[names.Metric(side, names.HOLDOUT, names.TRAIN, names.FIT).name] = error
    for step in trial.scores:
        if step.distance == DECLINED_PROJECTION:
            metrics |= {DECLINED_PROJECTION: 1.0} if scores[step.id].label.any() else {}
            continue
        truth, labels = dataset.labels[step.sample.order], scores[step.id].label
        clustered, values = step.distance == names.CLUSTERS, {}
        if not clustered:
            right = dataset.correct(labels, truth)
            values[names.RATE] = float(right.mean())
            labels = np.where(right, truth, labels)  # On CBCL, a near label is the right one.
        for name in trial.measures:
            if name != names.HOLDOUT and known[name].clusters == clustered:
                values[name] = float(known[name](truth, labels))
                if not math.isfinite(values[name]):
                    raise InputError(f"the measure {name!r} gave {values[name]}")
        for name, value in values.items():
            metrics[names.Metric(step.side, name, step.condition, step.distance).name] = value
    return metrics


def _details(
    trial: Trial, dataset: Dataset, summary: FitSummary, scores: Mapping[str, Score]
) -> Details:
    labelled = [
        Labelled(
            step.id,
            step.side,
            step.condition,
            step.distance,
            step.sample.order,
            dataset.labels[step.sample.order],
            *scores[step.id],
        )
        for step in trial.scores
        if step.id in scores
    ]
    return Details(summary, trial.fit.sample.indices, labelled)
