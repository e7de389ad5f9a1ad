"""Find the shift, turn and zoom that bring an image into line with the training images.

Each class is described by the mean directions of its images' gradients and second differences.
Lighting hardly changes those, and an occluder agrees with them by chance alone. Every pose on a
grid is tried against every class, all shifts at once by FFT. The best few are then improved by
Newton's method, from coarse to fine.
"""

import math
from functools import cached_property

import numpy as np

from tasks.alignment.poses import CHANNELS, UNMOVED, apart, directions, improved, warp
from tasks.images.filters import blur, reduced, resize

_SHIFT, _TURN, _ZOOM = 0.11, math.radians(16), 1.16  # The grid reaches so far either way.
_TURN_STEP, _ZOOM_STEP = 3.2, 2.7  # Between poses on the grid, in radians or logs, times the side.
_LEAST_SIDE = 12  # In smaller pictures a search finds more false poses than true ones.

# Classes share templates where there are more than this, or than so few pixels can tell apart.
_COARSE_CLASSES, _FINE_CLASSES, _PIXELS_A_CLASS = 48, 192, 12
MEMBERS = 24  # The most images that make up a template.
_STARTS = 1.2  # Poses of the grid that are improved, for each pixel of the side.
_FINALISTS, _STEPS = 12, 2

_FAINT = 1e-3  # Differences below this share of the range of grey levels count as flat.
_BLUR = 0.5  # In steps of the grid of points.
_SHARPENING, _SHARPENING_REACH = 0.7, 3  # Smooth regions agree with anything smooth.
_GAIN, _SHARE = 1.5, 0.3  # What a move must add to the agreement, outright and as a share of it.
_EXAMPLES, _CLOSER = 1024, 1.3  # It must also agree so much better with one of so many images.


class Registration:
    """Registers images with the training images, each by itself.

    Args:
        train: Count by height by width by channels, from 0 to 1.
        labels: Their classes.
        pixels: The grid is searched at this size, and refined at up to four times as many.
    """

    def __init__(self, train: np.ndarray, labels: np.ndarray, pixels: int = 2048) -> None:
        self._shape = reduced(train.shape[1:], 4 * pixels)
        self._levels: list[_Level] = []
        self._sample = train[:: math.ceil(len(train) / _EXAMPLES)]
        coarse = reduced(self._shape, pixels)
        if min(coarse) < _LEAST_SIDE:
            return
        count = min(_FINE_CLASSES, math.prod(self._shape) // _PIXELS_A_CLASS)
        classes = np.unique(labels, return_inverse=True)[1] % count
        members = [np.flatnonzero(classes == c) for c in range(classes.max() + 1)]
        groups = [self._grey(train[own[:: math.ceil(len(own) / MEMBERS)]]) for own in members]
        faint = _FAINT * (float(np.ptp(np.concatenate(groups))) or 1)
        self._levels.append(_Level(groups, coarse, faint))
        if math.prod(self._shape) > 2 * math.prod(coarse):
            self._levels.append(_Level(groups, self._shape, faint))
        self._grid = _Grid(self._levels[0])

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Return the images registered. One that no move clearly improves is left as it is."""
        result = np.array(images)
        for image in result:
            poses, gains = self.poses(image)
            if (gains > 0).any():
                tried = np.vstack([UNMOVED, poses])
                found = self._levels[0].look(self._grey(image[None])[0], tried)
                nearest = (found @ self._examples.T).max(axis=1)
                best = 1 + np.argmax(nearest[1:] + gains)
                if nearest[best] > _CLOSER * nearest[0]:
                    image[:] = warp(image, tried[best])
        return result

    def poses(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a few likely poses, best first, and how clearly each beats leaving the image."""
        if not self._levels:
            return np.empty((0, 2), complex), np.empty(0)
        grey = self._grey(image[None])[0]
        poses = self._grid.best(grey)
        for level in self._levels:
            poses, scores = level.refine(grey, poses)
        unmoved = level.scores(grey, UNMOVED[None])[0]
        return poses, scores - (1 + _SHARE) * unmoved - _GAIN

    @cached_property
    def _examples(self) -> np.ndarray:
        """Single training images, which show the poses that a class comes in."""
        rows = [self._levels[0].look(image, UNMOVED[None]) for image in self._grey(self._sample)]
        return _unit(np.concatenate(rows))

    def _grey(self, images: np.ndarray) -> np.ndarray:
        return resize(images.mean(axis=3, dtype=np.float32), self._shape)


class _Level:
    """The templates at one size: a row of unit length for each group of training images."""

    def __init__(self, groups: list[np.ndarray], shape: tuple[int, int], faint: float) -> None:
        self.shape, self._faint = shape, faint
        self.side = math.sqrt(math.prod(shape))
        sums = [sum(self.look(image, UNMOVED[None]) for image in group) for group in groups]
        maps = np.array(sums).reshape(-1, *shape)
        maps -= _SHARPENING * blur(maps, _SHARPENING_REACH) * (maps != 0)
        self.templates = _unit(maps.reshape(len(groups), -1))

    def look(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the image's directions in each pose."""
        smooth = blur(image, _BLUR * len(image) / self.shape[0])
        return directions(smooth, poses, *self.shape, self._faint)

    def scores(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the image's agreement in each pose with the template that suits it best."""
        return (self.look(image, poses) @ self.templates.T).max(axis=1)

    def refine(self, image: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Improve the poses, and return the best distinct ones with their scores."""
        for _ in range(_STEPS):
            found = self.look(image, poses)
            chosen = (found @ self.templates.T).argmax(axis=1)
            poses = improved(poses, found, self.templates, chosen, self.shape[1])
        scores = self.scores(image, poses)
        order = np.argsort(-scores, kind="stable")
        kept = order[_distinct(poses[order], 0.5 / self.side)][:_FINALISTS]
        return poses[kept], scores[kept]


class _Grid:
    """Every whole shift of a few turns and zooms, against a level's templates."""

    def __init__(self, level: _Level) -> None:
        self._level, (height, width) = level, level.shape
        turns = _spaced(_TURN, _TURN_STEP / level.side)
        zooms = _spaced(math.log(_ZOOM), _ZOOM_STEP / level.side)
        linear = np.exp(zooms[:, None] + 1j * turns).ravel()
        self._views = np.stack([linear, 0 * linear], axis=1)
        down, across = (np.arange(-round(_SHIFT * n), round(_SHIFT * n) + 1) for n in level.shape)
        shifts = (across + 1j * down[:, None]).reshape(-1, 1) / level.side
        self._poses = np.stack(np.broadcast_arrays(linear, linear * shifts), axis=2).reshape(-1, 2)

        count = min(_COARSE_CLASSES, len(level.templates))
        shared = _unit(np.stack([level.templates[c::count].sum(axis=0) for c in range(count)]))
        self._spectra = self._spectrum(shared).conj().mT.copy()
        # The inverse transform, for the shifts that are wanted alone.
        halves = np.fft.rfftfreq(width)
        twice = np.where((halves > 0) & (halves < 0.5), 2, 1)
        self._down = np.exp(2j * np.pi * np.outer(down, np.fft.fftfreq(height))).astype("c8")
        self._across = (twice * np.exp(2j * np.pi * np.outer(across, halves))).astype("c8")

    def best(self, image: np.ndarray) -> np.ndarray:
        """Return the best poses, without near neighbours that found the same template."""
        products = self._spectrum(self._level.look(image, self._views)) @ self._spectra
        rows = self._down @ products.reshape(len(products), -1)
        scores = (self._across @ rows.reshape(len(rows), products.shape[1], -1)).real
        scores = scores.reshape(len(self._poses), -1)
        starts = round(_STARTS * self._level.side)
        order = np.argsort(-scores.max(axis=1), kind="stable")[: 4 * starts]
        poses, chosen = self._poses[order], scores[order].argmax(axis=1)
        reach = 1.5 / self._level.side * (chosen[:, None] == chosen)
        return poses[_distinct(poses, reach)][:starts]

    def _spectrum(self, rows: np.ndarray) -> np.ndarray:
        """Return two axes of frequencies by rows by channels."""
        from scipy.fft import rfft2  # It is slow to load, and aligned images never come here.

        maps = rows.reshape(len(rows), CHANNELS, *self._level.shape)
        return np.ascontiguousarray(rfft2(maps).transpose(2, 3, 0, 1))


def _spaced(reach: float, step: float) -> np.ndarray:
    """Return the middles of about equal steps from -reach to reach."""
    count = math.ceil(2 * reach / step)
    return (2 * np.arange(count) + 1 - count) * reach / count


def _distinct(poses: np.ndarray, reach: float | np.ndarray) -> np.ndarray:
    """Return which poses are not within reach of an earlier one."""
    return np.tril(apart(poses[:, None], poses) < reach, -1).sum(axis=1) == 0


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-12))
