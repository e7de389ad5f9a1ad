"""Compare the sets of colours that two images hold, wherever in the picture and however much.

An object keeps its colours as it turns. An occluder takes few of them away, and what it adds
lowers the likeness to every training image alike.
"""

import math

import numpy as np
from scipy import sparse

from tasks.classification.batch import Batch
from tasks.classification.robust.elastic import Templates
from tasks.classification.robust.sampling import numbered, paired, share
from tasks.images.filters import reduced, resize
from tasks.images.stacks import blocks

_PIXELS = 1024
_BINS = (16, 48, 48)  # Of brightness, red against green, and yellow against blue.
_AXES = np.array([[1 / 3, 1 / 3, 1 / 3], [1 / 2, -1 / 2, 0], [1 / 4, 1 / 4, -1 / 2]], np.float32)
_WEIGHT = 6


class Palettes:
    """The training images' colours.

    They count for more the more often they tell a training image's class and its edges do not.
    """

    def __init__(self, train: Batch) -> None:
        self._classes = train.once(numbered)
        rows = sparse.vstack([_palettes(train.colour[part]) for part in blocks(len(train))], "csr")
        self._columns = rows.T.tocsr()
        probes = paired(train)
        likeness = (rows[probes] @ self._columns).toarray()
        likeness[np.arange(len(probes)), probes] = -1
        right = self._classes[likeness.argmax(axis=1)] == self._classes[probes]
        self._weight = _WEIGHT * share(right) ** 2 * train.once(Templates).error

    def costs(self, images: np.ndarray) -> np.ndarray:
        """Return images by classes: how unlike the class's nearest palette each image's is."""
        best = np.zeros((self._classes.max() + 1, len(images)))
        np.maximum.at(best, self._classes, (_palettes(images) @ self._columns).toarray().T)
        return self._weight * (best.max(axis=0) - best).T


def _palettes(images: np.ndarray) -> sparse.csr_array:
    """Return a row of unit length for each image, which marks the colours that it has."""
    shape = reduced(images.shape[1:], _PIXELS)
    small = np.stack([resize(images[..., c], shape) for c in range(3)], axis=3)
    places = (small.reshape(len(images), -1, 3) @ _AXES.T + (0, 0.5, 0.5)) * _BINS
    bins = np.ravel_multi_index(tuple(np.moveaxis(places, 2, 0).astype(int)), _BINS, mode="clip")
    held = [np.unique(row) for row in bins]
    sizes = np.array([len(row) for row in held])
    parts = np.repeat(sizes**-0.5, sizes), np.concatenate(held), np.cumsum([0, *sizes])
    return sparse.csr_array(parts, shape=(len(images), math.prod(_BINS)))
