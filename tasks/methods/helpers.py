"""Find what a plugin depends on: helpers, data files and libraries."""

import hashlib
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import invalidate_caches, metadata
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from tasks import manifest
from tasks.errors import InputError
from tasks.methods import syntax

OURS = ("study", "tasks")
"""These names always mean our packages, even if a file beside the plugin has one of them."""
MAX_DATA_BYTES = 50_000_000

_CLUTTER = re.compile(r"\..*|__pycache__|.*\.(ipynb|log|out)|mlflow\.db.*|mlartifacts")
_loaded: dict[str, str] = {}
"""Each library's state when this process last looked. It tells if an import is out of date."""


def code_files(plugin: Path, added: Iterable[Path] = ()) -> dict[str, Path]:
    """Return the plugin and the user's files that it imports, by paths such as `pkg/utils.py`."""
    invalidate_caches()
    files, waiting = {plugin.name: plugin.resolve()}, [plugin.name]
    folders = [plugin.resolve().parent, *added]
    while waiting:
        importer = waiting.pop()
        for name in sorted(syntax.imported(importer, files[importer].read_bytes())):
            found = _find(name, folders)
            waiting += [path for path in found if path not in files]
            files = found | files
    return files


def files_beside(code: Mapping[str, Path], skipped: Collection[Path]) -> dict[str, Path]:
    """Return the data in the folder of each file that uses `__file__`, keyed as the code is."""
    found: dict[str, Path] = {}
    size = 0
    for path, user in code.items():
        if not syntax.uses_own_folder(user.read_bytes()):
            continue
        fault = f"{user} uses __file__, so it carries the files beside it, but"
        if user.parent in skipped:
            raise InputError(f"{fault} a dataset is there too; give it a folder of its own")
        output = (user.parent / name for name in manifest.written(user.parent))
        for file in _files_in(user.parent, {*skipped, *output}):
            if file.suffix == ".py" or _is_model(file):
                continue
            name = (Path(path).parent / file.relative_to(user.parent)).as_posix()
            size += 0 if name in found else file.stat().st_size
            if found.setdefault(name, file) != file:
                raise InputError(f"{fault} {found[name]} would hide {file}; rename one")
            if size > MAX_DATA_BYTES:
                raise InputError(
                    f"{fault} those take over {MAX_DATA_BYTES // 10**6} MB; give it a folder of "
                    "its own, and open larger files from elsewhere by their full paths"
                )
    return found


def files_named(strings: Collection[str], home: Path) -> set[Path]:
    """Return the files that a plugin's strings may name, so that a change to one can be noticed.

    A file counts if its name ends as a string does, and it is in `home` or in a folder that a
    string names. So `"/data/w.npy"` gives that file, and `f"{name}.npy"` gives every .npy file
    beside the plugin.
    """
    ends = (re.search(r"[\w-]*\.\w+$", re.sub(r"%\d*[sd]", " ", text)) for text in strings)
    endings = tuple(end[0] for end in ends if end)
    texts = {os.path.expanduser(text) for text in strings}  # noqa: PTH111
    texts |= set(map(os.path.dirname, texts))
    paths = {base / text for base in (home, Path.cwd()) for text in texts if text.strip("./")}
    found = set()
    for path in {home, *paths}:
        with suppress(OSError, ValueError):  # Most strings are no paths.
            if path.is_file():
                found.add(path)
            elif endings:
                alike = (f for f in path.iterdir() if f.name.endswith(endings) and f.is_file())
                found.update(file for file in alike if not _is_model(file))
    return {file.resolve() for file in found}


def libraries(names: Iterable[str]) -> dict[str, str]:
    """Return the state of each library that importing these names runs, and forget outdated ones.

    An installed library counts by its version and those of its requirements. One that is editable,
    or merely on `sys.path`, counts by its files and by all that they import.
    """
    states: dict[str, str] = {}
    reloadable, waiting = set(), list(names)
    while waiting:
        top = waiting.pop().partition(".")[0]
        if top in states or not (places := _places(top)):
            continue
        states[top] = _versions(top) if is_installed(places[0]) else ""
        if not states[top]:
            files = [file for place in places for file in _files_in(place)]
            states[top] = repr([(file.name, file_hash(file)) for file in files])
            for file in (file for file in files if file.suffix == ".py"):
                waiting += syntax.imported(f"{top}/{file.name}", file.read_bytes())
            if not any(map(_is_compiled, places)):
                reloadable.add(top)
    outdated = {top for top, state in states.items() if _loaded.get(top, state) != state}
    for top in (outdated - reloadable) & set(sys.modules):
        raise InputError(f"the library {top} has changed since it was imported; restart Python")
    if outdated:
        for module in [name for name in sys.modules if name.partition(".")[0] in reloadable]:
            del sys.modules[module]
    _loaded.update(states)
    return states


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find(name: str, folders: list[Path]) -> dict[str, Path]:
    """Return the user's files that importing this name runs. A library gives none."""
    top = name.partition(".")[0]
    for root in _roots(top, folders):
        if (paths := list(_run_by(name, root))) and not _is_compiled(root / top):
            return {path: root / path for path in paths}
    return {}


def _roots(top: str, folders: list[Path]) -> Iterator[Path]:
    """Yield the folders where the module or package `top` counts as the user's own."""
    if top in OURS:
        return
    yield from folders
    if top not in sys.stdlib_module_names:
        yield from (up.parent for up in (folders[0], *folders[0].parents) if up.name == top)
        if {"", str(Path.cwd())} & set(sys.path):
            yield Path.cwd()
        yield from (p.parent for p in _places(top) if p.suffix == ".py" and not is_installed(p))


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
    """Return whether the file exists with the same upper and lower case, as imports require."""
    if not (root / path).is_file():
        return False
    for part in path.split("/"):
        if part not in (entry.name for entry in root.iterdir()):
            return False
        root /= part
    return True


def _is_compiled(package: Path) -> bool:
    """Return whether a package has extension modules. Such a one can't be carried as source."""
    return any(file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in package.rglob("*"))


def _files_in(path: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """Yield a file, or a folder's files at any depth, without clutter and our own output."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            real = entry.resolve()
            is_loop = path.resolve().is_relative_to(real)
            is_output = (entry / manifest.MANIFEST).exists()
            if not (_CLUTTER.fullmatch(entry.name) or real in skipped or is_loop or is_output):
                yield from _files_in(entry, skipped)


def _is_model(file: Path) -> bool:
    """Return whether `tasks.data.storage` wrote this file, as it does an exported model."""
    if file.suffix.lower() == ".npz":
        with suppress(BadZipFile), ZipFile(file) as archive:
            return {"format.npy", "format_version.npy"} <= set(archive.namelist())
    return False


def _places(top: str) -> list[Path]:
    """Return the file or the folders that Python would import a library from."""
    with suppress(ImportError, ValueError):
        if top not in OURS and top not in sys.stdlib_module_names and (spec := find_spec(top)):
            return list(map(Path, spec.submodule_search_locations or filter(None, [spec.origin])))
    return []


def is_installed(place: Path) -> bool:
    """Return whether a path is among the packages that pip has installed."""
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def _versions(top: str) -> str:
    """Return the versions of the packages behind a library and of all they require, as text."""
    known = any(metadata.distributions(name=top))  # Listing them all is slow.
    waiting = [top] if known else list(metadata.packages_distributions().get(top, ()))
    versions: dict[str, str] = {}
    while waiting:
        name = waiting.pop().lower()
        if name not in versions and (found := next(iter(metadata.distributions(name=name)), None)):
            # One that was installed from a folder or a repository changes without a new version.
            own = found.read_text("direct_url.json") and found.read_text("RECORD")
            versions[name] = f"{found.version} {own}"
            unconditional = (line for line in found.requires or () if ";" not in line)
            waiting += [re.split(r"[^\w.-]", line)[0] for line in unconditional]
    return "".join(f"{name} {version}\n" for name, version in sorted(versions.items()))
