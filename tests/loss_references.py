"""The robust losses and their multiplicative updates, written plainly from the papers."""

from functools import partial

import numpy as np

Weighed = tuple[np.ndarray, float]


def _l1(E: np.ndarray, floor: float = 1e-4) -> Weighed:
    return 1 / np.maximum(np.abs(E), floor * np.abs(E).mean()), np.abs(E).sum()


def _l21(E: np.ndarray) -> Weighed:
    return _l1(np.linalg.norm(E, axis=0))


def _huber(E: np.ndarray, c: float | None = None) -> Weighed:
    sizes = np.abs(E)
    c = c or np.median(sizes)
    return c / np.maximum(sizes, c), np.where(sizes <= c, E**2, 2 * c * sizes - c**2).sum()


def _correntropy(E: np.ndarray) -> Weighed:
    variance = np.mean(E**2) / 2
    weights = np.exp(-(E**2) / (2 * variance))
    return weights, 2 * variance * np.sum(1 - weights)


def _cauchy(E: np.ndarray) -> Weighed:
    """The scale is the fixed point of Nagy's iteration."""
    squares, gamma, factor = E**2, np.median(np.abs(E)), 0.0
    while abs(factor - 1) > 2e-4:
        factor = np.sqrt(1 / np.mean(1 / (1 + squares / gamma**2)) - 1)
        gamma *= factor
    return 1 / (1 + squares / gamma**2), np.sum(np.log(gamma + squares / gamma))


FORMULAS = {"l1": _l1, "l21": _l21, "huber": _huber, "correntropy": _correntropy, "cauchy": _cauchy}
"""Each loss's weights and objective, written plainly from its paper."""


def reference(V: np.ndarray, r: int, name: str, iterations: int = 500) -> np.ndarray:
    """Return WH after the papers' weighted multiplicative updates, in V's precision."""
    rng = np.random.default_rng(0)
    W, H = rng.random((len(V), r), V.dtype), rng.random((r, V.shape[1]), V.dtype)
    H *= V.mean() / (W @ H).mean()
    # Under a lower floor, these updates stall on L1's huge weights, far from its minimum.
    formula = partial(_l1, floor=0.3) if name == "l1" else FORMULAS[name]
    for _ in range(iterations):
        fitted = W @ H
        weights = formula(V - fitted)[0]
        W *= (weights * V) @ H.T / ((weights * fitted) @ H.T + 1e-30)
        H *= W.T @ (weights * V) / (W.T @ (weights * (W @ H)) + 1e-30)
    return W @ H
