"""The Ray actor, which is one worker.

It is pickled whole, and may land on a node that lacks this project or has another version of it. So
it imports nothing of ours until `prepare` has put the launch's own code in place.
"""

import importlib.util
import io
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray

REPORT_SECONDS = 0.3
"""How often an actor reports on a long task, and hears how many threads it may use."""


class Actor:
    """Computes one task at a time, on a thread of its own, so that it can report meanwhile."""

    def __init__(self) -> None:
        self._datasets: dict[str, Any] = {}
        self._thread = ThreadPoolExecutor(1, "trial")
        self._task: Future[bytes] = Future()
        self._own_threads = self._threads = 1
        self._wants_threads = False
        self._printed = _Printed()

    def locate(self) -> tuple[Any, ...]:
        """Return the fields of this actor's `Node`."""
        id = ray.get_runtime_context().get_node_id()
        (node,) = (node for node in ray.nodes() if node["NodeID"] == id)
        return describe(node, socket.gethostname())

    def prepare(self, setup: Mapping[str, Any]) -> None:
        """Get ready to compute trials. `setup` is made by `shipping.setup`."""
        os.environ.update(setup["environment"])
        sys.path += [folder for folder in setup["path"] if folder not in sys.path]
        _import_from(_find(setup["code"], setup["root"]) or _unpack(setup["code"], setup["digest"]))
        from study.execution import worker
        from tasks.methods import plugins

        plugins.scratch = str(_session_folder())
        sources, uses, own_plugins, needs = pickle.loads(setup["preparation"])
        needs.check_machine()
        self._own_threads = max(1, int(needs.cpus))
        self._worker = worker.Worker(own_plugins, self._allowed_threads)
        worker.prepare(sources, uses, announce=print)
        sys.stdout = sys.stderr = self._printed

    def begin(self, task: bytes, name: str, dataset: Sequence[Any]) -> dict[str, Any]:
        """Begin a pickled task, and answer as `go_on` does. `dataset` is from `shipping.parts`."""
        if name not in self._datasets:
            self._datasets[name] = pickle.loads(dataset[0], buffers=dataset[1:])
        self._threads, self._wants_threads = self._own_threads, False
        self._task = self._thread.submit(self._compute, task, name)
        return self.go_on(self._own_threads)

    def go_on(self, threads: int) -> dict[str, Any]:
        """Wait a moment for the task. Return the fields of a `Done`, or else of a `Working`."""
        from study.execution.cluster.memory import own_peak

        self._threads = threads
        if wait([self._task], REPORT_SECONDS).not_done:
            return {"printed": self._printed.take_lines(), "wants_threads": self._wants_threads}
        finished, self._task = self._task, Future()
        return {"result": finished.result(), "peak": own_peak(), "printed": self._printed.take()}

    def _compute(self, task: bytes, name: str) -> bytes:
        output = self._worker.compute(pickle.loads(task), self._datasets[name])
        return pickle.dumps(output, protocol=5)

    def _allowed_threads(self) -> int:
        self._wants_threads = True  # Only a large fit asks.
        return self._threads


class _Printed(io.TextIOBase):
    """Keeps what a task prints, until it is taken for the user's terminal."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._unfinished = ""

    def write(self, text: str) -> int:
        self._pieces.append(text)
        return len(text)

    def fileno(self) -> int:
        return 2  # A child process of a plugin writes to Ray's log.

    def take(self) -> str:
        count = len(self._pieces)  # The task's thread may be adding more.
        text = self._unfinished + "".join(self._pieces[:count])
        del self._pieces[:count]
        self._unfinished = ""
        return text

    def take_lines(self) -> str:
        lines, newline, self._unfinished = self.take().rpartition("\n")
        return lines + newline


def describe(node: Mapping[str, Any], host: str) -> tuple[Any, ...]:
    """Return the fields of a `Node`, given one entry of `ray.nodes()`."""
    name, has = f"{host} ({node['NodeManagerAddress']})", node["Resources"]
    return node["NodeID"], name, int(has.get("memory", 0)), has.get("CPU", 0), has.get("GPU", 0)


def _session_folder() -> Path:
    context = ray.get_runtime_context()
    return Path(context.get_temp_dir(), context.get_session_name())


def _find(code: Mapping[str, bytes], launch_root: str) -> Path | None:
    """Return a folder here that has this very code, since its kernels may be compiled already."""
    roots = [Path(launch_root)]
    if (installed := importlib.util.find_spec("study")) and installed.origin:
        roots.append(Path(installed.origin).parent.parent)
    for root in roots:
        with suppress(OSError):
            if all((root / name).read_bytes() == text for name, text in code.items()):
                return root
    return None


def _unpack(code: Mapping[str, bytes], digest: str) -> Path:
    """Write the code among the files of this Ray session, once for all of the node's actors."""
    root = _session_folder() / f"nmf-study-{digest}"
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as folder:
            draft = Path(folder, "code")
            for name, text in code.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(text)
            with suppress(OSError):  # Another actor was quicker.
                draft.rename(root)
    return root


def _import_from(root: Path) -> None:
    """Import `study`, which finds the rest. Ray may have used this process for other code."""
    for name in list(sys.modules):
        if name.partition(".")[0] in ("dashboards", "study", "tasks"):
            del sys.modules[name]
    sys.path.insert(0, str(root))
    importlib.import_module("study")
    sys.path.remove(str(root))
