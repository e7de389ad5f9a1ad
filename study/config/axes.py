"""Read the values of an axis: numbers, words, and the ranges and choices that are searched."""

from collections.abc import Iterable
from typing import Any

from study.config.schema import Choose, Range, listed
from tasks import names
from tasks.errors import InputError
from tasks.methods.parameters import Choice, Parameter, Value

AS_MANY_AS_CLASSES = "classes"
"""The value of `r` that stands for the number of classes."""
_NEVER_SEARCHED = ("algorithm", "seed", "device", *names.PROBLEM_AXES)


def entries(name: str, given: Any) -> list[Any]:
    """Return what was given for an axis, as a list."""
    if given == []:
        raise InputError(f"the axis {name} is empty; give it at least one value")
    return listed(given)


def pick(kind: str, given: Any, known: Iterable[str]) -> list[str]:
    """Return the distinct names that were given, as they are spelled among the `known` ones."""
    choice = Choice(tuple(known))
    return list(dict.fromkeys(str(choice.check(kind, e or "")) for e in entries(kind, given)))


def values(name: str, parameter: Parameter, given: Any) -> tuple[Value | Range | Choose, ...]:
    """Return the distinct, checked values of an axis."""
    return tuple(dict.fromkeys(_entry(name, parameter, entry) for entry in entries(name, given)))


def is_searched(value: object) -> bool:
    """Return whether an axis leaves this value to a search."""
    return isinstance(value, Range | Choose)


def numbers(given: Any) -> Any:
    """Read the text that spells a number, inside lists too, and leave the rest as it is."""
    if isinstance(given, list):
        return [numbers(entry) for entry in given]
    try:
        number = float(given)
    except (TypeError, ValueError):
        return given
    return int(number) if number.is_integer() else number


def _entry(name: str, parameter: Parameter, entry: Any) -> Value | Range | Choose:
    if name == "r" and str(entry).lower() == AS_MANY_AS_CLASSES:
        return AS_MANY_AS_CLASSES
    if not isinstance(entry, dict):
        return _single(name, parameter, entry)
    if name in _NEVER_SEARCHED:
        raise InputError(f"{name} can't be searched; give it a value or a list")
    if "choose" in entry:
        return _choose(name, parameter, entry)
    return _range(name, parameter, entry)


def _single(name: str, parameter: Parameter, entry: Any) -> Value:
    if isinstance(parameter, Choice):
        return parameter.check(name, entry)
    if isinstance(entry, str) and "," in entry:
        raise InputError(
            f"{name}: {entry!r} is not a number; write a list as [1, 2] and a fraction as 0.5"
        )
    return parameter.check(name, None if str(entry).lower() == "none" else numbers(entry))


def _choose(name: str, parameter: Parameter, entry: dict[str, Any]) -> Value | Choose:
    given = entries(f"{name}.choose", entry["choose"])
    Choose.check(entry | {"choose": []}, name)  # This refuses any other key.
    options = tuple(dict.fromkeys(_single(name, parameter, option) for option in given))
    return Choose(choose=options) if len(options) > 1 else options[0]


def _range(name: str, parameter: Parameter, entry: dict[str, Any]) -> Range:
    if isinstance(parameter, Choice):
        raise InputError(
            f"{name} takes words, so it has no range; to search among them, write "
            f"{{choose: [{', '.join(parameter.options[:2])}]}}"
        )
    span = Range.check(entry, name)
    parameter.check(f"{name}.low", span.low)
    parameter.check(f"{name}.high", span.high)
    if span.low >= span.high:
        raise InputError(f"{name}: low must be below high, not {span.low:g} and {span.high:g}")
    if span.log and span.low <= 0:
        raise InputError(f"{name}: a log range must start above 0")
    return span
