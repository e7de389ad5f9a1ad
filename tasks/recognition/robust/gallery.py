"""The training images as templates, and the search for those that resemble an image."""

import numpy as np

from tasks.recognition.batch import Batch
from tasks.recognition.projection import blocks, product
from tasks.recognition.robust.patches import most_similar
from tasks.recognition.robust.scales import Scales

_RECONSTRUCTED = 0.5  # A template lies this far from its training image toward Wh.
_CHANNEL_WEIGHTS = np.array([1, 1, 0.1], np.float32)  # Occlusion upsets edges least.


class Gallery:
    """What `robust` derives from the training images.

    Attributes:
        classes: Each template's class, numbered from 0 without gaps.
        scales: How images become pictures and features.
        templates: The templates as pictures, count by height by width.
        features: Their features.
    """

    def __init__(self, train: Batch) -> None:
        assert train.labels is not None
        _, self.classes = np.unique(train.labels, return_inverse=True)
        self.scales = Scales.measure(train.images, self.classes)
        self.templates = np.empty((len(train), *self.scales.shape), np.float32)
        self.features = np.empty((len(train), 3, *self.scales.shape), np.float32)
        for rows in blocks(len(train)):
            self.templates[rows] = self.scales.pictures(_templates(train, rows))
            self.features[rows] = self.scales.features(self.templates[rows])
        energies = np.einsum("ncyx,ncyx->nc", self.features, self.features) * _CHANNEL_WEIGHTS
        self._lengths = np.sqrt(energies.sum(axis=1) + np.finfo(np.float32).tiny)
        self._members = np.argsort(self.classes, kind="stable")
        self._starts = np.cumsum([0, *np.bincount(self.classes)])

    def similarity(self, features: np.ndarray) -> np.ndarray:
        """Return the correlation of each image with each template, up to a factor for the image."""
        weighted = (features * _CHANNEL_WEIGHTS[:, None, None]).reshape(len(features), -1)
        return product(weighted, self.features.reshape(len(self.features), -1).T) / self._lengths

    def shortlist(self, similarity: np.ndarray, size: int) -> np.ndarray:
        """Return up to `size` of the most similar templates for each image, best first."""
        count, total = similarity.shape
        one_group = np.arange(total), np.array([0, total]), np.zeros((count, 1), np.intp)
        return most_similar(similarity, *one_group, min(size, total)).reshape(count, -1)

    def relatives(self, similarity: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
        """Return the most similar templates in each of each image's `classes`, as rows of pixels.

        The result is images by classes by up to `size` by pixels; small classes end in zero rows.
        """
        size = min(size, int(np.diff(self._starts).max()))
        chosen = most_similar(similarity, self._members, self._starts, classes, size)
        rows = self.templates.reshape(len(self.templates), -1)[chosen]
        rows[chosen < 0] = 0
        return rows


def _templates(train: Batch, rows: slice) -> np.ndarray:
    images = train.images[rows]
    rebuilt = train.basis.decode(train.codes[rows]).reshape(images.shape)
    darkest, brightest = images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True)
    return images + _RECONSTRUCTED * (rebuilt.clip(darkest, brightest).astype(np.float32) - images)
