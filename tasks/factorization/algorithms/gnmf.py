"""Graph-regularised NMF (Cai, He, Han and Huang, TPAMI 33, 2011).

The `published` solver follows the authors' program step by step, with the settings of their
demonstration. That matters, because their objective has no minimum: a smaller H and a larger W
always lower it. So their results come from their start and from the number of their updates.

The `spectral` solver is this project's variant. It fixes the scale of W, so that there is a
minimum, and goes there. Its results can differ greatly from the paper's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tasks.errors import InputError
from tasks.factorization import coordinate
from tasks.factorization.algebra import TINY, inner, multiply, row_norms, squared_error
from tasks.factorization.coordinate import Descent, Restraint, Sweeps
from tasks.factorization.fit import Fit
from tasks.factorization.multiplicative import cluster_start, uniform_start
from tasks.factorization.stopping import MAX_ITER, TOL, Iterate, Rule
from tasks.factorization.targets import Matrix
from tasks.methods.declarations import algorithm
from tasks.methods.parameters import Choice, Number

UNLABELLED = -1

# The authors' settings. Of ten random starts, the best after 30 updates goes on to 100.
_WEIGHT = 100
_STARTS = 10
_TRIAL_UPDATES = 30
_RULE = Rule(max_iter=100, tol=0)
_MOST_DOUBLINGS = 16  # A start any further from V's scale gives the same fit, but may overflow.

# The variant's default weights. The penalty shrinks an eigenvector of L that has the eigenvalue μ
# by 1 + λμ. So λ = 3/μ, for the rth smallest μ, lets few but the r smoothest eigenvectors pass.
_SMOOTHING = 3
_HEAVIEST = 1000  # μ is 0 if the graph has r separate parts.
_SUPERVISED_WEIGHT = 0.1  # That graph has a part for each class, so its μ says nothing.


@algorithm(
    "gnmf",
    scale_in="H",
    blockwise=True,
    supervised_if=("graph", "supervised"),
    graph=Choice(("unsupervised", "supervised")),
    graph_weight=Number(0, 1e6),
    neighbours=Number(1, 1000, default=5, integer=True),
    solver=Choice(("published", "spectral")),
    max_iter=MAX_ITER,
    tol=TOL,
)
def gnmf(
    V: Matrix,
    r: int,
    rng: np.random.Generator,
    *,
    labels: np.ndarray | None = None,
    graph: str,
    graph_weight: float | None,
    neighbours: int,
    solver: str,
    max_iter: int | None,
    tol: float | None,
) -> Fit:
    """Lower ‖V − WH‖² + λ tr(HLHᵀ) over W, H ≥ 0. λ is `graph_weight`.

    L is the Laplacian of a graph that joins each image to its nearest neighbours, so joined images
    get similar codes. The columns of W end with unit length.
    """
    if graph == "unsupervised":
        labels = np.full(V.shape[1], UNLABELLED)
    elif labels is None:
        raise InputError("gnmf's supervised graph needs labels; use graph unsupervised")
    whole = V.whole()
    A = adjacency(whole.T, labels, neighbours)

    if solver == "spectral":
        if graph == "supervised" and graph_weight is None:
            graph_weight = _SUPERVISED_WEIGHT
        iterates = _spectral(whole, r, rng, balanced_laplacian(A), graph_weight)
        return coordinate.rule(r).run(iterates, max_iter, tol)

    weight = _WEIGHT if graph_weight is None else graph_weight
    fit = _RULE.run(_published(whole, r, rng, weight * A, V.exponent), max_iter, tol)
    norms = row_norms(fit.W.T)
    converged = fit.converged if tol else None  # A fixed number of updates tests nothing.
    return replace(fit, W=fit.W / norms.T, H=fit.H * norms, converged=converged)


def adjacency(images: np.ndarray, labels: np.ndarray, neighbours: int) -> Any:
    """Return a sparse matrix that is 1 where either image is among the other's nearest.

    A labelled image looks for neighbours in its own class, and an unlabelled one among all images.
    """
    from scipy import sparse
    from sklearn.neighbors import kneighbors_graph

    m = len(images)
    rows, columns = [np.empty(0, int)], [np.empty(0, int)]
    for label in np.unique(labels):
        members = labels == label
        pool = np.arange(m) if label == UNLABELLED else np.flatnonzero(members)
        if len(pool) > 1:
            candidates = images if len(pool) == m else images[pool]
            seeker, found = kneighbors_graph(candidates, min(neighbours, len(pool) - 1)).nonzero()
            own = members[pool[seeker]]
            rows.append(pool[seeker[own]])
            columns.append(pool[found[own]])
    edges = np.concatenate(rows), np.concatenate(columns)
    near = sparse.csr_array((np.ones(len(edges[0]), np.float32), edges), (m, m))
    return near.maximum(near.T)


def _published(
    V: np.ndarray, r: int, rng: np.random.Generator, A: Any, exponent: int
) -> Iterator[Iterate]:
    """Yield the updates from the best of the random starts. A is λ times the adjacency.

    The authors' start ignores the scale of V, and the results depend on that scale. This V is the
    user's divided by 2 to the `exponent`, so the start's H is divided likewise.
    """
    shrink = 2.0 ** -min(max(exponent, -_MOST_DOUBLINGS), _MOST_DOUBLINGS)

    def start() -> tuple[np.ndarray, np.ndarray]:
        Wt, H = uniform_start(V.shape, r, rng)
        norms = row_norms(Wt)
        return Wt / norms, H * norms * shrink

    def trial_objective(factors: tuple[np.ndarray, np.ndarray]) -> float:
        return _RULE.run(_updates(V, A, *factors), _TRIAL_UPDATES, None).objective[-1]

    best = min((start() for _ in range(_STARTS)), key=trial_objective)
    return _updates(V, A, *best)


def _updates(V: np.ndarray, A: Any, Wt: np.ndarray, H: np.ndarray) -> Iterator[Iterate]:
    """H ← H ⊙ (WᵀV + HA) / (WᵀWH + HD); then W ← W ⊙ VHᵀ / WHHᵀ. D holds the row sums of A."""
    total, degrees = inner(V, V), A.sum(axis=1)
    WtW, HA = Wt @ Wt.T, (A @ H.T).T
    while True:
        H = multiply(H, Wt @ V + HA, WtW @ H + H * degrees)
        HVt, HHt, HA = H @ V.T, H @ H.T, (A @ H.T).T
        Wt = multiply(Wt, HVt, HHt @ Wt)
        WtW = Wt @ Wt.T
        error = squared_error(total, Wt, HVt, HHt, WtW)
        penalty = inner(H, H * degrees - HA)
        yield Iterate(Wt.T, H, error, error + penalty / total)


def balanced_laplacian(A: Any) -> Any:
    """Return the variant's L. An edge weighs 1 / the larger degree of its ends, so that L ⪯ 2I."""
    from scipy import sparse

    degrees, edges = A.sum(axis=1), A.tocoo(copy=True)
    edges.data /= np.maximum(degrees[edges.row], degrees[edges.col])
    return sparse.diags_array(edges.sum(axis=1)).tocsr() - edges


def smoothest(L: Any, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return about the `count` lowest eigenvectors of L, and the largest of their eigenvalues.

    This is subspace iteration, in ten rounds of twenty smoothing steps.
    """
    U = rng.standard_normal((L.shape[0], count), np.float32)
    for _ in range(10):
        for _ in range(20):
            U -= 0.75 * (L @ U)  # As L ⪯ 2I, this at least halves the roughest eigenvectors.
        U = np.linalg.qr(U)[0]
    values, axes = np.linalg.eigh(U.T @ (L @ U))
    return U @ axes, max(float(values[-1]), TINY)


def _spectral(
    V: np.ndarray, r: int, rng: np.random.Generator, L: Any, weight: float | None
) -> Iterator[Iterate]:
    """Descend from the graph's spectral clusters, where the minimum lies as λ grows.

    The penalty is λ Σ ‖w‖² hLhᵀ over the components, which no rescaling of them can change.
    """
    eigenvectors, cutoff = smoothest(L, r, rng)
    if weight is None:
        weight = min(_SMOOTHING / cutoff, _HEAVIEST)
    basis, codes = (Descent(r, side, None) for side in V.shape)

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

    H, _ = cluster_start(eigenvectors, r, rng, rounds=5, spread=1)
    Wt = H @ V.T + TINY
    norms = row_norms(Wt)
    sweeps = Sweeps(Wt / norms, H * norms / H.sum(axis=0), update_basis, update_codes)
    target = Matrix(V)
    while True:
        W, H, objective, _ = sweeps.step(target)
        yield Iterate(W, H, objective - float(roughness(H).sum()) / target.total, objective)
