"""Raw pixels, as a control: they show how much a factorization adds."""

import numpy as np

from tasks.factorization.fit import Fit
from tasks.methods.declarations import algorithm


@algorithm("pixels", ranked=False, scale_in="H")
def pixels(V: np.ndarray, r: None, rng: np.random.Generator) -> Fit:
    """Return W = I, as a sparse array, and H = V."""
    from scipy.sparse import eye_array

    return Fit(eye_array(len(V), dtype=V.dtype, format="csr"), V, converged=True)
