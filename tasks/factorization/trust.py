"""How far to trust each pixel, given a prediction of it. Fits and repairs share this model.

A sound pixel is Student-distributed about its prediction. A damaged one takes any value, or a
*flat* value: one that recurs exactly, as black does under a black square. Damage is either
*speckle*, which strikes pixels one by one, or a *region*, which `regions.py` finds.

Start reading at `settle`. Images are float32 rows throughout, with values from 0 to 1.
"""

from typing import NamedTuple, Protocol

import numpy as np

from tasks.factorization.algebra import TINY
from tasks.factorization.regions import Regions

Shape = tuple[int, ...] | None

# The first rounds predict the mean image, since a better prediction would follow the damage.
_MEAN_ROUNDS = 6
# In each later round the prediction is sharper, and the last is as good as the predictor can make.
_SHARPER_ROUNDS = 9
# Trust this near to 0 or 1 is rounded off, so that sound pixels come through a repair unchanged.
_CERTAINTY = 0.01

# Two facts about Student's t with five degrees of freedom, at unit variance.
_MEAN_ABSOLUTE = 0.735
_MEDIAN_SQUARE = 0.317

# This share of a pixel's deviation comes from all pixels, as its own estimate may be far too low.
_POOLING = 0.3
# One image's variance may be this far from the usual. Any higher would excuse an occluder.
_LEAST_SCALE, _MOST_SCALE = 0.8, 2.0
# No share is estimated as 0 or 1, from which the EM algorithm could never return.
_LEAST_SPECKLE = 1e-4
_LEAST_FLAT = 1 / 256  # What chance gives to one grey level of a byte.
_MOST_SHARE = 0.95
_FIRST_SPECKLE = 0.5  # Before anything is known, a pixel is as likely damaged as sound.

# One pixel's log odds of lying in a region are kept within these limits. Much of an occluder
# matches the prediction by chance, and a few wrong pixels may be only glasses or a stroke.
_LEAST_EVIDENCE, _MOST_EVIDENCE = -0.4, 2.0
# An image has a flat fill if flat values are this many times as common in its damage as is usual.
_FILLED = 4
_FILL_EVIDENCE = 6.0  # The upper limit is higher by this at its flat values, which leave no doubt.
# The log odds are then lowered a little, or a region could spread over pixels that say nothing.
_RELUCTANCE = 0.1
# They fall further by this many times the mean variance, since a wrong pixel means less where the
# prediction is vague. Without that, objects on a plain background pass for occluders.
_VAGUENESS = 5
# If less than this share of an image looks sound, it is of another kind, as under a harsh light.
_FAMILIAR = 0.5

# A lone pixel is this much above or below all four of its neighbours. Pure noise has 24% of them.
_LONE_STEP = 0.1
_LONE_IN_IMAGE = 0.02  # Sound photographs have a smaller share of them.
_LONE_IN_WINDOW = 0.05  # A small window of one may have more.
_LONE_RANGE = 0.12  # With this much above those shares, every pixel may be speckle.
_WINDOW = 7  # The side of those windows. One holds about 12 lone pixels of pure noise.
_QUIET_PART = 0.25  # This quantile of an image's windows is taken to lie outside any patch.


class Noise(NamedTuple):
    """How sound images depart from their predictions.

    Attributes
    ----------
    variance : ndarray
        The variance of each pixel.
    flat_share : float
        The share of their pixels that have flat values, as a plain background does.
    """

    variance: np.ndarray
    flat_share: float

    @classmethod
    def measure(cls, residuals: np.ndarray, trust: np.ndarray, flat: np.ndarray) -> "Noise":
        """Estimate it from the mean absolute residual of the trusted values that are not flat."""
        weights = trust * (1 - flat)
        sums = np.einsum("ij,ij->j", weights, np.abs(residuals))
        deviation = shrunk_means(sums, weights.sum(axis=0)) / _MEAN_ABSOLUTE
        deviation += _POOLING * (deviation.mean() - deviation)
        flat_share = np.vecdot(trust, flat).sum() / (trust.sum() + TINY)
        return cls(deviation**2 + TINY, float(np.clip(flat_share, _LEAST_FLAT, _MOST_SHARE)))


class Predictor(Protocol):
    """What sound images should look like. `progress` runs from 0, for the mean image, to 1.

    Attributes
    ----------
    outline : float
        What a region's outline costs, as log odds for each pixel of its length. The higher it is,
        the fewer regions are found.
    """

    outline: float

    def predict(self, trust: np.ndarray, progress: float) -> np.ndarray:
        """Return a prediction of each image from its trusted pixels."""

    def noise(self, trust: np.ndarray, flat: np.ndarray, progress: float) -> Noise:
        """Return the noise about the last prediction."""


def settle(
    Y: np.ndarray, known: np.ndarray, shape: Shape, predictor: Predictor, *, robust: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Predict the images and weigh their pixels, in turn.

    Return the trust, the predictions, and the `best_guess`. Unless `robust` is set, all that is
    `known` stays trusted.
    """
    mixture = Mixture(Y, known, shape, predictor.outline) if robust else None
    trust = known
    for number in range(1 - _MEAN_ROUNDS, 1 + _SHARPER_ROUNDS):
        progress = max(number, 0) / _SHARPER_ROUNDS
        fitted = predictor.predict(trust, progress)
        if mixture:
            mixture.update(fitted, predictor.noise(trust, mixture.flat, progress))
            trust = mixture.trust
    rounded = np.clip((trust - _CERTAINTY) / (1 - 2 * _CERTAINTY), 0, 1)
    return rounded, fitted, best_guess(Y, fitted, trust, shape)


class Mixture:
    """The damage in some images. Each image is judged alone.

    Parameters
    ----------
    Y : ndarray
        The images. What they hold where they are not `known` has no effect.
    known : ndarray
        1 where a pixel has a value, and 0 where it has none.
    shape : tuple or None
        An image's `spatial` shape. Without it, all damage is speckle.
    outline : float
        See `Predictor`.
    """

    def __init__(self, Y: np.ndarray, known: np.ndarray, shape: Shape, outline: float) -> None:
        self._Y, self._known, self._shape = Y, known, shape
        self.trust = known.copy()
        seen = np.where(known > 0, Y, np.float32(np.nan))
        self.flat = flat_values(seen)

        # For each image: its variance over the usual, its share of speckle, the share of its
        # damage that is flat, and whether its pixels say anything about regions.
        self._scales = np.ones(len(Y), np.float32)
        self._speckle = self._most_speckle = np.full((len(Y), 1), _FIRST_SPECKLE, np.float32)
        self._flat_damage = np.zeros(len(Y), np.float32)
        self._familiar = np.ones(len(Y), bool)

        if shape is not None:
            self._regions = Regions(self._grey(seen), self._grey(self.flat), outline)
            lone = _lone_pixels(_planes(seen, shape))
            self._patches = _rows(_patches_of_speckle(lone), len(Y))
            # Without lone pixels there is no speckle, however wrong the prediction may be.
            share = lone.reshape(len(Y), -1).mean(axis=1, keepdims=True)
            self._most_speckle = np.maximum(_speckle_chance(share - _LONE_IN_IMAGE), _LEAST_SPECKLE)
            self._speckle = np.minimum(self._speckle, self._most_speckle)

    def update(self, fitted: np.ndarray, noise: Noise) -> None:
        """Take one step of EM: find the trust given `fitted`, and then each image's own shares."""
        if self._shape is None:
            outside = self._known
            self._weigh_entries(fitted, noise)
        else:
            outside = self._weigh_pixels(fitted, noise)

        sound_share = (self.trust.sum(axis=1) + 1) / (outside.sum(axis=1) + 1)
        self._speckle = np.clip(1 - sound_share[:, None], _LEAST_SPECKLE, self._most_speckle)
        distrust = self._known - self.trust
        self._flat_damage = np.vecdot(distrust, self.flat) / (distrust.sum(axis=1) + 1)

    def _weigh_entries(self, fitted: np.ndarray, noise: Noise) -> None:
        """Update the trust in a plain matrix, whose rows may each have any variance."""
        squares = np.where(self._known > 0, np.square(self._Y - fitted) / noise.variance, 0)
        middle = -1 - np.count_nonzero(self._known, axis=1) // 2  # Of the known ones, once sorted.
        medians = np.sort(squares, axis=1)[np.arange(len(squares)), middle]
        self._scales = np.maximum(medians / _MEDIAN_SQUARE, _LEAST_SCALE)

        ratio, _, _ = self._compare(fitted, noise)
        speckle_odds = self._speckle / (1 - self._speckle)
        self.trust = self._known * ratio / (ratio + speckle_odds)

    def _weigh_pixels(self, fitted: np.ndarray, noise: Noise) -> np.ndarray:
        """Update the trust in images. Return the chance that a pixel is known and in no region."""
        from tasks.factorization.mixture import weigh

        ratio, peak, scale_steps = self._compare(fitted, noise)
        outside = self._outside(ratio, noise)
        speckle = np.maximum(self._speckle, self._patches)
        inputs = self._Y, fitted, noise.variance[None], peak, speckle, outside
        trust = _planes(self.trust, self._shape)
        weigh(self._scales, *(_planes(rows, self._shape) for rows in inputs), trust)
        self.trust = _rows(trust, len(fitted))
        self._scales = np.clip(self._scales * scale_steps, _LEAST_SCALE, _MOST_SCALE)
        return outside

    def _compare(self, fitted: np.ndarray, noise: Noise) -> tuple[np.ndarray, ...]:
        """Return the `ratio`, the `peak` and the result of `mixture.compare`."""
        from tasks.factorization.mixture import compare

        usual = noise.flat_share
        flat_damage = np.clip(self._flat_damage, usual, _MOST_SHARE)
        densities = np.column_stack([(1 - flat_damage) / (1 - usual), flat_damage / usual])
        ratio, peak = np.empty((2, *fitted.shape), np.float32)
        model = fitted, noise.variance, self._scales, self.flat, densities
        return ratio, peak, compare(self._Y, *model, self.trust, ratio, peak)

    def _outside(self, ratio: np.ndarray, noise: Noise) -> np.ndarray:
        """Return the chance that each pixel is known and in no region. `ratio` is overwritten."""
        # Outside a region a pixel is sound or speckle, and inside one it is damaged for certain.
        ratio *= 1 - self._speckle
        ratio += self._speckle
        evidence = -np.log(ratio, out=ratio)
        fill = self.flat * (self._flat_damage > _FILLED * noise.flat_share)[:, None]
        most = np.float32(_MOST_EVIDENCE) * self._familiar[:, None] + _FILL_EVIDENCE * fill
        np.clip(evidence, _LEAST_EVIDENCE, most, out=evidence)
        evidence *= self._known
        doubt = _RELUCTANCE + _VAGUENESS * noise.variance.mean()
        outside = self._spread(self._regions.outside(self._grey(evidence), doubt)) * self._known

        # In an image that is wrong nearly everywhere, only boxes and flat fills count from now on.
        rest = self._known * (1 - np.maximum(fill, self._spread(self._regions.boxed)))
        unfamiliar = np.vecdot(outside, rest) < _FAMILIAR * rest.sum(axis=1)
        self._familiar &= ~unfamiliar
        outside[unfamiliar] = np.maximum(outside[unfamiliar], rest[unfamiliar])
        return outside

    def _grey(self, rows: np.ndarray) -> np.ndarray:
        """Return the mean of each image's channels, since a region covers them all."""
        planes = _planes(rows, self._shape)
        if len(planes) == len(rows):
            return planes
        return planes.reshape(len(rows), -1, *planes.shape[1:]).mean(axis=1)

    def _spread(self, images: np.ndarray) -> np.ndarray:
        """Return rows with each pixel's value in all of its channels."""
        rows, channels = images.reshape(len(images), -1), self._Y.size // images.size
        return rows if channels == 1 else np.repeat(rows, channels, axis=1)


def spatial(shape: Shape) -> Shape:
    """Return an image's shape, or None for a mere row, whose neighbours may be unrelated."""
    return shape if shape is not None and len(shape) >= 2 and min(shape[:2]) > 2 else None


def shrunk_means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return each pixel's mean, with the mean of all pixels counted as one more of its values."""
    overall = sums.sum() / (counts.sum() + TINY)
    return (sums + overall) / (counts + 1)


def flat_values(Y: np.ndarray) -> np.ndarray:
    """Return 1 where a value recurs exactly in its image, as a flat fill does, and otherwise 0."""
    from tasks.factorization.mixture import mark_flat

    flat = np.zeros(Y.shape, np.float32)
    mark_flat(Y, np.sort(Y, axis=1), flat)
    return flat


def best_guess(Y: np.ndarray, fitted: np.ndarray, trust: np.ndarray, shape: Shape) -> np.ndarray:
    """Return what each pixel would be if sound: `fitted`, corrected by the pixel's neighbours."""
    from tasks.factorization.mixture import refine

    if shape is None:
        return np.clip(fitted, 0, 1)
    guess = refine(*(_planes(rows, shape) for rows in (Y, fitted, trust)))
    return _rows(np.clip(guess, 0, 1, out=guess), len(Y))


def _lone_pixels(images: np.ndarray) -> np.ndarray:
    """Return 1 at each inner pixel that stands out from all four neighbours, as speckle does."""
    inner = images[:, 1:-1, 1:-1]
    up, down = images[:, :-2, 1:-1], images[:, 2:, 1:-1]
    left, right = images[:, 1:-1, :-2], images[:, 1:-1, 2:]
    lone = inner > np.fmax(np.fmax(up, down), np.fmax(left, right)) + _LONE_STEP
    lone |= inner < np.fmin(np.fmin(up, down), np.fmin(left, right)) - _LONE_STEP
    return lone.astype(np.float32)


def _speckle_chance(excess: np.ndarray) -> np.ndarray:
    """Return the chance of speckle that an excess in the share of lone pixels suggests."""
    return np.clip(excess / _LONE_RANGE, 0, _MOST_SHARE)


def _patches_of_speckle(lone: np.ndarray) -> np.ndarray:
    """Return the chance of speckle at each pixel, where lone pixels crowd in a part of an image.

    A patch of noise has no sharp outline, so it is not found as a region.
    """
    from scipy.ndimage import uniform_filter

    crowd = uniform_filter(lone, (1, _WINDOW, _WINDOW))
    # Speckle all over an image is no patch, and the image's own share accounts for it.
    usual = np.quantile(crowd, _QUIET_PART, axis=(1, 2), keepdims=True)
    chance = _speckle_chance(crowd - 2 * usual - _LONE_IN_WINDOW)
    if min(lone.shape[1:]) < 2 * _WINDOW:  # A window would be no mere part of the image.
        chance[:] = 0
    return np.pad(chance, ((0, 0), (1, 1), (1, 1)), "edge")


def _planes(rows: np.ndarray, shape: Shape) -> np.ndarray:
    """Return every channel of every image as a picture of its own. Grey ones are not copied."""
    assert shape is not None
    channels = np.moveaxis(rows.reshape(len(rows), *shape[:2], -1), -1, 1)
    return np.ascontiguousarray(channels).reshape(-1, *shape[:2])


def _rows(planes: np.ndarray, count: int) -> np.ndarray:
    """Undo `_planes`."""
    return planes.reshape(count, -1, planes[0].size).swapaxes(1, 2).reshape(count, -1)
