"""Register a test image: find the pose that brings it into line with the training images."""

from functools import cached_property

import numpy as np

from tasks.alignment.poses import UNMOVED, unmoved
from tasks.alignment.search import THOROUGH_PIXELS, PoseSearch, too_small, unit
from tasks.images.samples import by_label, spread
from tasks.images.stacks import Selection

TEMPLATE_IMAGES = 24
"""The most images that make up a template. More would hardly change their mean."""

_TEMPLATES = 48  # Further classes share these, so that a search's time does not grow with them.
_EXAMPLES = 1024  # The most single training images that are kept, which bounds time and memory.
# A search finds some agreement in any image. So a pose must beat the image as it was given by this
# factor, and by so much more, which is about the deviation of a chance agreement.
_CLEAR_FACTOR = 1.3
_CLEAR_GAIN = 1.5


class Registration:
    """Finds poses for test images, each by itself, against a template of each class.

    Parameters
    ----------
    train
        The training images, count by height by width by channels, in line with each other.
    labels
        Their classes.
    pixels
        The coarse size of the search.
    """

    def __init__(
        self, train: np.ndarray | Selection, labels: np.ndarray, pixels: int = THOROUGH_PIXELS
    ) -> None:
        self._declines = too_small(train.shape[1:], pixels)
        if self._declines:
            return
        self._sample = train[spread(np.arange(len(train)), _EXAMPLES)]
        self._search = PoseSearch(train.shape[1:], pixels, float(np.ptp(self._sample)) or 1)
        shared = np.unique(labels, return_inverse=True)[1] % _TEMPLATES
        groups = [
            self._search.grey(train[spread(rows, TEMPLATE_IMAGES)]) for rows in by_label(shared)
        ]
        self._templates = [
            level.templates(np.stack([level.describe_each(group).sum(axis=0) for group in groups]))
            for level in self._search.levels
        ]
        self._spectra = self._search.spectra(self._templates[0])

    def find(self, images: np.ndarray) -> np.ndarray:
        """Return one pose for each image. It is UNMOVED unless a move clearly helps.

        The move must bring the image nearer to a class's template, and also to a single training
        image. That spares an image whose pose is unusual for its class, but was seen in training.
        """
        result = unmoved(len(images))
        for row, image in enumerate(images):
            poses, gains = self.candidates(image)
            if not (gains > 0).any():
                continue
            grey = self._search.grey(image[None])[0]
            found = self._search.levels[0].describe(grey, np.vstack([UNMOVED, poses]))
            nearest = (found @ self._examples.T).max(axis=1)
            as_given, as_moved = nearest[0], nearest[1:]
            best = np.argmax(as_moved + gains)
            if as_moved[best] > _CLEAR_FACTOR * as_given:
                result[row] = poses[best]
        return result

    def candidates(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a few likely poses for one image, best first, and the gain of each.

        A gain is positive if the pose is clearly better than leaving the image as it is.
        """
        if self._declines:
            return unmoved(0), np.empty(0)
        grey = self._search.grey(image[None])[0]
        # A larger image has a denser grid, and so more false peaks above the true one.
        poses = self._search.on_grid(grey, self._spectra, round(self._search.levels[0].side))
        for level, templates in zip(self._search.levels, self._templates, strict=True):
            poses, agreements = level.refine(grey, poses, templates)
        as_given = (level.describe(grey, unmoved(1)) @ templates.T).max()
        return poses, agreements - (_CLEAR_FACTOR * as_given + _CLEAR_GAIN)

    @cached_property
    def _examples(self) -> np.ndarray:
        return unit(self._search.levels[0].describe_each(self._search.grey(self._sample)))
