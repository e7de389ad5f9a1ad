"""The sum of log(1 + d²) between two sets of points, at the cost of a few multiplications."""

import numpy as np

from tasks.jit import kernel

GROUP = 4
"""The number of terms that are multiplied at once. A point's length must be a multiple of it."""

_LARGEST_TERM = np.float32(1e9)  # Terms are capped here, so that a group's product can't overflow.
_TILE = 128  # The coordinates of this many points of B stay in the cache while A passes by.
# The layout of a float32.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


@kernel
def _term(difference: np.float32) -> np.float32:
    term = np.float32(1) + difference * difference
    return term if term < _LARGEST_TERM else _LARGEST_TERM


@kernel
def log_losses(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return Σ log(1 + (a − b)²) for each row a of A and each column b of B, both float32.

    A sum of logarithms is the logarithm of a product, so each pair needs only one logarithm. The
    product would overflow, so its power of two is moved into an integer after each group of terms.
    """
    result = np.empty((len(A), B.shape[1]))
    for start in range(0, B.shape[1], _TILE):
        tile = np.ascontiguousarray(B[:, start : start + _TILE])
        count = tile.shape[1]
        fractions, powers = np.empty(count, np.float32), np.empty(count, np.int32)
        for i in range(len(A)):
            fractions[:], powers[:] = 1, 0
            for k in range(0, A.shape[1], GROUP):
                a0, a1, a2, a3 = A[i, k], A[i, k + 1], A[i, k + 2], A[i, k + 3]
                b0, b1, b2, b3 = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
                for j in range(count):
                    d0, d1, d2, d3 = a0 - b0[j], a1 - b1[j], a2 - b2[j], a3 - b3[j]
                    terms = (_term(d0) * _term(d1)) * (_term(d2) * _term(d3))
                    bits = np.float32(fractions[j] * terms).view(np.int32)
                    power = np.int32((bits >> _MANTISSA_BITS) - _EXPONENT_BIAS)
                    powers[j] += power
                    fractions[j] = np.int32(bits - (power << _MANTISSA_BITS)).view(np.float32)
            for j in range(count):
                result[i, start + j] = np.log(fractions[j]) + powers[j] * np.log(2.0)
    return result
