"""Find exact nearest neighbours at the speed of float32.

A distance first bounds every pair from below in float32, allowing for the worst rounding. Only
the few pairs that could still be nearest are then measured, in float64, by its definition.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tasks.recognition.batch import Batch
from tasks.recognition.projection import blocks

Features: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""A map from float64 codes to features, row by row."""

_EPSILON = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30
_LARGEST = 1e14  # Features are clipped here. That only shortens distances, and no square overflows.
_ENTRIES = 1 << 18  # Codes are widened to float64 this many numbers at a time.
_LANES = 64  # Numbers that a vector loop takes in one turn.


def shortlisted(
    test: Batch,
    train: Batch,
    lower: np.ndarray,
    measure: Callable[[np.ndarray], np.ndarray],
    features: Features = np.asarray,
) -> np.ndarray:
    """Return the distances of the pairs that `lower` cannot rule out, and infinity elsewhere.

    `measure` takes the differences of the pairs' `features`, a pair to a row.
    """
    table = np.full(lower.shape, np.inf)

    def fill_in(i: np.ndarray, j: np.ndarray) -> None:
        for pairs in blocks(len(i), 1 + _ENTRIES // test.codes.shape[1]):
            a, b = np.asarray(test.codes[i[pairs]], float), np.asarray(train.codes[j[pairs]], float)
            table[i[pairs], j[pairs]] = measure(features(a) - features(b))

    every, likeliest = np.arange(len(test)), lower.argmin(axis=1)
    fill_in(every, likeliest)
    ceiling = np.minimum(table[every, likeliest], np.finfo(lower.dtype).max).astype(lower.dtype)
    rivals = lower <= ceiling[:, None]
    rivals[every, likeliest] = False
    fill_in(*np.divmod(np.flatnonzero(rivals), len(train)))
    return table


def squared_floor(test: Batch, train: Batch, features: Features = np.asarray) -> np.ndarray:
    """Return lower bounds on the squared Euclidean distances between the pairs' features."""
    return test.once(_squared_floor, train, features)


def squared_ceiling(test: Batch, train: Batch) -> np.ndarray:
    """Return upper bounds on the squared Euclidean distances between the pairs' codes."""
    squares = test.once(_squares, train, np.asarray) + train.once(_squares, train, np.asarray).max()
    margin = 3 * (_slack(test.once(_points, train, np.asarray)) * squares + _UNDERFLOW)
    margin[squares > _LARGEST**2 / 2] = np.inf
    return squared_floor(test, train) + margin[:, None]


def l1_floor(test: Batch, train: Batch, features: Features = np.asarray) -> np.ndarray:
    """Return lower bounds on the L1 distances between the pairs' features."""
    return test.once(_l1_floor, train, features)


def _squared_floor(test: Batch, train: Batch, features: Features) -> np.ndarray:
    a, b = test.once(_points, train, features), train.once(_points, train, features)
    shrink = 1 - _slack(a)
    floor = (-2 * a) @ b.T
    floor += shrink * train.once(_squares, train, features)
    floor += shrink * test.once(_squares, train, features)[:, None] - _UNDERFLOW
    return floor


def _l1_floor(test: Batch, train: Batch, features: Features) -> np.ndarray:
    from tasks.recognition.manhattan import manhattan

    a, b = test.once(_points, train, features), train.once(_points, train, features)
    floor = manhattan(a, b)
    floor *= 1 - _slack(a)
    floor -= 2 * _EPSILON * np.abs(a).sum(axis=1, keepdims=True) + _UNDERFLOW
    return floor


def _slack(points: np.ndarray) -> float:
    """Bound the relative error of a float32 sum over a row."""
    return (points.shape[1] + 8) * _EPSILON


def _points(batch: Batch, train: Batch, features: Features) -> np.ndarray:
    """Return the features in float32, centred on the training set so that less is rounded off."""
    centre = train.once(_centre, features)
    points = _aligned_zeros(len(batch), len(centre))
    for rows in blocks(len(batch)):
        centred = features(np.asarray(batch.codes[rows], float)) - centre
        np.clip(centred, -_LARGEST, _LARGEST, out=points[rows, : len(centre)])
    return points


def _aligned_zeros(count: int, length: int) -> np.ndarray:
    """Return padded float32 rows, so that vector loops have no remainder and no split loads."""
    size = count * (length + -length % _LANES)
    buffer = np.zeros(size + _LANES, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % _LANES
    return buffer[start : start + size].reshape(count, -1)


def _centre(train: Batch, features: Features) -> np.ndarray:
    return features(train.codes.mean(axis=0, dtype=float, keepdims=True))[0]


def _squares(batch: Batch, train: Batch, features: Features) -> np.ndarray:
    points = batch.once(_points, train, features)
    return np.einsum("ij,ij->i", points, points, dtype=float).astype(np.float32)
