"""The decorators. Built-in methods and plugins are declared in the same way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tasks.factorization.fit import Fit
from tasks.methods.parameters import Parameter


@dataclass(frozen=True)
class Algorithm:
    """A named way to factorize, called as `fit(V, r, rng, **parameters)`.

    V is float32 and read-only. It has been multiplied by the power of two that puts its largest
    entry in (1/2, 1], and the factor named by `scale_in` is divided by the same afterwards.
    """

    name: str
    fit: Callable[..., Fit]
    parameters: Mapping[str, Parameter]
    ranked: bool = True
    scale_in: Literal["W", "H"] = "W"


def algorithm(
    name: str, /, *, ranked: bool = True, scale_in: Literal["W", "H"] = "W", **parameters: Parameter
) -> Callable[[Callable[..., Fit]], Algorithm]:
    """Declare the decorated `fit(V, r, rng, **parameters)` as an algorithm.

    Each other keyword declares a parameter. An algorithm that is not `ranked` has no axis r.
    `scale_in` names the factor that grows with V.
    """
    return lambda fit: Algorithm(name, fit, parameters, ranked, scale_in)


@dataclass(frozen=True)
class Distance:
    """A named way to compare images, called as `compare(test, train, **parameters)`."""

    name: str
    compare: Callable[..., np.ndarray]
    parameters: Mapping[str, Parameter]


def distance(
    name: str, /, **parameters: Parameter
) -> Callable[[Callable[..., np.ndarray]], Distance]:
    """Declare the decorated `compare(test, train, **parameters)` as a distance.

    It takes two `Batch`es and returns an array of `len(test)` by `len(train)`, whose least entry
    in each row is the match. It may leave infinity for pairs that it has ruled out. Each keyword
    declares a parameter.
    """
    return lambda compare: Distance(name, compare, parameters)
