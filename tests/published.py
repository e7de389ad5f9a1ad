"""Plain ports of five papers' algorithms, in float64, and how their results are scored.

They share no code with the package. Each takes V, the rank and a random generator, and returns W
and H. The starts are drawn in the package's order, so that a seed gives both the same start.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score


def uniform(V, r, rng):
    return rng.random((r, V.shape[0])).T, rng.random((r, V.shape[1]))


def unit_basis(W, H):
    lengths = np.linalg.norm(W, axis=0)
    return W / lengths, H * lengths[:, None]


def unit_codes(W, H):
    lengths = np.linalg.norm(H, axis=1)
    return W * lengths, H / lengths[:, None]


def quotient(V, W, H):
    return V / np.maximum(W @ H, 1e-30)


def floored(X):
    """Denormal numbers are very slow, and zeros make 0 / 0."""
    return np.maximum(X, 1e-30)


def gnmf(V, r, rng, updates=100, weight=100):
    apart = cdist(V.T, V.T) + np.diag(np.full(V.shape[1], np.inf))
    A = np.zeros_like(apart)
    np.put_along_axis(A, np.argsort(apart)[:, :5], weight, axis=1)
    A = np.maximum(A, A.T)
    degrees = A.sum(axis=1)

    def updated(W, H, count):
        for _ in range(count):
            H = H * (W.T @ V + H @ A) / np.maximum(W.T @ W @ H + H * degrees, 1e-10)
            W = W * (V @ H.T) / np.maximum(W @ (H @ H.T), 1e-10)
        return W, H

    def objective(factors):
        W, H = factors
        return np.sum((V - W @ H) ** 2) + np.trace(H @ (np.diag(degrees) - A) @ H.T)

    trials = [updated(*unit_basis(*uniform(V, r, rng)), 30) for _ in range(10)]
    return unit_basis(*updated(*min(trials, key=objective), updates - 30))


def lnmf(V, r, rng, updates=2000):
    W, H = uniform(V, r, rng)
    W = W / W.sum(axis=0)
    for _ in range(updates):
        H = floored(np.sqrt(H * (W.T @ quotient(V, W, H))))
        W = W * (quotient(V, W, H) @ H.T) / H.sum(axis=1)
        W = floored(W / W.sum(axis=0))
    return W, H * np.vdot(V, W @ H) / np.sum((W @ H) ** 2)


def nsnmf(V, r, rng, updates=1000, theta=0.5):
    W, H = uniform(V, r, rng)
    W = W / W.sum(axis=0)
    S = (1 - theta) * np.eye(r) + theta / r
    for _ in range(updates):
        WS = W @ S
        H = floored(H * (WS.T @ quotient(V, WS, H)) / WS.sum(axis=0)[:, None])
        SH = S @ H
        W = W * (quotient(V, W, SH) @ SH.T) / SH.sum(axis=1)
        W = floored(W / W.sum(axis=0))
    return unit_codes(W, S @ H)


def pnmf(V, r, rng, updates=3000):
    W, _ = uniform(V, r, rng)
    for _ in range(updates):
        A = V @ (V.T @ W)
        W = floored(W * A / floored(W @ (W.T @ A) + A @ (W.T @ W)))
        W = W / np.linalg.norm(W)  # The scale has no effect on later updates' directions.
    fitted = W @ (W.T @ V)
    W = W * np.sqrt(np.vdot(V, fitted) / np.vdot(fitted, fitted))
    return W, W.T @ V


def seminmf(V, r, rng, updates=1000):
    clusters = KMeans(r, n_init=1, random_state=int(rng.integers(2**31))).fit_predict(V.T)
    H = np.eye(r)[clusters].T + 0.2
    for _ in range(updates):
        W = V @ H.T @ np.linalg.inv(H @ H.T)
        B, G = W.T @ V, W.T @ W
        above, below = abs(B) + B + (abs(G) - G) @ H, abs(B) - B + (abs(G) + G) @ H
        H = floored(H * np.sqrt(above / below))
    return unit_codes(V @ np.linalg.pinv(H), H)


PORTS = {port.__name__: port for port in (gnmf, lnmf, nsnmf, pnmf, seminmf)}


def rates(W, V, labels, test, truth):
    """Return the rates of the nearest training image, by the Euclidean and Riemannian distances."""
    found = []
    for projection in np.linalg.pinv(np.float64(W)), np.linalg.qr(W)[0].T:
        nearest = cdist((projection @ test).T, (projection @ V).T).argmin(axis=1)
        found.append(np.mean(labels[nearest] == truth))
    return found


def nmi(H, labels):
    clusters = KMeans(len(set(labels)), n_init=10, random_state=0).fit_predict(np.float64(H.T))
    return normalized_mutual_info_score(labels, clusters, average_method="max")
