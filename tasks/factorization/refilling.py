"""The compiled pass that a weighted fit makes over its matrix before each sweep."""

import numpy as np

from tasks.jit import kernel


@kernel(reorder=True)
def refill(
    X: np.ndarray, Y: np.ndarray, trust: np.ndarray, guess: np.ndarray, pull: np.float32
) -> tuple[float, float, float]:
    """Overwrite the product X with F = T Y + (1 − T) (X + pull (guess − X)).

    Returns:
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
