"""Make our packages find each other.

They have common names, so a user's own `tasks.py` in the current folder could take their place.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]
"""The folder that holds our packages: site-packages, or a checkout."""
SIBLINGS = ("dashboards", "tasks")
"""`configs` is read by its path and never imported, so that name stays free for the user."""

_RUN_MODULE = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); import study; del sys.path[0]; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


class _SiblingFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in SIBLINGS else None


def pin() -> None:
    """Have `tasks` and `dashboards` mean the packages beside `study`, wherever `sys.path` leads."""
    for name in SIBLINGS:
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
            if not origin or Path(origin).resolve() != (ROOT / name / "__init__.py").resolve():
                raise ImportError(
                    f"nmf-study needs the name {name!r} for a package of its own, but this process "
                    f"has already imported {origin or 'another'}; rename that one"
                )
    sys.meta_path.insert(0, _SiblingFinder)


def python(module: str, *arguments: str) -> list[str]:
    """Return the command for `python -m MODULE`, with our packages and not the current folder."""
    return [sys.executable, "-P", "-c", _RUN_MODULE, str(ROOT), module, *arguments]
