"""What a pool asks of Ray's driver, and the events that come back. Actors are known by number."""

from dataclasses import dataclass
from typing import Any, Protocol

CONNECTED = "connected"
"""What the child process sends before any event, once it has started or joined Ray."""


class Driver(Protocol):
    """Makes the calls to Ray. No call waits for its answer, which comes later as an event."""

    def set_up(self, setup: dict[str, Any], cpus: float, gpus: float) -> None:
        """Say what every actor is prepared with, and what it reserves."""

    def share(self, name: str, dataset: list[Any]) -> None:
        """Put a dataset into Ray's object store."""

    def start(self, actor: int, memory: int) -> None:
        """Ask for an actor, which also reserves `memory` bytes."""

    def begin(self, actor: int, task: bytes, dataset: str) -> None:
        """Have an actor begin a pickled task, on the dataset of that name."""

    def go_on(self, actor: int, threads: int) -> None:
        """Answer a `Working` event, and say how many threads the actor may use from now on."""

    def kill(self, actor: int) -> None:
        """End an actor, or withdraw the request for it."""

    def close(self) -> None:
        """End every actor, and wait for that."""


@dataclass(frozen=True)
class Node:
    """A node of the cluster, and what Ray lets its actors reserve. `memory` is in bytes."""

    id: str
    name: str
    memory: int
    cpus: float = 1
    gpus: float = 0


@dataclass(frozen=True)
class Surveyed:
    """The nodes that the cluster had when the launch began."""

    nodes: tuple[Node, ...]


@dataclass(frozen=True)
class Placed:
    """An actor has its CPU, and is loading our code."""

    actor: int
    node: Node


@dataclass(frozen=True)
class Ready:
    """An actor has loaded our code, and can take a task."""

    actor: int


@dataclass(frozen=True)
class Working:
    """An actor's task has not ended yet.

    Attributes
    ----------
    printed
        What the task has printed since the last event.
    wants_threads
        Whether the task is a fit that is large enough to gain from more threads.
    """

    actor: int
    printed: str
    wants_threads: bool


@dataclass(frozen=True)
class Done:
    """An actor's task has ended.

    Attributes
    ----------
    result
        The pickled `Output`.
    peak
        The most memory of its own that the actor has had, or 0 if that is unknown.
    """

    actor: int
    result: bytes
    peak: int
    printed: str = ""


@dataclass(frozen=True)
class Lost:
    """An actor died or raised. `details` is Ray's account."""

    actor: int
    details: str
    out_of_memory: bool


@dataclass(frozen=True)
class Failed:
    """The study can't go on. `reason` is a line for the user."""

    reason: str


Event = Surveyed | Placed | Ready | Working | Done | Lost | Failed
