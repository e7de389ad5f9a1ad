"""The edges and grey levels that patches compare, on scales that the training images set."""

from statistics import NormalDist

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.robust.gallery import sample
from tasks.images.filters import patch_mean, reduced, resize, slopes

PIXELS = 1024
"""Larger images are reduced to this, so that a patch always covers as much of the subject."""

_FAINT_EDGE = 0.1  # A squared slope below this share of the mean one is shading, and no edge.
_GREY_GAIN = 0.7  # A standard deviation of grey counts for less than an edge, as light changes it.
_TINY = 1e-12


class PatchFeatures:
    """Turns grey images into three channels: edges downward, edges across, and the grey level.

    An edge is the gradient divided by its local size, so lighting leaves it nearly unchanged. The
    images are first smoothed, as far as noise makes up the slopes of the training images.

    Attributes
    ----------
    shape
        The height and width of the features.
    """

    def __init__(self, train: Batch) -> None:
        self.shape = reduced(train.shape, PIXELS)
        images = resize(sample(train), self.shape).astype(float)
        slope_energy = float(np.square(slopes(images)).mean()) + _TINY
        # A slope is the difference of two pixels, so it has twice their noise.
        self._smoothing = min(2 * _noise_variance(images) / slope_energy, 1)
        self._faint = (_FAINT_EDGE + self._smoothing) * 2 * slope_energy
        self._mean = float(images.mean())
        self._gain = _GREY_GAIN / (float(images.std()) + _TINY)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Return count by 3 by height by width."""
        small = resize(images, self.shape)
        smooth = small + self._smoothing * (patch_mean(small) - small)
        down, across = slopes(smooth)
        strength = np.sqrt(patch_mean(down**2 + across**2) + self._faint)
        grey = (smooth - self._mean) * self._gain
        return np.stack([down / strength, across / strength, grey], axis=1)


def _noise_variance(images: np.ndarray) -> float:
    """Estimate it from the second difference along both axes, which smooth shading lacks.

    That filter multiplies the deviation of independent noise by 6. The median ignores real edges.
    """
    residue = np.diff(np.diff(images, 2, axis=1), 2, axis=2) / 6
    if not residue.size:
        return 0
    return float(np.median(np.abs(residue)) / NormalDist().inv_cdf(0.75)) ** 2
