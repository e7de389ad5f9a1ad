"""Find methods by name: the built-in ones, and those in a user's plugin files.

A built-in method is found by where its file lies, so no list names it. A plugin's method replaces
a built-in one of the same name, but only where that plugin is given.
"""

import importlib
import pkgutil
import re
from collections.abc import Iterable, Mapping
from functools import cache
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

from tasks.errors import InputError, unknown
from tasks.methods.declarations import (
    Algorithm,
    Alignment,
    Change,
    Classifier,
    Distance,
    Features,
    Loss,
    Measure,
    Method,
    Projection,
    ever_declared,
)
from tasks.methods.parameters import Value, resolve
from tasks.methods.plugins import Plugin, execute

PACKAGES: dict[type[Method], str] = {
    Alignment: "tasks.alignment.methods",
    Features: "tasks.feature_extraction",
    Algorithm: "tasks.factorization.algorithms",
    Loss: "tasks.factorization.losses",
    Projection: "tasks.projection.methods",
    Distance: "tasks.classification.distances",
    Classifier: "tasks.classification.classifiers",
    Change: "tasks.conditions.changes",
    Measure: "tasks.measures",
}
"""The package, or the module, that holds the built-in methods of each kind."""

_NONE: Mapping[str, Any] = MappingProxyType({})


class Step(NamedTuple):
    """A method, or its name, with a value for each of its parameters."""

    method: Any
    values: Mapping[str, Value] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.method(*arguments, **self.values)


def of_kind(kind: str, plugins: tuple[Plugin, ...] = ()) -> dict[str, Any]:
    """Return the methods of one kind, by name. The kind "distance" includes the classifiers."""
    if kind == Distance.kind:
        return dict(_collect((Distance, Classifier), plugins))
    kinds: tuple[type, ...] = tuple(k for k in PACKAGES if k.kind == kind)
    return dict(_collect(kinds, plugins))


def find(kind: str, name: object, plugins: tuple[Plugin, ...] = ()) -> Any:
    """Return the method of this kind and name. The aligners "true" and "false" may be booleans."""
    known = of_kind(kind, plugins)
    text = str(name).lower() if str(name) in ("True", "False") else str(name)
    if text not in known:
        check_declared(kind, name, plugins)
        raise unknown(kind, name, known)
    return known[text]


def check_declared(kind: str, name: object, plugins: tuple[Plugin, ...] = ()) -> None:
    """Raise InputError if the user declared this method in a place where it can't be found."""
    text = str(name).lower()
    if text in map(str.lower, of_kind(kind, plugins)):
        return
    kinds = (Distance.kind, Classifier.kind) if kind == Distance.kind else (kind,)
    # A declaration inside a function that nothing calls never runs, so only its source shows it.
    written = re.compile(rf"({'|'.join(kinds)})\w*\(\s*['\"]{re.escape(text)}['\"]".encode())
    in_source = any(written.search(plugin.source.lower()) for plugin in plugins)
    if in_source or any((each, text) in ever_declared for each in kinds):
        raise InputError(
            f"unknown {kind} {name!r}, which is declared inside a function or outside the plugins; "
            "declare it at the top level of a file, and give that file as a plugin"
        )


def step(
    kind: str,
    given: Method | Value,
    values: Mapping[str, object] = _NONE,
    plugins: tuple[Plugin, ...] = (),
) -> Step:
    """Return a method, or the one of that name, with checked values and with its defaults."""
    method = given if isinstance(given, Method) else find(kind, given, plugins)
    return Step(method, resolve(method.title, method.parameters, values))


def algorithms(plugins: tuple[Plugin, ...] = ()) -> dict[str, Algorithm]:
    return of_kind(Algorithm.kind, plugins)


def losses(plugins: tuple[Plugin, ...] = ()) -> dict[str, Loss]:
    return of_kind(Loss.kind, plugins)


def recognisers(plugins: tuple[Plugin, ...] = ()) -> dict[str, Distance | Classifier]:
    """Return every distance and classifier. Either one can end a pipeline."""
    return of_kind(Distance.kind, plugins)


def distances(plugins: tuple[Plugin, ...] = ()) -> dict[str, Distance]:
    return {name: m for name, m in recognisers(plugins).items() if isinstance(m, Distance)}


def classifiers(plugins: tuple[Plugin, ...] = ()) -> dict[str, Classifier]:
    return {name: m for name, m in recognisers(plugins).items() if isinstance(m, Classifier)}


def occlusions(plugins: tuple[Plugin, ...] = ()) -> dict[str, Change]:
    return of_kind(Change.kind, plugins)


def measures(plugins: tuple[Plugin, ...] = ()) -> dict[str, Measure]:
    return of_kind(Measure.kind, plugins)


def declared(plugins: tuple[Plugin, ...]) -> list[Method]:
    """Return the methods that these plugins define."""
    return [method for plugin in plugins for method in _declared(plugin, plugins)]


def defining(plugins: tuple[Plugin, ...], methods: Iterable[Method]) -> tuple[Plugin, ...]:
    """Return the plugins that these methods come from. A built-in one needs none."""
    wanted = list(methods)
    return tuple(p for p in plugins if any(found in wanted for found in _declared(p, plugins)))


def is_built_in(method: Method) -> bool:
    """Return whether the method is one of ours."""
    return of_kind(method.kind).get(method.name) is method


@cache
def modules(kind: type) -> list[ModuleType]:
    """Return the modules that hold the built-in methods of a kind."""
    home = importlib.import_module(PACKAGES[kind])
    listing = pkgutil.iter_modules(getattr(home, "__path__", []))
    return [home, *(importlib.import_module(f"{home.__name__}.{entry.name}") for entry in listing)]


@cache
def _collect(kinds: tuple[type, ...], plugins: tuple[Plugin, ...]) -> dict[str, Any]:
    """Return the methods of these kinds. No two names may differ only in case."""
    built_in = (method for kind in kinds for module in modules(kind) for method in _methods(module))
    found = {method.name.lower(): method for method in built_in if isinstance(method, kinds)}
    origins: dict[str, str] = {}
    for plugin in plugins:
        for method in _declared(plugin, plugins):
            if not isinstance(method, kinds):
                continue
            key = method.name.lower()
            if key in origins and found[key] is not method:
                raise InputError(
                    f"{plugin.filename}: the {method.kind} name {method.name!r} is taken by "
                    f"{found[key].name!r} in {origins[key]}; give it another"
                )
            found[key], origins[key] = method, plugin.filename
    return {method.name: method for method in found.values()}


def _declared(plugin: Plugin, plugins: tuple[Plugin, ...]) -> list[Method]:
    """Return a plugin's methods, without those that it imports from us or from another plugin."""
    methods = _methods(execute(plugin))
    if not methods:
        raise InputError(
            f"plugin {plugin.filename} defines no algorithm, loss, features, aligner, distance, "
            "classifier, occlusion or measure; declare one at the top level of the file, as in "
            "@algorithm('mine')"
        )
    imported = [other for other in plugins if (other.filename, other.source) in plugin.helpers]
    borrowed = {_key(method) for other in imported for method in _methods(execute(other))}
    return [m for m in methods if _key(m) not in borrowed and not is_built_in(m)]


def _key(method: Method) -> tuple[str, str, object]:
    """Identify a method across two runs of its file, which make two objects of it."""
    return method.kind, method.name, getattr(method.function, "__code__", None)


def _methods(module: ModuleType) -> list[Method]:
    return [value for value in vars(module).values() if isinstance(value, Method)]
