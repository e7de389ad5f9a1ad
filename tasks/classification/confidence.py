"""How sure a prediction is, for any distance or classifier, learnt from the training images alone.

An image must pass two tests. The *impostor test* asks whether it belongs to a known class. The
*picture test* asks whether it is this kind of picture at all, and not a blank, noise or scenery.
Each test is a weighted sum of the `evidence`. The first goes mainly by how far the best class leads
the others. The least cost would not do, as occlusion raises all the costs. The second goes by how
much the picture's edges are like a training image's, as a blank may be far nearer to one class than
to the rest.

`calibrate` fits the tests on held-out training images, clean and occluded. Whole classes are held
out as impostors, and noise images stand for the other kinds of picture.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.images.filters import curvatures, moved, patch_mean, reduced, resize, slopes

THRESHOLD = 0.5
"""The confidence below which a prediction is doubtful."""

# The evidence. Stored models hold weights for its columns, so their meaning must not change.
_LIKENESS, _MARGIN, _RATIO, _LEAD = _COLUMNS = range(4)
_RUNNERS_UP = 3  # The margin is over the mean of so many classes, which is steadier than one.
_MANY_CLASSES = 15  # With fewer, the runners-up are too much like all the others to be a share.
_PIXELS = 1024  # Likeness is judged at this size, and against about so many training images,
_TEMPLATES = 512  # so that it costs less than the recognition itself.
_LEVELS = 32  # A direction of unit length is stored as this whole number.
_FAINT = 0.004  # Differences below this share of the range, one level of a byte, count as flat.

# What is held out. These bound the time that calibration takes.
_FOLDS = 5
_LARGE = 20_000  # After two folds, no more are run once so many images have been trained on.
_PROBES = 32  # The known images in a fold, and as many impostors.
_ONE_IN = 10  # A class gives one image, and one more for every so many that it has.
_NOISE_IMAGES = 100  # In all folds together.
# How the images are changed.
_COVERED = 0.3  # The share under a square. It is as much as the threshold is meant to bear.
_SHIFT = 0.07  # A class's only image is mirrored and moved by this share, to stand for another.
_SMOOTHEST = 3  # Amplitudes in a noise image fall with frequency to a power up to this.
_EXTRA_WHITE = 0.5  # Powers are drawn from this far below 0, so that a seventh is white noise.

# The impostor test admits this many times the share of right answers that it refuses.
_LENIENCY = 1.4
# A method is weak if its leads alone would then refuse more of the known images than this.
_WEAK_ABOVE = 0.16
_MOST_REFUSED = 0.035  # The test may refuse at most this share of the clean known images.
_MOST_REFUSED_IF_STRONG = 0.11  # A strong method stops many impostors for each that it refuses.

_MOST_UNLIKE = 0.06  # The picture test may refuse this share. With less, scenery passes for digits.
# A picture must beat the noise images' mean score by so many of their standard deviations.
_BEATS = 2.75
_BEATS_FROM_ONE = 2.4  # With one image a class, other views of that class look less like it.
_BEATS_IF_STRONG = 1.5  # This may suffice for occluded images, as a strong margin stops noise too.
_QUARTILE = 0.25  # Scores are skewed, so this quantile stands for the low end of a group.
_STEEPNESS = 2  # The log odds for each standard deviation of what a test is to stop.
_TINY = 1e-12


class Calibration(NamedTuple):
    """The two tests that an image must pass.

    Attributes
    ----------
    weights : list of list of float
        For each test, the weight of each column of the evidence.
    cuts : list of float
        For each test, the weighted sum at which the odds are even.
    admitted : float or None
        The share of the clean held-out impostors that passed both tests. It is None if there were
        too few classes to hold any out, or if the model was stored without it.

    Examples
    --------
    >>> tests = Calibration(weights=[[0, 10, 0, 0], [20, 0, 0, 0]], cuts=[2, 4])
    >>> tests.confidence(np.array([[0.6, 0.5, 0.1, 9.0], [0.1, 0.5, 0.1, 9.0]])).round(2)
    array([0.95, 0.12])
    """

    weights: list[list[float]]
    cuts: list[float]
    admitted: float | None = None

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Calibration":
        """Return it from its stored fields. Those of another shape raise a ValueError."""
        weights = np.array(stored["weights"], float).reshape(2, len(_COLUMNS))
        cuts = np.array(stored["cuts"], float).reshape(2)
        admitted = stored.get("admitted")
        return cls(weights.tolist(), cuts.tolist(), None if admitted is None else float(admitted))

    def log_odds(self, evidence: np.ndarray) -> np.ndarray:
        """Return each image's log odds, in the test that it does worse in."""
        return ((evidence[:, None] * self.weights).sum(axis=2) - self.cuts).min(axis=1)

    def confidence(self, evidence: np.ndarray) -> np.ndarray:
        """Return the same as numbers from 0 to 1."""
        return (1 + np.tanh(self.log_odds(evidence) / 2)) / 2


class Likeness:
    """The greatest correlation of a grey picture's edges with a training image's, from 0 to 1."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        first_of_each_class = np.unique(labels, return_index=True)[1]
        evenly_spread = np.argsort(labels, kind="stable")[:: math.ceil(len(labels) / _TEMPLATES)]
        sample = images[np.union1d(first_of_each_class, evenly_spread)]
        self._shape = reduced(images.shape[1:], _PIXELS)
        self._span = np.ptp(sample) or 1
        small = resize(sample, self._shape)
        steps = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)
        if len(steps) * len(small) <= _TEMPLATES:  # So few images show few poses.
            small = np.concatenate([moved(small, *step) for step in steps])
        self._templates, self._lengths = self._edges(small)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        rows, lengths = self._edges(resize(images, self._shape))
        return (rows @ self._templates.T / self._lengths).max(axis=1, initial=0) / lengths

    def _edges(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the directions of the first and the second differences, and the rows' lengths.

        They are small whole numbers, so that products are exact, whatever else is in the block.
        """
        images, parts = images / self._span, []
        for found in np.stack(slopes(images), axis=1), curvatures(images):
            found /= np.sqrt(patch_mean(np.square(found).sum(axis=1)) + _FAINT**2)[:, None]
            parts.append(found - found.mean(axis=(2, 3), keepdims=True))  # A ramp is a blank.
        rows = np.rint(_LEVELS * np.concatenate(parts, axis=1).reshape(len(images), -1))
        return rows, np.maximum(np.sqrt(np.vecdot(rows, rows), dtype=float), _LEVELS)


def evidence(costs: np.ndarray, likeness: np.ndarray, class_count: int) -> np.ndarray:
    """Return four columns from the costs, which are images by classes. None is negative.

    They are the likeness, the margin, the ratio and the lead. The lead is how far the best class is
    ahead of the others' mean. Its lead over the runners-up alone gives the margin, as a share of
    that, and the ratio, as a share of the costs themselves.
    """
    best, behind = costs.min(axis=1), np.sort(shortfalls(costs), axis=1)
    if costs.shape[1] > 1:
        behind = behind[:, 1:]
    near, lead = behind[:, :_RUNNERS_UP].mean(axis=1), behind.mean(axis=1)
    margin = behind[:, 0] if class_count < _MANY_CLASSES else near / (lead + _TINY)
    ratio = near / (abs(best) + abs(best + near) + _TINY)
    return np.stack([likeness, margin, ratio, lead], axis=1)


def shortfalls(costs: np.ndarray) -> np.ndarray:
    """Return how far each class is behind the best.

    A class of infinite cost is twice as far behind as the last of the others, or else 1.
    """
    behind = costs - costs.min(axis=1, keepdims=True)
    finite = np.isfinite(behind)
    last = behind.max(axis=1, keepdims=True, where=finite, initial=0)
    return np.where(finite, behind, np.where(last > 0, 2 * last, 1))


def calibrate(
    images: np.ndarray,
    labels: np.ndarray,
    examine: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> Calibration:
    """Fit both tests for one method.

    Parameters
    ----------
    images : ndarray
        The training images, count by height by width by channels.
    labels : ndarray
        Their classes.
    examine : callable
        `examine(kept, shown)` trains the method on the images with the indices `kept`. It returns
        the label and the `evidence` of each image of `shown`.
    """
    rng = np.random.default_rng(0)
    folds = list(_folds(np.unique(labels, return_inverse=True)[1], rng))
    shift = Occlusion.parse({"shift": _SHIFT})
    probes, noise = [], []
    for number, (kept, chosen) in enumerate(folds):
        clean, truth = images[chosen], labels[chosen]
        mirrored = np.isin(chosen, kept)
        clean[mirrored] = occlude(clean[mirrored][:, :, ::-1], shift, number).images
        copies = _with_occluded(clean, rng)
        noise_images = _noise_images(_NOISE_IMAGES // len(folds), images, rng)
        found, table = examine(kept, np.concatenate([*copies, noise_images]))

        by_copy = np.arange(len(copies) * len(clean)).reshape(len(copies), -1).T
        right, known = found[by_copy] == truth[:, None], np.isin(truth, labels[kept])
        probes.append(_Probes(table[by_copy], right, known, mirrored))
        noise.append(table[by_copy.size :])
    return _fit(_Probes(*map(np.concatenate, zip(*probes, strict=True))), np.concatenate(noise))


class _Probes(NamedTuple):
    """What the method made of the held-out images."""

    evidence: np.ndarray  # Images by copies by columns. The first copy is clean.
    right: np.ndarray  # Images by copies: whether the label was right.
    known: np.ndarray  # Whether the image's class was trained on.
    mirrored: np.ndarray  # Whether it is its class's only one, and so was trained on too.

    @property
    def mostly_mirrored(self) -> bool:
        """Whether most classes have one image. Its mirror image is a poor guide to new ones."""
        return bool(self.mirrored.sum() > self.known.sum() / 2)


def _fit(probes: _Probes, noise: np.ndarray) -> Calibration:
    """Fit both tests, given the evidence of the held-out images and of the noise images."""
    known = probes.evidence[probes.known]
    weights, cut, strong = _impostor_test(probes, noise)

    picture_weights = _weights(np.concatenate(known), noise, [_LIKENESS])
    chance = np.mean(noise @ picture_weights)
    picture_cut = chance + _STEEPNESS * (_BEATS_FROM_ONE if probes.mostly_mirrored else _BEATS)
    if strong:  # Try to accept every known image that the impostor test accepts.
        lowest = np.min(known @ picture_weights, where=known @ weights >= cut, initial=picture_cut)
        picture_cut = max(lowest, chance + _STEEPNESS * _BEATS_IF_STRONG)
    held_out = probes.evidence[probes.known & ~probes.mirrored, 0]
    if len(held_out):
        picture_cut = min(picture_cut, np.quantile(held_out @ picture_weights, _MOST_UNLIKE))

    tests = Calibration([weights.tolist(), picture_weights.tolist()], [cut, float(picture_cut)])
    passed = tests.confidence(probes.evidence[~probes.known, 0]) >= THRESHOLD
    return tests._replace(admitted=float(passed.mean()) if len(passed) else None)


def _impostor_test(probes: _Probes, noise: np.ndarray) -> tuple[np.ndarray, float, bool]:
    """Return its weights, its cut, and whether the method is strong: its leads alone suffice."""
    known = probes.evidence[probes.known]
    right = probes.evidence[probes.right] if probes.right.any() else known[:, 0]
    impostors = probes.evidence[~probes.known].reshape(-1, len(_COLUMNS))
    unwanted = impostors if len(impostors) else noise

    weights = _weights(right, unwanted, [_MARGIN, _LEAD], fisher=True)
    cut = _balance(right @ weights, impostors @ weights)
    strong = bool(np.mean(known @ weights <= cut) <= _WEAK_ABOVE)
    if not strong:
        weights = _weights(right, unwanted, [_LIKENESS, _MARGIN, _RATIO])
        cut = _balance(right @ weights, impostors @ weights)
    if probes.mostly_mirrored:
        return weights, 0.0, strong  # No score is negative, so all pass.

    # The least of a few scores is too high a cut, so a low score of an impostor is put among them.
    scores = np.append(known[:, 0] @ weights, np.quantile(unwanted @ weights, _QUARTILE))
    highest_cut = np.quantile(scores, _MOST_REFUSED_IF_STRONG if strong else _MOST_REFUSED)
    return weights, float(min(cut, highest_cut)), strong


def _weights(
    wanted: np.ndarray, unwanted: np.ndarray, used: list[int], *, fisher: bool = False
) -> np.ndarray:
    """Weigh each `used` column by how far most of the wanted stand out from the unwanted's spread.

    With `fisher`, it is Fisher's rule, by the means and the spreads of both.
    """
    if fisher:
        typical, variances = wanted.mean(axis=0), unwanted.var(axis=0) + wanted.var(axis=0)
    else:
        typical, variances = np.quantile(wanted, _QUARTILE, axis=0), unwanted.var(axis=0)
    gaps = np.maximum(typical - unwanted.mean(axis=0), 0)
    weights = np.zeros(len(gaps))
    weights[used] = (gaps / (variances + _TINY**2))[used]
    if not weights.any():
        weights[used[0]] = 1
    return _STEEPNESS * weights / (np.std(unwanted @ weights) or 1)


def _balance(genuine: np.ndarray, impostors: np.ndarray) -> float:
    """Return the cut at which the two rates of error are in proportion."""
    if not len(impostors):
        return np.inf
    scores = np.sort(np.concatenate([genuine, impostors]))
    cuts = (scores[:-1] + scores[1:]) / 2
    refused = np.searchsorted(np.sort(genuine), cuts) / len(genuine)
    admitted = 1 - np.searchsorted(np.sort(impostors), cuts) / len(impostors)
    return cuts[np.abs(_LENIENCY * refused - admitted).argmin()]


def _folds(
    classes: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices to train on, and those to examine: of the same classes, and impostors."""
    sizes = np.bincount(classes)
    if len(sizes) > 2:
        groups = np.array_split(rng.permutation(len(sizes)), min(_FOLDS, len(sizes)))
    else:
        groups = [np.array([])] * _FOLDS
    for unseen in groups[: max(_LARGE // len(classes), 2)]:
        order = np.lexsort((rng.random(len(classes)), classes))  # By class, shuffled within each.
        own = classes[order]
        place_in_class = np.arange(len(own)) - np.searchsorted(own, own)
        is_impostor = np.isin(own, unseen)
        is_spare = ~is_impostor & (place_in_class <= sizes[own] // _ONE_IN)
        known = rng.permutation(order[is_spare])[:_PROBES]
        impostors = rng.permutation(order[is_impostor])[:_PROBES]
        held_out = known[sizes[classes[known]] > 1]  # A class's only image must stay.
        yield np.setdiff1d(order[~is_impostor], held_out), np.concatenate([known, impostors])


def _with_occluded(images: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the images, then each under a flat square, then under part of an upturned one."""
    flat = rng.uniform(images.min(), images.max(), (len(images), 1, 1, 1)).astype(images.dtype)
    textured = np.roll(rng.permutation(images)[:, ::-1], images.shape[2] // 3, axis=2)
    square, copies = Occlusion.parse({"square": _COVERED}), [images]
    for fill in flat, textured:
        hidden = occlude(images, square, int(rng.integers(2**32))).hidden
        copies.append(np.where(hidden[..., None], fill, images))
    return copies


def _noise_images(count: int, like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return black, white, and Gaussian noise that ranges from white to smoother than photos."""
    height, width, channels = like.shape[1:]
    draws, levels, contrasts = (rng.random((count, 1, 1)) for _ in range(3))
    powers = np.maximum((_SMOOTHEST + _EXTRA_WHITE) * draws - _EXTRA_WHITE, 0)
    # They are cut from images of twice the size, since those wrap round.
    frequencies = np.hypot(np.fft.fftfreq(2 * height)[:, None], np.fft.rfftfreq(2 * width))
    frequencies[0, 0] = 1
    spectra = np.fft.rfft2(rng.normal(size=(count, 2 * height, 2 * width)))
    noise = np.fft.irfft2(spectra / frequencies**powers)[:, :height, :width]
    noise -= noise.mean(axis=(1, 2), keepdims=True)
    noise /= noise.std(axis=(1, 2), keepdims=True) + _TINY
    images = np.clip(levels + contrasts / 2 * noise, 0, 1)
    images[0], images[1] = 0, 1
    return (like.max() * images).astype(like.dtype)[..., None].repeat(channels, axis=3)
