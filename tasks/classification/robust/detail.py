"""Match the finest texture of an image with each class's, where images are aligned well enough.

Each pixel is described by the direction of its three second differences. Smooth lighting only
scales those, and between unrelated pictures they agree by chance alone, nearly independently from
pixel to pixel. So an occluder averages to nothing, and a small visible part still stands out. The
same is done at half the size, which survives the noise of a dark picture.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from tasks.alignment.poses import UNMOVED
from tasks.classification.batch import Batch
from tasks.classification.robust.sampling import members, sample, span, spread
from tasks.images.filters import curvatures, moved, patch_mean, reduced, resize
from tasks.images.stacks import blocks
from tasks.jit import kernel

_FAINT = 1e-3  # Second differences below this share of the range of grey levels count as flat.
_CELL = 4  # Agreement is pooled over squares of this side.
_COARSE_WEIGHT = 0.2  # A quarter as many pixels agree by chance, so they count for less.
_STEP, _STEP_COST = 2, 0.1  # An image may move so many pixels each way, for this share a step.
_POSED = 0.65  # Where detail decides, the share of it that counts in a pose that was searched for.
_CHANCE = 0.1  # In a map of trust, the agreement that a region may reach with the wrong class.
# The weight rises to its full value as nine training images in ten come to prefer their own class
# by between so many standard deviations.
_WEIGHT, _SEPARATIONS = 500, (1.4, 3.1)
# Where no class has two images to tell, it rises as different classes line up with each other.
_LONE_WEIGHT, _LINED_UP = 30, (0.93, 0.97)
_LONE_PIXELS = (400, 8192)  # Fewer hold too little detail, and more add only grain.
_LEAD, _LEAD_WEIGHT = 2, 30  # A lead of this factor over every other class counts in any case.

_LEAST_SIDE = 12
_SAMPLE_CLASSES, _SAMPLE_MEMBERS = 16, 8
_MOVES = np.array(list(product((0, -1, 1), repeat=2)))
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Layer:
    """Each class's mean directions, at one size.

    Attributes:
        shape: The height and width at which images are compared.
        faint: The size of second differences that counts as flat.
        means: Classes by a cell's features by cells, in 127ths.
        gains: What brings each class's mean to unit length a pixel.
    """

    shape: tuple[int, int]
    faint: float
    means: np.ndarray
    gains: np.ndarray

    @classmethod
    def learn(cls, train: Batch, shape: tuple[int, int]) -> "Layer":
        faint, means = _FAINT * train.once(span), []
        for own in train.once(members):
            parts = (_directions(train.block(own[rows]), shape, faint) for rows in blocks(len(own)))
            total = _by_cell(np.sum([part.sum(axis=0) for part in parts], axis=0))
            means.append(np.rint(total * (127 / len(own))).astype(np.int8))
        gains = [(3 * np.square(mean, dtype=float).mean() + 1) ** -0.5 for mean in means]
        return cls(shape, faint, np.stack(means), np.array(gains, np.float32))

    def cells(self, image: np.ndarray, classes: slice = slice(None)) -> np.ndarray:
        """Return classes by rows by columns: the mean agreement within each cell."""
        found = _by_cell(_directions(image[None], self.shape, self.faint)[0])
        cells = _agreement(found, self.means[classes], self.gains[classes] / _CELL**2)
        return cells.reshape(len(cells), self.shape[0] // _CELL, -1)


@dataclass(frozen=True, eq=False)
class Textures:
    """The classes at the size that best tells them apart, and at half of that.

    Attributes:
        weight: What a unit of evidence takes off a cost.
    """

    fine: Layer
    coarse: Layer
    weight: float

    @classmethod
    def learn(cls, train: Batch) -> "Textures | None":
        """Return None if no size tells the classes apart."""
        if min(train.shape) < _LEAST_SIDE or len(train.once(members)) < 2:
            return None
        shape, separation = _best_shape(train)
        if separation is None:
            if shape[0] * shape[1] < _LONE_PIXELS[0]:
                return None
            weight = _LONE_WEIGHT * _ramp(_lined_up(train), _LINED_UP)
        elif (weight := _WEIGHT * _ramp(separation, _SEPARATIONS)) < 1:
            return None
        half = shape[0] // 2, shape[1] // 2
        return cls(Layer.learn(train, shape), Layer.learn(train, half), weight)

    @property
    def decisive(self) -> bool:
        """Whether fine detail outweighs the patches."""
        return self.weight >= 10

    def costs(self, views: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Return poses by classes for the views of one image, of which the first is as given.

        Return also what the second best class has earned, as the level of chance, and the pose
        within a step of the first view that suits it best.
        """
        evidence, pose = np.stack([self._evidence(view) for view in views]), UNMOVED
        evidence[1:] *= _POSED if self.decisive else 1
        rival, best = np.sort(evidence.max(axis=0))[-2:]
        if self.decisive and best < _LEAD * rival:
            steps = round(_STEP * len(views[0]) / self.fine.shape[0]) * _MOVES
            found = [evidence[0], *(self._evidence(moved(views[0], *step)) for step in steps[1:])]
            kept = (1 - _STEP_COST * np.hypot(*_MOVES.T))[:, None] * found
            evidence[0], (down, across) = kept.max(axis=0), steps[kept.max(axis=1).argmax()]
            pose = np.array([1, -complex(across, down) / views[0].size ** 0.5])
            rival = np.sort(evidence.max(axis=0))[-2]
        worth = self.weight * evidence + _LEAD_WEIGHT * np.maximum(evidence - _LEAD * rival, 0)
        return worth.max() - worth, self.weight * rival, pose

    def _evidence(self, image: np.ndarray) -> np.ndarray:
        fine, coarse = (_strength(layer.cells(image)) for layer in (self.fine, self.coarse))
        return fine + _COARSE_WEIGHT * coarse

    def trust(self, image: np.ndarray, label: int) -> np.ndarray:
        """Return how clearly the image agrees with a class at each pixel, from 0 to 1."""
        cells, shape = self.fine.cells(image, slice(label, label + 1)), self.fine.shape
        regions = _regions(cells)
        half = max(float(np.median(regions)) / 2, _CHANCE)  # Trust is full at twice this.
        clear = np.minimum(cells, regions) / half - 1
        covered = resize(clear.clip(0, 1), [side - side % _CELL for side in shape]) ** 2
        whole = np.pad(covered, [(0, 0), *((0, side % _CELL) for side in shape)], "edge")
        return resize(whole, image.shape)[0]


def _regions(cells: np.ndarray) -> np.ndarray:
    """Average each map over 3 by 3 cells, twice."""
    rows, columns = map(_averaging, cells.shape[-2:])
    return rows.T @ cells @ columns


@cache
def _averaging(side: int) -> np.ndarray:
    once = patch_mean(np.eye(side, dtype=np.float32)[:, None])[:, 0]
    return once @ once


def _strength(cells: np.ndarray) -> np.ndarray:
    """Return the mean square of the regions' agreement."""
    agreeing = np.maximum(_regions(cells), 0)
    return np.einsum("...ij,...ij", agreeing, agreeing) / agreeing[0].size


def _directions(images: np.ndarray, shape: tuple[int, int], faint: float) -> np.ndarray:
    """Return images by 3 by height by width: the second differences, scaled to unit length."""
    found = curvatures(resize(images, shape))
    found /= np.sqrt(np.square(found).sum(axis=1, keepdims=True) + faint**2)
    return found


def _by_cell(directions: np.ndarray) -> np.ndarray:
    """Return a cell's features by cells. Rows and columns that fill no cell are cut."""
    down, across = (side // _CELL for side in directions.shape[1:])
    cells = directions[:, : down * _CELL, : across * _CELL].reshape(3, down, _CELL, across, _CELL)
    return np.ascontiguousarray(cells.transpose(0, 2, 4, 1, 3)).reshape(-1, down * across)


def _best_shape(train: Batch) -> tuple[tuple[int, int], float | None]:
    """Halve the images for as long as that separates a sample of the classes better.

    Return that size and the separation, which is None unless some class has two different images.
    """
    largest = sorted(train.once(members), key=lambda own: len(own) < 2)
    count = max(sum(len(own) > 1 for own in largest), _SAMPLE_CLASSES)
    chosen = (spread(own, _SAMPLE_MEMBERS) for own in spread(largest[:count], _SAMPLE_CLASSES))
    groups = [np.stack([*{x.tobytes(): x for x in train.block(own)}.values()]) for own in chosen]
    if max(map(len, groups)) < 2:
        return reduced(train.shape, _LONE_PIXELS[1]), None
    height, width = train.shape
    best, most, faint = (height, width), -np.inf, _FAINT * train.once(span)
    while min(height, width) >= _LEAST_SIDE:
        found = _separation([_directions(own, (height, width), faint) for own in groups])
        if found <= most:
            break
        best, most = (height, width), found
        height, width = height // 2, width // 2
    return best, most


def _ramp(value: float, ends: tuple[float, float]) -> float:
    """Rise from 0 to 1, slowly at first, as a small weight already does much."""
    return float(np.interp(value, ends, (0, 1))) ** 4


def _lined_up(train: Batch) -> float:
    """Return images' agreement with the mean of the others, as a share of that at a best shift."""
    found = _directions(sample(train, 48), reduced(train.shape, 256), _FAINT * train.once(span))
    others = found.sum(axis=0) - found
    shifts = product((0, -1, 1, -2, 2), repeat=2)
    scores = np.array([(moved(found, *shift) * others).sum(axis=(1, 2, 3)) for shift in shifts])
    return float(scores[0].sum() / (np.abs(scores.max(axis=0)).sum() + _TINY))


def _separation(classes: list[np.ndarray]) -> float:
    """Return the lowest decile of how far an image prefers the rest of its class to other classes.

    The unit is the standard deviation of its correlations with those. A few images may agree by
    luck, so the result is less where they are few.
    """
    rows = [features.reshape(len(features), -1) for features in classes]
    sums = np.stack([own.sum(axis=0) for own in rows])
    means = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + _TINY)
    right, wrong = [], []
    for c, own in enumerate(rows):
        if len(own) > 1:
            rest = sums[c] - own
            right.append((own * rest).sum(axis=1) / (np.linalg.norm(rest, axis=1) + _TINY))
        wrong.append(np.delete(own @ means.T, c, axis=1))
    mates, rivals = np.concatenate(right), np.concatenate(wrong)
    lead = (np.quantile(mates, 0.1) - rivals.mean()) / (rivals.std() + _TINY)
    return float(lead / (1 + 2 / len(mates) ** 0.5))


@kernel(reorder=True)
def _agreement(directions: np.ndarray, means: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return classes by cells: the cells' dot products, times each class's gain."""
    result = np.zeros((len(means), means.shape[2]), np.float32)
    for c in range(len(means)):
        total, gain = result[c], gains[c]
        for k in range(0, means.shape[1], 4):  # Four at a time, to store `total` less often.
            ours, theirs = directions[k : k + 4], means[c, k : k + 4]
            for cell in range(len(total)):
                dot = np.float32(0)
                for j in range(4):
                    dot += ours[j, cell] * np.float32(theirs[j, cell])
                total[cell] += gain * dot
    return result
