"""How an algorithm or a distance declares its parameters, which become a study's axes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

from tasks.errors import InputError, unknown

Value: TypeAlias = float | int | str | None


@dataclass(frozen=True)
class Number:
    """A number from `low` to `high`, both included. With no default, it may stay unset (None)."""

    low: float
    high: float = math.inf
    default: float | None = None
    integer: bool = False

    def check(self, name: str, value: object) -> Value:
        """Return `value` in its one spelling, so that 1 and 1.0 describe the same trial."""
        if value is None:
            return None if self.default is None else self.check(name, self.default)
        if isinstance(value, Real) and not isinstance(value, bool):
            number = value if isinstance(value, int) else float(value)
            if self.low <= number <= self.high and abs(number) < 1e300:
                if not self.integer:
                    return number + 0.0
                if number == int(number):
                    return int(number)
        kind = "a whole number" if self.integer else "a number"
        span = f"from {self.low:.10g} " + (
            "up" if self.high == math.inf else f"to {self.high:.10g}"
        )
        raise InputError(f"{name} must be {kind} {span}, not {value!r}")


@dataclass(frozen=True)
class Choice:
    """One of several words. The first is the default."""

    options: tuple[str, ...]

    def __post_init__(self) -> None:
        words = not isinstance(self.options, str) and all(isinstance(o, str) for o in self.options)
        if not (words and self.options):
            raise InputError(f"Choice takes a list of words, not {self.options!r}")
        object.__setattr__(self, "options", tuple(self.options))

    def check(self, name: str, value: object) -> Value:
        """Return the option that `value` spells."""
        if value is None:
            return self.options[0]
        for option in self.options:
            if option.lower() == str(value).lower():
                return option
        raise unknown(name, value, self.options)


Parameter: TypeAlias = Number | Choice


def resolve(
    owner: str, declared: Mapping[str, Parameter], given: Mapping[str, object]
) -> dict[str, Value]:
    """Check the `given` values and fill in defaults, for every parameter that `owner` declares."""
    for name, value in given.items():
        if name not in declared and value is not None:
            known = ", ".join(declared) or "none"
            raise InputError(f"{owner} has no parameter {name!r}; its parameters: {known}")
    return {name: parameter.check(name, given.get(name)) for name, parameter in declared.items()}
