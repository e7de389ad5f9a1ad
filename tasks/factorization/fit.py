"""What an algorithm returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fit:
    """A factorization `W @ H ≈ V`.

    Attributes:
        W: The basis, pixels by components.
        H: The codes, components by images.
        errors: The relative error ‖V − WH‖ / ‖V‖ after each iteration.
        converged: Whether the stopping rule was met before the limit on iterations, or None
            where the algorithm does not say.
        trust: How far each entry of V was trusted, from 0 to 1, where the loss weighs them.
    """

    W: np.ndarray
    H: np.ndarray
    errors: Sequence[float] | np.ndarray = ()
    converged: bool | None = None
    trust: np.ndarray | None = None
