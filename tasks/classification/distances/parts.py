"""A distance in which a hidden part of the image spoils only the basis images that cover it."""

import numpy as np

from tasks.classification.batch import Batch
from tasks.images.stacks import blocks
from tasks.methods.declarations import distance

SCALE_SHARE = 1 / 8
"""The scale of the loss, as a share of the responses' standard deviation over the training images.

On held-out training images of six databases, faces did best with a smaller share and digits with a
larger one. Halving or doubling it changed their rates by 0.04 at most.
"""


@distance("parts")
def parts(test: Batch, train: Batch) -> np.ndarray:
    """Σ log(1 + (d / scale)²), where d is the difference of one basis image's two responses.

    A basis image's response to a picture is the mean of the pixels that it covers, weighted by the
    basis image. Unlike a code, it does not depend on any other pixel. The loss grows very slowly
    for a large d, so the few responses that an occlusion spoils count for little. This works only
    if the basis images are sparse. With `algorithm: pixels`, each pixel is a part of its own.
    """
    from tasks.classification.saturating import log_losses  # Listing methods must not load Numba.

    scale, training_points = train.once(_learn)
    return log_losses(_points(_responses(test), scale), training_points)


def _learn(train: Batch) -> tuple[float, np.ndarray]:
    """Return the scale of the loss, and the training images' points as columns."""
    responses = _responses(train)
    spread = float(np.sqrt(responses.var(axis=0).mean(dtype=float)))
    scale = SCALE_SHARE * (spread or 1.0)
    return scale, np.ascontiguousarray(_points(responses, scale).T)


def _responses(batch: Batch) -> np.ndarray:
    """Return Wᵀy for each image y, where the sizes of each column of W sum to 1."""
    basis = batch.basis
    if basis.W is None:
        return batch.features.flat(slice(None))
    sums = np.abs(basis.W).sum(axis=0)
    each = [basis.correlations(batch.features.flat(rows)) for rows in blocks(len(batch))]
    return np.concatenate(each) / np.where(sums > 0, sums, 1)


def _points(responses: np.ndarray, scale: float) -> np.ndarray:
    """Return the responses in units of the scale, padded with zeros as `log_losses` needs."""
    from tasks.classification.saturating import GROUP

    count, length = responses.shape
    points = np.zeros((count, length + -length % GROUP), np.float32)
    np.divide(responses, scale, out=points[:, :length])
    return points
