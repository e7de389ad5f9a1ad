"""The compiled loops of the trust model: which pixels of one image are damaged?"""

import numpy as np

from tasks.jit import kernel

ONE = np.float32(1)


@kernel
def _pass_messages(odds: np.ndarray, coupling: np.float32, heard: np.ndarray) -> None:
    """Set `heard` to the odds that the rest of its column gives each pixel, in an Ising chain."""
    height, width = odds.shape
    heard[0] = 1
    for i in range(1, height):
        for j in range(width):
            belief = odds[i - 1, j] * heard[i - 1, j]
            heard[i, j] = (coupling * belief + ONE) / (belief + coupling)
    below = np.ones(width, np.float32)
    for i in range(height - 2, -1, -1):
        for j in range(width):
            belief = odds[i + 1, j] * below[j]
            below[j] = (coupling * belief + ONE) / (belief + coupling)
            heard[i, j] *= below[j]


@kernel
def propagate(odds: np.ndarray, coupling: np.float32, rounds: int) -> None:
    """Turn each picture's odds into its posterior odds under an Ising prior, in place."""
    _, height, width = odds.shape
    upright, vertical = np.empty((2, height, width), np.float32)
    turned, horizontal = np.empty((2, width, height), np.float32)
    for own in odds:
        upright[:] = own
        for _ in range(rounds):
            _pass_messages(upright, coupling, vertical)
            for i in range(height):
                for j in range(width):
                    turned[j, i] = own[i, j] * vertical[i, j]
            _pass_messages(turned, coupling, horizontal)
            for i in range(height):
                for j in range(width):
                    upright[i, j] = own[i, j] * horizontal[j, i]
        for i in range(height):
            for j in range(width):
                own[i, j] = upright[i, j] * vertical[i, j]
