"""Hash the source that computes a result, so that an edit reruns only what it can change."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import tasks
from tasks.methods import catalogue, syntax
from tasks.methods.declarations import Algorithm, Method
from tasks.methods.plugins import Plugin, imported_libraries

_ROOT = Path(tasks.__file__).parent.parent
# These files don't count. Data is hashed by its content and parameters by their values, and the
# rest computes no result.
_LEFT_OUT = ("tasks/__init__.py", "tasks/data/", "tasks/errors.", "tasks/methods/", "tasks/system.")
_FACTORIZE = "tasks/factorization/fitting.py"
# These import PyTorch, but only for a fit on a GPU. A model never fits.
_ONLY_FOR_GPU_FITS = ("tasks/factorization/devices.py", "tasks/factorization/torch_backend.py")
_LOOKS_UP_METHODS = ("tasks.methods.catalogue", "tasks.models", "tasks.pipeline")


@cache
def source_digest(*modules: str) -> str:
    """Hash these modules of `tasks`, and all of `tasks` that they import at any depth."""
    return _hash({path: _source(path) for path in _reached(modules)})


def method_digest(method: Method, plugins: tuple[Plugin, ...] = ()) -> str:
    """Hash a built-in method's module, or else its plugin, with all that it depends on."""
    if catalogue.is_built_in(method):
        return source_digest(method.function.__module__)
    (plugin, *_) = catalogue.defining(plugins, [method])
    return _plugin_digest(plugin)


def libraries(modules: Iterable[str], plugins: Iterable[Plugin]) -> set[str]:
    """Return the packages, beyond ours and Python's, that these modules and plugins may import."""
    files = {path: _source(path) for path in _reached(modules)}
    for plugin in plugins:
        files |= plugin.files() | _used_by(plugin)
    return imported_libraries({p: files[p] for p in files if p not in _ONLY_FOR_GPU_FITS})


@cache
def _plugin_digest(plugin: Plugin) -> str:
    data = [(path, hashlib.sha256(content).hexdigest()) for path, content in plugin.data]
    code = {"": plugin.source, **dict(plugin.helpers), **_used_by(plugin)}
    return _hash(code, data, plugin.outside)


def _used_by(plugin: Plugin) -> dict[str, bytes]:
    """Return the files of `tasks` that a plugin may run."""
    names = {name for file in plugin.files().items() for name in syntax.imported(*file)}
    names = {home for name in names for home in _homes(name)}
    # A plugin that can look methods up by name may run any of the built-in ones.
    if any(name.startswith(_LOOKS_UP_METHODS) for name in names):
        names |= {name for kind in catalogue.PACKAGES for name in _built_in(kind)}
    elif _FACTORIZE in _reached(names):
        names |= _built_in(Algorithm)
    return {path: _source(path) for path in _reached(names)}


def _homes(name: str) -> list[str]:
    """Return the modules behind an imported name. `tasks` itself only passes its names on."""
    public = {f"tasks.{member}": f"tasks.{home}" for member, home in tasks.HOMES.items()}
    return list(public.values()) if name in ("tasks", "tasks.*") else [public.get(name, name)]


def _built_in(kind: type) -> set[str]:
    return {module.__name__ for module in catalogue.modules(kind)}


def _reached(names: Iterable[str]) -> set[str]:
    """Return the files of `tasks` that importing these names may run."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        for path in _files(waiting.pop()) - found:
            found.add(path)
            waiting += syntax.imported(path, _source(path))
    return found


@cache
def _files(name: str) -> frozenset[str]:
    """Return the files that a dotted name passes through, such as its packages' `__init__.py`."""
    paths = [path for pair in syntax.candidates(name) for path in pair]
    return frozenset(path for path in paths if path in _counted())


@cache
def _counted() -> frozenset[str]:
    """Return all the files of `tasks` that can affect a result."""
    paths = (path.relative_to(_ROOT).as_posix() for path in (_ROOT / "tasks").rglob("*.py"))
    return frozenset(path for path in paths if not path.startswith(_LEFT_OUT))


@cache
def _source(path: str) -> bytes:
    return (_ROOT / path).read_bytes()


def _hash(files: dict[str, bytes], *others: object) -> str:
    meanings = sorted((path, syntax.digest(source)) for path, source in files.items())
    return hashlib.sha256(ascii([meanings, *others]).encode()).hexdigest()[:20]
