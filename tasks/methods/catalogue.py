"""Find the algorithms and distances: the built-in ones, and those in a user's plugin files."""

import hashlib
import importlib
import linecache
import pkgutil
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from tasks.errors import InputError
from tasks.methods.declarations import Algorithm, Distance
from tasks.methods.parameters import Parameter

Method = TypeVar("Method", Algorithm, Distance)


@dataclass(frozen=True)
class Plugin:
    """A Python file, held as its source so that it can travel to workers inside a trial."""

    filename: str
    source: bytes

    @classmethod
    def read(cls, path: str | Path) -> "Plugin":
        try:
            return cls(Path(path).name, Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"cannot read the plugin {path}: {error.strerror}") from None


def algorithms(plugins: tuple[Plugin, ...] = ()) -> dict[str, Algorithm]:
    """Return every algorithm by name."""
    return _collect(Algorithm, "tasks.factorization.algorithms", plugins)


def distances(plugins: tuple[Plugin, ...] = ()) -> dict[str, Distance]:
    """Return every distance by name."""
    return _collect(Distance, "tasks.recognition.distances", plugins)


@cache
def defining(
    plugins: tuple[Plugin, ...], algorithm: str, distances: tuple[str, ...]
) -> tuple[Plugin, ...]:
    """Return the plugins that define the algorithm or one of the distances."""
    return tuple(
        plugin
        for plugin in plugins
        if any(found.name == algorithm for found in _defined(_execute(plugin), Algorithm))
        or any(found.name in distances for found in _defined(_execute(plugin), Distance))
    )


def _collect(kind: type[Method], package: str, plugins: tuple[Plugin, ...]) -> dict[str, Method]:
    found: dict[str, Method] = {}
    for module in [*_modules(package), *map(_execute, plugins)]:
        for method in _defined(module, kind):
            for name, parameter in method.parameters.items():
                if not isinstance(parameter, Parameter):
                    raise InputError(
                        f"{module.__file__}: declare {name} as Number(low, high) or Choice(options)"
                    )
            if found.setdefault(method.name, method) is not method:
                raise InputError(
                    f"{module.__file__}: the {kind.__name__.lower()} name {method.name!r} is taken"
                )
    return found


def _defined(module: ModuleType, kind: type[Method]) -> list[Method]:
    return [value for value in vars(module).values() if isinstance(value, kind)]


@cache
def _modules(package: str) -> list[ModuleType]:
    listing = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [importlib.import_module(f"{package}.{entry.name}") for entry in listing]


@cache
def _execute(plugin: Plugin) -> ModuleType:
    module = ModuleType(f"_plugin_{hashlib.sha256(plugin.source).hexdigest()[:12]}")
    module.__file__ = name = plugin.filename
    sys.modules[module.__name__] = module
    # A worker has no such file, but its tracebacks should still quote the lines.
    lines = plugin.source.decode(errors="replace").splitlines(keepends=True)
    linecache.cache[name] = (len(plugin.source), None, lines, name)
    try:
        exec(compile(plugin.source, name, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
        where = f"{name}, line {frames[-1].lineno}" if frames else name
        raise InputError(f"plugin {where}: {type(error).__name__}: {error}") from None
    if not any(isinstance(value, Algorithm | Distance) for value in vars(module).values()):
        raise InputError(
            f"plugin {name} defines no algorithm or distance; each needs a name, "
            "as in @algorithm('mine')"
        )
    return module
