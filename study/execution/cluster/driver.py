"""Ray's calls, made in a process that is connected to it. See `messages.Driver`."""

import pickle
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import ray
import ray.cloudpickle
from ray.exceptions import OutOfMemoryError, RayTaskError

from study.execution.cluster import actor as actor_module
from study.execution.cluster.messages import (
    Done,
    Event,
    Failed,
    Lost,
    Node,
    Placed,
    Ready,
    Surveyed,
    Working,
)
from tasks.errors import InputError

CLOSE_SECONDS = 10


class RayDriver:
    """Makes the calls, and passes each event to `report`, mostly on one of Ray's threads."""

    def __init__(self, report: Callable[[Event], None]) -> None:
        ray.cloudpickle.register_pickle_by_value(actor_module)
        self._class: Any = None
        self._report = report
        self._setup: Any = None
        self._datasets: dict[str, Any] = {}
        self._actors: dict[int, Any] = {}
        self._calls: dict[Future, Any] = {}  # A call that nobody refers to is never answered.
        self._last_calls: list[Any] = []

    def set_up(self, setup: dict[str, Any], cpus: float, gpus: float) -> None:
        self._class = ray.remote(num_cpus=cpus, num_gpus=gpus)(actor_module.Actor)
        self._setup = ray.put(setup)
        nodes = [
            Node(*actor_module.describe(node, node["NodeManagerHostname"]))
            for node in ray.nodes()
            if node["Alive"]
        ]
        self._report(Surveyed(tuple(nodes)))

    def share(self, name: str, dataset: list[Any]) -> None:
        self._datasets[name] = ray.put([dataset[0], *map(pickle.PickleBuffer, dataset[1:])])

    def start(self, actor: int, memory: int) -> None:
        handle = self._actors[actor] = self._class.options(memory=memory or None).remote()
        self._watch(actor, handle.locate.remote(), lambda node: Placed(actor, Node(*node)))
        self._watch(actor, handle.prepare.remote(self._setup), lambda _: Ready(actor))

    def begin(self, actor: int, task: bytes, dataset: str) -> None:
        call = self._actors[actor].begin.remote(task, dataset, self._datasets[dataset])
        self._watch(actor, call, partial(_progress, actor))

    def go_on(self, actor: int, threads: int) -> None:
        self._watch(actor, self._actors[actor].go_on.remote(threads), partial(_progress, actor))

    def kill(self, actor: int) -> None:
        handle = self._actors.pop(actor)
        ray.kill(handle)
        self._last_calls.append(handle.locate.remote())  # It fails once the actor has gone.

    def close(self) -> None:
        if ray.is_initialized():  # Or the next call would start another Ray.
            for actor in list(self._actors):
                self.kill(actor)
            if calls := self._last_calls + list(self._calls.values()):
                ray.wait(calls, num_returns=len(calls), timeout=CLOSE_SECONDS)
        self._setup = None
        self._datasets.clear()
        self._last_calls.clear()

    def _watch(self, actor: int, call: Any, event: Callable[[Any], Event]) -> None:
        """Report the `event` that is made of a call's answer, or else why it has none."""

        def answered(future: Future) -> None:
            del self._calls[future]
            error = future.exception()
            if error is None:
                self._report(event(future.result()))
            elif isinstance(error, RayTaskError) and isinstance(error.cause, InputError):
                self._report(Failed(str(error.cause)))
            else:
                self._report(Lost(actor, str(error), isinstance(error, OutOfMemoryError)))

        future = call.future()
        self._calls[future] = call
        future.add_done_callback(answered)


def _progress(actor: int, fields: dict[str, Any]) -> Event:
    return Done(actor, **fields) if "result" in fields else Working(actor, **fields)
