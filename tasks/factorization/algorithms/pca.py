"""Principal components: the control with the least error that any basis of its rank can have."""

import numpy as np

from tasks.factorization.algebra import image_blocks
from tasks.factorization.fit import Fit
from tasks.methods.declarations import algorithm

# Past this many pixels and images, a few leading components are found by subspace iteration.
DENSE_LIMIT = 2000


@algorithm("pca", scale_in="H")
def pca(V: np.ndarray, r: int, rng: np.random.Generator) -> Fit:
    """Return V's r leading left singular vectors as W, and H = WᵀV. V is not centred.

    Each column's largest entry is positive. Columns past V's shorter side are zero.
    """
    n, m = V.shape
    if min(n, m) > max(DENSE_LIMIT, 8 * r):
        from sklearn.utils.extmath import randomized_svd

        U = randomized_svd(V, r, n_oversamples=r + 20, n_iter=10, random_state=0)[0]
    elif n <= m:
        U = _leading(V, r)
    else:
        U = np.linalg.qr(V @ _leading(V.T, r).astype(V.dtype))[0]
    U = U * np.sign(U[np.abs(U).argmax(axis=0), np.arange(U.shape[1])])
    W = np.pad(U.astype(V.dtype), ((0, 0), (0, r - U.shape[1])))
    return Fit(W, W.T @ V, converged=True)


def _leading(X: np.ndarray, r: int) -> np.ndarray:
    """Return up to r leading eigenvectors of XXᵀ, in float64 as squaring X loses digits."""
    gram = np.zeros((len(X), len(X)))
    for columns in image_blocks(X.shape):
        block = X[:, columns].astype(np.float64)
        gram += block @ block.T
    return np.linalg.eigh(gram)[1][:, ::-1][:, :r]
