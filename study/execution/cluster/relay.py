"""A `messages.Driver` that passes each call to a child process, which runs `session`."""

import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

import psutil

from study.execution.cluster.messages import CONNECTED, Event, Failed
from study.system import packages
from study.system.processes import end_descendants

CLOSE_SECONDS = 10
PIPE_BYTES = 2**20


class Relay:
    def __init__(
        self,
        options: Mapping[str, Any],
        environment: Mapping[str, str],
        report: Callable[[Event], None],
        explain: Callable[[str], str],
    ) -> None:
        """`options` are those of `ray.init`, and `explain` says from its output why it failed."""
        self.connected = False
        self.settled = threading.Event()
        """Set once Ray is connected, or has failed to."""
        self._report, self._explain = report, explain
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            packages.python("study.execution.cluster.session"),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._orders: SimpleQueue[object] = SimpleQueue()
        self._orders.put(options)
        self._threads = [
            threading.Thread(target=self._send, args=[self._process.stdin], daemon=True),
            threading.Thread(target=self._receive, args=[self._process.stdout], daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def set_up(self, setup: dict[str, Any]) -> None:
        self._orders.put(("set_up", (setup,)))

    def share(self, name: str, dataset: list[Any]) -> None:
        self._orders.put(("share", (name, dataset)))

    def start(self, actor: int, memory: int) -> None:
        self._orders.put(("start", (actor, memory)))

    def run(self, actor: int, task: bytes, dataset: str) -> None:
        self._orders.put(("run", (actor, task, dataset)))

    def kill(self, actor: int) -> None:
        self._orders.put(("kill", (actor,)))

    def close(self) -> None:
        self._orders.put(None)
        try:
            self._process.wait(CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                end_descendants(psutil.Process(self._process.pid))
            self._process.kill()
            self._process.wait()
        for thread in self._threads:
            thread.join(CLOSE_SECONDS)
        self._log.close()

    def output(self) -> str:
        """What the child has printed."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def _send(self, pipe: IO[bytes]) -> None:
        _widen(pipe)
        with suppress(OSError), pipe:  # If the child has gone, `_receive` says why.
            order: object = True
            while order:
                order = self._orders.get()
                pickle.dump(order, pipe, protocol=5)
                pipe.flush()

    def _receive(self, pipe: IO[bytes]) -> None:
        _widen(pipe)
        with suppress(EOFError, pickle.UnpicklingError), pipe:
            while True:
                event = pickle.load(pipe)
                if event == CONNECTED:
                    self.connected = True
                    self.settled.set()
                else:
                    self._report(event)
        if self.connected:
            said = last_line(self.output())
            reason = f"the connection to Ray was lost ({said}); launch the study again to go on"
        else:
            reason = self._explain(self.output())
        self._report(Failed(reason))
        self.settled.set()


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].strip()[:300] or "it gave no reason"


def _widen(pipe: IO[bytes]) -> None:
    """Each read waits its turn for the GIL, so a fit should arrive in few of them."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
