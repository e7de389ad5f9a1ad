"""Turn each entry of the grid into blocks: one method at each step, and every axis's values."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from study.config import axes
from study.config.schema import Settings
from tasks import names
from tasks.conditions.conditions import Occlusion
from tasks.errors import InputError, unknown
from tasks.factorization.fitting import RANK
from tasks.methods import catalogue
from tasks.methods.declarations import LOSS, Algorithm, Distance, Loss, Method
from tasks.methods.parameters import Choice, Number, Parameter
from tasks.methods.plugins import Plugin
from tasks.trial.steps import step_key

SEED = Number(0, 2**32 - 1, default=0, integer=True)
FIXED_AXES = {"dataset", "r", "seed", "train_occlusion", *catalogue.AXES}
RESERVED = {*FIXED_AXES, *Settings.model_fields, *names.COLUMNS, "V", "rng"}
RESERVED -= {"solver", "s_w", "s_h", "loss"}


@dataclass(frozen=True)
class Block:
    """The share of the grid that has one method at each step.

    Attributes:
        values: The values of each axis.
        parameters: What each axis may hold.
        scoring: For each method of the study, the axis of each of its parameters. A distance or
            classifier goes by its name, and any other by its `step_key`.
    """

    values: Mapping[str, tuple[Any, ...]]
    parameters: Mapping[str, Parameter]
    scoring: Mapping[str, Mapping[str, str]]


def merge(
    shared: Mapping[str, Any], entry: Mapping[str, Any], plugins: tuple[Plugin, ...]
) -> dict[str, Any]:
    """Return an entry's axes over the top level's. `crc: {ridge: 1}` gives the axis `crc.ridge`."""
    known, owners = set(FIXED_AXES), set()
    for method in _methods(plugins):
        for name in RESERVED & set(method.parameters):
            raise InputError(f"{method.name} can't call a parameter {name!r}; that name is taken")
        known |= set(method.parameters)
        if not isinstance(method, Algorithm):
            known |= {f"{method.name}.{name}" for name in method.parameters}
            owners.add(method.name)

    given: dict[str, Any] = {}
    for content, where, others in (
        (shared, "", Settings.model_fields),
        (entry, " in a grid block", {}),
    ):
        for key, value in content.items():
            nested = key in owners and key not in known and isinstance(value, dict)
            given |= {f"{key}.{k}": v for k, v in value.items()} if nested else {key: value}
        for key in given.keys() - known:
            raise unknown(f"key{where}", key, [*known, *others])
    return given | {axis: [] for axis in FIXED_AXES - {"loss"} if given.get(axis, "") is None}


def expand(
    grid: Sequence[Mapping[str, Any]],
    distances: Sequence[str],
    occlusions: Mapping[str, Occlusion],
    plugins: tuple[Plugin, ...],
) -> tuple[Block, ...]:
    """Return a block for each combination of methods in each merged entry."""
    recognisers = {name: catalogue.recognisers(plugins)[name] for name in distances}
    chosen = [(steps, given) for given in grid for steps in _combinations(given, plugins)]
    used = {step_key(k, method.value): method for steps, _ in chosen for k, method in steps.items()}
    scoring = _name_axes(used | recognisers, spelled={key for given in grid for key in given})
    fitting = {name for steps, _ in chosen for name in _parameters(steps["algorithm"])}

    blocks = []
    for steps, given in chosen:
        given = {**given, "train_occlusion": _levels(given.get("train_occlusion"), occlusions)}
        parameters: dict[str, Parameter] = {}
        own = {step_key(kind, method.value): method for kind, method in steps.items()}
        for key, method in (own | recognisers).items():
            for name, parameter in _parameters(method).items():
                parameters[scoring[key][name]] = parameter
                if name not in fitting:  # A bare name is the algorithm's, if any has it.
                    given.setdefault(scoring[key][name], given.get(name))
        parameters |= {"seed": SEED, "train_occlusion": Choice((names.CLEAN, *occlusions))}
        values = {axis: axes.values(axis, p, given.get(axis)) for axis, p in parameters.items()}
        methods = {kind: (method.value,) for kind, method in steps.items()}
        first = {"dataset": given["dataset"], "algorithm": methods["algorithm"]}
        blocks.append(Block(first | values | methods, parameters, scoring))
    for given in grid:
        _check_unused(given, plugins)
    return tuple(blocks)


def _combinations(given: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> Iterator[dict]:
    """Yield a method for each step, leaving out the steps that the algorithm has no use for."""

    def pick(kind: str) -> list[Method]:
        known = catalogue.of_kind(kind, plugins)
        wanted = given.get(kind)
        wanted = str(names.USUAL[kind]) if wanted is None else wanted
        return [known[name] for name in axes.pick(kind, wanted, known)]

    for algorithm in pick(Algorithm.kind):
        kinds = [k for k in catalogue.AXES[1:] if k != Loss.kind or _takes_loss(algorithm)]
        options = {kind: pick(kind) for kind in kinds}
        if algorithm is catalogue.algorithms()["pixels"]:  # There is no basis to project on.
            options["projection"] = [catalogue.find("projection", names.USUAL["projection"])]
        for methods in itertools.product(*options.values()):
            yield {Algorithm.kind: algorithm, **dict(zip(options, methods, strict=True))}


def _takes_loss(method: Method) -> bool:
    """A plugin's algorithm may have a parameter `loss`, but that is its own affair."""
    return method.parameters.get(Loss.kind) == LOSS


def _parameters(method: Method) -> dict[str, Parameter]:
    """Return the parameters that become axes."""
    own = dict(method.parameters)
    if _takes_loss(method):
        del own[Loss.kind]
    if isinstance(method, Algorithm) and method.ranked:
        return {"r": replace(RANK, default=25), **own}
    return own


def _name_axes(used: Mapping[str, Method], spelled: set[str]) -> dict[str, dict[str, str]]:
    """An axis has its parameter's name, or `METHOD.NAME` where that could mean two things."""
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


def _methods(plugins: tuple[Plugin, ...]) -> Iterable[Method]:
    kinds = *catalogue.AXES, Distance.kind
    return [method for kind in kinds for method in catalogue.of_kind(kind, plugins).values()]


def _levels(given: Any, occlusions: Mapping[str, Occlusion]) -> list[Any]:
    """Let the name of a sweep stand for all its conditions."""
    levels = []
    for entry in axes.entries("train_occlusion", given):
        levels += [name for name, o in occlusions.items() if entry and o.sweep == entry] or [entry]
    return levels


def _check_unused(given: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> None:
    """A value that no method at all would take is a mistake, even where its block ignores it."""
    declared = [_parameters(method) for method in _methods(plugins)]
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
