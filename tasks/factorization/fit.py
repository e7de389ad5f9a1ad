"""What an algorithm returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fit:
    """A factorization ``W @ H ≈ V``.

    `factorize` returns one. So must an algorithm that you write, which needs to give only W and H.

    Parameters
    ----------
    W : ndarray of shape (pixels, r)
        The basis. Each column is a basis image.
    H : ndarray of shape (r, images)
        The codes. Each column belongs to one image.
    errors : sequence of float
        The relative error ‖V − WH‖ / ‖V‖ over the known entries, after each iteration. An
        algorithm that records only its `objective` has just the final error here.
    converged : bool or None
        Whether the fit met its stopping rule before its limit on iterations. It is None if the
        algorithm does not say.
    trust : ndarray of shape (pixels, images), or None
        For each entry of V, a weight from 0 (damaged or unknown) to 1 (undamaged). Only a fit with
        a mask, or with the loss "masked" or "robust", has one.
    objective : sequence of float
        What the algorithm minimises, after each iteration, if that is not the error.
    declined : bool
        True if ``loss="robust"`` did not look for damage, because the images themselves look like
        damage, as digits do. The fit is then that of the squared loss.

    Examples
    --------
    >>> import numpy as np
    >>> from tasks import Fit
    >>> fit = Fit(W=np.array([[1.0], [2.0]]), H=np.array([[3.0, 4.0]]))
    >>> fit.W @ fit.H
    array([[3., 4.],
           [6., 8.]])
    """

    W: np.ndarray
    H: np.ndarray
    errors: Sequence[float] | np.ndarray = ()
    converged: bool | None = None
    trust: np.ndarray | None = None
    objective: Sequence[float] | np.ndarray = ()
    declined: bool = False

    @property
    def iterations(self) -> int:
        """The number of iterations that `errors` or `objective` records."""
        return max(len(self.errors), len(self.objective))

    def repaired(self, V: np.ndarray) -> np.ndarray:
        """Replace the damaged and unknown entries of V by those of WH.

        Parameters
        ----------
        V : ndarray of shape (pixels, images)
            The matrix that was fitted.

        Returns
        -------
        ndarray of shape (pixels, images)
            T ⊙ V + (1 − T) ⊙ WH, where T is the `trust`. Without a trust, this is V itself.

        Examples
        --------
        >>> import numpy as np
        >>> from tasks import factorize
        >>> V = np.outer([1.0, 2.0, 3.0], [1.0, 2.0, 3.0, 4.0])
        >>> V[1, 2] = np.nan
        >>> fit = factorize(V, "nmf", r=1, loss="masked")
        >>> fit.repaired(V)[1].round(1)
        array([2., 4., 6., 8.])
        """
        if self.trust is None:
            return V
        fitted = np.maximum(self.W @ self.H, 0)  # With signed codes, WH may be negative.
        return blend(V, self.trust, fitted)


def blend(values: np.ndarray, trust: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """Return T ⊙ values + (1 − T) ⊙ fill. Where the trust T is 0, `values` may hold anything."""
    return trust * np.where(trust > 0, values, 0) + (1 - trust) * fill
