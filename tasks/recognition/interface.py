"""What a distance is. Built-in distances and plugins are declared in the same way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tasks.parameters import Parameter


@dataclass(frozen=True)
class Distance:
    """A named way to compare a test image with the training images."""

    name: str
    prepare: Callable[..., Any]
    parameters: Mapping[str, Parameter]


def distance(name: str, /, **parameters: Parameter) -> Callable[[Callable[..., Any]], Distance]:
    """Declare the decorated function as a distance. Each keyword declares a parameter."""
    return lambda prepare: Distance(name, prepare, parameters)
