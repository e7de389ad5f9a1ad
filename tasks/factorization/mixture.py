"""The compiled loops of the trust model that weigh single pixels.

Stacks are float32, count by height by width, with values from 0 to 1. A sound pixel follows
Student's t with five degrees of freedom, cut off at 0 and 1.
"""

import numpy as np

from tasks.jit import kernel

ZERO = np.float32(0)
ONE = np.float32(1)
FIVE = np.float32(5)
PEAK = np.float32(0.3796)  # Student's density at its centre.
SQUARED_SCALE = np.float32(0.6)  # Its squared scale, over its variance.
# The weights, counted in neighbours, of the prior on their mean residual and on their variance.
SHIFT_PRIOR = np.float32(0.7)
VARIANCE_PRIOR = np.float32(6)
UNSHARED = np.float32(0.4)  # The share of a residual's variance that no neighbour foretells.
FLAT_VALUES = 4


@kernel
def mark_flat(Y: np.ndarray, ordered: np.ndarray, flat: np.ndarray) -> None:
    """Mark the values in each row that recur exactly, far more often than the next ones up or down.

    `ordered` is Y with each row sorted.
    """
    count, n = Y.shape
    values, runs = np.empty(n, np.float32), np.zeros(n + 4, np.int64)
    for k in range(count):
        distinct = start = 0
        for i in range(1, n + 1):
            values[distinct], runs[distinct + 2] = ordered[k, start], i - start
            if i == n or ordered[k, i] != ordered[k, start]:
                distinct, start = distinct + 1, i
        runs[distinct + 2 : distinct + 4] = 0
        found = 0
        for v in range(distinct):
            nearby = (runs[v] + runs[v + 1] + runs[v + 3] + runs[v + 4]) / 4
            if runs[v + 2] > 6 * nearby + max(n / 200, 4) and found < FLAT_VALUES:
                found += 1
                for i in range(n):
                    flat[k, i] += Y[k, i] == values[v]


@kernel(reorder=True)
def compare(
    Y: np.ndarray,
    fitted: np.ndarray,
    variance: np.ndarray,
    scales: np.ndarray,
    flat: np.ndarray,
    densities: np.ndarray,
    trust: np.ndarray,
    ratio: np.ndarray,
    peak: np.ndarray,
) -> np.ndarray:
    """Set `ratio` to each pixel's likelihood if sound over that if damaged. Images are rows.

    Args:
        variance: Each pixel's variance, which `scales` multiplies for each image.
        densities: Each image's density of damage at a value that is not flat, and at one that is.
        peak: Is set to the ratio for a residual of zero at unit scale.

    Returns:
        The factor by which an EM step changes each image's scale.
    """
    steps = np.empty(len(Y), np.float32)
    for k in range(len(Y)):
        usual, extra = densities[k, 0], densities[k, 1] - densities[k, 0]
        scale, squares, total = SQUARED_SCALE * scales[k], ONE, ONE
        for i in range(Y.shape[1]):
            squared, residual = scale * variance[i], Y[k, i] - fitted[k, i]
            tails = FIVE * squared / (FIVE * squared + residual * residual)
            below = min(max(fitted[k, i], ZERO), ONE)
            above, soft = ONE - below, np.float32(1.6) * squared
            # Twice the mass between 0 and 1, from a curve that is close to Student's.
            low, high = np.sqrt(below * below + soft), np.sqrt(above * above + soft)
            inside = (below * high + above * low) * (usual + extra * flat[k, i])
            peak[k, i] = (PEAK + PEAK) * low * high / inside
            ratio[k, i] = peak[k, i] * tails * tails * tails / np.sqrt(squared)
            squares += np.float32(6) * trust[k, i] * (ONE - tails)
            total += trust[k, i]
        steps[k] = squares / total
    return steps


@kernel
def _around(padded: np.ndarray, width: int, sums: np.ndarray) -> None:
    """Sum each pixel's eight neighbours, in a picture with `width` zeros or more at either end."""
    above, level, below = padded, padded[width:], padded[2 * width :]
    for i in range(len(sums)):
        outer = above[i] + above[i + 1] + above[i + 2] + below[i] + below[i + 1] + below[i + 2]
        sums[i] = outer + level[i] + level[i + 2]


@kernel
def _neighbours(
    y: np.ndarray, fitted: np.ndarray, trust: np.ndarray, padded: np.ndarray, sums: np.ndarray
) -> None:
    """Set `sums` to Σ T, Σ T e and Σ T e² over each pixel's neighbours, where e is the residual.

    `padded` is scratch space with a border of zeros. Rows of `sums` are as long as its rows.
    """
    height, width = y.shape
    for i in range(height):
        count, first, second = padded[0, i + 1, 1:], padded[1, i + 1, 1:], padded[2, i + 1, 1:]
        for j in range(width):
            weight, residual = trust[i, j], y[i, j] - fitted[i, j]
            count[j], first[j], second[j] = weight, weight * residual, weight * residual * residual
    for moment in range(3):
        _around(padded[moment].ravel(), width + 2, sums[moment].ravel()[:-2])


@kernel
def weigh(
    Y: np.ndarray,
    fitted: np.ndarray,
    variance: np.ndarray,
    scales: np.ndarray,
    peak: np.ndarray,
    speckle: np.ndarray,
    outside: np.ndarray,
    trust: np.ndarray,
) -> None:
    """Update `trust`, the chance that a pixel is `outside` any region of damage and is no speckle.

    Trusted neighbours correct the prediction and its variance, so glasses or a stroke that the
    prediction lacks are not taken for speckle.
    """
    count, height, width = Y.shape
    padded = np.zeros((3, height + 2, width + 2), np.float32)
    sums = np.zeros((3, height, width + 2), np.float32)
    for k in range(count):
        _neighbours(Y[k], fitted[k], trust[k], padded, sums)
        scale, odds = scales[k], speckle[k] / (ONE - speckle[k])
        for i in range(height):
            for j in range(width):
                weight, first, second = sums[0, i, j], sums[1, i, j], sums[2, i, j]
                share = ONE / (weight + SHIFT_PRIOR)
                prior = scale * variance[i, j] * (UNSHARED + (ONE - UNSHARED) * SHIFT_PRIOR * share)
                squares = VARIANCE_PRIOR * prior + max(second - first * first * share, ZERO)
                squared = SQUARED_SCALE * squares / (weight + VARIANCE_PRIOR)
                residual = Y[k, i, j] - fitted[k, i, j] - first * share
                tails = FIVE * squared / (FIVE * squared + residual * residual)
                sound = peak[k, i, j] * tails * tails * tails
                trust[k, i, j] = outside[k, i, j] * sound / (sound + odds * np.sqrt(squared))


@kernel
def refine(Y: np.ndarray, fitted: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return `fitted`, with each pixel moved by the mean residual of its trusted neighbours."""
    count, height, width = Y.shape
    padded = np.zeros((3, height + 2, width + 2), np.float32)
    sums = np.zeros((3, height, width + 2), np.float32)
    refined = np.empty(Y.shape, np.float32)
    for k in range(count):
        _neighbours(Y[k], fitted[k], trust[k], padded, sums)
        for i in range(height):
            for j in range(width):
                refined[k, i, j] = fitted[k, i, j] + sums[1, i, j] / (sums[0, i, j] + SHIFT_PRIOR)
    return refined
