"""Run a study, and read its results. Read `api/launching.py` first, which is `study.run`.

The public names load on first use, so that a command pays only for the libraries it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from study.system import packages

packages.pin()

if TYPE_CHECKING:
    from study.api.launching import run as run
    from study.api.opening import launches as launches
    from study.api.opening import load as load
    from study.results.results import Results as Results

_HOMES = {
    "Results": "results.results",
    "launches": "api.opening",
    "load": "api.opening",
    "run": "api.launching",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"study.{_HOMES[name]}"), name)
