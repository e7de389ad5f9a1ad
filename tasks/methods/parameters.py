"""How a method declares its parameters, which become a study's axes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias, cast

from tasks.errors import InputError, unknown

Value: TypeAlias = float | int | str | None

_LARGEST = 1e300  # Anything beyond this might not fit in a float.


@dataclass(frozen=True)
class Number:
    """A method's parameter that is a number. A study may list values for it, or search a range.

    Parameters
    ----------
    low, high : float
        The least and the greatest value that it may have. By default there is no greatest.
    default : float, optional
        Without a default, the method gets None unless a value is given.
    integer : bool, default False
        Whether it must be a whole number.

    Examples
    --------
    >>> from tasks import Number
    >>> Number(0, 1, default=0.5).check("penalty", None)
    0.5
    """

    low: float
    high: float = math.inf
    default: float | None = None
    integer: bool = False

    def check(self, name: str, value: object) -> Value:
        """Return a value in its one spelling, so that 1 and 1.0 describe the same trial.

        Parameters
        ----------
        name : str
            What to call the parameter in an error.
        value : object
            None stands for the default.

        Returns
        -------
        float, int or None

        Examples
        --------
        >>> Number(1, 10, integer=True).check("sweeps", 3.0)
        3
        """
        if value is None:
            return None if self.default is None else self.check(name, self.default)
        if isinstance(value, Real) and not isinstance(value, bool):
            number = value if isinstance(value, int) else float(value)
            if self.low <= number <= self.high and abs(number) < _LARGEST:
                if not self.integer:
                    return number + 0.0  # This also turns -0.0 into 0.0.
                if number == int(number):
                    return int(number)
        kind = "a whole number" if self.integer else "a number"
        upper = "up" if self.high == math.inf else f"to {self.high:.10g}"
        raise InputError(f"{name} must be {kind} from {self.low:.10g} {upper}, not {value!r}")


@dataclass(frozen=True)
class Choice:
    """A method's parameter that is one of several words.

    Parameters
    ----------
    options : list of str
        The words. The first is the default.

    Examples
    --------
    >>> from tasks import Choice
    >>> Choice(["random", "svd"]).check("start", None)
    'random'
    """

    options: tuple[str, ...]

    def __post_init__(self) -> None:
        words = not isinstance(self.options, str) and all(isinstance(o, str) for o in self.options)
        if not (words and self.options):
            raise InputError(f"Choice takes a list of words, not {self.options!r}")
        object.__setattr__(self, "options", tuple(self.options))

    def check(self, name: str, value: object) -> Value:
        """Return the option that a value spells, in any case.

        Parameters
        ----------
        name : str
            What to call the parameter in an error.
        value : object
            None stands for the default.

        Returns
        -------
        str

        Examples
        --------
        >>> Choice(["random", "svd"]).check("start", "SVD")
        'svd'
        """
        if value is None:
            return self.options[0]
        for option in self.options:
            if option.lower() == str(value).lower():
                return option
        raise unknown(name, value, self.options)


@dataclass(frozen=True)
class Span:
    """An occlusion's parameter that is two shares from 0 to 1, the smaller first.

    Parameters
    ----------
    default : (float, float), optional
        Without a default, a condition must give the shares.
    strict : bool, default False
        Whether the two must differ.

    Examples
    --------
    >>> from tasks import Span
    >>> Span((0.1, 0.5)).check("side", None)
    (0.1, 0.5)
    """

    default: tuple[float, float] | None = None
    strict: bool = False

    def check(self, name: str, value: object) -> tuple[float, float]:
        """Return the two ends that a value gives.

        Parameters
        ----------
        name : str
            What to call the parameter in an error.
        value : object
            None stands for the default.

        Returns
        -------
        (float, float)

        Examples
        --------
        >>> Span().check("rows", [0.5, 1])
        (0.5, 1.0)
        """
        value = self.default if value is None else value
        if not isinstance(value, list | tuple) or len(value) != 2 or None in value:
            raise InputError(f"{name} must be two shares, such as [0.1, 0.5], not {value!r}")
        start, end = (cast(float, Number(0, 1).check(f"each end of {name}", end)) for end in value)
        if start > end:
            raise InputError(f"{name} must give the smaller share first, not {list(value)}")
        if self.strict and start == end:
            raise InputError(f"{name} must end past its start, as in [0.6, 1], not at {end:g}")
        return start, end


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
