"""List a study's launches, and read one's plan, its searches' trials and its plugins."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from study.tracking import files, format_1
from study.tracking.records import Launch
from study.tracking.store import Store
from tasks import artifacts
from tasks.errors import InputError, unknown
from tasks.methods.plugins import Plugin, unpack

LAUNCH_TAG = "study.launch."
"""With a launch's identity after it, the tag that says when it last ran, and who ran it."""
PLAN = TypeAdapter(Launch)


class Started(NamedTuple):
    id: str
    time: float
    user: str


def folder(launch: str) -> str:
    return f"study/launches/{launch}"


def search_file(launch: str, cell: str) -> str:
    home = "study" if launch == format_1.LAUNCH else folder(launch)
    return f"{home}/searches/{cell}.json"


def history(store: Store) -> list[Started]:
    """Return the study's launches, the latest first."""
    started = [
        Started(key.removeprefix(LAUNCH_TAG), **json.loads(value))
        for key, value in store.experiment.tags.items()
        if key.startswith(LAUNCH_TAG)
    ]
    if store.files.holds(format_1.MANIFEST):
        created = store.experiment.creation_time or 0
        started.append(Started(format_1.LAUNCH, created / 1000, ""))
    return sorted(started, key=lambda launch: -launch.time)


def read(store: Store, id: str | None, preferred: str | None = None) -> Launch:
    """Return the launch with this identity, or else the `preferred` one, or else the latest."""
    name, known = store.name, [launch.id for launch in history(store)]
    if not known:
        raise InputError(
            f"the store has no plan for {name}; launch the study again, or if the store was "
            "copied, copy its `mlartifacts` folder too"
        )
    id = id or (preferred if preferred in known else known[0])
    if id not in known:
        raise unknown("launch", id, known)
    if id == format_1.LAUNCH:
        return format_1.launch(store)
    plan = store.own_file(f"{folder(id)}/plan.json", Path.read_bytes, f"the plan of {name}")
    return PLAN.validate_json(plan)


def search_trials(store: Store, launch: str, cell: str) -> list[str]:
    """Return the identities of the trials that a search has asked for."""
    name = search_file(launch, cell)
    return store.own_file(name, _json, f"the list of the search {cell}")


def folder_files(store: Store, launch: str, name: str, members: list[str]) -> dict[str, bytes]:
    """Return a plugin's files, or an occlusion's."""
    home = f"{folder(launch)}/{name}"
    return {
        member: store.own_file(f"{home}/{member}", Path.read_bytes, member) for member in members
    }


def plugins(store: Store, launch: Launch) -> tuple[Plugin, ...]:
    with tempfile.TemporaryDirectory() as name:
        members = [m for m in launch.plugins if not Path(m).is_absolute() and ".." not in m]
        files.write_into(Path(name), folder_files(store, launch.id, artifacts.PLUGINS, members))
        return unpack(Path(name))


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
