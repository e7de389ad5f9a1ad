"""The child process that starts or joins Ray, and drives it for a `relay.Relay`.

Orders come in on standard input and events go out on standard output, all pickled. When the orders
end, as they do if the launch is killed, so do this process and all that it started.
"""

import logging
import os
import pickle
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO, NoReturn

import psutil

from study.execution.cluster.messages import CONNECTED, Event
from study.system.processes import end_descendants

UNUSED_SERVICES = ("start_api_server", "start_log_monitor", "start_monitor")
"""The dashboard, the log forwarder and the autoscaler. `ray.init` has no way to leave them out."""


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The launch decides when to stop.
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
    """Keep the pipes from Ray, which prints, and from its processes, which would inherit them."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def _connect(options: dict[str, Any]) -> None:
    import ray  # Only now, so that the launch can stop this process while it loads.
    from ray._private.node import Node

    for service in UNUSED_SERVICES:  # If Ray renames one, it merely starts again.
        setattr(Node, service, lambda *arguments, **keywords: None)
    ray.init(**options, logging_level=logging.CRITICAL, log_to_driver=False)


def _end(folder: str | None) -> NoReturn:
    """A private Ray has nothing to save, and a cluster ends the actors of a driver that is gone."""
    end_descendants(psutil.Process())
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
