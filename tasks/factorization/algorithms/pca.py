"""Principal components, as a control: no basis of the same rank has a lower error."""

import numpy as np

from tasks.factorization.algebra import image_blocks
from tasks.factorization.fit import Fit
from tasks.methods.declarations import algorithm

# Past this many pixels and images, a few leading components are found by subspace iteration.
DENSE_LIMIT = 2000
_FEW = 8  # Components are few if V's shorter side is this many times their number.
_SPARE, _ITERATIONS = 20, 10  # Of the subspace iteration, which follows 2r + `_SPARE` vectors.


@algorithm("pca", scale_in="H")
def pca(V: np.ndarray, r: int, rng: np.random.Generator) -> Fit:
    """Return V's r leading left singular vectors as W, and H = WᵀV. V is not centred.

    Each column's largest entry is positive. Columns past V's shorter side are zero.
    """
    n, m = V.shape
    if min(n, m) > max(DENSE_LIMIT, _FEW * r):
        from sklearn.utils.extmath import randomized_svd

        U = randomized_svd(V, r, n_oversamples=r + _SPARE, n_iter=_ITERATIONS, random_state=0)[0]
    elif n <= m:
        U = _leading(V, r)
    else:
        U = np.linalg.qr(V @ _leading(V.T, r).astype(V.dtype))[0]
    largest = U[np.abs(U).argmax(axis=0), np.arange(U.shape[1])]
    U = U * np.sign(largest)
    W = np.pad(U.astype(V.dtype), ((0, 0), (0, r - U.shape[1])))
    return Fit(W, W.T @ V, converged=True)


def _leading(X: np.ndarray, r: int) -> np.ndarray:
    """Return up to r leading eigenvectors of XXᵀ. Squaring X loses digits, so this uses float64."""
    gram = np.zeros((len(X), len(X)))
    for columns in image_blocks(X.shape):
        block = X[:, columns].astype(np.float64)
        gram += block @ block.T
    return np.linalg.eigh(gram)[1][:, ::-1][:, :r]
