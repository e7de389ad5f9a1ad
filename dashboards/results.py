"""What the dashboards are given: a results table, and access to the pictures behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Condition:
    """A test condition. `share` is the covered share where it is one square, and else None."""

    description: str
    fill: str | None = None
    share: float | None = None


@dataclass(frozen=True)
class DatasetFacts:
    """`note` must be shown wherever the dataset's rates are. `shape` is height by width."""

    shape: tuple[int, int]
    train: int
    test: int
    credit: str = ""
    note: str = ""


@dataclass(frozen=True)
class Explanation:
    """An occluded image, how far each pixel was trusted (0 to 1), and the image it matched."""

    condition: str
    image: np.ndarray
    trust: np.ndarray
    match: np.ndarray
    right: bool


@dataclass(frozen=True)
class Toy:
    """Two clusters in three dimensions and their factorization at r = 2, for figure 1."""

    V: np.ndarray
    W: np.ndarray
    H: np.ndarray
    cluster: np.ndarray


class Evidence(Protocol):
    """Details that are fetched on demand. Images are height by width, in [0, 1]."""

    def curve(self, trial: str) -> tuple[np.ndarray, np.ndarray]:
        """Return iteration numbers, and the relative error at each."""

    def basis(self, trial: str) -> np.ndarray | None:
        """Return the basis images, r by height by width, in any scale and of any sign."""

    def hits(self, trial: str) -> Mapping[str, np.ndarray]:
        """Return, for each `rr/CONDITION/DISTANCE`, which test images were recognised."""

    def samples(self, dataset: str) -> Mapping[str, np.ndarray]:
        """Return the same few test images under each condition."""

    def explanations(self, trial: str) -> list[Explanation]:
        """Return a few of the trial's `robust` matches."""


@dataclass(frozen=True)
class Results:
    """A study, finished or not.

    Attributes:
        table: A row for each finished or failed trial, with the columns of `results.csv`.
        axes: The columns that describe a setting, apart from `dataset` and `seed`.
        planned: How many trials the whole study has.
        objective: The `CONDITION/DISTANCE` whose validation rate the searches maximise.
        toy: Given for the paper's study, which gets the paper's figures and claims.
        searched: For each value of the column `cell`, the axes that its search chooses.
    """

    name: str
    table: pd.DataFrame
    axes: tuple[str, ...]
    planned: int
    objective: str | None
    distances: tuple[str, ...]
    conditions: Mapping[str, Condition]
    datasets: Mapping[str, DatasetFacts]
    evidence: Evidence
    toy: Toy | None = None
    searched: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
