"""Some of a dataset's images, as a fit or a score is shown them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.dataset import Dataset
from tasks.images.stacks import BLOCK, Selection, blocks
from tasks.methods.plugins import Plugin

# Each use of a trial's seed has its own stream of random numbers.
TEST_STREAM, VALIDATION_STREAM, TRAINING_STREAM = 1, 2, 3
_LABEL_STREAM, _DAMAGE = 5, 7
_PIXELS_AT_A_TIME = 2**23  # In one run. Changing it changes the occlusions of large datasets.


class Block(NamedTuple):
    """Images that are labelled together: some `rows` of one run, in one repeat of a sample."""

    repeat: int
    run: int
    start: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + BLOCK)


class Training(NamedTuple):
    """Training images as the algorithm sees them. `hidden` marks the pixels that were covered."""

    images: Selection
    labels: np.ndarray
    hidden: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Sample:
    """Images by their `indices`, and the changes that are made to them.

    Random changes are drawn for a *run* of images at a time, which bounds the memory that they
    take. A run is then labelled in smaller *blocks*.

    Attributes
    ----------
    stream
        Seeds the changes.
    damage
        The study's `train_occlusion`, for images that come from the training set.
    occlusion
        The condition, which is applied after any damage.
    repeats
        How many times the images are shown, changed anew each time.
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

    def blocks(self, dataset: Dataset) -> list[Block]:
        """Return the blocks of all that is shown, in order."""
        return [
            Block(repeat, run, rows.start)
            for repeat in range(self.repeats)
            for run, indices in enumerate(self.runs(dataset))
            for rows in blocks(len(indices))
        ]

    def runs(self, dataset: Dataset) -> list[np.ndarray]:
        """Return the indices of the images in each run."""
        return [self.indices[rows] for rows in blocks(len(self.indices), _run_size(dataset))]

    def shown(
        self, dataset: Dataset, plugins: tuple[Plugin, ...], run: int, repeat: int = 0
    ) -> np.ndarray:
        """Return one run of the images."""
        images, _ = self._damaged(dataset, plugins, run)
        if self.occlusion is None:
            return images
        seed = (*self.stream, run, repeat) if run or repeat else self.stream
        return occlude(images, self.occlusion, seed, plugins).images

    def at(self, places: np.ndarray, dataset: Dataset, plugins: tuple[Plugin, ...]) -> np.ndarray:
        """Return some of the images as they are first shown. Only their runs are computed."""
        runs, within = np.divmod(places, _run_size(dataset))
        images = np.empty((len(places), *dataset.images.shape[1:]), np.float32)
        for run in np.unique(runs).tolist():
            images[runs == run] = self.shown(dataset, plugins, run)[within[runs == run]]
        return images

    def training(self, dataset: Dataset, plugins: tuple[Plugin, ...]) -> Training:
        """Return all the images with their damage, but without the condition."""
        labels = dataset.labels[self.indices]
        if self.damage is None:
            return Training(Selection(dataset.images, self.indices), labels, None)
        runs = (self._damaged(dataset, plugins, run) for run in range(len(self.runs(dataset))))
        images, hidden = map(np.concatenate, zip(*runs, strict=True))
        return Training(Selection(images), labels, hidden)

    def _damaged(
        self, dataset: Dataset, plugins: tuple[Plugin, ...], run: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        images = dataset.images[self.runs(dataset)[run]]
        if self.damage is None:
            return images, None
        return occlude(images, self.damage, (*self.stream, run, 0, _DAMAGE), plugins)


def with_mask(images: np.ndarray, dataset: Dataset, indices: np.ndarray) -> np.ndarray:
    """Return the dataset's images at these indices as a masked array, if the user masked any."""
    if dataset.hidden is None:
        return images
    hidden = np.broadcast_to(dataset.hidden[indices][..., None], images.shape)
    return np.ma.masked_array(images, hidden)


def hide_labels(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return the labels with -1 in place of all but a `share` of each class.

    A class keeps the nearest whole number of its labels, and at least one if the share is not 0.
    Under one seed, a larger share keeps the same labels and more.
    """
    shuffled = np.random.default_rng([seed, _LABEL_STREAM]).permutation(len(labels))
    seen = np.full(len(labels), -1)
    for label in np.unique(labels):
        members = shuffled[labels[shuffled] == label]
        count = max(int(share * len(members) + 0.5), 1) if share else 0
        seen[members[:count]] = label
    return seen


def _run_size(dataset: Dataset) -> int:
    height, width = dataset.shape
    return max(_PIXELS_AT_A_TIME // (height * width), 1)
