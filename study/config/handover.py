"""Write the config that reruns a study, with its plugins and pictures beside it."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from study.config import reading
from study.config.schema import listed
from tasks import manifest
from tasks.conditions.conditions import picture_path
from tasks.methods.plugins import Plugin
from tasks.system import replacing

FILE = "config.yaml"

_HEADER = """\
# Rerun this study with `nmf-study launch config.yaml`.
# If a dataset has moved, add dataset.NAME.path=FILE_OR_FOLDER, where NAME is its name below.
# Launching another config under this name replaces this file, its plugins and its pictures.
"""
_SELECTIONS = ("exclude", "train", "val", "tests")
_FILE_NAME = re.compile(r"[^*?\[]*\.\w+")


@dataclass
class Handover:
    """A copy of a config that someone else can run, given only the data.

    Attributes
    ----------
    origin
        The file that the config was read from, if any.
    overridden
        The keys that were replaced on the command line.
    content
        The config, with the overrides applied.
    files
        The contents of its plugins and pictures, by the paths that `content` gives them.
    """

    origin: Path | None
    overridden: set[str]
    content: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict, repr=False)

    def add_plugins(self, plugins: tuple[Plugin, ...]) -> None:
        """Take copies of the plugins and of the files that they need."""
        for number, plugin in enumerate(plugins):
            carried = plugin.files() | dict(plugin.data)
            self.files |= {f"plugins/{number}/{path}": file for path, file in carried.items()}
        if plugins:
            self.content["plugins"] = [f"plugins/{n}/{p.filename}" for n, p in enumerate(plugins)]

    def add_condition(self, name: str, entry: Any, folder: Path) -> None:
        """Take a copy of any picture that a condition paints with. Its path is from `folder`."""
        changes = [dict(change) for change in listed(entry)]
        for change in changes:
            if path := picture_path(change.get("fill"), folder):
                picture = path.read_bytes()
                change["fill"] = f"pictures/{hashlib.sha256(picture).hexdigest()[:12]}{path.suffix}"
                self.files[change["fill"]] = picture
        self.content["occlusions"][name] = changes if len(changes) > 1 else changes[0]

    def public_text(self) -> str:
        """Return the config without the user's folders, or the names of their images."""

        def public(block: Mapping[str, Any]) -> dict[str, Any]:
            entries = [_without_names(entry) for entry in block.get("dataset", ())]
            return {**block, "dataset": entries} if entries else dict(block)

        content = public(self.content)
        if "grid" in content:
            content["grid"] = list(map(public, content["grid"]))
        return reading.spell(content)

    def check(self, folder: Path) -> None:
        """Raise InputError if `write` would replace a file of the user's."""
        if not self._is_in(folder):
            manifest.check(folder, [FILE, *self.files])

    def write(
        self, folder: Path, fingerprints: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        """Write `FILE` and the files that it names into a study's folder.

        If the study was launched from that very file, it is written again only to record the
        overrides, and only if it is ours.
        """
        ours = manifest.written(folder)
        if self._is_in(folder) and not (self.overridden and FILE in ours):
            if self.overridden:
                say(f"{folder / FILE} is your own, so the overrides are not written into it.")
            return
        text = _HEADER + reading.spell({**self.content, "fingerprints": dict(fingerprints)})
        files = self.files | {FILE: text.encode()}
        manifest.claim(folder, files)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
        if not self._is_in(folder):  # Otherwise these may be the only copies that the user has.
            copies = {name for name in ours if name.startswith(("plugins/", "pictures/"))}
            manifest.remove(folder, copies - files.keys())

    def _is_in(self, folder: Path) -> bool:
        return self.origin is not None and self.origin.resolve() == (folder / FILE).resolve()


def _without_names(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    public = entry | {key: _unnamed(entry[key]) for key in _SELECTIONS if key in entry}
    if Path(entry.get("path") or "").is_absolute():
        path = Path(entry["path"])
        public["path"] = f"./{entry['name']}{'' if path.is_dir() else path.suffix}"
    return public


def _unnamed(value: Any) -> Any:
    """Replace the names of single files by a note. Patterns are kept."""
    if isinstance(value, dict):
        return {key: _unnamed(inner) for key, inner in value.items()}
    kept = [e for e in listed(value) if not (isinstance(e, str) and _FILE_NAME.fullmatch(e))]
    withheld = len(listed(value)) - len(kept)
    return [*kept, f"(file names withheld: {withheld})"] if withheld else value
