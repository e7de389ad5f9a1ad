"""A trial described: one fit, and its scores. Each has an identity, and is computed once."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from tasks import names
from tasks.data.dataset import Dataset
from tasks.feature_extraction.extraction import extract
from tasks.images.stacks import Selection
from tasks.methods.catalogue import AXES, Step
from tasks.methods.plugins import Plugin
from tasks.trial.samples import Block, Sample

_MEMO_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class FitStep:
    """The factorization of a sample. With `holdout`, a second one has some entries hidden.

    Attributes:
        prepared: The identity of the sample's features.
    """

    id: str
    prepared: str
    sample: Sample
    holdout: bool = False


@dataclass(frozen=True, eq=False)
class ScoreStep:
    """The labels that a classifier, or k-means, gives to a sample.

    Attributes:
        pipeline: The identity of all that the classifier is given of the training images.
        prepared: That of the sample once it is aligned and its features are taken.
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
        return self.classifier.method

    def parts(self, dataset: Dataset) -> list["Part"]:
        """Return its parts, which are the same on any number of workers."""
        if self.distance == names.CLUSTERS:
            return [Part(self, None)]
        return [Part(self, block) for block in self.sample.blocks(dataset)]


class Part(NamedTuple):
    """One block of a score. A clustering takes its sample whole, and has no block."""

    score: ScoreStep
    block: Block | None

    @property
    def id(self) -> str:
        return "-".join(map(str, (self.score.id, *(self.block or ()))))

    @property
    def place(self) -> tuple[str, Block | None]:
        """The same for the parts that label the same images."""
        return self.score.prepared, self.block


@dataclass(frozen=True, eq=False)
class Trial:
    """One point of a study: a fit and its scores, and one MLflow run.

    Attributes:
        axes: The point, as results.csv shows it.
        steps: The method that each step of its pipeline takes, by name.
        measures: What is worked out from the labels, beside the recognition rate.
        plugins: The files that define its methods.
        cost: A guess at its duration, in no particular unit.
        cell: The identity of its search, for the stages `search` and `best`.
        number: Its place in that search. A `best` trial has the winner's number, and `inherits`
            the winner's validation rates.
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


def step_key(kind: str, value: object) -> str:
    """Name a step's method among the distances, whose names can hold no equals sign."""
    return f"{kind}={value}"


def named_steps(
    axes: Mapping[str, Any], parameters: Mapping[str, Mapping[str, str]]
) -> dict[str, Step]:
    """Return the steps at a point of a study, given the axis of each parameter of each method."""
    steps = {}
    for kind in AXES:
        value = axes.get(kind, names.USUAL.get(kind))
        own = parameters.get(step_key(kind, value), {})
        steps[kind] = Step(value, {name: axes[axis] for name, axis in own.items()})
    if "loss" not in axes or "loss" in steps["algorithm"].values:  # A plugin's own parameter.
        del steps["loss"]
    return steps


class Memo:
    """The aligned images and the features that a worker computed last, which serve every fit."""

    def __init__(self) -> None:
        self._kept: LRUCache = LRUCache(_MEMO_BYTES, _size)

    def features(self, fit: FitStep, step: Step, images: Selection) -> Selection:
        """Return the features of a fit's images. Pictorial ones are not worth keeping."""
        if step.method.pictorial:
            return extract(step, images)
        return Selection(*self.get(fit.prepared, lambda: (extract(step, images)[:],)))

    def get(
        self, key: Hashable, compute: Callable[[], tuple[np.ndarray, ...]]
    ) -> tuple[np.ndarray, ...]:
        if key in self._kept:
            return self._kept[key]
        arrays = compute()
        with suppress(ValueError):  # They are too large to keep.
            self._kept[key] = arrays
        return arrays


def _size(arrays: tuple[np.ndarray, ...]) -> int:
    return sum(array.nbytes for array in arrays)
