"""Find the shift, turn and zoom that bring an image into line with the training images."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tasks.alignment.poses import UNMOVED, unmoved, warp_each
from tasks.alignment.search import Grid, levels, unit
from tasks.images.filters import reduced, resize

_LEAST_SIDE = 12  # In smaller pictures a search finds more false poses than true ones.

# Classes share templates where there are more than this, or than so few pixels can tell apart.
_COARSE_CLASSES, _FINE_CLASSES, _PIXELS_A_CLASS = 48, 192, 12
MEMBERS = 24  # The most images that make up a template.
_STARTS = 1.2  # Poses of the grid that are improved, for each pixel of the side.
_GAIN, _SHARE = 1.5, 0.3  # What a move must add to the agreement, outright and as a share of it.
_EXAMPLES, _CLOSER = 1024, 1.3  # It must also agree so much better with one of so many images.


def too_small(shape: Sequence[int], pixels: int = 2048) -> bool:
    """Return whether images of this height and width are too small to be aligned."""
    return min(reduced(shape, pixels)) < _LEAST_SIDE


class Registration:
    """Registers images with the training images, each by itself."""

    def __init__(self, train: np.ndarray, labels: np.ndarray, pixels: int = 2048) -> None:
        self._shape = reduced(train.shape[1:], 4 * pixels)
        self._levels: list = []
        self._sample = train[:: math.ceil(len(train) / _EXAMPLES)]
        if too_small(train.shape[1:], pixels):
            return
        count = min(_FINE_CLASSES, math.prod(self._shape) // _PIXELS_A_CLASS)
        classes = np.unique(labels, return_inverse=True)[1] % count
        members = [np.flatnonzero(classes == c) for c in range(classes.max() + 1)]
        groups = [self._grey(train[own[:: math.ceil(len(own) / MEMBERS)]]) for own in members]
        self._levels = levels(self._shape, pixels, float(np.ptp(np.concatenate(groups))) or 1)
        self._templates = [
            level.templates(
                np.concatenate([sum(level.describe(x, UNMOVED[None]) for x in g) for g in groups])
            )
            for level in self._levels
        ]
        self._grid = Grid(self._levels[0])
        count = min(_COARSE_CLASSES, len(groups))
        shared = unit(np.stack([self._templates[0][c::count].sum(axis=0) for c in range(count)]))
        self._spectra = self._grid.spectra(shared)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Return the images registered. One that no move clearly improves is left as it is."""
        return warp_each(images, self.find(images))

    def find(self, images: np.ndarray) -> np.ndarray:
        """Return a pose for each image, which is UNMOVED unless a move clearly helps."""
        result = unmoved(len(images))
        for row, image in enumerate(images):
            poses, gains = self.poses(image)
            if (gains > 0).any():
                tried = np.vstack([UNMOVED, poses])
                found = self._levels[0].describe(self._grey(image[None])[0], tried)
                nearest = (found @ self._examples.T).max(axis=1)
                best = 1 + np.argmax(nearest[1:] + gains)
                if nearest[best] > _CLOSER * nearest[0]:
                    result[row] = tried[best]
        return result

    def poses(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a few likely poses, best first, and how clearly each beats leaving the image."""
        if not self._levels:
            return np.empty((0, 2), complex), np.empty(0)
        grey = self._grey(image[None])[0]
        poses = self._grid.best(grey, self._spectra, round(_STARTS * self._levels[0].side))
        for level, templates in zip(self._levels, self._templates, strict=True):
            poses, scores = level.refine(grey, poses, templates)
        given = (level.describe(grey, UNMOVED[None]) @ templates.T).max()
        return poses, scores - (1 + _SHARE) * given - _GAIN

    @cached_property
    def _examples(self) -> np.ndarray:
        """Single training images, which show the poses that a class comes in."""
        level = self._levels[0]
        rows = [level.describe(image, UNMOVED[None]) for image in self._grey(self._sample)]
        return unit(np.concatenate(rows))

    def _grey(self, images: np.ndarray) -> np.ndarray:
        return resize(images.mean(axis=3, dtype=np.float32), self._shape)
