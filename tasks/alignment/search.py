"""Search for the pose in which an image agrees best with some templates."""

import math
from collections.abc import Sequence

import numpy as np

from tasks.alignment.kernels import CHANNELS, directions, improved
from tasks.alignment.poses import apart
from tasks.images.filters import blur, reduced

_SHIFT, _TURN, _ZOOM = 0.11, math.radians(16), 1.16  # The grid reaches so far either way.
_TURN_STEP, _ZOOM_STEP = 3.2, 2.7  # Between poses on the grid, in radians or logs, times the side.
_FINALISTS, _STEPS = 12, 2
_FAINT = 1e-3  # Differences below this share of the range of grey levels count as flat.
_BLUR = 0.5  # In steps of the grid of points.
_SHARPENING, _SHARPENING_REACH = 0.7, 3  # Smooth regions agree with anything smooth.


class Level:
    def __init__(self, shape: tuple[int, int], span: float) -> None:
        self.shape, self._faint = shape, _FAINT * span
        self.side = math.sqrt(math.prod(shape))

    def describe(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the image's directions in each pose."""
        smooth = blur(image, _BLUR * len(image) / self.shape[0])
        return directions(smooth, poses, *self.shape, self._faint)

    def templates(self, sums: np.ndarray) -> np.ndarray:
        maps = sums.reshape(-1, *self.shape)
        maps = maps - _SHARPENING * blur(maps, _SHARPENING_REACH) * (maps != 0)
        return unit(maps.reshape(len(sums), -1))

    def refine(
        self, image: np.ndarray, poses: np.ndarray, templates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve the poses, and return the best distinct ones with their scores."""
        for _ in range(_STEPS):
            found = self.describe(image, poses)
            chosen = (found @ templates.T).argmax(axis=1)
            poses = improved(poses, found, templates, chosen, self.shape[1])
        scores = (self.describe(image, poses) @ templates.T).max(axis=1)
        order = np.argsort(-scores, kind="stable")
        kept = order[_distinct(poses[order], 0.5 / self.side)][:_FINALISTS]
        return poses[kept], scores[kept]


def levels(shape: Sequence[int], pixels: int, span: float) -> list[Level]:
    fine = reduced(shape, 4 * pixels)
    coarse = reduced(fine, pixels)
    shapes = [coarse, fine] if math.prod(fine) > 2 * math.prod(coarse) else [coarse]
    return [Level(shape, span) for shape in shapes]


class Grid:
    """Every whole shift of a few turns and zooms."""

    def __init__(self, level: Level) -> None:
        self._level, (height, width) = level, level.shape
        turns = _spaced(_TURN, _TURN_STEP / level.side)
        zooms = _spaced(math.log(_ZOOM), _ZOOM_STEP / level.side)
        linear = np.exp(zooms[:, None] + 1j * turns).ravel()
        self._views = np.stack([linear, 0 * linear], axis=1)
        down, across = (np.arange(-round(_SHIFT * n), round(_SHIFT * n) + 1) for n in level.shape)
        shifts = (across + 1j * down[:, None]).reshape(-1, 1) / level.side
        self._poses = np.stack(np.broadcast_arrays(linear, linear * shifts), axis=2).reshape(-1, 2)

        # The inverse transform, for the shifts that are wanted alone.
        halves = np.fft.rfftfreq(width)
        twice = np.where((halves > 0) & (halves < 0.5), 2, 1)
        self._down = np.exp(2j * np.pi * np.outer(down, np.fft.fftfreq(height))).astype("c8")
        self._across = (twice * np.exp(2j * np.pi * np.outer(across, halves))).astype("c8")

    def spectra(self, templates: np.ndarray) -> np.ndarray:
        return self._spectrum(templates).conj().mT.copy()

    def best(self, image: np.ndarray, spectra: np.ndarray, starts: int) -> np.ndarray:
        """Return the best poses, without near neighbours that found the same template."""
        products = self._spectrum(self._level.describe(image, self._views)) @ spectra
        rows = self._down @ products.reshape(len(products), -1)
        scores = (self._across @ rows.reshape(len(rows), products.shape[1], -1)).real
        scores = scores.reshape(len(self._poses), -1)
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


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-12))
