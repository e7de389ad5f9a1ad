"""Check a whole config, and resolve its names and paths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from study.config import axes, reading
from study.config.datasets import source
from study.config.schema import Settings, metric_word
from study.tracking.records import COLUMNS
from tasks.data.sources import Source
from tasks.errors import InputError, unknown
from tasks.methods import catalogue
from tasks.methods.declarations import Algorithm, Distance
from tasks.methods.parameters import Choice, Parameter
from tasks.occlusions.conditions import Occlusion

FIXED_AXES = ("dataset", "algorithm", *axes.COMMON)
RESERVED = {*FIXED_AXES, *Settings.model_fields, *COLUMNS, "V", "rng"} - {"solver", "s_w", "s_h"}


@dataclass(frozen=True)
class Block:
    """One algorithm's share of the grid: the values of each axis that it has."""

    values: Mapping[str, tuple[Any, ...]]
    parameters: Mapping[str, Parameter]


@dataclass(frozen=True)
class Config:
    settings: Settings
    plugins: tuple[catalogue.Plugin, ...]
    distances: tuple[str, ...]
    occlusions: Mapping[str, Occlusion]
    sources: Mapping[str, Source]
    blocks: tuple[Block, ...]

    def objective(self) -> str:
        """The CONDITION/DISTANCE that searches maximise. By default, the first of each."""
        known = [f"{c}/{d}" for c in (*self.occlusions, "clean") for d in self.distances]
        given = self.settings.search.objective
        return str(Choice(tuple(known)).check("search.objective", given))


def load(arguments: Sequence[str]) -> Config:
    """Read `[CONFIG] [KEY=VALUE ...]`, or raise InputError."""
    named = bool(arguments) and not re.match(r"[\w .-]*=", arguments[0])
    path = reading.locate(arguments[0]) if named else reading.SHIPPED["quick"]
    assignments = arguments[named:]
    defaults = {"name": path.stem, "occlusions": {"occluded": {}}}
    content = reading.override(defaults | reading.read(path), assignments)

    def folder(key: str) -> Path:
        typed = any(a.partition("=")[0].strip() in (key, f"{key}.path") for a in assignments)
        return Path() if typed else path.parent

    settings = Settings.check({k: v for k, v in content.items() if k in Settings.model_fields})
    files = (folder("plugins") / reading.typed_path(name) for name in settings.plugins)
    plugins = tuple(dict.fromkeys(map(catalogue.Plugin.read, files)))
    algorithms, distances = catalogue.algorithms(plugins), catalogue.distances(plugins)
    known = _axis_names([*algorithms.values(), *distances.values()])
    _refuse_unknown(content, [*known, *Settings.model_fields])
    chosen = [distances[name] for name in _pick("distance", list(settings.distances), distances)]

    sources: dict[str, Source] = {}
    blocks: list[Block] = []
    for entry in axes.entries("grid", settings.grid):
        _refuse_unknown(entry, known, " in a grid block")
        given = {"dataset": "digits", "algorithm": "nmfsc", **content, **entry}
        given |= {axis: [] for axis in FIXED_AXES if axis in given and given[axis] is None}
        datasets = _datasets(given["dataset"], folder("dataset"), sources)
        for name in _pick("algorithm", given["algorithm"], algorithms):
            blocks.append(_block(datasets, algorithms[name], chosen, given))
        _check_unused(given, [*algorithms.values(), *distances.values()])
    names = tuple(metric_word(distance.name) for distance in chosen)
    return Config(settings, plugins, names, _occlusions(settings), sources, tuple(blocks))


def _axis_names(methods: Sequence[Algorithm | Distance]) -> list[str]:
    for method in methods:
        for name in RESERVED & set(method.parameters):
            raise InputError(f"{method.name} can't call a parameter {name!r}; that name is taken")
    return [*FIXED_AXES, *(name for method in methods for name in method.parameters)]


def _refuse_unknown(content: Mapping[str, Any], known: Sequence[str], where: str = "") -> None:
    for key in content:
        if key not in known:
            raise unknown(f"key{where}", key, set(known))


def _pick(kind: str, given: Any, known: Mapping[str, object]) -> list[str]:
    choice = Choice(tuple(known))
    return list(dict.fromkeys(str(choice.check(kind, e or "")) for e in axes.entries(kind, given)))


def _datasets(given: Any, folder: Path, sources: dict[str, Source]) -> tuple[str, ...]:
    found = [source(entry, folder) for entry in axes.entries("dataset", given)]
    for one in found:
        if sources.setdefault(one.name, one) != one:
            raise InputError(
                f"two datasets are called {one.name!r}; tell them apart with the long form, "
                "{path: ..., name: ...}"
            )
    return tuple(dict.fromkeys(one.name for one in found))


def _block(
    datasets: tuple[str, ...],
    algorithm: Algorithm,
    distances: Sequence[Distance],
    given: Mapping[str, Any],
) -> Block:
    parameters = {"r": axes.COMMON["r"], **algorithm.parameters}
    for distance in distances:
        parameters |= distance.parameters
    parameters |= axes.COMMON
    values = {name: axes.values(name, p, given.get(name)) for name, p in parameters.items()}
    if not algorithm.ranked:  # Without a basis there is no rank, and nothing to project on.
        del values["r"]
        values["projection"] = ("orthogonal",)
    return Block({"dataset": datasets, "algorithm": (algorithm.name,), **values}, parameters)


def _check_unused(given: Mapping[str, Any], methods: Sequence[Algorithm | Distance]) -> None:
    """A value that no method at all would take is a mistake, even where this block ignores it."""
    for name, value in given.items():
        faults = []
        parameters = {m.parameters[name] for m in methods if name in m.parameters}
        for parameter in parameters:
            try:
                axes.values(name, parameter, value)
            except InputError as fault:
                faults.append(fault)
        if faults and len(faults) == len(parameters):
            raise faults[0]


def _occlusions(settings: Settings) -> dict[str, Occlusion]:
    occlusions = {}
    for name, entry in settings.occlusions.items():
        if name.lower() == "clean":
            raise InputError(
                "occlusions: `clean` is always there; give this condition another name"
            )
        try:
            occlusions[name] = Occlusion.parse({k: axes.numbers(v) for k, v in entry.items()})
        except InputError as error:
            raise InputError(f"occlusions.{name}: {error}") from None
    return occlusions
