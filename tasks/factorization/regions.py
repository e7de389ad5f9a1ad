"""Damage that covers an area: where it is, from the evidence of its pixels and of its outline.

Pixels alone cannot tell an occluder from dark hair, as both are far from what was predicted. But an
occluder ends in a step from one pixel to the next, where an edge of the scene spreads over several.
"""

import numpy as np

_SIDE = 50  # In larger images, this many pixels along a side count as independent.
_FULL_STEP, _CHEAPEST = 1.05, 0.03  # At this sharpness, an outline's cost has fallen to this share.
_BORDER = 0.5  # The share that it costs along the border of the image.
_BOXES, _BOX_SCORE = 3, 17.0
_BOX_STEP = 0.45  # A seam that is sharper than this speaks for a box's side.
_BOX_PIXEL = 0.03  # What sound-looking pixels inside count for against it.
_BOX_ODDS = 3.0  # The prior log odds of damage inside a box.


class Regions:
    """An Ising prior on each image's damage, which follows sharp steps and favours boxes.

    Args:
        images: Count by height by width, with NaN where nothing is known.
        flat: 1 at the values that recur exactly, in the same shape.
        outline: What a unit of outline costs where there is no step, in nats.
    """

    def __init__(self, images: np.ndarray, flat: np.ndarray, outline: float) -> None:
        self._grain = np.float32(max(images[0].size ** 0.5 / _SIDE, 1))
        steps = _sharpness(images), _sharpness(np.ascontiguousarray(images.transpose(0, 2, 1)))
        self._costs = [outline * np.clip(1 - step / _FULL_STEP, _CHEAPEST, 1) for step in steps]
        for step in steps:
            step[:, 1:-1] -= _BOX_STEP
        self._sides = steps
        border = np.full(images.shape[1:], -_BORDER * outline, np.float32)
        border[1:-1, 1:-1] = 0
        self._prior = self._border = border * (1 - flat)
        self.boxed = np.zeros(images.shape, bool)

    def find_boxes(self, evidence: np.ndarray) -> None:
        """Raise the prior inside boxes whose sides are steps, whatever they show."""
        from tasks.factorization.outlines import find_boxes

        gains = np.minimum(evidence, 0) * (_BOX_PIXEL / self._grain)
        self.boxed = find_boxes(gains, *self._sides, _BOX_SCORE * float(self._grain), _BOXES)
        self._prior = np.where(self.boxed, np.float32(_BOX_ODDS), self._border)

    def outside(self, evidence: np.ndarray) -> np.ndarray:
        """Return the chance that each pixel is in no region, given its own log odds that it is."""
        from tasks.factorization.outlines import propagate

        odds = evidence / self._grain
        odds += self._prior
        propagate(odds, *self._costs, 2)
        odds *= -0.25  # The logistic function's tangent, which reaches 0 and 1.
        odds += 0.5
        return np.clip(odds, 0, 1, out=odds)


def _sharpness(images: np.ndarray) -> np.ndarray:
    """Return the log of the step above each row, over the mean of the steps either side of it."""
    count, height, width = images.shape
    steps = np.abs(images[:, 1:] - images[:, :-1])
    known = ~np.isnan(steps)
    steps[~known] = 0
    steps += steps.mean(axis=(1, 2), keepdims=True) / 2 + 1e-6
    beside = np.pad(steps, ((0, 0), (1, 1), (0, 0)), "reflect")
    steps /= beside[:, :-2] + beside[:, 2:]
    sharpness = np.zeros((count, height + 1, width), np.float32)
    np.clip(np.log(2 * steps), -1, 2, out=sharpness[:, 1:-1])
    return sharpness
