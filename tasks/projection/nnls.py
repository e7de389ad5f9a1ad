"""Non-negative least squares for many images in one basis.

This is Lawson and Hanson's active-set method (1974) on the normal equations, so that
all images share WᵀW. The Cholesky factor of the components in use is updated, never recomputed.
"""

import numpy as np

from tasks.jit import kernel

_FLAT = 1e-12  # A slope below this share of the steepest at h = 0 is rounding noise.
_DEPENDENT = 1e-13  # The least squared sine between a new component and those in use.
_ROUNDS = 10  # Times r, this bounds the rounds. A solution takes about r, unless it cycles.


def nnls(gram: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Return the h ≥ 0 that minimise ‖y − Wh‖, given WᵀW and a row Wᵀy for each image."""
    lengths = np.sqrt(np.diag(gram))
    lengths[lengths == 0] = 1
    G, B = gram / np.outer(lengths, lengths), correlations / lengths
    codes, L = np.zeros(B.shape), np.empty(G.shape)
    for b, h in zip(B, codes, strict=True):
        _solve(G, b, h, L)
    return codes / lengths


@kernel(reorder=True)
def _solve(G: np.ndarray, b: np.ndarray, h: np.ndarray, L: np.ndarray) -> None:
    """Move h from 0 to the minimum of hᵀGh/2 − bᵀh.

    A component is free if it may be above 0. `used[:p]` are the free components, LLᵀ is their part
    of G, and Lz is their part of b. The loops are written out because Numba compiles them.
    """
    r, p = len(b), 0
    used, z, goal, slope = np.empty(r, np.intp), np.empty(r), np.empty(r), np.empty(r)
    flat = 0.0
    for k in range(r):
        flat = max(flat, _FLAT * b[k])
    for _ in range(_ROUNDS * r):
        for k in range(r):
            slope[k] = b[k]
        for i in range(p):
            weight, row = h[used[i]], G[used[i]]
            for k in range(r):
                slope[k] -= weight * row[k]
        for i in range(p):
            slope[used[i]] = 0

        # Free the component with the steepest slope, unless it depends on those in use.
        while True:
            new = 0
            for k in range(r):
                if slope[k] > slope[new]:
                    new = k
            if slope[new] <= flat:
                return
            rest, along = G[new, new], b[new]
            for i in range(p):
                entry = G[new, used[i]]
                for k in range(i):
                    entry -= L[i, k] * L[p, k]
                L[p, i] = entry = entry / L[i, i]
                rest -= entry * entry
                along -= entry * z[i]
            if rest > _DEPENDENT and along > 0:
                break
            slope[new] = 0
        L[p, p] = np.sqrt(rest)
        used[p], z[p] = new, along / L[p, p]
        p += 1

        # Move towards the optimum of the free components. If one reaches 0 first, drop it.
        while True:
            for i in range(p):
                goal[i] = z[i]
            for i in range(p - 1, -1, -1):
                goal[i] = value = goal[i] / L[i, i]
                for k in range(i):
                    goal[k] -= value * L[i, k]
            step, blocking = 1.0, -1
            for i in range(p):
                reach = h[used[i]] / (h[used[i]] - goal[i])
                if goal[i] < 0 and reach <= step:
                    step, blocking = reach, i
            for i in range(p):
                h[used[i]] = max(h[used[i]] + step * (goal[i] - h[used[i]]), 0.0)
            if blocking < 0:
                break
            h[used[blocking]] = 0
            p -= 1
            _remove(L, z, used, blocking, p)


@kernel
def _remove(L: np.ndarray, z: np.ndarray, used: np.ndarray, gone: int, p: int) -> None:
    """Delete row `gone`, leaving p rows, and rotate L back to a triangle."""
    for i in range(gone, p):
        used[i] = used[i + 1]
        for k in range(i + 2):
            L[i, k] = L[i + 1, k]
    for k in range(gone, p):
        length = np.sqrt(L[k, k] * L[k, k] + L[k, k + 1] * L[k, k + 1])
        cos, sin = L[k, k] / length, L[k, k + 1] / length
        for i in range(k, p):
            L[i, k], L[i, k + 1] = (
                cos * L[i, k] + sin * L[i, k + 1],
                cos * L[i, k + 1] - sin * L[i, k],
            )
        z[k], z[k + 1] = cos * z[k] + sin * z[k + 1], cos * z[k + 1] - sin * z[k]
