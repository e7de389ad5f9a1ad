"""What an algorithm is. Built-in algorithms and plugins are declared in the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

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
    """A named way to factorize, called as `fit(V, r, rng, **parameters)`."""

    name: str
    fit: Callable[..., Fit]
    parameters: Mapping[str, Parameter]
    ranked: bool = True


def algorithm(
    name: str, /, *, ranked: bool = True, **parameters: Parameter
) -> Callable[[Callable[..., Fit]], Algorithm]:
    """Declare the decorated `fit(V, r, rng, **parameters)` as an algorithm.

    Each keyword declares a parameter. An algorithm that is not `ranked` has no axis r.
    """
    return lambda fit: Algorithm(name, fit, parameters, ranked)
