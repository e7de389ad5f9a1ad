"""The innermost loops for the CPU: the sparseness projection, and the row update built on it.

Numba compiles them. A sparseness s of d entries is passed as the `ratio` ‖x‖₁/‖x‖₂, which is
√d − s(√d − 1). A ratio of 0 means that a row need only be non-negative.
"""

import numpy as np

from tasks.jit import kernel


@kernel(reorder=True)
def _moments(c: np.ndarray, threshold: float) -> tuple[float, float, float]:
    """Return the count, sum and sum of squares of the entries above `threshold`."""
    count = total = squares = 0.0
    for i in range(len(c)):
        above = c[i] > threshold
        value = c[i] if above else 0.0
        count += 1.0 if above else 0.0
        total += value
        squares += value * value
    return count, total, squares


@kernel
def _largest(c: np.ndarray) -> float:
    """Return max(c). The processor can update four running maxima at the same time."""
    first = second = third = fourth = c[0]
    for i in range(len(c) // 4):
        first, second = max(first, c[4 * i]), max(second, c[4 * i + 1])
        third, fourth = max(third, c[4 * i + 2]), max(fourth, c[4 * i + 3])
    for i in range(len(c) // 4 * 4, len(c)):
        first = max(first, c[i])
    return max(max(first, second), max(third, fourth))


@kernel
def _align(c: np.ndarray, ratio: float, guess: float) -> tuple[float, float]:
    """Overwrite c with the unit vector u ≥ 0, with ‖u‖₁ = `ratio`, that maximises c·u.

    u is proportional to max(c − τ, 0) for some threshold τ. Suppose that p entries are above τ,
    with mean μ and sum of squared deviations Q. Then τ = μ − ratio √(Q / (p (p − ratio²))).

    The search applies this formula to the entries above a `guess` at τ, and repeats. The wrong
    entries always give too low a τ. So after the first step, entries only leave, and the search
    ends when none does.

    Returns
    -------
    length : float
        c·u.
    threshold : float
        τ, which is a good guess for the next sweep.
    """
    d, fewest = len(c), ratio * ratio
    top = _largest(c)
    for i in range(d):  # Measured from the top, close entries keep their digits.
        c[i] -= top
    threshold = guess - top
    count, total, squares = _moments(c, threshold)
    if count <= fewest or squares == 0:
        threshold = -np.inf
        count, total, squares = _moments(c, threshold)
    if count <= fewest * (1 + 1e-15):  # The sparseness is 0, up to rounding, so u is flat.
        for i in range(d):
            c[i] = 1 / np.sqrt(d)
        return (total + d * top) / np.sqrt(d), guess

    tied, guessed = False, True
    while count > fewest:
        if squares == 0:  # Any mix of the tied top entries is as good: prefer the earlier ones.
            for i in range(d):
                c[i] = -i if c[i] > threshold else -np.inf
            count, total, squares = _moments(c, -np.inf)
            tied = True
        spread = (squares - total * total / count) / (count * (count - fewest))
        threshold = total / count - ratio * np.sqrt(spread)
        before = count
        count, total, squares = _moments(c, threshold)
        if count == before or (count > before and not guessed):
            break
        guessed = False

    norm = np.sqrt(squares - 2 * threshold * total + count * threshold * threshold)
    shrink = 1 / norm
    for i in range(d):
        c[i] = (c[i] - threshold) * shrink if c[i] > threshold else 0.0
    if tied:
        return top * ratio, guess
    return norm + (threshold + top) * ratio, threshold + top


@kernel
def align_rows(X: np.ndarray, ratio: float) -> None:
    """Overwrite each float64 row with the nearest non-negative unit vector of L1 norm `ratio`."""
    for k in range(len(X)):
        _align(X[k], ratio, -np.inf)


@kernel(reorder=True)
def _change(
    x: np.ndarray, new: np.ndarray, target: np.ndarray, fitted: np.ndarray, curvature: float
) -> float:
    """Return the change in the squared error when the row x becomes `new`."""
    linear = quadratic = np.float32(0)
    for i in range(len(x)):
        move = new[i] - x[i]
        linear += move * (fitted[i] - target[i])
        quadratic += move * move
    return float(2 * linear + curvature * quadratic)


@kernel(reorder=True)
def _accumulate(total: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> None:
    """Add weights[j] × rows[j] to `total` for each weight. Four at a time need fewer writes."""
    whole = len(weights) // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        A, B, C, D = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        for i in range(len(total)):
            total[i] += a * A[i] + b * B[i] + c * C[i] + d * D[i]
    for j in range(whole, len(weights)):
        weight, row = weights[j], rows[j]
        for i in range(len(total)):
            total[i] += weight * row[i]


@kernel
def descend(
    X: np.ndarray,
    B: np.ndarray,
    GX: np.ndarray,
    G: np.ndarray,
    damping: float,
    floor: float,
    ratio: float,
    thresholds: np.ndarray,
) -> float:
    """Replace each float32 row of X in turn by the best one; return the change in squared error.

    Parameters
    ----------
    X : ndarray
        A block of rows of one factor.
    B : ndarray
        The same rows of the other factor's product with V.
    GX : ndarray
        The same rows of the other factor's Gram matrix times this whole factor. It is overwritten.
    G : ndarray
        The square of that Gram matrix that belongs to this block.
    damping, floor : float
        See `coordinate.Restraint`.
    ratio : float
        The sparseness of each row, as ‖x‖₁/‖x‖₂, or 0.
    thresholds : ndarray
        Each row's last τ, which is updated.
    """
    d = X.shape[1]
    c, best = np.empty(d), np.empty(d, np.float32)
    change = 0.0
    for k in range(len(X)):
        x, target, fitted = X[k], B[k], GX[k]
        # Bring this row of GX up to date. The earlier rows of GX now hold the moves of X's rows.
        _accumulate(fitted, G[k, :k], GX)
        step = 1 / (G[k, k] * (1 + damping))
        for i in range(d):
            c[i] = x[i] + step * (target[i] - fitted[i])
        shortest = floor / np.sqrt(G[k, k])
        if ratio > 0:
            length, thresholds[k] = _align(c, ratio, thresholds[k])
            scale = max(length, shortest)
        else:
            length = np.sqrt(_moments(c, 0.0)[2])
            if length >= shortest:
                scale = 1.0
            elif length > 0:
                scale = shortest / length
            else:  # The least harmful direction is a spike at the largest entry.
                _align(c, 1.0, -np.inf)
                scale = shortest
        for i in range(d):
            best[i] = scale * c[i] if c[i] > 0 else 0.0
        change += _change(x, best, target, fitted, G[k, k])
        for i in range(d):
            fitted[i] = best[i] - x[i]
            x[i] = best[i]
    return change


class RowUpdate:
    """Updates blocks of rows of one factor X, and remembers each row's threshold between sweeps."""

    def __init__(self, X: np.ndarray, ratio: float) -> None:
        self._ratio = ratio
        self._thresholds = np.zeros(len(X))

    def __call__(
        self,
        rows: slice,
        X: np.ndarray,
        B: np.ndarray,
        GX: np.ndarray,
        G: np.ndarray,
        damping: float,
        floor: float,
    ) -> float:
        """Call `descend` on the block that holds these `rows` of the factor."""
        return descend(X, B, GX, G.copy(), damping, floor, self._ratio, self._thresholds[rows])


@kernel
def advance(X: np.ndarray, new: np.ndarray, scales: np.ndarray, momentum: float) -> None:
    """Move X to `new` with its rows scaled, and put `new` further on by `momentum` × that move."""
    further = np.float32(momentum)
    for k in range(len(X)):
        x, ahead, scale = X[k], new[k], scales[k]
        for i in range(len(x)):
            value = scale * ahead[i]
            ahead[i] = value + further * (value - x[i])
            x[i] = value


@kernel(reorder=True)
def refill(
    X: np.ndarray, Y: np.ndarray, trust: np.ndarray, guess: np.ndarray, pull: np.float32
) -> tuple[float, float, float]:
    """Fill in the distrusted entries of the images Y from their fit X, and store the result in X.

    The result is F = T ⊙ Y + (1 − T) ⊙ (X + pull (guess − X)), where T is the `trust`.

    Returns
    -------
    total, moved, error : float
        ‖F‖², ‖F − X‖² and Σ T (Y − X)².
    """
    total = moved = error = 0.0
    for k in range(len(X)):
        row_total = row_moved = row_error = np.float32(0)
        for i in range(X.shape[1]):
            residual = Y[k, i] - X[k, i]
            move = trust[k, i] * residual
            row_error += move * residual
            if pull > 0:
                move += pull * (np.float32(1) - trust[k, i]) * (guess[k, i] - X[k, i])
            X[k, i] += move
            row_moved += move * move
            row_total += X[k, i] * X[k, i]
        total += np.float64(row_total)
        moved += np.float64(row_moved)
        error += np.float64(row_error)
    return total, moved, error
