"""How many trials a second a launch can store on a tracking server.

The trials compute next to nothing, and store as much as the paper's do. The rate is taken between
the arrival of the first trial's files and the last one's, so start-up and the report don't count.
The server is one `mlflow server` process on SQLite. A relay makes each round trip 20 ms longer.
"""

import asyncio
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks import commands, overhead
from study.tracking import database
from study.tracking.server import HOST, serve

ROUND_TRIP_SECONDS = 0.02


def served(repeats: int, trials: int = 80) -> dict[str, float]:
    """`server_busy` is the share of the time for which the server's one process was computing."""
    with tempfile.TemporaryDirectory() as name:
        home, rates, busy = Path(name), [], []
        uri = database.prepare(home, create=True)
        with (
            serve(uri, home, port := _free_port(), proxy_artifacts=True) as server,
            _relay(port) as url,
            _load(server.pid) as load,
        ):
            for _ in range(repeats):
                with tempfile.TemporaryDirectory() as folder:
                    first, last = _launch(Path(folder), trials, home, url)
                rates.append((trials - 1) / (last - first))
                busy.append(load(first, last))
    return {"per_second": statistics.median(rates), "server_busy": statistics.median(busy)}


def _launch(folder: Path, trials: int, store: Path, url: str) -> tuple[float, float]:
    """Return when the first and the last trial's files arrived under `store`."""
    idle = f"plugins={commands.IDLE}", "algorithm=idle", f"name={folder.name}", "grid=[{}]"
    study = *idle, "r=4", overhead.PAPER_DISTANCES, overhead.tiny_dataset(folder)
    values = f"a={np.linspace(0, 1, trials).round(6).tolist()}", "b=0"
    earlier = set(store.rglob("details.npz"))
    options = "--workers", 1, "--out", folder / "out", "--tracking-uri", url
    commands.run("launch", *study, *values, *options)
    times = [file.stat().st_mtime for file in set(store.rglob("details.npz")) - earlier]
    if len(times) != trials:
        raise RuntimeError(f"{len(times)} of {trials} trials reached the store")
    return min(times), max(times)


@contextmanager
def _load(pid: int) -> Iterator[Callable[[float, float], float]]:
    """Yield a function that gives the cores that a process's family used between two times."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            samples.append((time.time(), sum(sum(member.cpu_times()[:2]) for member in family)))

    def between(start: float, end: float) -> float:
        before, after = np.interp([start, end], *np.array(samples).T)
        return float(after - before) / (end - start)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield between
    finally:
        done.set()
        watcher.join()


@contextmanager
def _relay(port: int) -> Iterator[str]:
    """Yield the address of a relay to `port` that delays all it carries, as distance would."""
    loop = asyncio.new_event_loop()

    async def carry(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await source.read(1 << 20):
                loop.call_later(ROUND_TRIP_SECONDS / 2, target.write, data)
        loop.call_later(ROUND_TRIP_SECONDS / 2, target.close)

    async def join(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection(HOST, port)
        await asyncio.gather(carry(requests, server), carry(answers, client))

    listener = loop.run_until_complete(asyncio.start_server(join, HOST, 0))
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield f"http://{HOST}:{listener.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


PARTS = {"logging-served": lambda data, repeats: served(repeats)}
