"""Principal components: the control with the least error that any basis of its rank can have."""

import numpy as np

from tasks.factorization.interface import Fit, algorithm


@algorithm("pca", scale="H")
def pca(V: np.ndarray, r: int, rng: np.random.Generator) -> Fit:
    """Return V's r leading left singular vectors as W, and H = WᵀV. V is not centred."""
    U = np.linalg.svd(V, full_matrices=False)[0][:, :r]
    W = np.pad(U, ((0, 0), (0, r - U.shape[1])))
    return Fit(W, W.T @ V)
