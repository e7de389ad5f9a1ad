"""The compiled searches for regions of damage: the best boxes, and an Ising model's labels.

Stacks are float32, count by height by width. Values on the seams between pixels come as two stacks:
`level` is height + 1 by width, and `upright` is the same for the transposed pictures.
"""

import numpy as np

from tasks.jit import kernel

LOWEST = np.float32(-1e30)
THINNEST = 3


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
    down_to, down_from = inside + level.T, level.T - inside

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
    straight, vertical = (
        np.empty((height, width), np.float32),
        np.empty((height, width), np.float32),
    )
    turned, horizontal = (
        np.empty((width, height), np.float32),
        np.empty((width, height), np.float32),
    )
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
