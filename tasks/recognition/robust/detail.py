"""Match the finest texture of an image with each class's, where images are aligned well enough.

Each pixel is described by the direction of its three second differences. Smooth lighting only
scales those, and between unrelated pictures they agree by chance alone, nearly independently from
pixel to pixel. So an occluder averages to nothing, and a small visible part still stands out.
"""

from dataclasses import dataclass

import numpy as np

from tasks.jit import kernel
from tasks.recognition.batch import Batch
from tasks.recognition.projection import blocks
from tasks.recognition.robust.filters import curvatures, patch_mean, resize
from tasks.recognition.robust.sampling import members, span, spread

_FAINT = 1e-3  # Second differences below this share of the range of grey levels count as flat.
_CELL = 4  # Agreement is pooled over squares of this side.
_CHANCE = 0.1  # The agreement that a region may reach with the wrong class.
_SEPARATION = 3  # Standard deviations by which nine images in ten must prefer their own class.

_LEAST_SIDE = 16
_SAMPLE_CLASSES, _SAMPLE_MEMBERS = 16, 8
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Textures:
    """Each class's mean directions.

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
    def learn(cls, train: Batch) -> "Textures | None":
        """Return them at the scale that best tells the classes apart, or None if none does."""
        shape, classes, faint = _best_shape(train), train.once(members), _FAINT * train.once(span)
        if shape is None:
            return None
        means = np.empty(
            (len(classes), *_directions(train.block(slice(1)), shape, faint)[0].shape), np.int8
        )
        gains = np.empty(len(classes), np.float32)
        for c, own in enumerate(classes):
            parts = (_directions(train.block(own[rows]), shape, faint) for rows in blocks(len(own)))
            means[c] = mean = np.rint(sum(part.sum(axis=0) for part in parts) * (127 / len(own)))
            gains[c] = (3 * np.square(mean).mean() + 1) ** -0.5
        return cls(shape, faint, means, gains)

    def evidence(self, image: np.ndarray) -> np.ndarray:
        """Return for each class the mean square of the agreement that exceeds chance."""
        excess = np.maximum(_regions(self._cells(image, slice(None))) - _CHANCE, 0)
        return np.square(excess).mean(axis=(1, 2))

    def trust(self, image: np.ndarray, label: int) -> np.ndarray:
        """Return how clearly the image agrees with a class at each pixel, from 0 to 1."""
        cells = self._cells(image, slice(label, label + 1))
        regions = _regions(cells)
        half = max(float(np.median(regions)) / 2, _CHANCE)  # Trust is full at twice this.
        clear = np.minimum(cells, regions) / half - 1
        covered = resize(clear.clip(0, 1), [side - side % _CELL for side in self.shape]) ** 2
        whole = np.pad(covered, [(0, 0), *((0, side % _CELL) for side in self.shape)], "edge")
        return resize(whole, image.shape)[0]

    def _cells(self, image: np.ndarray, classes: slice) -> np.ndarray:
        """Return each class's map of the mean agreement within each cell."""
        cells = _agreement(_directions(image[None], self.shape, self.faint)[0], self.means[classes])
        cells *= self.gains[classes, None] / _CELL**2
        return cells.reshape(len(cells), self.shape[0] // _CELL, -1)


def _regions(cells: np.ndarray) -> np.ndarray:
    return patch_mean(patch_mean(cells))


def _directions(images: np.ndarray, shape: tuple[int, int], faint: float) -> np.ndarray:
    """Return images by a cell's features by cells. Rows and columns that fill no cell are cut."""
    found = curvatures(resize(images, shape))
    found /= np.sqrt(np.square(found).sum(axis=1, keepdims=True) + faint**2)
    down, across = (side // _CELL for side in shape)
    cut = found[:, :, : down * _CELL, : across * _CELL].reshape(-1, 3, down, _CELL, across, _CELL)
    return np.ascontiguousarray(cut.transpose(0, 1, 3, 5, 2, 4)).reshape(
        len(cut), -1, down * across
    )


def _best_shape(train: Batch) -> tuple[int, int] | None:
    """Halve the images for as long as that separates a sample of the classes better."""
    paired = [own for own in train.once(members) if len(own) > 1]
    sample = [train.block(spread(own, _SAMPLE_MEMBERS)) for own in spread(paired, _SAMPLE_CLASSES)]
    best, most, faint = None, -np.inf, _FAINT * train.once(span)
    height, width = train.shape
    while len(sample) > 1 and min(height, width) >= _LEAST_SIDE:
        found = _separation([_directions(own, (height, width), faint) for own in sample])
        if found <= most:
            break
        best, most = (height, width), found
        height, width = height // 2, width // 2
    return best if most >= _SEPARATION else None


def _separation(classes: list[np.ndarray]) -> float:
    """Return the lowest decile of how far an image prefers the rest of its class to other classes.

    The unit is the standard deviation of its correlations with those.
    """
    rows = [features.reshape(len(features), -1) for features in classes]
    sums = np.stack([own.sum(axis=0) for own in rows])
    means = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + _TINY)
    right, wrong = [], []
    for c, own in enumerate(rows):
        rest = sums[c] - own
        right.append((own * rest).sum(axis=1) / (np.linalg.norm(rest, axis=1) + _TINY))
        wrong.append(np.delete(own @ means.T, c, axis=1))
    rivals = np.concatenate(wrong)
    return float((np.quantile(np.concatenate(right), 0.1) - rivals.mean()) / (rivals.std() + _TINY))


@kernel
def _agreement(directions: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return classes by cells: the dot products of an image's cells with each class's."""
    result = np.zeros((len(means), means.shape[2]), np.float32)
    for c in range(len(means)):
        for k in range(len(directions)):
            total, ours, theirs = result[c], directions[k], means[c, k]
            for cell in range(len(total)):
                total[cell] += ours[cell] * np.float32(theirs[cell])
    return result
