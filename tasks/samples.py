"""Some of a dataset's images, as a fit or a score is shown them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tasks.data.dataset import Dataset
from tasks.methods.plugins import Plugin
from tasks.occlusions.conditions import Occlusion
from tasks.occlusions.painting import occlude

# Beside the trial's seed, these keep the random streams of the occlusions apart.
TEST_STREAM, VALIDATION_STREAM, TRAINING_STREAM = 1, 2, 3
_DAMAGE = 7
_PIXELS_AT_A_TIME = 2**23


@dataclass(frozen=True, eq=False)
class Sample:
    """Images by their `indices`, and what is painted over them.

    Attributes:
        stream: Seeds the painting.
        damage: The study's `train_occlusion`, on images that come from the training set.
        occlusion: The condition, painted over any damage.
        repeats: How many times the images are shown, occluded anew each time.
    """

    indices: np.ndarray
    stream: tuple[int, int]
    damage: Occlusion | None = None
    occlusion: Occlusion | None = None
    repeats: int = 1

    @property
    def order(self) -> np.ndarray:
        """The index of each image that is shown."""
        return np.tile(self.indices, self.repeats)

    def blocks(self, dataset: Dataset, plugins: tuple[Plugin, ...]) -> Iterator[np.ndarray]:
        """Yield the images in their order, a few at a time."""
        for repeat in range(self.repeats):
            for number, (images, _) in enumerate(self.damaged(dataset, plugins)):
                if self.occlusion:
                    further = (number, repeat) if number or repeat else ()
                    seed = (*self.stream, *further)
                    images = occlude(images, self.occlusion, seed, plugins).images
                yield images

    def damaged(
        self, dataset: Dataset, plugins: tuple[Plugin, ...]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of the images under the damage alone, each with its hidden pixels."""
        size = max(_PIXELS_AT_A_TIME // dataset.images[0].size, 1)
        for number, first in enumerate(range(0, len(self.indices), size)):
            images = dataset.images[self.indices[first : first + size]]
            hidden: np.ndarray = np.zeros((), bool)
            if self.damage:
                seed = (*self.stream, number, 0, _DAMAGE)
                images, hidden = occlude(images, self.damage, seed, plugins)
            yield images, np.broadcast_to(hidden, images.shape)
