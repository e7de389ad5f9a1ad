"""Check what a distance or a classifier returned: a plugin may return anything."""

import numpy as np

from tasks.errors import InputError


def distance_table(result: object, name: str, shape: tuple[int, int]) -> np.ndarray:
    """Return a distance's table, having checked that it is test images by training images."""
    name = f"the distance {name!r}"
    if not isinstance(result, np.ndarray) or result.dtype.kind not in "buif":
        kind = result.dtype if isinstance(result, np.ndarray) else type(result).__name__
        raise InputError(f"{name} must return a NumPy array of real numbers, not {kind}")
    if result.shape != shape:
        raise InputError(
            f"{name} returned shape {result.shape}; it must be test by training images, {shape}"
        )
    return np.asarray(result)


def class_costs(result: object, name: str, count: int, classes: np.ndarray) -> np.ndarray:
    """Return a classifier's answer as images by classes, where the least entry is the class.

    Scores are negated. If it gave only a label, that class costs 0, and each other class costs 1.
    """
    name, shape = f"the classifier {name!r}", (count, len(classes))
    answer = np.asarray(result)
    if answer.shape == shape and answer.dtype.kind in "buif":
        return -answer.astype(float)
    if answer.shape != (count,):
        what = f"{answer.dtype} of shape {answer.shape}" if answer.ndim else type(result).__name__
        raise InputError(
            f"{name} must give a label for each of {count} images, or scores of shape {shape}, "
            f"not {what}"
        )
    costs = (answer[:, None] != classes).astype(float)
    not_a_class = costs.all(axis=1)
    if len(classes) == 2 and answer.dtype.kind == "f":
        # For two classes, scikit-learn gives one score, which is positive for the second.
        costs[not_a_class] = np.outer(answer[not_a_class], [0.5, -0.5])
    elif not_a_class.any():
        label = answer[not_a_class].tolist()[0]
        raise InputError(f"{name} gave the label {label!r}, which no training image has")
    return costs


def least(table: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's least entry is, and that entry. Ties go to the first."""
    index = table.argmin(axis=1)  # A row's first NaN, if it has one.
    values = table[np.arange(len(table)), index]
    if np.isnan(values).any():
        raise InputError(f"{name} returned NaN; look for a division by zero in it")
    if np.isinf(values).any():
        raise InputError(f"{name} returned an infinite best value for an image")
    return index, values
