"""Check a whole config, and resolve its names and paths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from study.config import axes, blocks, reading
from study.config.blocks import GridBlock
from study.config.datasets import source
from study.config.handover import Handover
from study.config.objective import Objective, read_objective
from study.config.schema import Choose, Settings, metric_word
from tasks import names
from tasks.conditions import conditions
from tasks.conditions.conditions import Occlusion
from tasks.data.sources import Source
from tasks.errors import InputError, unknown
from tasks.methods import catalogue
from tasks.methods.plugins import Plugin

MAX_CONDITIONS = 100
Arrays = Mapping[str, tuple[Any, Any]]


@dataclass(frozen=True)
class Config:
    """A study's config, checked and with its names looked up.

    Attributes
    ----------
    distances
        The distances and the classifiers.
    measures
        The measures beyond the recognition rate.
    handover
        The copy of the config that is written beside the results.
    """

    settings: Settings
    plugins: tuple[Plugin, ...]
    distances: tuple[str, ...]
    measures: tuple[str, ...]
    occlusions: Mapping[str, Occlusion]
    objective: Objective
    sources: Mapping[str, Source]
    blocks: tuple[GridBlock, ...]
    handover: Handover

    @cached_property
    def text(self) -> str:
        """The config as YAML that may be shown to anyone."""
        return self.handover.public_text()

    def values(self, axis: str) -> tuple[Any, ...]:
        """Return the values that an axis may take, in the config's order."""
        found: list[Any] = []
        for block in self.blocks:
            for value in block.values.get(axis, [names.USUAL.get(axis)]):
                found += value.choose if isinstance(value, Choose) else [value]
        return tuple(dict.fromkeys(found))


def load(
    config: str | Path | Mapping[str, Any] = "quick",
    overrides: Sequence[str] = (),
    in_memory: Arrays | None = None,
    stores: Sequence[Path | None] = (),
) -> Config:
    """Read and check a config, or raise an InputError.

    Parameters
    ----------
    config
        A file, the name of a shipped study, or a mapping.
    overrides
        Each is KEY=VALUE.
    in_memory
        Images and labels that the config may name as datasets. By default it uses them all.
    stores
        The folders of downloads and of results. A plugin never carries files from these.
    """
    if isinstance(config, Mapping):
        path, content = Path("study"), reading.as_text(config)
    else:
        content = reading.read(path := reading.locate(str(config)))
    defaults = {"name": path.stem, "occlusions": {"occluded": {}}}
    content = reading.override(defaults | content, overrides)

    typed = {override.partition("=")[0].strip() for override in overrides}

    def folder(*keys: str) -> Path:
        """Return what a path is relative to: where it was written, under any of these keys."""
        return Path() if typed.intersection(keys) else path.parent

    settings = Settings.check({k: v for k, v in content.items() if k in Settings.model_fields})
    copy = reading.as_text(
        {k: v for k, v in content.items() if k not in ("dataset", "fingerprints")}
    )
    handover = Handover(None if isinstance(config, Mapping) else path, typed, copy)

    sources: dict[str, Source] = {}
    entries, arrays = [], in_memory or {}
    for place, entry in enumerate(axes.entries("grid", settings.grid)):
        given = entry.get("dataset", content.get("dataset", list(arrays or ["digits"])))
        given = [] if given is None else given
        anywhere = _datasets(given, folder("dataset", "dataset.path"), arrays, sources)
        owner = handover.content["grid"][place] if "dataset" in entry else handover.content
        owner["dataset"] = list(anywhere.values())
        entries.append(entry | {"dataset": tuple(anywhere)})
    for name, pair in arrays.items():
        if not any(pair is one.arrays for one in sources.values()):
            raise InputError(
                f"the config doesn't use the arrays {name!r}; name them as its dataset"
            )

    inputs = handover.origin, *stores, *map(_place, sources.values())
    skipped = {place.resolve() for place in inputs if place}
    files = (folder("plugins") / reading.typed_path(name) for name in settings.plugins)
    plugins = tuple(dict.fromkeys(Plugin.gather(file, skipped) for file in files))
    handover.add_plugins(plugins)
    distances = _distances(settings, plugins)
    occlusions: dict[str, Occlusion] = {}
    for name, entry in settings.occlusions.items():
        where = folder("occlusions", f"occlusions.{name}", f"occlusions.{name}.fill")
        _add_conditions(occlusions, name, entry, where, plugins)
        handover.add_condition(name, entry, where)

    shared = {key: value for key, value in content.items() if key not in Settings.model_fields}
    grid = [blocks.merge({"algorithm": "nmfsc", **shared}, entry, plugins) for entry in entries]
    named_sets = any(found.path or found.tests for found in sources.values())
    tested = all(found.test_share != 0 for found in sources.values())
    objective, measures = read_objective(
        settings, plugins, occlusions, distances, named_sets, tested
    )
    found = blocks.expand(grid, distances, occlusions, plugins)
    checked = Config(
        settings, plugins, distances, measures, occlusions, objective, sources, found, handover
    )
    _check_compare(checked)
    return checked


def _check_compare(config: Config) -> None:
    """Refuse a misspelt axis or method in `compare` now, and not once the study has run."""
    compare = config.settings.compare
    known = {axis for block in config.blocks for axis in block.values} | {"distance"}
    if any(dataset.classes for dataset in config.sources.values()):
        known.add("classes")
    for axis in compare.by:
        if axis not in known:
            raise unknown("axis in compare.by", axis, known)
    if not compare.against or compare.against in compare.names.values():
        return
    methods = {str(value) for axis in known for value in config.values(axis) if value is not None}
    methods |= {*config.distances, names.CLUSTERS}
    for word in compare.against.split():
        axis, is_assignment, _ = word.partition("=")
        if is_assignment and axis not in known:
            raise unknown("axis in compare.against", axis, known)
        if not is_assignment and word.lower() not in map(str.lower, methods):
            raise unknown("method in compare.against", word, config.values("algorithm"))


def _distances(settings: Settings, plugins: tuple[Plugin, ...]) -> tuple[str, ...]:
    for name in *settings.distances, *settings.classifiers:
        catalogue.check_declared("distance", name, plugins)
    chosen = []
    if settings.distances or not settings.classifiers:
        chosen += axes.pick("distance", list(settings.distances), catalogue.recognisers(plugins))
    if settings.classifiers:
        chosen += axes.pick(
            "classifier", list(settings.classifiers), catalogue.classifiers(plugins)
        )
    if names.CLUSTERS in chosen:
        raise InputError(f"the name {names.CLUSTERS!r} is taken by the measures of clustering")
    return tuple(dict.fromkeys(map(metric_word, chosen)))


def _add_conditions(
    occlusions: dict[str, Occlusion],
    name: str,
    entry: conditions.Entry,
    folder: Path,
    plugins: tuple[Plugin, ...],
) -> None:
    if name.lower() == names.CLEAN:
        raise InputError("occlusions: `clean` is always there; give this condition another name")
    try:
        found = conditions.parse(name, entry, folder, plugins)
    except InputError as error:
        raise InputError(f"occlusions.{name}: {error}") from None
    for twice in found.keys() & occlusions.keys():
        raise InputError(f"occlusions: two conditions are called {twice!r}; rename one")
    occlusions |= {metric_word(key): occlusion for key, occlusion in found.items()}
    if len(occlusions) > MAX_CONDITIONS:
        raise InputError(f"occlusions: the limit is {MAX_CONDITIONS} conditions")


def _datasets(
    given: Any, folder: Path, in_memory: Arrays, sources: dict[str, Source]
) -> dict[str, Any]:
    """Add to `sources`. Return by name the entries that mean the same from any folder."""
    anywhere = {}
    for entry in axes.entries("dataset", given):
        long = dict(entry) if isinstance(entry, dict) else {"path": entry}
        if (arrays := long.pop("memory", None)) and not long.get("path"):
            if not isinstance(arrays, str) or arrays not in in_memory:
                raise InputError(
                    f"the dataset {arrays!r} was arrays in memory; give them again, with "
                    f"study.run(CONFIG, datasets={{{arrays!r}: (images, labels)}}), or save them "
                    f"and add dataset.{long.get('name', arrays)}.path=FILE.npz"
                )
            long["path"] = arrays
        one = source(long, folder, in_memory)
        if sources.setdefault(one.name, one) != one:
            raise InputError(
                f"two datasets are called {one.name!r}; tell them apart with the long form, "
                "{path: ..., name: ...}"
            )
        if one.arrays is not None:
            long["memory"] = long.pop("path", None) or one.name
        elif one.path:
            long["path"] = str(one.path)
        anywhere[one.name] = long | {"name": one.name} if one.path or "memory" in long else entry
    return anywhere


def _place(dataset: Source) -> Path | None:
    """Return where a dataset's images are. Those that a table lists may be anywhere beside it."""
    if dataset.path and dataset.path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
        return dataset.path.parent
    return dataset.path
