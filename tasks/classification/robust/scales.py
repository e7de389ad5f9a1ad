"""The features that elastic matching compares, on scales that the training images set."""

from dataclasses import dataclass

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.robust.sampling import numbered, spread
from tasks.images.filters import patch_mean, reduced, resize, slopes
from tasks.images.stacks import blocks

_PIXELS = 1024  # Larger images are reduced, so a patch and a shift keep their size in the picture.
_FAINT = 0.1  # Squared slopes below this share of the mean one count as flat.
_LEAST_SHARE = 0.05
_SAMPLE = 500  # About this many images are enough to measure noise on.
_NORMAL_MEDIAN = 0.6745  # The median size of a standard normal number.
_TINY = 1e-12


@dataclass(frozen=True)
class Scales:
    """How images become features.

    Attributes:
        shape: The height and width that images are reduced to.
        smoothing: How far they are then moved toward their 3 by 3 mean, from 0 to 1.
        faint: The squared slope at which an edge has half its full energy.
        mean: The mean grey level.
        gain: The weight of a grey level's departure from that mean.
    """

    shape: tuple[int, ...]
    smoothing: float
    faint: float
    mean: float
    gain: float

    @classmethod
    def measure(cls, train: Batch) -> "Scales":
        """Return the scales for these training images.

        Grey levels weigh as much as the share of their variance that the class explains. Where
        lighting varies within classes that share is small, and edges decide. Noise is smoothed
        away as far as it makes up the slopes.
        """
        shape = reduced(train.shape, _PIXELS)
        pictures = np.concatenate([resize(train.block(rows), shape) for rows in blocks(len(train))])
        mean = pictures.mean(axis=0, dtype=float)
        total, within = _variances(pictures, mean, train.once(numbered))
        share = 1 if within is None else max(1 - within / (total + _TINY), _LEAST_SHARE)

        sample = spread(pictures, _SAMPLE).astype(float)
        energy = 2 * np.square(slopes(sample)).mean() + _TINY
        noise = min(_noise_variance(sample), total if within is None else within)
        grain = min(4 * noise / energy, 1)  # Each of two slopes is a difference of two pixels.
        gain = share / np.sqrt(total + mean.var() + _TINY)
        return cls(shape, *map(float, (grain, (_FAINT + grain) * energy, mean.mean(), gain)))

    def features(self, images: np.ndarray) -> np.ndarray:
        """Return count by 3 by height by width: two channels of edges, then the grey level.

        Edges are the gradient over its local magnitude, so lighting leaves them nearly unchanged.
        """
        small = resize(images, self.shape)
        pictures = small + self.smoothing * (patch_mean(small) - small)
        down, across = slopes(pictures)
        strength = np.sqrt(patch_mean(down**2 + across**2) + self.faint)
        grey = (pictures - self.mean) * self.gain
        return np.stack([down / strength, across / strength, grey], axis=1)


def _variances(
    pictures: np.ndarray, mean: np.ndarray, classes: np.ndarray
) -> tuple[float, float | None]:
    """Return a pixel's mean variance overall, and within a class if any has two pictures."""
    sizes = np.bincount(classes)
    sums, squares = np.zeros((len(sizes), *mean.shape)), 0.0
    for picture, label in zip(pictures, classes, strict=True):
        centred = picture - mean
        sums[label] += centred
        squares += np.square(centred).mean()
    between = (np.einsum("cyx,cyx->c", sums, sums) / sizes).sum() / mean.size
    spare = len(pictures) - len(sizes)
    return squares / max(len(pictures) - 1, 1), max(squares - between, 0) / spare if spare else None


def _noise_variance(pictures: np.ndarray) -> float:
    """Estimate it from the second difference along both axes, which smooth shading lacks."""
    residue = np.diff(np.diff(pictures, 2, axis=1), 2, axis=2) / 6
    return float(np.median(np.abs(residue)) / _NORMAL_MEDIAN) ** 2 if residue.size else 0.0
