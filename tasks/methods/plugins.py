"""A user's plugin file, with the files beside it that it imports: read, stored and run."""

import builtins
import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tasks.errors import InputError
from tasks.methods.helpers import OURS, gather


@dataclass(frozen=True)
class Plugin:
    """A Python file, held as its source so that it can travel to workers.

    Attributes:
        helpers: The path and the source of each of the user's files that the plugin imports, at any
            depth. They are in order of path.
    """

    filename: str
    source: bytes
    helpers: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read the file and its helpers as they are now."""
        try:
            return cls.restore(Path(path).name, gather(Path(path)))
        except OSError as error:
            raise InputError(f"cannot read the plugin {error.filename}: {error.strerror}") from None

    @classmethod
    def restore(cls, filename: str, files: Mapping[str, bytes]) -> Self:
        """Return the plugin that gave these `files()`."""
        helpers = sorted(item for item in files.items() if item[0] != filename)
        return cls(filename, files[filename], tuple(helpers))

    def files(self) -> dict[str, bytes]:
        """Return every file by its relative path, with the plugin's own first."""
        return {self.filename: self.source, **dict(self.helpers)}


def pack(plugins: Iterable[Plugin]) -> dict[str, bytes]:
    """Lay plugins out for one folder: the first is `0-NAME.py`, with its helpers under `0/`."""
    files = {}
    for number, plugin in enumerate(plugins):
        files[f"{number}-{plugin.filename}"] = plugin.source
        files |= {f"{number}/{path}": source for path, source in plugin.helpers}
    return files


def unpack(folder: Path) -> tuple[Plugin, ...]:
    """Return the plugins that were packed into `folder`. There are none if it doesn't exist."""
    plugins = []
    for file in sorted(folder.glob("[0-9]*-*")):
        number, _, name = file.name.partition("-")
        root = folder / number
        helpers = {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*.py")}
        plugins.append(Plugin.restore(name, {name: file.read_bytes(), **helpers}))
    return tuple(plugins)


@cache
def execute(plugin: Plugin) -> ModuleType:
    """Run a plugin, once in a process, and return its module."""
    importer = _Importer(plugin)
    sys.meta_path.insert(0, importer)
    try:
        return importer.load()
    except (Exception, SystemExit) as error:
        sys.meta_path.remove(importer)
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename in plugin.files()
        ]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else plugin.filename
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        cause = str(error).replace(f"{importer.package}.", "")
        raise InputError(f"plugin {where}: {kind}{cause}") from None


class _Importer:
    """Serves one plugin's files from memory, inside a package that is named for their content.

    So two plugins may each have a `utils.py`, an edited helper is a new module, and the rest of
    the process never sees any of them under their own names.
    """

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self.package = f"_plugin_{hashlib.sha256(repr(plugin).encode()).hexdigest()[:12]}"
        own = plugin.filename.removesuffix(".py").replace(".", "_")
        self._main = f"{self.package}.{own}"
        self._paths: dict[str, str] = {}
        self._packages = {self.package}
        for path, _ in plugin.helpers:
            parts = [self.package, *path.removesuffix(".py").split("/")]
            self._packages |= {".".join(parts[:depth]) for depth in range(1, len(parts))}
            self._paths[".".join(parts).removesuffix(".__init__")] = path
        self._paths[self._main] = plugin.filename
        # A plugin may bear the name of the library that it wraps: only helpers import it by that.
        self._for_helpers = {name.split(".")[1] for name in self._paths} - set(OURS)
        self._for_plugin = self._for_helpers - {own}

    def load(self) -> ModuleType:
        __import__(self._main)
        return sys.modules[self._main]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._paths and name not in self._packages:
            return None
        return ModuleSpec(name, self, is_package=name in self._packages)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if (path := self._paths.get(module.__name__)) is None:
            return  # A folder with no `__init__.py`.
        source = self._plugin.files()[path]
        # A worker has no such file, but its tracebacks should still quote the lines.
        lines = source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[path] = (len(source), None, lines, path)
        own_builtins = {**vars(builtins), "__import__": self._import}
        vars(module).update(__file__=path, __builtins__=own_builtins)
        exec(compile(source, path, "exec"), vars(module))

    def _import(
        self, name: str, scope: Any = None, local: Any = None, members: Any = (), level: int = 0
    ) -> ModuleType:
        """Stand in for `__import__` in the plugin's files."""
        top = name.partition(".")[0]
        in_plugin = (scope or {}).get("__name__") == self._main
        if level or top not in (self._for_plugin if in_plugin else self._for_helpers):
            return __import__(name, scope, local, members, level)
        module = __import__(f"{self.package}.{name}", scope, local, members)
        return module if members else sys.modules[f"{self.package}.{top}"]
