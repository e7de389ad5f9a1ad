"""What an algorithm is. Built-in algorithms and plugins are declared in the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tasks.parameters import Parameter


@dataclass(frozen=True)
class Fit:
    """A factorization `W @ H ≈ V`.

    Attributes:
        W: The basis, pixels by components.
        H: The codes, components by images.
        errors: The relative error ‖V − WH‖ / ‖V‖ after each iteration.
        converged: Whether the stopping rule was met before the limit on iterations.
    """

    W: np.ndarray
    H: np.ndarray
    errors: Sequence[float] | np.ndarray = ()
    converged: bool = True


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
