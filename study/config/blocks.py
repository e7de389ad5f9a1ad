"""Turn each entry of a config's grid into blocks.

An entry may list several algorithms, losses or projections, and each of those has parameters of
its own. A block is the part of an entry that has one method at each step of the pipeline, so all
of its trials have the same axes.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from study.config import axes
from study.config.schema import Choose, Settings
from tasks import names
from tasks.conditions.conditions import Occlusion
from tasks.errors import InputError, unknown
from tasks.factorization import devices
from tasks.factorization.fitting import RANK
from tasks.methods import catalogue
from tasks.methods.declarations import LOSS, Algorithm, Distance, Loss, Method
from tasks.methods.parameters import Choice, Number, Parameter
from tasks.methods.plugins import Plugin
from tasks.pipeline import AXES
from tasks.trial.steps import step_key

SEED = Number(0, 2**32 - 1, default=0, integer=True)
LABELLED = Number(0, 1)
DEFAULT_RANK = 25
FIXED_AXES = {"dataset", "r", "seed", "train_occlusion", "labelled", *AXES}
"""The axes that belong to no method."""
RESERVED = {*FIXED_AXES, *Settings.model_fields, *names.COLUMNS, "classes", "V", "rng"}
RESERVED -= {"solver", "s_w", "s_h", "loss"}
"""The names that a method's parameter can't have."""

Methods = Mapping[str, Sequence[Method]]
"""The method at each step of the pipeline, or the several that a search chooses among."""


@dataclass(frozen=True)
class GridBlock:
    """The part of the grid that has one method, or one searched choice, at each step.

    Attributes
    ----------
    values
        The values of each axis.
    parameters
        What each axis may hold.
    scoring
        For each method of the study, the axis of each of its parameters. A distance or classifier
        goes by its name, and any other method by its `step_key`.
    seeded
        Whether the config gives the seeds.
    """

    values: Mapping[str, tuple[Any, ...]]
    parameters: Mapping[str, Parameter]
    scoring: Mapping[str, Mapping[str, str]]
    seeded: bool


def merge(
    shared: Mapping[str, Any], entry: Mapping[str, Any], plugins: tuple[Plugin, ...]
) -> dict[str, Any]:
    """Return the axes of a grid entry, with those that it lacks taken from the top level.

    A mapping under a method's name gives that method's parameters, so `crc: {ridge: 1}` is the
    axis `crc.ridge`.
    """
    known, owners = set(FIXED_AXES), set()
    for method in _all_methods(plugins):
        for name in RESERVED & set(method.parameters):
            raise InputError(f"{method.name} can't call a parameter {name!r}; that name is taken")
        known |= set(method.parameters)
        if not isinstance(method, Algorithm):
            known |= {f"{method.name}.{name}" for name in method.parameters}
            owners.add(method.name)

    given: dict[str, Any] = {}
    for content in shared, entry:
        for key, value in content.items():
            if key in owners and key not in known and isinstance(value, dict):
                given |= {f"{key}.{name}": inner for name, inner in value.items()}
            else:
                given[key] = value
        if "classes" in given:
            raise InputError("classes belongs to a dataset; write dataset: {path: ..., classes: 4}")
        for key in given.keys() - known:
            if content is entry:
                raise unknown("key in a grid block", key, known)
            raise unknown("key", key, [*known, *Settings.model_fields])
    # An axis that needs a value, and was left blank, is refused later as an empty one.
    required = FIXED_AXES - {"loss", "labelled"}
    return given | {axis: [] for axis in required if given.get(axis, "") is None}


def expand(
    grid: Sequence[Mapping[str, Any]],
    distances: Sequence[str],
    occlusions: Mapping[str, Occlusion],
    plugins: tuple[Plugin, ...],
) -> tuple[GridBlock, ...]:
    """Return a block for each combination of methods in each merged entry of the grid."""
    recognisers = {name: catalogue.recognisers(plugins)[name] for name in distances}
    chosen = [(steps, given) for given in grid for steps in _combinations(given, plugins)]
    used = {key: method for steps, _ in chosen for key, method in _by_key(steps).items()}
    scoring = _name_axes(used | recognisers, spelled={key for given in grid for key in given})
    of_algorithms = {name for steps, _ in chosen for name in _parameters(steps["algorithm"][0])}
    shares = [share for given in grid for share in _label_shares(given)]

    blocks = []
    for steps, given in chosen:
        given = {**given, "train_occlusion": _levels(given.get("train_occlusion"), occlusions)}
        parameters: dict[str, Parameter] = {}
        for key, method in (_by_key(steps) | recognisers).items():
            for name, parameter in _parameters(method).items():
                parameters[scoring[key][name]] = parameter
                if name not in of_algorithms:  # A bare name is the algorithm's, if any has it.
                    given.setdefault(scoring[key][name], given.get(name))
        parameters["seed"] = SEED
        parameters["train_occlusion"] = Choice((names.CLEAN, *occlusions))

        (algorithm,) = steps["algorithm"]
        values = {"dataset": given["dataset"], "algorithm": (algorithm.value,)}
        for axis, parameter in parameters.items():
            values[axis] = axes.values(axis, parameter, given.get(axis))
        values |= {kind: (_value(methods),) for kind, methods in steps.items()}
        if own_shares := _label_shares(given):
            values["labelled"] = own_shares
        elif shares and not _may_see_labels(algorithm, values):
            # It is the baseline at every share. Its fits are the same at each, and are shared.
            values["labelled"] = tuple(dict.fromkeys(shares))
        _check_device(given, steps, values)
        blocks.append(GridBlock(values, parameters, scoring, seeded="seed" in given))
    for given in grid:
        _check_unused(given, plugins)
    return tuple(blocks)


def _combinations(given: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> Iterator[Methods]:
    """Yield the methods of each block, leaving out the steps that its algorithm has no use for."""
    for (algorithm,) in _options(Algorithm.kind, given, plugins):
        options = {
            kind: _options(kind, given, plugins)
            for kind in AXES
            if kind != Algorithm.kind and (kind != Loss.kind or _takes_loss(algorithm))
        }
        if algorithm is catalogue.algorithms()["pixels"]:  # There is no basis to project on.
            options["projection"] = _options("projection", {}, plugins)
        for methods in itertools.product(*options.values()):
            yield {Algorithm.kind: [algorithm], **dict(zip(options, methods, strict=True))}


def _options(
    kind: str, given: Mapping[str, Any], plugins: tuple[Plugin, ...]
) -> list[list[Method]]:
    """Return each value of a step's axis: its one method, or the methods of a `choose`."""
    known = catalogue.of_kind(kind, plugins)
    wanted = str(names.USUAL[kind]) if given.get(kind) is None else given[kind]
    wanted = [entry or "" for entry in axes.entries(kind, wanted)]
    for entry in wanted:
        catalogue.check_declared(kind, entry, plugins)
    options = []
    for value in axes.values(kind, Choice(tuple(known)), wanted):
        words = value.choose if isinstance(value, Choose) else [value]
        options.append([known[str(word)] for word in words])
    return options


def _value(methods: Sequence[Method]) -> Any:
    """Return what a step's axis holds for these methods."""
    if len(methods) == 1:
        return methods[0].value
    return Choose(choose=tuple(method.value for method in methods))


def _by_key(steps: Methods) -> dict[str, Method]:
    return {step_key(kind, m.value): m for kind, methods in steps.items() for m in methods}


def _takes_loss(method: Method) -> bool:
    """Return whether it takes our losses. A plugin may mean something else by `loss`."""
    return method.parameters.get(Loss.kind) == LOSS


def _parameters(method: Method) -> dict[str, Parameter]:
    """Return the parameters that become axes."""
    own = dict(method.parameters)
    if _takes_loss(method):
        del own[Loss.kind]
    if isinstance(method, Algorithm) and method.ranked:
        return {"r": replace(RANK, default=DEFAULT_RANK), **own}
    return own


def _name_axes(used: Mapping[str, Method], spelled: set[str]) -> dict[str, dict[str, str]]:
    """Name each parameter's axis: by the parameter, or `METHOD.NAME` if that is ambiguous."""
    algorithms = [method for method in used.values() if isinstance(method, Algorithm)]
    others = [method for method in used.values() if not isinstance(method, Algorithm)]

    def axis(method: Method, name: str) -> str:
        if isinstance(method, Algorithm):
            return name
        full = f"{method.name}.{name}"
        disputed = len({m.parameters[name] for m in others if name in m.parameters}) > 1
        taken = any(name in algorithm.parameters for algorithm in algorithms)
        return full if taken or disputed or full in spelled else name

    return {key: {name: axis(m, name) for name in _parameters(m)} for key, m in used.items()}


def _all_methods(plugins: tuple[Plugin, ...]) -> Iterable[Method]:
    kinds = *AXES, Distance.kind
    return [method for kind in kinds for method in catalogue.of_kind(kind, plugins).values()]


def _levels(given: Any, occlusions: Mapping[str, Occlusion]) -> list[Any]:
    """Let the name of a sweep stand for all its conditions."""
    levels = []
    for entry in axes.entries("train_occlusion", given):
        swept = [name for name, found in occlusions.items() if entry and found.sweep == entry]
        levels += swept or [entry]
    return levels


def _label_shares(given: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return an entry's values of `labelled`, or none if it does not use that axis."""
    shares = axes.values("labelled", LABELLED, given.get("labelled"))
    return () if shares == (None,) else shares


def _may_see_labels(algorithm: Any, values: Mapping[str, tuple[Any, ...]]) -> bool:
    """Return whether any trial of a block gives its algorithm the labels."""
    if not algorithm.supervised_if:
        return "labels" in algorithm.asks
    axis, supervised = algorithm.supervised_if
    return any(value == supervised or axes.is_searched(value) for value in values[axis])


def _check_device(
    given: Mapping[str, Any], steps: Methods, values: Mapping[str, tuple[Any, ...]]
) -> None:
    """Refuse a device that one of our algorithms can't use, so that it is never ignored."""
    (algorithm,) = steps[Algorithm.kind]
    if "device" in values and algorithm.parameters.get("device") is not devices.DEVICE:
        return  # The parameter is a plugin's own.
    losses = [loss.name for loss in steps.get(Loss.kind, ())] or ["squared"]
    wanted = axes.values("device", devices.DEVICE, given.get("device"))
    for device, loss, solver in itertools.product(wanted, losses, values.get("solver", [None])):
        devices.check(device, algorithm.name, loss, solver)


def _check_unused(given: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> None:
    """Refuse a value that no method at all would take, even where its block ignores the axis."""
    declared = [_parameters(method) for method in _all_methods(plugins)]
    declared.append({Loss.kind: Choice(tuple(catalogue.losses(plugins)))})
    for name, value in given.items():
        faults = []
        parameters = {own[name] for own in declared if name in own}
        for parameter in parameters:
            try:
                axes.values(name, parameter, value)
            except InputError as fault:
                faults.append(fault)
        if faults and len(faults) == len(parameters):
            raise faults[0]
