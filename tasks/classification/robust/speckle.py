"""Recognise an image in which so many single pixels are wrong that no patch is left whole.

A face under new lighting is nearly a combination of its images under other lighting. Each class's
combination is fitted under Tukey's biweight, which ignores the pixels that are far off, with a
width that shrinks from step to step. The right class then passes through the most pixels.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tasks.classification.batch import Batch
from tasks.classification.robust import gallery
from tasks.images.filters import curvatures, patch_mean
from tasks.images.samples import spread
from tasks.jit import kernel

# A speck differs from its neighbours by this share of the range of grey levels. A speckled image is
# so much rougher than twice the roughest training image, which a busy occluder is not.
_SPECK = 0.05
_RANK = 6  # So many dimensions hold nearly all that lighting does to a face.
# The biweight's widths, as shares of the range of grey levels. The first takes in most pixels, and
# the last is about a good fit's error. Fewer steps lose the fit on the way.
_WIDEST = 0.6
_NARROWEST = 0.1
_STEPS = 20


class Speckle:
    """What is usual for the training images, and the fit of each class to a speckled image."""

    def __init__(self, train: Batch) -> None:
        images, grey_range = gallery.sample(train), train.once(gallery.grey_range)
        self._mean = images.mean(axis=0).ravel()
        self._speck = _SPECK * grey_range
        self._roughest = 2 * _roughness(images).max() + self._speck
        self._black, self._white = images.min(), images.max()
        self._extreme_shares = np.mean(images == self._black), np.mean(images == self._white)
        self._widths = (np.geomspace(_WIDEST, _NARROWEST, _STEPS) * grey_range).astype(np.float32)

    def is_speckled(self, images: np.ndarray) -> np.ndarray:
        """Return which grey images are far rougher all over than the training images."""
        return _roughness(images) > self._roughest

    def cleaned(self, image: np.ndarray) -> np.ndarray | None:
        """Replace the specks by the medians of 3 by 3 pixels. Return None if that is not enough."""
        windows = sliding_window_view(np.pad(image, 1, "reflect"), (3, 3)).reshape(*image.shape, -1)
        medians = np.sort(windows)[..., windows.shape[-1] // 2]
        if self.is_speckled(medians[None])[0]:
            return None
        return np.where(abs(image - medians) > self._speck, medians, image)

    def inliers(self, image: np.ndarray, train: Batch, classes: Iterable[int]) -> np.ndarray:
        """Return classes by pixels: how near each class's fit comes to each pixel, from 0 to 1."""
        pixels = image.flatten()
        prior = self._prior(pixels)
        bases = (train.once(_basis, label) for label in classes)
        return np.stack([_fit(basis, pixels, prior, self._mean, self._widths) for basis in bases])

    def _prior(self, pixels: np.ndarray) -> np.ndarray:
        """Discount pure black and white, as far as they are commoner than in the training images.

        Otherwise a black image, which every class can make, would pass through all the pepper.
        """
        prior = np.ones_like(pixels)
        extremes = pixels <= self._black, pixels >= self._white
        for extreme, usual in zip(extremes, self._extreme_shares, strict=True):
            prior[extreme] = usual / max(extreme.mean(), usual)
        return prior


def _roughness(images: np.ndarray) -> np.ndarray:
    """Return the lower quartile of the local size of each image's second differences.

    A rough occluder leaves some of the image smooth, and so does not raise it.
    """
    sizes = patch_mean(np.abs(curvatures(images)).mean(axis=1)).reshape(len(images), -1)
    quarter = sizes.shape[1] // 4
    return np.partition(sizes, quarter, axis=1)[:, quarter]


def _basis(train: Batch, label: int) -> np.ndarray:
    """Return the leading singular vectors of a class's images, as rows."""
    images = train.block(spread(train.once(gallery.members)[label], gallery.SAMPLE))
    rows = images.reshape(len(images), -1).astype(float)
    squares, vectors = np.linalg.eigh(rows @ rows.T)
    squares, vectors = squares[::-1][:_RANK], vectors[:, ::-1][:, :_RANK]
    kept = squares > squares[0] * np.finfo(np.float32).eps
    return ((vectors[:, kept] / np.sqrt(squares[kept])).T @ rows).astype(np.float32)


@kernel(reorder=True)
def _fit(
    basis: np.ndarray, image: np.ndarray, prior: np.ndarray, start: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Return each pixel's biweight under the last width, after one step under each width.

    Speckle leaves the weights evenly spread, so their mean stands in for the weighted Gram matrix.
    The outliers within the width hold a step back, so it is doubled.
    """
    size, one = len(image), np.float32(1)
    residual, weights = image.copy(), np.empty(size, np.float32)
    pull, step = start.copy(), one  # What is projected on the basis and added to the fit.
    for width in widths:
        for k in range(len(basis)):
            row, along = basis[k], np.float32(0)
            for i in range(size):
                along += row[i] * pull[i]
            along *= step
            for i in range(size):
                residual[i] -= along * row[i]
        total, scale = np.float32(0), one / (width * width)
        for i in range(size):
            near = max(one - residual[i] * residual[i] * scale, np.float32(0))
            weights[i] = weight = near * near * prior[i]
            pull[i] = weight * residual[i]
            total += weight
        step = np.float32(2 * size) / max(total, one)
    return weights
