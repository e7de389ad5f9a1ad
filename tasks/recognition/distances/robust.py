"""The recogniser that discounts occlusion. `tasks.recognition.robust` holds its parts."""

from typing import TYPE_CHECKING

import numpy as np

from tasks.methods.declarations import distance
from tasks.recognition.batch import Batch
from tasks.recognition.robust.filters import resize

if TYPE_CHECKING:
    from tasks.recognition.robust.scoring import Verdict


@distance("robust")
def robust(test: Batch, train: Batch) -> np.ndarray:
    """The score of each of an image's likeliest classes, at that class's best training image."""
    verdict = _verdict(test, train)
    table = np.full((len(test), len(train)), np.inf)
    np.put_along_axis(table, verdict.templates, verdict.scores, axis=1)
    return table


def trusted(test: Batch, train: Batch) -> np.ndarray:
    """Return how far `robust` relied on each pixel of each image, from 0 to 1."""
    return resize(_verdict(test, train).trust, test.images.shape[1:]).clip(0, 1)


def _verdict(test: Batch, train: Batch) -> "Verdict":
    from tasks.recognition.robust.scoring import judge  # Listing distances must not load Numba.

    return test.once(judge, train)
