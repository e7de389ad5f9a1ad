"""What a pool asks of Ray's driver, and the events that come back. Actors are known by number."""

from dataclasses import dataclass
from typing import Any, Protocol

CONNECTED = "connected"
"""What the child process sends before any event, once it has started or joined Ray."""


class Driver(Protocol):
    """No call waits for its answer, which comes as an event."""

    def set_up(self, setup: dict[str, Any]) -> None:
        """Keep what every actor is prepared with in Ray's object store."""

    def share(self, name: str, dataset: list[Any]) -> None:
        """Keep a dataset's parts there too."""

    def start(self, actor: int, memory: int) -> None:
        """Ask for an actor that reserves one CPU and `memory` bytes."""

    def run(self, actor: int, task: bytes, dataset: str) -> None:
        """Have an actor compute a pickled task, on the dataset of that name."""

    def kill(self, actor: int) -> None:
        """End an actor, or withdraw the request for it."""

    def close(self) -> None:
        """End every actor, and wait for that."""


@dataclass(frozen=True)
class Node:
    """A node of the cluster. `memory` is what Ray lets its actors reserve, in bytes."""

    id: str
    name: str
    memory: int


@dataclass(frozen=True)
class Placed:
    """An actor has its CPU, and is loading our code."""

    actor: int
    node: Node


@dataclass(frozen=True)
class Ready:
    actor: int


@dataclass(frozen=True)
class Done:
    """`result` is pickled. `peak` is the most memory of its own that the actor has had, or 0."""

    actor: int
    result: bytes
    peak: int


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


Event = Placed | Ready | Done | Lost | Failed
