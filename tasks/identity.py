"""A trial's identity: a hash of its description, its data and the source that computes it."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from tasks.methods import catalogue
from tasks.trial import Trial

ROOT = Path(__file__).parent
ALGORITHMS = "factorization/algorithms/"
NOT_IN_TRIALS = ("models/estimators.py", "models/model.py", "serving.py")


def digest(*parts: object) -> str:
    """Hash JSON values and dataclasses."""
    text = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def identify(trial: Trial, data: str, *context: object) -> str:
    """Return the identity of a trial on the dataset whose digest is `data`."""
    code = _code(trial.axes["algorithm"], trial.plugins)
    distances = sorted(trial.distances)
    return digest(trial.axes, distances, trial.occlusions, trial.validation, data, code, *context)


def read_sources() -> dict[str, str]:
    """Hash each source file that trials run. Line ends don't count: Git changes them."""
    texts = {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for path in ROOT.rglob("[a-z_]*.py")
    }
    return {name: digest(text) for name, text in texts.items() if name not in NOT_IN_TRIALS}


@cache
def sources() -> Mapping[str, str]:
    """The source files as this process first saw them."""
    return read_sources()


@cache
def _code(algorithm: str, plugins: tuple[catalogue.Plugin, ...]) -> str:
    """Hash the code behind a trial. Other algorithms' files don't count."""
    files = sources()
    if not plugins:  # A plugin may call any built-in algorithm.
        own = catalogue.algorithms()[algorithm].fit.__module__.rpartition(".")[2]
        files = {
            name: text
            for name, text in files.items()
            if not name.startswith(ALGORITHMS) or name == f"{ALGORITHMS}{own}.py"
        }
    return digest(files, sorted(plugin.source.replace(b"\r\n", b"\n").hex() for plugin in plugins))
