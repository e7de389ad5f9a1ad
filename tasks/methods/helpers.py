"""Find the user's own files that a plugin imports, without running it."""

import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from tasks.methods import syntax

OURS = ("study", "tasks")
"""Whatever lies beside a plugin, these names mean our packages."""


def gather(plugin: Path) -> dict[str, bytes]:
    """Return the plugin and all that it imports of the user's, by the paths that imports spell."""
    folder = plugin.resolve().parent
    files, waiting = {plugin.name: plugin.read_bytes()}, [plugin.name]
    while waiting:
        importer = waiting.pop()
        for name in syntax.imported(importer, files[importer]):
            for path, file in _find(name, folder).items():
                if path not in files:
                    files[path] = file.read_bytes()
                    waiting.append(path)
    return files


def _find(name: str, folder: Path) -> dict[str, Path]:
    top = name.partition(".")[0]
    for root in _roots(top, folder):
        if (paths := list(_run_by(name, root))) and not _is_compiled(root / top):
            return {path: root / path for path in paths}
    return {}


def _roots(top: str, folder: Path) -> Iterator[Path]:
    """Yield the folders where the module or package `top` counts as the user's own."""
    if top in OURS:
        return
    yield folder
    if top not in sys.stdlib_module_names:
        yield from (around.parent for around in (folder, *folder.parents) if around.name == top)
        if {"", str(Path.cwd())} & set(sys.path):  # Python would import from here, unwatched.
            yield Path.cwd()


def _run_by(name: str, root: Path) -> Iterator[str]:
    """Yield the files under `root` that importing this name runs."""
    for package, module in syntax.candidates(name):
        if module.endswith("/*.py"):  # A package's `__all__` may name any of its modules.
            yield from (file.relative_to(root).as_posix() for file in root.glob(module))
        elif _exists(root, package):
            yield package
        elif _exists(root, module):
            yield module
            return


def _exists(root: Path, path: str) -> bool:
    """Return whether the file is there in this very case, as Python asks on any file system."""
    if not (root / path).is_file():
        return False
    for part in path.split("/"):
        if part not in (entry.name for entry in root.iterdir()):
            return False
        root /= part
    return True


def _is_compiled(package: Path) -> bool:
    """A package with extension modules can't run from its source, so Python imports it as usual."""
    return any(file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in package.rglob("*"))
