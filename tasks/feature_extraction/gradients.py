"""The directions of an image's derivatives, which lighting changes far less than its brightness."""

import numpy as np

from tasks.feature_extraction.grey import brightness
from tasks.images import filters
from tasks.methods.declarations import features
from tasks.methods.parameters import Number

_PIXELS = 2048  # Larger images are reduced to this, so that a derivative spans the same detail.
_BLACK = 0.01  # Added before the logarithm, which would otherwise magnify the noise in shadows.
_BLUR = 1.35  # The σ, in pixels, of the blur that keeps noise out of the derivatives.
_FAINT = 0.005  # A derivative this short is scaled to length 1/2, so flat regions count little.
_SLOPE = 0.5  # The weight of first derivatives, which shading changes more than second ones.
_BATCH = 32  # So many images at a time fit in the processor's cache.


@features("gradients", gradient_cell=Number(1, 64, default=1, integer=True))
def gradients(images: np.ndarray, gradient_cell: int) -> np.ndarray:
    """Return count by height by width by 10, averaged over cells of `gradient_cell` pixels a side.

    At each pixel of the log brightness, the two first derivatives are scaled to one length, and so
    are the three second ones. Each then gives its positive and its negative part.
    """
    shape = filters.reduced(images.shape[1:3], _PIXELS)
    grid = [max(round(side / gradient_cell), 1) for side in shape]
    found = np.empty((len(images), *grid, 10), np.float32)
    for first in range(0, len(images), _BATCH):
        grey = filters.resize(brightness(images[first : first + _BATCH]), shape)
        logs = filters.blur(np.log(grey + _BLACK), _BLUR)
        slopes, curvatures = np.stack(filters.slopes(logs), axis=1), filters.curvatures(logs)
        signed = np.concatenate([_SLOPE * _direction(slopes), _direction(curvatures)], axis=1)
        parts = np.maximum(np.concatenate([signed, -signed], axis=1), 0)
        pooled = filters.resize(parts.reshape(-1, *shape), grid).reshape(-1, 10, *grid)
        found[first : first + _BATCH] = np.moveaxis(pooled, 1, -1)
    return found


def _direction(derivatives: np.ndarray) -> np.ndarray:
    return derivatives / (np.linalg.norm(derivatives, axis=1, keepdims=True) + _FAINT)
