"""The recogniser that discounts occlusion. `tasks.classification.robust` holds its parts.

Those are imported inside the functions, so that listing methods does not load Numba.
"""

import numpy as np

from tasks.alignment import methods
from tasks.classification.batch import Batch
from tasks.methods.declarations import Distance


def compare(test: Batch, train: Batch) -> np.ndarray:
    """Return the cost of each class at that class's best training image, and infinity elsewhere."""
    from tasks.classification.robust.scoring import match_classes

    table = np.full((len(test), len(train)), np.inf)
    for row, found in zip(table, test.once(match_classes, train), strict=True):
        row[found.templates % len(train)] = found.costs  # Mirrored templates come after the others.
    return table


def matched_poses(test: Batch, train: Batch) -> np.ndarray:
    """Return the pose in which each image matched its best class."""
    from tasks.classification.robust.scoring import match_classes

    return np.array([found.pose for found in test.once(match_classes, train)])


def trusted(test: Batch, train: Batch) -> np.ndarray:
    """Return how far the match relied on each pixel of each image as it was given, from 0 to 1."""
    from tasks.classification.robust.scoring import trust_map

    return trust_map(test, train)


robust = Distance(
    "robust", compare, reads_fit=False, align=methods.on, poses=matched_poses, trust=trusted
)
