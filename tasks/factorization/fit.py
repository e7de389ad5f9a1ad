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
        errors: The relative error ‖V − WH‖ / ‖V‖ after each iteration. Where there is a
            `trust`, both sums of squares are weighted by it.
        converged: Whether the stopping rule was met before the limit on iterations, or None
            where the algorithm does not say.
        trust: How far each entry of V counted, from 0 to 1. It is None for a plain squared fit.
    """

    W: np.ndarray
    H: np.ndarray
    errors: Sequence[float] | np.ndarray = ()
    converged: bool | None = None
    trust: np.ndarray | None = None

    def repaired(self, V: np.ndarray) -> np.ndarray:
        """Return T ⊙ V + (1 − T) ⊙ WH for the V that was fitted, or V itself without a trust T."""
        if self.trust is None:
            return V
        fill = np.maximum(self.W @ self.H, 0)  # Signed codes may dip below it.
        return self.trust * np.where(self.trust > 0, V, 0) + (1 - self.trust) * fill
