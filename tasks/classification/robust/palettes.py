"""Compare the sets of colours that two images hold, wherever in the image and however much.

An object keeps its colours as it turns. An occluder takes few of them away, and those that it adds
lower the likeness to every training image alike.
"""

import math

import numpy as np
from scipy import sparse

from tasks.classification.batch import Batch
from tasks.classification.robust import gallery
from tasks.classification.robust.features import PIXELS
from tasks.classification.robust.templates import Templates
from tasks.images.filters import reduced, resize
from tasks.images.stacks import blocks

# Shading changes brightness, so that has fewer bins than each of the two axes of hue.
_BRIGHTNESS_BINS = 16
_HUE_BINS = 48
_WEIGHT = 6  # Against the patches, where colours always tell the class and patches never do.


class Palettes:
    """The training images' colours.

    They count for more the more often they tell a training image's class, and the more often its
    patches do not.
    """

    def __init__(self, train: Batch) -> None:
        self._classes = train.once(gallery.class_numbers)
        rows = sparse.vstack([_palettes(train.colour[part]) for part in blocks(len(train))], "csr")
        self._columns = rows.T.tocsr()
        probes = gallery.probes(train)
        likeness = (rows[probes] @ self._columns).toarray()
        likeness[np.arange(len(probes)), probes] = -1
        right = self._classes[likeness.argmax(axis=1)] == self._classes[probes]
        rate = (right.sum() + 1) / (len(right) + 2)  # Near a half where there are few probes.
        self._weight = _WEIGHT * rate**2 * train.once(Templates).error_rate

    def costs(self, images: np.ndarray) -> np.ndarray:
        """Return images by classes: how far each class's nearest palette is behind the best."""
        likeness = (_palettes(images) @ self._columns).toarray()
        best = np.zeros((self._classes.max() + 1, len(images)))
        np.maximum.at(best, self._classes, likeness.T)
        return self._weight * (best.max(axis=0) - best).T


def _palettes(images: np.ndarray) -> sparse.csr_array:
    """Return a row of unit length for each image, which marks the colours that it has."""
    shape = reduced(images.shape[1:], PIXELS)
    red, green, blue = (resize(channel, shape) for channel in np.moveaxis(images, -1, 0))
    yellow = (red + green) / 2
    axes = (  # Each runs from 0 to 1.
        np.mean([red, green, blue], axis=0),
        (1 + red - green) / 2,
        (1 + yellow - blue) / 2,
    )
    sizes = _BRIGHTNESS_BINS, _HUE_BINS, _HUE_BINS
    places = [(axis * size).astype(int) for axis, size in zip(axes, sizes, strict=True)]
    held = [np.unique(bins) for bins in np.ravel_multi_index(places, sizes, mode="clip")]
    counts = np.array([len(bins) for bins in held])
    values = np.repeat(1 / np.sqrt(counts), counts)
    rows = values, np.concatenate(held), np.cumsum([0, *counts])
    return sparse.csr_array(rows, shape=(len(images), math.prod(sizes)))
