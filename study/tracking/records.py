"""Jobs to run, and what the store holds about a study. Nothing here depends on MLflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tasks.trial import Result, Trial

FORMAT = 1
"""The version of the stored study: its runs' tags, their artifacts and the manifest."""

CURVE = "error_curve"

LEADING = ("trial", "status", "stage", "dataset", "algorithm", "solver", "r", "s_w", "s_h", "seed")
MEASURED = ("error", "fit_seconds", "seconds", "iterations", "converged")
TRAILING = ("cell", "number", "cause", "node", "run_id")
COLUMNS = (*LEADING, *MEASURED, *TRAILING)


@dataclass(frozen=True)
class Job:
    """A trial and its place in the study.

    Attributes:
        id: The trial's identity.
        cost: A guess at its duration, in no particular unit.
        cell: The identity of its search, for the stages `search` and `best`.
        number: Its place in that search. A `best` job has the winner's number, and `inherits`
            the winner's validation rates.
    """

    id: str
    trial: "Trial"
    cost: float
    stage: str = "grid"
    cell: str | None = None
    number: int | None = None
    inherits: Mapping[str, float] = field(default_factory=dict)

    @property
    def dataset(self) -> str:
        return self.trial.axes["dataset"]

    @property
    def task(self) -> "Trial":
        """What a worker is sent."""
        return self.trial


@dataclass(frozen=True)
class Outcome:
    """A job that has ended, well or badly, on `node`."""

    job: Job
    result: "Result"
    node: str


@dataclass(frozen=True)
class Record:
    """A trial as the store holds it.

    Attributes:
        data: The key of its stored dataset.
        files: The size of each of its artifacts.
        cause: Why it failed, or None if it finished.
    """

    id: str
    run_id: str
    artifact_uri: str
    stage: str
    cell: str | None
    number: int | None
    axes: Mapping[str, Any]
    distances: list[str]
    data: str
    files: Mapping[str, int]
    node: str
    metrics: Mapping[str, float]
    cause: str | None


@dataclass(frozen=True)
class Manifest:
    """The last launch's plan, which says which runs make up the study.

    Attributes:
        grid: The identities of the grid's trials. Each search lists its own, as it goes.
        cells: The axes that each search explores, by the search's identity.
        datasets: The key under which each dataset is stored, by its name.
    """

    planned: int
    grid: list[str]
    cells: dict[str, list[str]]
    datasets: dict[str, str]
    distances: list[str]
    occlusions: dict[str, dict[str, Any]]
    objective: str | None
    report: str


def describe(axes: Mapping[str, Any]) -> str:
    """Name a setting for a person: `orl nmfsc r=50 s_w=0.5 seed=0`. Defaults are left out."""
    silent = {"dataset", "algorithm"}
    usual = {"solver": "coordinate", "projection": "orthogonal"}
    parts = [
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in axes.items()
        if name not in silent and value not in (None, usual.get(name))
    ]
    return " ".join([axes["dataset"], axes["algorithm"], *parts])
