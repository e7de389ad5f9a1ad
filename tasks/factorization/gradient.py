"""The published solvers: Hoyer's projected gradient descent, and Soukup and Bajla's variant.

The steps are the papers' own. We compute them in float32, and judge a trial step from the Gram
matrices, which is quicker than from V − WH.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tasks.factorization import algebra
from tasks.factorization.algebra import inner, row_norms
from tasks.factorization.coordinate import random_start
from tasks.factorization.sparseness import project_rows
from tasks.factorization.stopping import Iterate, Rule

RULE = Rule(max_iter=350, tol=1e-6)
_GROWTH = 1.2  # Hoyer's factor on the step size, after a step that did not raise the error.
_SMALLEST_STEP, _LARGEST_STEP = 1e-20, 1e6  # They keep a step within the range of float32.


@dataclass
class _ProjectedGradient:
    """Takes steps on one factor, whose rows keep the sparseness s. It remembers the step size."""

    s: float | None
    keep_norms: bool
    size: float = 1.0

    def project(self, X: np.ndarray) -> np.ndarray:
        if self.s is None:
            return np.maximum(X, algebra.TINY)
        rows = project_rows(X, self.s)
        return rows * np.maximum(row_norms(X), algebra.TINY) if self.keep_norms else rows

    def step(self, X: np.ndarray, B: np.ndarray, G: np.ndarray) -> np.ndarray:
        """Take a step on ½⟨G, XXᵀ⟩ − ⟨X, B⟩. Its size is halved until that does not rise."""
        slope = G @ X - B
        while self.size > _SMALLEST_STEP:
            trial = self.project(X - self.size * slope)
            move = trial - X
            if inner(move, slope) + inner(G, move @ move.T) / 2 <= 0:
                self.size = min(_GROWTH * self.size, _LARGEST_STEP)
                return trial
            self.size /= 2
        self.size = 1.0  # Nothing helps now, but something may once the other factor has moved.
        return X


def nmfsc(
    V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None, s_h: float | None
) -> Iterator[Iterate]:
    """Update H, then W: by a projected gradient step if constrained, else by Lee and Seung's."""
    total = inner(V, V)
    basis = _ProjectedGradient(s_w, keep_norms=True)
    codes = _ProjectedGradient(s_h, keep_norms=False)
    Wt, H = random_start(V, r, rng)
    Wt = basis.project(Wt if s_w is None else Wt / row_norms(Wt))
    H = codes.project(H / row_norms(H))
    WtW = Wt @ Wt.T
    while True:
        if s_h is None:
            H = algebra.multiply(H, Wt @ V, WtW @ H)
            norms = row_norms(H)
            Wt, H = Wt * norms, H / norms
        else:
            H = codes.step(H, Wt @ V, WtW)
        HVt, HHt = H @ V.T, H @ H.T
        Wt = algebra.multiply(Wt, HVt, HHt @ Wt) if s_w is None else basis.step(Wt, HVt, HHt)
        WtW = Wt @ Wt.T
        yield Iterate(Wt.T, H, algebra.squared_error(total, Wt, HVt, HHt, WtW))


def modnmf(V: np.ndarray, r: int, rng: np.random.Generator, s_w: float | None) -> Iterator[Iterate]:
    """Set H = W⁺V, then take a projected gradient step in W."""
    total = inner(V, V)
    basis = _ProjectedGradient(s_w, keep_norms=True)
    Wt = basis.project(random_start(V, r, rng)[0])
    while True:
        H = algebra.pseudo_inverse(Wt.T) @ V
        norms = np.maximum(row_norms(H), algebra.TINY)
        Wt, H = Wt * norms, H / norms
        HVt, HHt = H @ V.T, H @ H.T
        Wt = basis.step(Wt, HVt, HHt)
        yield Iterate(Wt.T, H, algebra.squared_error(total, Wt, HVt, HHt, Wt @ Wt.T))
