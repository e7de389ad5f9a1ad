"""Recognise an image in which so many single pixels are wrong that no patch is left whole.

A face under new lighting is nearly a combination of its pictures under other lighting. Each
class's combination is fitted under Tukey's biweight, which ignores pixels that are far off, with a
width that shrinks from step to step. The right class then passes through the most pixels.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tasks.classification.batch import Batch
from tasks.classification.robust.sampling import members, sample, span, spread
from tasks.images.filters import curvatures, patch_mean
from tasks.jit import kernel

_RANK = 6
_WIDTHS = np.geomspace(0.6, 0.1, 20, dtype=np.float32)  # As shares of the range of grey levels.
_OVERSHOOT = 2  # Outliers within the width hold a step back, so it is lengthened.
_ROUGH = 0.1  # So much more roughness than any training image has is surely speckle.
_LEGIBLE = 2  # Medians that are so many times rougher than usual hold no pose to find.
_SAMPLE = 64


def speckled(test: Batch, train: Batch) -> np.ndarray:
    """Return how surely each image is speckled all over, from 0 to 1."""
    excess = _roughness(test.images) - train.once(_usual).roughness
    return (excess / (_ROUGH * train.once(span))).clip(0, 1)


def usual_roughness(train: Batch) -> float:
    """Return a roughness well above the training images', as a share of their range."""
    return train.once(_usual).roughness / train.once(span)


def cleaned(test: Batch, train: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the images with specks replaced by local medians, and for which that is enough."""
    images, legible = test.images.copy(), np.ones(len(test), bool)
    for n in np.flatnonzero(test.once(speckled, train)):
        windows = sliding_window_view(np.pad(images[n], 1, "reflect"), (3, 3))
        medians = np.sort(windows.reshape(*test.shape, 9))[..., 4]
        legible[n] = _roughness(medians[None])[0] <= _LEGIBLE * train.once(_usual).roughness
        if legible[n]:
            np.copyto(
                images[n], medians, where=abs(images[n] - medians) > _ROUGH * train.once(span)
            )
    return images, legible


def inliers(image: np.ndarray, train: Batch, classes: Iterable[int]) -> np.ndarray:
    """Return classes by pixels: how near each class's fit comes to each pixel, from 0 to 1."""
    pixels, usual = image.flatten(), train.once(_usual)
    prior, widths = _prior(pixels, usual), _WIDTHS * np.float32(train.once(span))
    bases = (train.once(_basis, label) for label in classes)
    return np.stack([_fit(basis, pixels, prior, usual.mean, widths) for basis in bases])


class _Usual(NamedTuple):
    """Training images' mean, a roughness well above theirs, and the shares of their extremes."""

    mean: np.ndarray
    roughness: float
    black: float
    white: float
    shares: tuple[float, float]


def _usual(train: Batch) -> _Usual:
    images = sample(train, _SAMPLE)
    black, white = images.min(), images.max()
    shares = np.mean(images == black), np.mean(images == white)
    return _Usual(images.mean(axis=0).ravel(), 2 * _roughness(images).max(), black, white, shares)


def _prior(pixels: np.ndarray, usual: _Usual) -> np.ndarray:
    """Discount pure black and white, as far as they are commoner than in the training images.

    Otherwise a black picture, which every class can make, would pass through all the pepper.
    """
    prior, extremes = np.ones_like(pixels), (pixels <= usual.black, pixels >= usual.white)
    for extreme, share in zip(extremes, usual.shares, strict=True):
        prior[extreme] = share / max(extreme.mean(), share)
    return prior


def _roughness(images: np.ndarray) -> np.ndarray:
    """Return the lower quartile of the local size of each image's second differences."""
    sizes = patch_mean(np.abs(curvatures(images)).mean(axis=1)).reshape(len(images), -1)
    quarter = sizes.shape[1] // 4
    return np.partition(sizes, quarter, axis=1)[:, quarter]


def _basis(train: Batch, label: int) -> np.ndarray:
    """Return the leading singular vectors of a class's images, as rows."""
    images = train.block(spread(train.once(members)[label], _SAMPLE))
    rows = images.reshape(len(images), -1).astype(float)
    squares, vectors = (part[..., ::-1][..., :_RANK] for part in np.linalg.eigh(rows @ rows.T))
    kept = squares > squares[0] * np.finfo(np.float32).eps
    return ((vectors[:, kept] / np.sqrt(squares[kept])).T @ rows).astype(np.float32)


@kernel(reorder=True)
def _fit(
    basis: np.ndarray, image: np.ndarray, prior: np.ndarray, start: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Return each pixel's biweight under the last width, after a step of mean shift under each.

    Speckle leaves the weights evenly spread, so their mean stands in for the weighted Gram matrix.
    """
    size, one = len(image), np.float32(1)
    residual, pull, weights = image.copy(), start.copy(), np.empty(size, np.float32)
    step = one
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
        step = np.float32(_OVERSHOOT * size) / max(total, one)
    return weights
