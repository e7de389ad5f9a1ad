"""Compare the finest texture of an image with each class's, where images are well enough in line.

Each pixel is described by the direction of its three second differences. Smooth lighting only
scales those. Between unrelated images they agree by chance alone, nearly independently from pixel
to pixel. So an occluder averages to nothing, and a small visible part still stands out. The same
is done at half the size, which survives the noise of a dark image.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from tasks.alignment.poses import UNMOVED
from tasks.alignment.search import FAINT, THOROUGH_PIXELS, too_small, unit
from tasks.classification.batch import Batch
from tasks.classification.robust import gallery
from tasks.images.filters import curvatures, moved, patch_mean, reduced, resize
from tasks.images.samples import spread
from tasks.images.stacks import blocks
from tasks.jit import kernel

_PIXELS = 4 * THOROUGH_PIXELS  # Registration is exact to this size, so finer detail is of no use.
_CELL = 4  # Agreement is averaged over squares of this side, where chance mostly cancels.
_HALF_SIZE_WEIGHT = 0.2  # A quarter as many pixels agree more by chance, so they count for less.
_WEIGHT = 500  # So great that the patches only settle what fine detail leaves open.
_CLEAR_LEAD = 2  # Chance hardly ever gives one class so many times the evidence of any other.
# Without a clear lead, the image is also tried so many pixels to each side, which is far quicker
# than a search. Nine tries give chance more room, so each step forfeits a share of the evidence.
_STEP = 2
_STEP_COST = 0.1
_CHANCE_AGREEMENT = 0.1  # In a map of trust, what a region may reach with the wrong class.

# Detail decides if all but the worst training images prefer their own class by so many standard
# deviations. Sets that are in line have 2.5 or more, and the others 1 or less.
_SEPARATION = 2
_WORST_SHARE = 0.1
_SAMPLE_CLASSES = 16
# Where no class has two images, it decides if the classes are in line with each other: a shift must
# add almost nothing to their agreement. That is judged at a size at which all faces look alike.
_IN_LINE = 0.95
_OUTLINE_PIXELS = 256
_LEAST_PIXELS = 400  # A single image with fewer has too little detail to be worth the time.

_TINY = 1e-12


class DetailCosts(NamedTuple):
    """What fine detail says about the views of one image.

    Attributes
    ----------
    costs
        Views by classes.
    chance
        What the second best class has earned, which shows how much chance can.
    pose
        The small step, if any, that suits the first view best.
    """

    costs: np.ndarray
    chance: float
    pose: np.ndarray


class Detail:
    """Each class's fine texture.

    Attributes
    ----------
    decides
        Whether the training images are in line well enough for any evidence to count. If they are
        not, only a clear lead counts.
    """

    def __init__(self, train: Batch, shape: tuple[int, int], decides: bool) -> None:
        self.decides = decides
        self._fine = _Layer(train, shape)
        self._half = _Layer(train, _halved(shape))

    @classmethod
    def learn(cls, train: Batch) -> "Detail | None":
        """Return None where fine detail does not tell the classes apart."""
        shape = reduced(train.shape, _PIXELS)
        if too_small(shape, _PIXELS) or len(train.once(gallery.members)) < 2:
            return None
        classes = _sample_classes(train)
        if max(map(len, classes)) == 1:
            if np.prod(shape) < _LEAST_PIXELS:
                return None
            return cls(train, shape, decides=_agreement_in_place(train) > _IN_LINE)
        # The finest detail may be grain, or slightly out of line. A smaller size may then do.
        while not too_small(shape, _PIXELS):
            if _separation(classes, shape, FAINT * train.once(gallery.grey_range)) > _SEPARATION:
                return cls(train, shape, decides=True)
            shape = _halved(shape)
        return None

    def weigh(self, views: np.ndarray) -> DetailCosts:
        """Weigh the views of one grey image, of which the first is the image as it was given."""
        evidence, pose = np.stack([self._evidence(view) for view in views]), UNMOVED
        second, best = np.sort(evidence.max(axis=0))[-2:]
        if not self.decides:
            worth = _WEIGHT * np.maximum(evidence - _CLEAR_LEAD * second, 0)
            return DetailCosts(worth.max() - worth, 0, pose)
        if best < _CLEAR_LEAD * second:
            evidence[0], pose = self._stepped(views[0], evidence[0])
            second, best = np.sort(evidence.max(axis=0))[-2:]
        return DetailCosts(_WEIGHT * (best - evidence), _WEIGHT * second, pose)

    def trust(self, image: np.ndarray, label: int) -> np.ndarray:
        """Return how clearly the image agrees with a class at each pixel, from 0 to 1."""
        cells = self._fine.agreement(image, slice(label, label + 1))
        regions = _regions(cells)
        # Trust rises from nothing at this agreement to full at twice as much.
        doubtful = max(float(np.median(regions)) / 2, _CHANCE_AGREEMENT)
        clear = np.clip(np.minimum(cells, regions) / doubtful - 1, 0, 1)
        spare = [side % _CELL for side in self._fine.shape]  # Rows and columns in no cell.
        in_cells = resize(clear, np.subtract(self._fine.shape, spare).tolist()) ** 2
        whole = np.pad(in_cells, [(0, 0), (0, spare[0]), (0, spare[1])], "edge")
        return resize(whole, image.shape)[0]

    def _evidence(self, image: np.ndarray) -> np.ndarray:
        """Return each class's mean squared agreement over the regions of the image."""
        fine, half = (_strength(layer.agreement(image)) for layer in (self._fine, self._half))
        return fine + _HALF_SIZE_WEIGHT * half

    def _stepped(self, image: np.ndarray, in_place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's evidence at its best step, and the pose of the best step of all."""
        directions = np.array(list(product((0, -1, 1), repeat=2)))
        steps = round(_STEP * len(image) / self._fine.shape[0]) * directions
        found = np.stack([in_place, *(self._evidence(moved(image, *step)) for step in steps[1:])])
        found *= 1 - _STEP_COST * np.linalg.norm(directions, axis=1, keepdims=True)
        down, across = steps[found.max(axis=1).argmax()]
        return found.max(axis=0), np.array([1, -complex(across, down) / np.sqrt(image.size)])


class _Layer:
    """Each class's mean directions at one size. They are held in bytes, which are quick to read."""

    def __init__(self, train: Batch, shape: tuple[int, int]) -> None:
        self.shape = shape
        self._faint = FAINT * train.once(gallery.grey_range)
        self._means = np.stack([self._mean(train, rows) for rows in train.once(gallery.members)])
        # The gains bring each class's mean to unit length a pixel. The 1 spares a mean of zeros.
        energies = [np.square(mean, dtype=float).sum() / mean.shape[1] for mean in self._means]
        self._gains = (1 / np.sqrt(np.array(energies) / _CELL**2 + 1)).astype(np.float32)

    def agreement(self, image: np.ndarray, classes: slice = slice(None)) -> np.ndarray:
        """Return classes by rows by columns: the mean agreement within each cell."""
        found = _by_cell(_directions(image[None], self.shape, self._faint)[0])
        cells = _dot_products(found, self._means[classes], self._gains[classes] / _CELL**2)
        return cells.reshape(len(cells), self.shape[0] // _CELL, -1)

    def _mean(self, train: Batch, rows: np.ndarray) -> np.ndarray:
        parts = (train.block(rows[part]) for part in blocks(len(rows)))
        total = np.sum([_directions(x, self.shape, self._faint).sum(axis=0) for x in parts], axis=0)
        return np.rint(_by_cell(total) * (np.iinfo(np.int8).max / len(rows))).astype(np.int8)


def _halved(shape: tuple[int, int]) -> tuple[int, int]:
    return shape[0] // 2, shape[1] // 2


def _directions(images: np.ndarray, shape: tuple[int, int], faint: float) -> np.ndarray:
    """Return images by 3 by height by width: the second differences, scaled to unit length."""
    found = curvatures(resize(images, shape))
    found /= np.sqrt(np.square(found).sum(axis=1, keepdims=True) + faint**2)
    return found


def _by_cell(directions: np.ndarray) -> np.ndarray:
    """Return a cell's values by cells. Rows and columns that fill no cell are cut."""
    down, across = (side // _CELL for side in directions.shape[1:])
    cells = directions[:, : down * _CELL, : across * _CELL].reshape(-1, down, _CELL, across, _CELL)
    return np.einsum("cyixj->cijyx", cells).reshape(-1, down * across).copy()


def _regions(cells: np.ndarray) -> np.ndarray:
    """Average each map over 3 by 3 cells, twice."""
    rows, columns = map(_averaging, cells.shape[-2:])
    return rows.T @ cells @ columns


@cache
def _averaging(side: int) -> np.ndarray:
    once = patch_mean(np.eye(side, dtype=np.float32)[:, None])[:, 0]
    return once @ once


def _strength(cells: np.ndarray) -> np.ndarray:
    """Return the mean square of the regions' agreement, which favours one clear region."""
    agreeing = np.maximum(_regions(cells), 0)
    return np.einsum("...ij,...ij", agreeing, agreeing) / agreeing[0].size


def _sample_classes(train: Batch) -> list[np.ndarray]:
    """Return a few different images of each of a few classes, by preference of larger ones."""
    members = train.once(gallery.members)
    several = spread([rows for rows in members if len(rows) > 1], _SAMPLE_CLASSES)
    single = [rows for rows in members if len(rows) == 1]
    classes = []
    for rows in [*several, *single][:_SAMPLE_CLASSES]:
        images = train.block(spread(rows, gallery.SAMPLE // _SAMPLE_CLASSES))
        # Copies of one image agree perfectly, and say nothing about a new image.
        classes.append(np.stack(list({image.tobytes(): image for image in images}.values())))
    return classes


def _separation(classes: list[np.ndarray], shape: tuple[int, int], faint: float) -> float:
    """Return how far most images prefer the rest of their class to other classes.

    The unit is the standard deviation of the correlations with other classes. The result is less
    where the images are few, since those may agree by luck.
    """
    described = [_directions(images, shape, faint).reshape(len(images), -1) for images in classes]
    sums = np.stack([rows.sum(axis=0) for rows in described])
    means = unit(sums)
    right, wrong = [], []
    for label, rows in enumerate(described):
        if len(rows) > 1:
            right.append(np.vecdot(rows, unit(sums[label] - rows)))
        wrong.append(np.delete(rows @ means.T, label, axis=1))
    classmates, others = np.concatenate(right), np.concatenate(wrong)
    lead = (np.quantile(classmates, _WORST_SHARE) - others.mean()) / (others.std() + _TINY)
    return float(lead / (1 + 2 / np.sqrt(len(classmates))))


def _agreement_in_place(train: Batch) -> float:
    """Return the images' agreement with each other, as a share of that at each one's best shift."""
    shape, faint = reduced(train.shape, _OUTLINE_PIXELS), FAINT * train.once(gallery.grey_range)
    found = _directions(gallery.sample(train), shape, faint)
    others = (found.sum(axis=0) - found).reshape(len(found), -1)
    shifted = (moved(found, *shift) for shift in product((0, -1, 1, -2, 2), repeat=2))
    agreements = np.array([np.vecdot(x.reshape(others.shape), others) for x in shifted])
    return float(agreements[0].sum() / (np.abs(agreements.max(axis=0)).sum() + _TINY))


@kernel(reorder=True)
def _dot_products(directions: np.ndarray, means: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return classes by cells: each cell's dot product with the class's, times the class's gain."""
    result = np.zeros((len(means), means.shape[2]), np.float32)
    for c in range(len(means)):
        total, gain = result[c], gains[c]
        for k in range(0, means.shape[1], _CELL):  # A row at a time, to store `total` less often.
            ours, theirs = directions[k : k + _CELL], means[c, k : k + _CELL]
            for cell in range(len(total)):
                dot = np.float32(0)
                for j in range(_CELL):
                    dot += ours[j, cell] * np.float32(theirs[j, cell])
                total[cell] += gain * dot
    return result
