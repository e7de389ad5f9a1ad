"""Trials logged a second, now and by the first release, to a tracking server.

Both launch the same study, whose trials compute next to nothing and log what the paper's do. The
rate is taken between the first and the last trial's files reaching the store, so start-up and the
report count on neither side. The server is one `mlflow server` process on SQLite, behind a relay
that makes each round trip 20 ms longer.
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

from benchmarks import commands, overhead, released
from study.system.packages import ROOT
from study.tracking import database
from study.tracking.server import HOST, serve

ROUND_TRIP_SECONDS = 0.02


def served(repeats: int, trials: int = 80) -> dict[str, float]:
    """`server_busy` is the share of the time for which the server's one process was computing."""
    with tempfile.TemporaryDirectory() as name:
        home, busy = Path(name), []
        uri = database.prepare(home, create=True)
        with (
            serve(uri, home, port := _free_port(), proxy_artifacts=True) as server,
            _relay(port) as url,
            _load(server.pid) as load,
        ):

            def rate(code: Path, folder: Path) -> float:
                first, last = _launch(code, folder, trials, home, "--tracking-uri", url)
                if code == ROOT:
                    busy.append(load(first, last))
                return (trials - 1) / (last - first)

            figures = _compare(rate, min(repeats, 2))
    return figures | {"server_busy": statistics.median(busy)}


def _compare(rate: Callable[[Path, Path], float], repeats: int) -> dict[str, float]:
    rates: dict[str, list[float]] = {"released": [], "now": []}
    with released.checkout() as old:
        for _ in range(repeats):
            for side, code in (("released", old), ("now", ROOT)):
                with tempfile.TemporaryDirectory() as folder:
                    rates[side].append(rate(code, Path(folder)))
    before, now = map(statistics.median, rates.values())
    return {"released_per_second": before, "per_second": now, "ratio": now / before}


def _launch(code: Path, folder: Path, trials: int, store: Path, *extra: str) -> tuple[float, float]:
    """Return when the first and the last trial's files arrived under `store`."""
    idle = f"plugins={commands.IDLE}", "algorithm=idle", f"name={folder.name}", "grid=[{}]"
    study = *idle, "r=4", overhead.PAPER_DISTANCES, overhead.tiny_dataset(folder)
    values = f"a={np.linspace(0, 1, trials).round(6).tolist()}", "b=0"
    earlier = set(store.rglob("details.npz"))
    options = "--workers", 1, "--out", folder / "out"
    commands.run("launch", *study, *values, *extra, *options, root=code, MLFLOW_TRACKING_URI="")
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
