"""Find exact nearest neighbours at the speed of float32.

A distance first bounds every pair from below in float32, allowing for the worst rounding. Only
the few pairs that could still be nearest are then measured, in float64, by its definition.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tasks.classification.batch import Batch
from tasks.images.stacks import blocks

Features: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""A map from float64 codes to features, row by row."""

_EPSILON = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30
_LARGEST = 1e14  # Features are clipped here, so no square overflows. It only shortens distances.
_ENTRIES = 1 << 18  # Codes are widened to float64 this many numbers at a time.
_HELD = 1 << 25  # Training codes with more numbers than this are not kept in float32 as well.
_CHUNK = 1 << 21  # They are converted this many numbers at a time, whenever they are needed.
_LANES = 64  # Numbers that a vector loop takes in one turn.


def shortlisted(
    test: Batch,
    train: Batch,
    lower: np.ndarray,
    measure: Callable[[np.ndarray], np.ndarray],
    features: Features = np.asarray,
) -> np.ndarray:
    """Return the distances of the pairs that `lower` cannot rule out, and `lower` elsewhere.

    `measure` takes the differences of the pairs' `features`, a pair to a row.
    """
    table = lower.astype(float)

    def fill_in(i: np.ndarray, j: np.ndarray) -> None:
        for pairs in blocks(len(i), 1 + _ENTRIES // test.codes.shape[1]):
            a, b = _codes(test, i[pairs]).astype(float), _codes(train, j[pairs]).astype(float)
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
    squares = _squares(test.once(_points, train, np.asarray))
    squares += train.once(_training_squares, np.asarray).max()
    margin = 3 * (_slack(test.once(_points, train, np.asarray)) * squares + _UNDERFLOW)
    margin[squares > _LARGEST**2 / 2] = np.inf
    return squared_floor(test, train) + margin[:, None]


def l1_floor(test: Batch, train: Batch, features: Features = np.asarray) -> np.ndarray:
    """Return lower bounds on the L1 distances between the pairs' features."""
    return test.once(_l1_floor, train, features)


def _squared_floor(test: Batch, train: Batch, features: Features) -> np.ndarray:
    a = test.once(_points, train, features)
    shrink, doubled = 1 - _slack(a), -2 * a
    floor = _joined([doubled @ b.T for b in _chunks(train, features)])
    floor += shrink * train.once(_training_squares, features)
    floor += shrink * _squares(a)[:, None] - _UNDERFLOW
    return floor


def _l1_floor(test: Batch, train: Batch, features: Features) -> np.ndarray:
    from tasks.classification.manhattan import manhattan

    a = test.once(_points, train, features)
    floor = _joined([manhattan(a, b) for b in _chunks(train, features)])
    floor *= 1 - _slack(a)
    floor -= 2 * _EPSILON * np.abs(a).sum(axis=1, keepdims=True) + _UNDERFLOW
    return floor


def _joined(tables: list[np.ndarray]) -> np.ndarray:
    return tables[0] if len(tables) == 1 else np.hstack(tables)


def _slack(points: np.ndarray) -> float:
    """Bound the relative error of a float32 sum over a row."""
    return (points.shape[1] + 8) * _EPSILON


def _codes(batch: Batch, rows: slice | np.ndarray) -> np.ndarray:
    """Return `batch.codes[rows]`. Raw pixels are read where they lie, and never gathered."""
    if batch.basis.W is None:
        return batch.features.flat(rows)
    return batch.codes[rows]


def _chunks(train: Batch, features: Features) -> Iterator[np.ndarray]:
    """Yield the training points: all at once, or in chunks if they are too many to keep."""
    centre = train.once(_centre, features)
    if len(train) * len(centre) <= _HELD:
        yield train.once(_points, train, features)
        return
    for rows in blocks(len(train), 1 + _CHUNK // len(centre)):
        yield _centred(_codes(train, rows), centre, features)


def _points(batch: Batch, train: Batch, features: Features) -> np.ndarray:
    return _centred(_codes(batch, slice(None)), train.once(_centre, features), features)


def _centred(codes: np.ndarray, centre: np.ndarray, features: Features) -> np.ndarray:
    """Return the features in float32, centred on the training set so that less is rounded off."""
    points = _aligned_zeros(len(codes), len(centre))
    for rows in blocks(len(codes)):
        values = codes[rows] if features is np.asarray else features(codes[rows].astype(float))
        np.clip(values - centre, -_LARGEST, _LARGEST, out=points[rows, : len(centre)])
    return points


def _aligned_zeros(count: int, length: int) -> np.ndarray:
    """Return padded float32 rows, so that vector loops have no remainder and no split loads."""
    size = count * (length + -length % _LANES)
    buffer = np.zeros(size + _LANES, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % _LANES
    return buffer[start : start + size].reshape(count, -1)


def _centre(train: Batch, features: Features) -> np.ndarray:
    """Return the features of the mean code, in the codes' own precision if they are the same."""
    total = 0.0
    for rows in blocks(len(train)):
        codes = _codes(train, rows)
        total += codes.sum(axis=0, dtype=float, keepdims=True)
    mean = np.asarray(total) / len(train)
    return mean[0].astype(codes.dtype) if features is np.asarray else features(mean)[0]


def _training_squares(train: Batch, features: Features) -> np.ndarray:
    return np.concatenate([_squares(points) for points in _chunks(train, features)])


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points, dtype=float).astype(np.float32)
