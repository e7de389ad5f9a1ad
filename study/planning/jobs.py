"""What goes to a worker, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tasks import names
from tasks.steps import Trial
from tasks.trial import Result, Task


@dataclass(frozen=True)
class Job:
    """A trial and its place in the study.

    Attributes:
        id: The trial's identity.
        task: What a worker is sent.
        cost: A guess at its duration, in no particular unit.
        cell: The identity of its search, for the stages `search` and `best`.
        number: Its place in that search. A `best` job has the winner's number, and `inherits`
            the winner's validation rates.
    """

    id: str
    task: Task
    cost: float
    stage: str = names.GRID
    cell: str | None = None
    number: int | None = None
    inherits: Mapping[str, float] = field(default_factory=dict)

    @property
    def trial(self) -> Trial:
        return self.task.trial

    @property
    def dataset(self) -> str:
        return self.trial.axes["dataset"]


@dataclass(frozen=True)
class Outcome:
    """A job that has ended, well or badly, on `node`."""

    job: Job
    result: Result
    node: str
