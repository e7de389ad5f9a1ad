"""A trial described: one fit, and its scores. Each has an identity, and is computed only once."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from tasks import names
from tasks.classification.batch import Batch
from tasks.data.dataset import Dataset
from tasks.images.stacks import Selection
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.plugins import Plugin
from tasks.pipeline.steps import AXES, PREPARATIONS, Factorize, Memory
from tasks.trial.samples import Block, Sample, hide_labels

_MEMO_BYTES = 2**28  # 256 MB for each worker.

DECLINED_PROJECTION = "declined/projection"
"""The name of a score that labels no image. Its one "label" says whether the projection declined.

That depends on the fit but is no part of it, since several projections share one fit. So it is
computed, cached and stored as a score is.
"""

Kept = TypeVar("Kept", Batch, Selection, Mapping)


@dataclass(frozen=True, eq=False)
class FitStep:
    """The training of the pipeline on a sample, up to its factorization.

    Attributes
    ----------
    images
        The identity of the sample.
    seed
        Fixes the start of the fit, the entries that `holdout` hides, and the starts of k-means.
    holdout
        Whether a second fit is made with some entries hidden.
    clustered
        Whether its codes are clustered. Then no step before the factorization may see the labels.
    """

    id: str
    images: str
    sample: Sample
    seed: int
    holdout: bool = False
    clustered: bool = False


@dataclass(frozen=True, eq=False)
class ScoreStep:
    """The labels that a classifier, or k-means, gives to a sample.

    Attributes
    ----------
    pipeline
        The identity of the training images, as the classifier gets them.
    prepared
        The identity of the sample, once it is aligned and its features are taken.
    reads_fit
        False if the classifier reads only images, so that many fits share this score.
    """

    id: str
    pipeline: str
    prepared: str
    reads_fit: bool
    side: str
    condition: str
    classifier: Step
    sample: Sample

    @property
    def distance(self) -> str:
        """The name of the distance or classifier."""
        return self.classifier.method

    def parts(self, dataset: Dataset) -> list["Part"]:
        """Return the parts that it is computed in. They don't depend on the number of workers."""
        if self.distance in (names.CLUSTERS, DECLINED_PROJECTION):
            return [Part(self, None)]
        return [Part(self, block) for block in self.sample.blocks(dataset)]


class Part(NamedTuple):
    """One block of a score. A clustering takes its whole sample at once, and has no block."""

    score: ScoreStep
    block: Block | None

    @property
    def id(self) -> str:
        return "-".join(map(str, (self.score.id, *(self.block or ()))))

    @property
    def place(self) -> tuple[str, Block | None]:
        """A key that is equal for the parts that label the same images."""
        return self.score.prepared, self.block


@dataclass(frozen=True, eq=False)
class Trial:
    """One point of a study: a fit and its scores. It is stored as one MLflow run.

    Attributes
    ----------
    axes
        The point, as results.csv shows it.
    steps
        The method on each of the pipeline's axes.
    measures
        What is computed from the labels, beside the recognition rate.
    plugins
        The files that define its methods.
    cost
        A guess at its duration, in no particular unit.
    cell
        The identity of its search, in the stages `search` and `best`.
    number
        Its place in that search. A `best` trial has the number of the point that won.
    inherits
        For a `best` trial, the validation values of that point.
    """

    id: str
    axes: Mapping[str, Any]
    steps: Mapping[str, Step]
    fit: FitStep
    scores: tuple[ScoreStep, ...]
    measures: tuple[str, ...]
    plugins: tuple[Plugin, ...]
    cost: float
    stage: str = names.GRID
    cell: str | None = None
    number: int | None = None
    inherits: Mapping[str, float] = field(default_factory=dict)

    @property
    def dataset(self) -> str:
        return self.axes["dataset"]

    @property
    def step_count(self) -> int:
        return 1 + len(self.scores)

    def labels_seen(self, labels: np.ndarray) -> dict[str, np.ndarray | None]:
        """Return what each step that must not see all the training `labels` gets instead."""
        seen = prepared_without(labels) if self.fit.clustered else {}
        if not sees_labels(self.steps, self.plugins):
            return seen | {Factorize.name: None}
        _, numbers = np.unique(labels, return_inverse=True)  # Drawn classes leave gaps.
        if (share := self.axes.get("labelled")) is not None:
            numbers = hide_labels(numbers, share, self.axes["seed"])
        return seen | {Factorize.name: numbers}


def prepared_without(labels: np.ndarray) -> dict[str, np.ndarray | None]:
    """Return labels of a single class, for each step before the factorization."""
    return {step.name: np.zeros_like(labels) for step in PREPARATIONS}


def sees_labels(steps: Mapping[str, Step], plugins: tuple[Plugin, ...]) -> bool:
    """Return whether the algorithm among these steps is given labels."""
    name, values = steps[Factorize.name]
    return catalogue.algorithms(plugins)[name].sees_labels(values)


def step_key(kind: str, value: object) -> str:
    """Name a step's method. No distance can have this name, because it has an equals sign."""
    return f"{kind}={value}"


def named_steps(
    axes: Mapping[str, Any], parameters: Mapping[str, Mapping[str, str]]
) -> dict[str, Step]:
    """Return the methods at a point of a study, given the axis of each method's parameters."""
    steps = {}
    for kind in AXES:
        value = axes.get(kind, names.USUAL.get(kind))
        own = parameters.get(step_key(kind, value), {})
        steps[kind] = Step(value, {name: axes[axis] for name, axis in own.items()})
    # An algorithm may take no loss, or a plugin's may have its own parameter of that name.
    if "loss" not in axes or "loss" in steps["algorithm"].values:
        del steps["loss"]
    return steps


class Memo:
    """A worker's cache of what serves many fits: learned states, aligned images and features."""

    def __init__(self) -> None:
        self._kept: LRUCache = LRUCache(_MEMO_BYTES, _size)

    def for_images(self, identity: str) -> Memory:
        """Return the cache for one training set, as `Pipeline.fit` takes it."""
        return lambda key, compute: self.get((identity, key), compute)

    def get(self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        """Return what is kept under the key, or else compute it and keep it."""
        if key in self._kept:
            return self._kept[key]
        result = compute()
        with suppress(ValueError):  # It is too large to keep.
            self._kept[key] = result
        return result


def _size(kept: Batch | Selection | Mapping) -> int:
    if isinstance(kept, Batch):
        return _size(kept.pixels) + _size(kept.features) + _size(kept.unaligned or {})
    if isinstance(kept, Selection):
        return kept.array.nbytes
    return sum(array.nbytes for array in kept.values())
