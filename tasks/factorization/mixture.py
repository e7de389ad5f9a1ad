"""The compiled loops of the trust model that weigh single pixels and search for regions.

Stacks are float32, count by height by width, with values from 0 to 1. A sound pixel follows
Student's t with five degrees of freedom, cut off at 0 and 1. Values on the seams between pixels
come as two stacks. `level` is for the horizontal seams, and is height + 1 by width. `upright` is
the same for the transposed images.
"""

import math

import numpy as np

from tasks.jit import kernel

# Python's own numbers would turn the arithmetic into float64, which is half as fast.
ZERO = np.float32(0)
ONE = np.float32(1)
LOWEST = np.float32(-np.inf)

DEGREES = np.float32(5)  # The loops below raise `tails` to the power (5 + 1) / 2.
PEAK = np.float32(2 / math.gamma(DEGREES / 2) / math.sqrt(DEGREES * math.pi))  # Of the density.
SQUARED_SCALE = (DEGREES - 2) / DEGREES  # Its squared scale, over its variance.
# Its mass from 0 to x is close to x / 2√(x² + s), where s is this many times the squared scale.
SOFTNESS = np.float32(1.6)

# A pixel's trusted neighbours correct its prediction by their mean residual, and its variance by
# their spread. The usual variance counts as so many more neighbours, since eight are few.
VARIANCE_PRIOR = np.float32(6)
UNSHARED = np.float32(0.4)  # The share of a residual's variance that no neighbour foretells.

FLAT_EXCESS = 6  # A flat value is this many times as common as the values next to it.
NEARBY = 2  # That is, as so many distinct values either side.
THINNEST = 3  # The least height of a box. Anything thinner is a line of the scene.


@kernel
def mark_flat(Y: np.ndarray, ordered: np.ndarray, flat: np.ndarray) -> None:
    """Mark the values in each row that recur exactly, far more often than the next ones up or down.

    `ordered` is Y with each row sorted.
    """
    count, n = Y.shape
    values, runs = np.empty(n, np.float32), np.empty(n, np.int64)
    for k in range(count):
        distinct = start = 0
        for i in range(1, n + 1):
            if i == n or ordered[k, i] != ordered[k, start]:
                values[distinct], runs[distinct] = ordered[k, start], i - start
                distinct, start = distinct + 1, i
        for v in range(distinct):
            if runs[v] <= FLAT_EXCESS:
                continue
            others = runs[max(v - NEARBY, 0) : min(v + NEARBY + 1, distinct)].sum() - runs[v]
            if runs[v] > FLAT_EXCESS * (others / (2 * NEARBY) + 1):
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

    Parameters
    ----------
    variance : ndarray
        Each pixel's variance, which `scales` multiplies for each image.
    densities : ndarray
        Each image's density of damage at a value that is not flat, and at one that is.
    peak : ndarray
        It is set to the ratio for a residual of zero at unit scale.

    Returns
    -------
    ndarray
        The factor by which an EM step changes each image's scale.
    """
    steps = np.empty(len(Y), np.float32)
    for k in range(len(Y)):
        usual, extra = densities[k, 0], densities[k, 1] - densities[k, 0]
        scale, squares, total = SQUARED_SCALE * scales[k], ONE, ONE
        for i in range(Y.shape[1]):
            squared, residual = scale * variance[i], Y[k, i] - fitted[k, i]
            tails = DEGREES * squared / (DEGREES * squared + residual * residual)
            below = min(max(fitted[k, i], ZERO), ONE)
            above, soft = ONE - below, SOFTNESS * squared
            # Twice the mass between 0 and 1, from a curve that is close to Student's.
            low, high = np.sqrt(below * below + soft), np.sqrt(above * above + soft)
            inside = (below * high + above * low) * (usual + extra * flat[k, i])
            peak[k, i] = (PEAK + PEAK) * low * high / inside
            ratio[k, i] = peak[k, i] * tails * tails * tails / np.sqrt(squared)
            squares += (DEGREES + ONE) * trust[k, i] * (ONE - tails)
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
def _scratch(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `padded` and the `sums` that `_neighbours` needs."""
    padded = np.zeros((3, height + 2, width + 2), np.float32)
    return padded, np.zeros((len(padded), height, width + 2), np.float32)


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
    for moment in range(len(sums)):
        _around(padded[moment].ravel(), width + 2, sums[moment].ravel()[:-2])


@kernel
def weigh(
    scales: np.ndarray,
    Y: np.ndarray,
    fitted: np.ndarray,
    variances: np.ndarray,
    peak: np.ndarray,
    speckle: np.ndarray,
    outside: np.ndarray,
    trust: np.ndarray,
) -> None:
    """Update `trust`, the chance that a pixel is `outside` any region of damage and is no speckle.

    Trusted neighbours correct the prediction and its variance, so glasses or a stroke that the
    prediction lacks are not taken for speckle. Each of an image's channels is a picture here.
    """
    count, height, width = Y.shape
    padded, sums = _scratch(height, width)
    for k in range(count):
        _neighbours(Y[k], fitted[k], trust[k], padded, sums)
        scale, variance = scales[k // len(variances)], variances[k % len(variances)]
        for i in range(height):
            for j in range(width):
                weight, first, second = sums[0, i, j], sums[1, i, j], sums[2, i, j]
                share = ONE / (weight + ONE)
                prior = scale * variance[i, j] * (UNSHARED + (ONE - UNSHARED) * share)
                squares = VARIANCE_PRIOR * prior + max(second - first * first * share, ZERO)
                squared = SQUARED_SCALE * squares / (weight + VARIANCE_PRIOR)
                residual = Y[k, i, j] - fitted[k, i, j] - first * share
                tails = DEGREES * squared / (DEGREES * squared + residual * residual)
                sound = (ONE - speckle[k, i, j]) * peak[k, i, j] * tails * tails * tails
                damaged = speckle[k, i, j] * np.sqrt(squared)
                trust[k, i, j] = outside[k, i, j] * sound / (sound + damaged)


@kernel
def refine(Y: np.ndarray, fitted: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return `fitted`, with each pixel moved by the mean residual of its trusted neighbours."""
    count, height, width = Y.shape
    padded, sums = _scratch(height, width)
    refined = np.empty(Y.shape, np.float32)
    for k in range(count):
        _neighbours(Y[k], fitted[k], trust[k], padded, sums)
        for i in range(height):
            for j in range(width):
                refined[k, i, j] = fitted[k, i, j] + sums[1, i, j] / (sums[0, i, j] + ONE)
    return refined


@kernel
def _best_box(
    gain: np.ndarray, level: np.ndarray, upright: np.ndarray
) -> tuple[np.float32, int, int, int, int]:
    """Return the score, top, bottom, left and right of the box with most gain inside and around it.

    This is Kadane's search along the columns, for all bottoms at once.
    """
    height, width = gain.shape
    inside = np.zeros((width, height + 1), np.float32)
    sides = np.zeros((width + 1, height + 1), np.float32)
    for i in range(height):
        for j in range(width):
            inside[j, i + 1] = inside[j, i] + gain[i, j]
        for j in range(width + 1):
            sides[j, i + 1] = sides[j, i] + upright[j, i]
    # A column of the box, with the seams at its ends, scores down_to[bottom] + down_from[top].
    down_to, down_from = inside + level.T, level.T - inside

    # First find the top and the bottom. An opened box has a left side, and a closed one has both.
    score, top, bottom = LOWEST, 0, 0
    opened, closed = np.empty(height + 1, np.float32), np.empty(height + 1, np.float32)
    for t in range(height + 1 - THINNEST):
        opened[:], closed[:] = LOWEST, LOWEST
        for j in range(width):
            lid, near, far = down_from[j, t], sides[j, t], sides[j + 1, t]
            for b in range(height + 1):
                opened[b] = max(opened[b], sides[j, b] - near) + down_to[j, b] + lid
                closed[b] = max(closed[b], opened[b] + sides[j + 1, b] - far)
        for b in range(t + THINNEST, height + 1):
            if closed[b] > score:
                score, top, bottom = closed[b], t, b

    # Then search those rows again, to see where the best box began and ended.
    run = best = LOWEST
    start = left = right = 0
    for j in range(width):
        if sides[j, bottom] - sides[j, top] > run:
            run, start = sides[j, bottom] - sides[j, top], j
        run += down_to[j, bottom] + down_from[j, top]
        if run + sides[j + 1, bottom] - sides[j + 1, top] > best:
            best, left, right = run + sides[j + 1, bottom] - sides[j + 1, top], start, j + 1
    return score, top, bottom, left, right


@kernel
def find_boxes(
    gains: np.ndarray, level: np.ndarray, upright: np.ndarray, least: float, most: int
) -> np.ndarray:
    """Mark up to `most` boxes in each picture, best first, that each score `least` or more."""
    boxed = np.zeros(gains.shape, np.bool_)
    for k in range(len(gains)):
        gain, across, down = gains[k].copy(), level[k].copy(), upright[k].copy()
        for _ in range(most):
            score, top, bottom, left, right = _best_box(gain, across, down)
            if score < least:
                break
            boxed[k, top:bottom, left:right] = True
            gain[top:bottom, left:right] = 0
            across[top : bottom + 1, left:right] = 0
            down[left : right + 1, top:bottom] = 0
    return boxed


@kernel
def _pass_messages(odds: np.ndarray, costs: np.ndarray, heard: np.ndarray) -> None:
    """Set `heard` to the log odds that the rest of its column gives each pixel."""
    height, width = odds.shape
    heard[0] = 0
    for i in range(1, height):
        for j in range(width):
            heard[i, j] = min(max(odds[i - 1, j] + heard[i - 1, j], -costs[i, j]), costs[i, j])
    below = np.zeros(width, np.float32)
    for i in range(height - 1, 0, -1):
        for j in range(width):
            below[j] = min(max(odds[i, j] + below[j], -costs[i, j]), costs[i, j])
            heard[i - 1, j] += below[j]


@kernel
def propagate(odds: np.ndarray, level: np.ndarray, upright: np.ndarray, rounds: int) -> None:
    """Add to each pixel's log odds what the others say, given the cost of an outline on each seam.

    This is max-product belief propagation, along whole columns and whole rows in turn.
    """
    count, height, width = odds.shape
    straight, vertical = np.empty_like(odds[0]), np.empty_like(odds[0])
    turned = np.empty((width, height), np.float32)
    horizontal = np.empty_like(turned)
    for k in range(count):
        own = odds[k]
        for number in range(rounds):
            _pass_messages(straight if number else own, level[k], vertical)
            for i in range(height):
                for j in range(width):
                    turned[j, i] = own[i, j] + vertical[i, j]
            _pass_messages(turned, upright[k], horizontal)
            for i in range(height):
                for j in range(width):
                    straight[i, j] = own[i, j] + horizontal[j, i]
        for i in range(height):
            for j in range(width):
                own[i, j] = straight[i, j] + vertical[i, j]
