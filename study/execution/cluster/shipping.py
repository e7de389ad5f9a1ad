"""What actors are sent, as plain values that need none of our code to be unpickled.

The code goes through the object store, and not in a runtime environment. So it reaches a Ray that
the caller started, and can't clash with the runtime environment of a submitted job.
"""

import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from study.execution.needs import Needs
from study.system.packages import ROOT
from tasks.data.dataset import Dataset
from tasks.methods.plugins import Plugin
from tasks.trial import identity
from tasks.trial.warming import Uses

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
HOME_VARIABLES = ("HOME", "USERPROFILE")


def setup(uses: Uses, plugins: tuple[Plugin, ...], needs: Needs, private: bool) -> dict[str, Any]:
    """Return what `Actor.prepare` takes.

    The actors of a `private` Ray also get the caller's home folder and `sys.path`.
    """
    code = {
        path.relative_to(ROOT).as_posix(): path.read_bytes()
        for package in ("study", "tasks")
        for path in sorted((ROOT / package).rglob("[a-z_]*.py"))
    }
    environment = dict(ONE_THREAD)
    if private:
        home = os.path.expanduser("~")  # noqa: PTH111  Path.home() can raise.
        environment |= dict.fromkeys(HOME_VARIABLES, home)
    if not needs.gpus:
        # Ray shows every GPU to an actor that reserves none, and all would then use the first.
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return {
        "code": code,
        "digest": hashlib.sha256(repr(code).encode()).hexdigest()[:20],
        "root": str(ROOT),
        "environment": environment,
        "path": [str(Path(folder).absolute()) for folder in sys.path] if private else [],
        "preparation": pickle.dumps((identity.sources(), uses, plugins, needs)),
    }


def parts(dataset: Dataset) -> list[Any]:
    """Return a dataset's pickle, and then its arrays. A node's actors share those, read-only."""
    buffers: list[pickle.PickleBuffer] = []
    return [pickle.dumps(dataset, protocol=5, buffer_callback=buffers.append), *buffers]
