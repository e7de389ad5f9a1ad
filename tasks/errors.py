"""The one exception that means "the input is at fault"."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The error for bad input. It is a ValueError, whose message gives the cause and a remedy.

    Examples
    --------
    >>> from tasks import InputError, factorize
    >>> try:
    ...     factorize([[1, 2], [3, 4]], "nmff", r=1)
    ... except InputError as error:
    ...     print(error)
    unknown algorithm 'nmff'; did you mean 'nmf'?
    """


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `known`, with the nearest one that is."""
    names = sorted(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")
