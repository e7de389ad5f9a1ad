"""The table of counts that the measures are worked out from."""

import numpy as np


def contingency(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count the images of each true class (rows) that got each label (columns).

    Only the classes and the labels that occur have a row or a column.
    """
    classes, rows = np.unique(truth, return_inverse=True)
    given, columns = np.unique(labels, return_inverse=True)
    shape = len(classes), len(given)
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
