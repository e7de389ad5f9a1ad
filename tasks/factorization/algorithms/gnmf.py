"""Graph-regularised NMF (Cai, He, Han and Huang, TPAMI 33, 2011)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tasks.factorization import coordinate
from tasks.factorization.algebra import unit_codes
from tasks.factorization.coordinate import Descent, Restraint, Sweeps
from tasks.factorization.fit import Fit
from tasks.factorization.stopping import MAX_ITER, TOL, Step
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm
from tasks.methods.parameters import Choice, Number


@algorithm(
    "gnmf",
    graph=Choice(("supervised", "unsupervised")),
    graph_weight=Number(0, 100, default=0.1),
    neighbours=Number(1, 1000, default=5, integer=True),
    max_iter=MAX_ITER,
    tol=TOL,
)
def gnmf(
    V: np.ndarray,
    r: int,
    rng: np.random.Generator,
    *,
    labels: np.ndarray | None = None,
    graph: str,
    graph_weight: float,
    neighbours: int,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Minimise ‖V − WH‖² + λ tr(HLHᵀ) over H ≥ 0 and unit columns W ≥ 0. λ is `graph_weight`.

    L is the Laplacian of a graph that joins each image to its nearest: of its own class, if there
    are labels and the graph is supervised. Joined images get similar codes.
    """
    groups = labels if labels is not None and graph == "supervised" else np.zeros(V.shape[1])
    L = laplacian(V.T, groups, neighbours)
    fit = coordinate.rule(r).run(_steps(Matrix(V), r, rng, L, graph_weight), max_iter, tol)
    return Fit(*unit_codes(fit.W, fit.H), fit.errors, fit.converged)


def laplacian(images: np.ndarray, groups: np.ndarray, neighbours: int) -> Any:
    """Return L, sparse. An edge weighs 1 / the larger degree of its ends, so that L ⪯ 2I."""
    from scipy import sparse
    from sklearn.neighbors import NearestNeighbors

    m = len(images)
    nearest = np.tile(np.arange(m, dtype=np.int32)[:, None], neighbours)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        if count := min(neighbours, len(members) - 1):
            search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(images[members])
            nearest[members, :count] = members[search.kneighbors(return_distance=False)]
    i, k = np.nonzero(nearest != np.arange(m)[:, None])
    near = sparse.coo_array((np.ones(len(i), bool), (i, nearest[i, k])), (m, m))
    A = (near + near.T).tocoo()
    degrees = np.bincount(A.row).astype(np.float32)
    A.data = 1 / np.maximum(degrees[A.row], degrees[A.col])
    return sparse.diags_array(A.sum(axis=1)).tocsr() - A


def _steps(V: Matrix, r: int, rng: np.random.Generator, L: Any, weight: float) -> Iterator[Step]:
    """Sweep with the penalty λ Σ ‖w‖² hLhᵀ, which is the same at any scale of a component."""
    n, m = V.shape
    basis, codes = Descent(r, n, None), Descent(r, m, None)

    def roughness(H: np.ndarray) -> np.ndarray:
        return weight * np.einsum("km,mk->k", H, L @ H.T)

    def update_codes(H: np.ndarray, WtV: np.ndarray, WtW: np.ndarray, restraint: Restraint) -> None:
        """Lower a bound on the penalty that touches it at H, and has 2I in place of L."""
        weights = weight * WtW.diagonal()
        pulled = WtV + weights[:, None] * (2 * H - (L @ H.T).T)
        codes.sweep(H, pulled, WtW + np.diag(2 * weights), restraint)

    def update_basis(Wt: np.ndarray, HVt: np.ndarray, HHt: np.ndarray, held: Restraint) -> float:
        penalties = roughness(sweeps.ahead[1])
        penalty = float(penalties @ np.vecdot(Wt, Wt))
        return penalty + basis.sweep(Wt, HVt, HHt + np.diag(penalties), held)

    sweeps = Sweeps(*coordinate.start(V, r, rng, None), update_basis, update_codes)
    while True:
        W, H, objective = sweeps.step(V)
        yield Step(W, H, objective - float(roughness(H).sum()) / V.total)
