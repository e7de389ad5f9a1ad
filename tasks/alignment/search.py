"""Search for the pose in which an image agrees best with some templates.

An image is described by the directions of its derivatives (see `kernels.directions`), and a
*template* is the mean description of a few images. Their *agreement* is the dot product of the
two. An occluder agrees with a template only by chance, so it hardly changes which pose is best.

The search first tries every pose on a grid, with all shifts at once by FFT. It then improves the
best of them by Newton's method, at a coarse size and then at a finer one.
"""

import math
from collections.abc import Sequence

import numpy as np

from tasks.alignment.kernels import CHANNELS, directions, newton_step
from tasks.alignment.poses import UNMOVED, apart
from tasks.images.filters import blur, reduced, resize

QUICK_PIXELS = 700
"""The coarse size of a quick search. It is enough where most of the image is visible."""
THOROUGH_PIXELS = 2048
"""The coarse size of a search that also finds a face that is half covered or harshly lit."""
LEAST_SIDE = 12
"""In an image with a shorter side, a search finds more false poses than true ones."""
FAINT = 1e-3
"""A difference below this share of the range of grey levels is rounding, and has no direction."""
FINALISTS = 12
"""The poses that a search returns. Under occlusion the true one is often not the first."""

# The grid reaches a little beyond the errors of a face detector, or of cropping by hand.
_MAX_SHIFT = 0.11  # A share of the height or the width.
_MAX_TURN = math.radians(16)
_MAX_ZOOM = math.log(1.16)
# The step between turns, and between zooms, times the side in pixels. Every pose is then within
# a pixel of one on the grid, which is near enough for Newton's method.
_GRID_STEP = 3
# Smooth regions agree with anything smooth, so this share of its blurred self is taken from each
# template. The blur reaches so many pixels.
_SHARPENING = 0.7
_SHARPENING_REACH = 3


def too_small(shape: Sequence[int], pixels: int = THOROUGH_PIXELS) -> bool:
    """Return whether images of this height and width are too small to be aligned."""
    return min(reduced(shape, pixels)) < LEAST_SIDE


class Level:
    """One size at which images are compared with templates."""

    def __init__(self, shape: tuple[int, int], grey_range: float) -> None:
        self.shape = shape
        self.side = math.sqrt(math.prod(shape))
        self._faint = FAINT * grey_range

    def describe(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return a row for each pose of one grey image."""
        return directions(image, poses, *self.shape, self._faint)

    def describe_each(self, images: np.ndarray, poses: np.ndarray = UNMOVED) -> np.ndarray:
        """Return a row for each grey image, in its own pose."""
        pairs = zip(images, np.broadcast_to(poses, (len(images), 2)), strict=True)
        return np.concatenate([self.describe(image, np.array([pose])) for image, pose in pairs])

    def templates(self, sums: np.ndarray) -> np.ndarray:
        """Turn each row, which is a sum of descriptions, into a template of unit length."""
        maps = sums.reshape(-1, *self.shape)
        smooth = blur(maps, _SHARPENING_REACH) * (maps != 0)
        return unit((maps - _SHARPENING * smooth).reshape(len(sums), -1))

    def refine(
        self, image: np.ndarray, poses: np.ndarray, templates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve each pose by two Newton steps, toward the template that suits it best.

        Return the best distinct poses in order, and their agreements.
        """
        for _ in range(2):
            found = self.describe(image, poses)
            chosen = (found @ templates.T).argmax(axis=1)
            poses = newton_step(poses, found, templates, chosen, self.shape[1])
        agreements = (self.describe(image, poses) @ templates.T).max(axis=1)
        order = np.argsort(-agreements, kind="stable")
        # A pose within half a pixel of a better one has climbed the same peak.
        near = apart(poses[order, None], poses[order]) * self.side < 1 / 2
        kept = order[~np.tril(near, -1).any(axis=1)][:FINALISTS]
        return poses[kept], agreements[kept]


class PoseSearch:
    """The grid of poses and the levels, for images of one shape.

    Parameters
    ----------
    shape
        The height and width of the images.
    pixels
        About how many pixels the coarse level has. The fine level has up to twice its side.
    grey_range
        The range of the images' grey levels.
    """

    def __init__(self, shape: Sequence[int], pixels: int, grey_range: float) -> None:
        self._shape = reduced(shape, 4 * pixels)
        self.levels = [Level(reduced(self._shape, pixels), grey_range)]
        if math.prod(self._shape) > 2 * pixels:
            self.levels.append(Level(self._shape, grey_range))

        coarse = self.levels[0]
        turns = _spaced(_MAX_TURN, _GRID_STEP / coarse.side)
        zooms = _spaced(_MAX_ZOOM, _GRID_STEP / coarse.side)
        linear = np.exp(zooms[:, None] + 1j * turns).ravel()
        self._unshifted = np.stack([linear, 0 * linear], axis=1)
        reaches = (round(_MAX_SHIFT * side) for side in coarse.shape)
        down, across = (np.arange(-reach, reach + 1) for reach in reaches)
        shifts = (across + 1j * down[:, None]).reshape(-1, 1) / coarse.side
        self._grid = np.stack(np.broadcast_arrays(linear, linear * shifts), axis=2).reshape(-1, 2)

        # These two matrices are the inverse FFT, for the grid's shifts alone. A real FFT keeps
        # half of the frequencies across, so each that has a mirror image counts twice.
        height, width = coarse.shape
        kept = np.fft.rfftfreq(width)
        counts = np.where((kept > 0) & (kept < 1 / 2), 2, 1)
        self._inverse_down = _waves(down, np.fft.fftfreq(height))
        self._inverse_across = _waves(across, kept) * counts.astype(np.float32)

    def grey(self, images: np.ndarray) -> np.ndarray:
        """Return images with channels as the grey ones that the other methods take."""
        return resize(images.mean(axis=3, dtype=np.float32), self._shape)

    def spectra(self, templates: np.ndarray) -> np.ndarray:
        """Return the coarse level's templates in the form that `on_grid` takes."""
        return self._spectrum(templates).conj().mT.copy()

    def on_grid(self, image: np.ndarray, spectra: np.ndarray, count: int) -> np.ndarray:
        """Return the `count` poses of the grid in which the image agrees best with any template."""
        products = self._spectrum(self.levels[0].describe(image, self._unshifted)) @ spectra
        partly = self._inverse_down @ products.reshape(len(products), -1)
        partly = partly.reshape(len(partly), products.shape[1], -1)
        agreements = (self._inverse_across @ partly).real.reshape(len(self._grid), -1)
        return self._grid[np.argsort(-agreements.max(axis=1), kind="stable")[:count]]

    def _spectrum(self, rows: np.ndarray) -> np.ndarray:
        """Return the FFT of descriptions: frequencies down by those across, by rows by channels."""
        from scipy.fft import rfft2  # It is slow to load, and aligned images never come here.

        maps = rows.reshape(len(rows), CHANNELS, *self.levels[0].shape)
        return np.ascontiguousarray(np.moveaxis(rfft2(maps), (-2, -1), (0, 1)))


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale each row to unit length. A row of zeros stays as it is."""
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-12))


def _spaced(reach: float, step: float) -> np.ndarray:
    """Cut the range from -reach to reach into equal parts of at most `step`. Return the middles."""
    count = math.ceil(2 * reach / step)
    return (2 * np.arange(count) + 1 - count) * reach / count


def _waves(shifts: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * np.outer(shifts, frequencies)).astype(np.complex64)
