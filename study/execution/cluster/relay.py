"""Drive Ray from a child process. `Relay` is the launch's end, and `main` the child's.

Orders go in on standard input and events come out on standard output, all pickled. When the orders
end, as they do if the launch is killed, so do the child and all that it started.
"""

import gc
import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, BinaryIO, NoReturn

import psutil

from study.execution.cluster.messages import CONNECTED, Event, Failed
from study.system import packages, processes

UNUSED_SERVICES = ("start_api_server", "start_log_monitor", "start_monitor")
"""The methods by which Ray starts its dashboard, its log forwarder and its autoscaler."""
CHECKED_RAY = "2.61."
"""The release of Ray that is known to work without those services."""
CLOSE_SECONDS = 10
PIPE_BYTES = 2**20


class Relay:
    """A `messages.Driver` that passes each call to the child process.

    Parameters
    ----------
    options : mapping
        The arguments of `ray.init`.
    environment : mapping
        The child's environment variables.
    report : callable
        Takes each event.
    explain : callable
        Takes what the child printed, and says why it could not connect.
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        environment: Mapping[str, str],
        report: Callable[[Event], None],
        explain: Callable[[str], str],
    ) -> None:
        self.connected = False
        self.settled = threading.Event()
        """Set once Ray is connected, or has failed to."""
        self._report, self._explain = report, explain
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            packages.python(__name__),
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

    def set_up(self, setup: dict[str, Any], cpus: float, gpus: float) -> None:
        self._orders.put(("set_up", (setup, cpus, gpus)))

    def share(self, name: str, dataset: list[Any]) -> None:
        self._orders.put(("share", (name, dataset)))

    def start(self, actor: int, memory: int) -> None:
        self._orders.put(("start", (actor, memory)))

    def begin(self, actor: int, task: bytes, dataset: str) -> None:
        self._orders.put(("begin", (actor, task, dataset)))

    def go_on(self, actor: int, threads: int) -> None:
        self._orders.put(("go_on", (actor, threads)))

    def kill(self, actor: int) -> None:
        self._orders.put(("kill", (actor,)))

    def close(self) -> None:
        self._orders.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_SECONDS)
        processes.end(self._process)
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
    """Return the end of an error's account, which usually has its cause."""
    return output.strip().rpartition("\n")[2].strip()[:300] or "it gave no reason"


def _widen(pipe: IO[bytes]) -> None:
    """Enlarge a pipe. Each read must wait for the GIL, so a fit should arrive in few reads."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def main() -> NoReturn:
    """Connect to Ray, and carry out the launch's orders until they end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The launch decides when to stop.
    gc.set_threshold(200_000)  # Loading Ray makes many objects, and next to no garbage.
    incoming, outgoing = _take_pipes()
    options = pickle.load(incoming)
    folder = options.get("_temp_dir")
    orders: SimpleQueue[tuple[str, tuple[Any, ...]]] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while order := pickle.load(incoming):
                orders.put(order)
                del order  # It may hold a dataset.
        _end(folder)

    def report(event: Event | str) -> None:
        message = pickle.dumps(event, protocol=5)
        with suppress(OSError):  # The launch has gone, which `listen` will notice.
            outgoing.write(message)
            outgoing.flush()

    threading.Thread(target=listen, daemon=True).start()
    try:
        _connect(options)
        from study.execution.cluster.driver import RayDriver

        driver = RayDriver(report)
        report(CONNECTED)
        while True:
            method, arguments = orders.get()
            getattr(driver, method)(*arguments)
            del arguments
    except BaseException as error:  # Ray's handler of SIGTERM raises SystemExit.
        traceback.print_exc()
        summary = str(error).strip().partition("\n")[0]
        print(f"{type(error).__name__}: {summary}", file=sys.stderr, flush=True)
        _end(folder)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes off standard input and output, where Ray and its processes would use them."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def _connect(options: dict[str, Any]) -> None:
    import ray  # Only now, so that the launch can stop this process while it loads.

    # A private Ray needs none of these services. They take a second of CPU and 260 MB at each
    # launch, and the dashboard's process would ask cloud addresses where it is. Ray has no public
    # switch for them: `include_dashboard=False` still starts that process. So we use its private
    # class, but only in the release that we have checked. Any other starts as it usually does.
    if options["address"] == "local" and ray.__version__.startswith(CHECKED_RAY):
        from ray._private.node import Node

        for service in UNUSED_SERVICES:
            setattr(Node, service, lambda *arguments, **keywords: None)
    ray.init(**options, logging_level=logging.CRITICAL, log_to_driver=False)


def _end(folder: str | None) -> NoReturn:
    """Exit at once. A private Ray has nothing to save, and a cluster ends our actors itself."""
    processes.end_descendants(psutil.Process())
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
