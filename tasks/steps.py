"""A trial described: one fit, and its scores. Each has an identity, and is computed once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tasks.methods.parameters import Value
from tasks.methods.plugins import Plugin
from tasks.samples import Sample


@dataclass(frozen=True, eq=False)
class FitStep:
    id: str
    algorithm: str
    r: int | None
    seed: int
    values: Mapping[str, Value]
    sample: Sample


@dataclass(frozen=True, eq=False)
class ScoreStep:
    """A distance or classifier on one sample. `id` tells it from the other scores of its fit."""

    id: str
    side: str
    condition: str
    distance: str
    values: Mapping[str, Value]
    sample: Sample


@dataclass(frozen=True, eq=False)
class Trial:
    """All that decides a trial's results, apart from the dataset and the code.

    Attributes:
        axes: Its point in the study, as results.csv shows it.
        measures: What is worked out from the labels, beside the recognition rate.
        plugins: The files that define its methods.
    """

    axes: Mapping[str, Any]
    fit: FitStep
    scores: tuple[ScoreStep, ...]
    measures: tuple[str, ...] = ()
    plugins: tuple[Plugin, ...] = ()
