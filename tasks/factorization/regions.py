"""Find the regions of an image that are covered, from its pixels' evidence and from its outlines.

Pixels alone cannot tell an occluder from dark hair, as both are far from what was predicted. But an
occluder ends in a step from one pixel to the next, where the scene's own edges are gradual. So a
region pays for its outline (an Ising prior), and pays little where the outline follows such a step.
"""

import numpy as np

from tasks.factorization.algebra import TINY

# In a larger image, neighbours tell the same story. So many pixels along a side count as separate.
_SIDE = 50
_SHARPEST = 2.0  # The limit on `_sharpness`, so that a few stark edges cannot make a box.
_CHEAPEST = 0.05  # An outline along the sharpest step still costs this share.
_BORDER = 0.5  # Along the image's border it costs this share, or shadows there would be free.

# Most occluders are boxes, which their sides give away even where their pixels look sound.
_BOXES = 3  # The most that are sought in one image.
_BOX_STEP = 0.45  # Each pixel of a side scores its `_sharpness` less this.
_BOX_PIXEL = 0.03  # The weight of sound-looking pixels inside, as objects have sharp sides too.
_BOX_SCORE = 17.0  # The least score of a box. Photographs seldom reach it by chance.
_BOX_ODDS = 3.0  # The prior log odds of damage inside a box, which outweigh any one pixel.


class Regions:
    """The regions of damage in some grey images.

    Parameters
    ----------
    images : ndarray
        Count by height by width, with NaN where nothing is known.
    flat : ndarray
        1 at their flat values.
    outline : float
        What one pixel's length of outline costs where there is no step, as log odds.

    Attributes
    ----------
    boxed : ndarray
        True inside the boxes. They are found in the first call of `outside`.
    """

    def __init__(self, images: np.ndarray, flat: np.ndarray, outline: float) -> None:
        self._grain = np.float32(max(images[0].size ** 0.5 / _SIDE, 1))
        self._steps = _sharpness(images), _sharpness(np.ascontiguousarray(images.swapaxes(1, 2)))
        self._costs = [outline * np.clip(1 - step, _CHEAPEST, 1) for step in self._steps]
        border = np.full(images.shape[1:], -_BORDER * outline, np.float32)
        border[1:-1, 1:-1] = 0
        self._prior = border * (1 - flat)  # A flat fill is no shadow, so it may end there freely.
        self._searched = False
        self.boxed = np.zeros(images.shape, bool)

    def outside(self, evidence: np.ndarray, doubt: float) -> np.ndarray:
        """Return the chance that each pixel is in no region.

        `evidence` is each pixel's own log odds that it is in one, and `doubt` is taken from those.
        """
        from tasks.factorization.mixture import propagate

        if not self._searched:
            self.boxed, self._searched = self._find_boxes(evidence), True
            self._prior[self.boxed] = _BOX_ODDS
        odds = (evidence - doubt) / self._grain + self._prior
        propagate(odds, *self._costs, rounds=2)
        # This is the tangent of the logistic function, which unlike that function reaches 0 and 1.
        return np.clip((2 - odds) / 4, 0, 1)

    def _find_boxes(self, evidence: np.ndarray) -> np.ndarray:
        from tasks.factorization.mixture import find_boxes

        sides = [step.copy() for step in self._steps]
        for side in sides:
            side[:, 1:-1] -= _BOX_STEP  # A side on the image's border scores nothing.
        gains = np.minimum(evidence, 0) * (_BOX_PIXEL / self._grain)
        return find_boxes(gains, *sides, _BOX_SCORE * float(self._grain), _BOXES)


def _sharpness(images: np.ndarray) -> np.ndarray:
    """Return the log of the step above each row, over the mean of the steps either side of it."""
    count, height, width = images.shape
    steps = np.nan_to_num(np.abs(images[:, 1:] - images[:, :-1]), copy=False)
    steps += steps.mean(axis=(1, 2), keepdims=True) / 2 + TINY  # Faint steps are all alike.
    beside = np.pad(steps, ((0, 0), (1, 1), (0, 0)), "reflect")
    sharpness = np.zeros((count, height + 1, width), np.float32)
    sharpness[:, 1:-1] = np.log(2 * steps / (beside[:, :-2] + beside[:, 2:]))
    return np.clip(sharpness, -_SHARPEST, _SHARPEST, out=sharpness)
