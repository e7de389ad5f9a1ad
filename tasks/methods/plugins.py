"""Read, store and run a user's plugin file, with the files that it imports and opens."""

import builtins
import hashlib
import io
import linecache
import os
import pickle
import re
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Self
from zipfile import ZipFile, ZipInfo

from tasks.errors import InputError
from tasks.methods import helpers, syntax

DATA = "data"
"""The folder in which `pack` puts data files, which are as private as the user's images."""

scratch: str | None = None
"""Where copies of plugins' files go. A worker may be killed, so it names a folder that its driver
deletes."""

Files = tuple[tuple[str, bytes], ...]

_added: set[str] = set()
"""What plugins have put on `sys.path` in this process."""


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read the plugin {error.filename}: {error.strerror}") from None


@dataclass(frozen=True)
class Plugin:
    """A Python file, held as its source so that it can travel to workers.

    Attributes
    ----------
    helpers
        The user's files that it imports, directly or not, in order of path.
    data
        The files that lie beside any code that uses `__file__`, in order of path.
    outside
        A hash of what it uses but doesn't carry: libraries, and files in other folders.
    origins
        Where each file of its code is, if it runs from there and not from the copies it carries.
    """

    filename: str
    source: bytes
    helpers: Files = ()
    data: Files = field(default=(), repr=False)
    outside: str = ""
    origins: tuple[tuple[str, Path], ...] = ()

    @classmethod
    @_reading()
    def read(cls, path: str | Path, added: Iterable[Path] = ()) -> Self:
        """Read a plugin to run in place, with its helpers beside it or in the `added` folders."""
        code = _contents(found := helpers.code_files(Path(path), added))
        source = code.pop(name := Path(path).name)
        return cls(name, source, tuple(code.items()), origins=tuple(found.items()))

    @classmethod
    @_reading()
    def gather(cls, path: str | Path, skipped: Collection[Path] = ()) -> Self:
        """Read a plugin to run anywhere, with all that it depends on except `skipped` paths."""
        plugin = cls.read(path)
        if any(re.search(rb"\bsys\b|addsitedir", source) for source in plugin.files().values()):
            plugin = cls.read(path, _added_folders(plugin))
        code = dict(plugin.origins)
        beside = helpers.files_beside(code, skipped)
        carried = {file.resolve() for file in (*code.values(), *beside.values())}
        named = helpers.files_named(plugin.strings(), code[plugin.filename].parent)
        elsewhere = named - carried - set(skipped)
        watched = sorted({(file.name, helpers.file_hash(file)) for file in elsewhere})
        libraries = helpers.libraries(imported_libraries(plugin.files(), plugin.filename))
        outside = hashlib.sha256(repr([sorted(libraries.items()), watched]).encode()).hexdigest()
        return replace(plugin, data=tuple(_contents(beside).items()), outside=outside, origins=())

    def strings(self) -> set[str]:
        """Return the strings in its code, any of which may be a path."""
        return {text for source in self.files().values() for text in syntax.strings(source)}

    def files(self) -> dict[str, bytes]:
        """Return its code by relative path, with the plugin's own first."""
        return {self.filename: self.source, **dict(self.helpers)}


def _added_folders(plugin: Plugin) -> list[Path]:
    """Import a plugin where it lies, and return the folders that it adds to `sys.path`.

    The folders stay on the path. The helpers that it imported are forgotten, so that an edited one
    is read again.
    """
    before, modules = sys.path[:], set(sys.modules)
    sys.path[:] = start = [folder for folder in before if folder not in _added]
    with suppress(InputError):  # The error is reported when the plugin really runs.
        execute.__wrapped__(plugin)
    added = [folder for folder in sys.path if folder not in start]
    _added.update(added)
    sys.path += [folder for folder in before if folder not in sys.path]
    # A function that has not run yet may add a folder too.
    added += sorted(text for text in plugin.strings() if text.strip("./") and os.path.isdir(text))  # noqa: PTH112
    folders = [Path(folder).resolve() for folder in added if not helpers.is_installed(Path(folder))]
    found = helpers.code_files(dict(plugin.origins)[plugin.filename], folders)
    own = {_Importer(plugin).package, *(path.split("/")[0].removesuffix(".py") for path in found)}
    for name in sys.modules.keys() - modules:
        if name.partition(".")[0] in own - {plugin.filename.removesuffix(".py")}:
            del sys.modules[name]
    return folders


def imported_libraries(code: Mapping[str, bytes], plugin: str = "") -> set[str]:
    """Return the top-level names that these files import, beyond their own and Python's."""
    found = set()
    for path, source in code.items():
        # A plugin may have the name of the library that it imports.
        others = code.keys() - {plugin} if path == plugin else code
        own = {other.split("/")[0].removesuffix(".py") for other in others}
        found |= {name.split(".")[0] for name in syntax.imported(path, source)} - own
    return found - sys.stdlib_module_names


def pack(plugins: Iterable[Plugin]) -> dict[str, bytes]:
    """Return plugins as the files of one folder: `0-NAME.py`, helpers in `0/`, and `data/0.zip`."""
    files = {}
    for number, plugin in enumerate(plugins):
        files[f"{number}-{plugin.filename}"] = plugin.source
        files |= {f"{number}/{path}": source for path, source in plugin.helpers}
        if plugin.data:
            with ZipFile(packed := io.BytesIO(), "w") as archive:
                for path, content in plugin.data:
                    archive.writestr(ZipInfo(path), content)  # With no date, so the bytes repeat.
            files[f"{DATA}/{number}.zip"] = packed.getvalue()
    return files


def unpack(folder: Path) -> tuple[Plugin, ...]:
    """Return the plugins that were packed into `folder`. There are none if it doesn't exist."""
    plugins = {}
    for file in folder.glob("[0-9]*-*"):
        number, _, name = file.name.partition("-")
        root, data = folder / number, Files()
        code = _contents({p.relative_to(root).as_posix(): p for p in root.rglob("*.py")})
        if (packed := folder / DATA / f"{number}.zip").exists():
            with ZipFile(packed) as archive:
                data = tuple((path, archive.read(path)) for path in archive.namelist())
        plugins[int(number)] = Plugin(name, file.read_bytes(), tuple(code.items()), data)
    return tuple(plugins[number] for number in sorted(plugins))


def _contents(files: Mapping[str, Path]) -> dict[str, bytes]:
    return {path: files[path].read_bytes() for path in sorted(files)}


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


class _Importer(Loader):
    """Imports one plugin's files from memory, inside a package that is named after their hash.

    That way two plugins may each have a `utils.py`, an edited helper is a new module, and the rest
    of the process never sees any of them under their own names.

    Unless the plugin runs where it lies, `__file__` points into a copy of the files that it
    carries. So it reads the same data on every node, and none that its hash leaves out.
    """

    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._folder = plugin, Path()
        self.package = f"_plugin_{hashlib.sha256(pickle.dumps(plugin)).hexdigest()[:12]}"
        own = plugin.filename.removesuffix(".py").replace(".", "_")
        self._main = f"{self.package}.{own}"
        self._paths: dict[str, str] = {}
        self._packages = {self.package}
        for path, _ in plugin.helpers:
            parts = [self.package, *path.removesuffix(".py").split("/")]
            self._packages |= {".".join(parts[:depth]) for depth in range(1, len(parts))}
            self._paths[".".join(parts).removesuffix(".__init__")] = path
        self._paths[self._main] = plugin.filename
        # A plugin may be named after a library that it wraps. In the plugin, that name means the
        # library, and in its helpers it means the plugin.
        self._for_helpers = {name.split(".")[1] for name in self._paths} - set(helpers.OURS)
        self._for_plugin = self._for_helpers - {own}

    def load(self) -> ModuleType:
        """Import the plugin, and return its module."""
        code = self._plugin.files()
        if not self._plugin.origins and any(b"__file__" in source for source in code.values()):
            self._copy = tempfile.TemporaryDirectory("-copy-of-the-plugins-folder", dir=scratch)
            self._folder = Path(self._copy.name)
            for path, content in (*code.items(), *self._plugin.data):
                (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / path).write_bytes(content)
        __import__(self._main)
        return sys.modules[self._main]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._paths and name not in self._packages:
            return None
        return ModuleSpec(name, self, is_package=name in self._packages)

    def exec_module(self, module: ModuleType) -> None:
        if (path := self._paths.get(module.__name__)) is None:
            return  # A folder with no `__init__.py`.
        source = self._plugin.files()[path]
        # A worker has no such file, but its tracebacks should still quote the lines.
        lines = source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[path] = (len(source), None, lines, path)
        own_builtins = {**vars(builtins), "__import__": self._import}
        file = dict(self._plugin.origins).get(path, self._folder / path)
        vars(module).update(__file__=str(file), __builtins__=own_builtins)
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
