"""How sure a prediction is, for any distance or classifier, learnt from the training images alone.

An image must pass two tests: that it is no stranger, and that it is this kind of picture at all.
Both weigh how far the best class leads the others, and how like a training image the picture's
edges are. The lead alone would not do, as a blank may be far nearer to one class than to the rest.
Nor would the least cost, as occlusion moves the costs of all classes together.

The tests are fitted on held-out training images, clean and occluded. Whole classes are held out
as strangers, and random fields stand for blanks, noise and scenery.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.images.filters import curvatures, moved, patch_mean, reduced, resize, slopes

THRESHOLD = 0.5
"""The confidence below which a prediction is doubtful."""

_RUNNERS_UP = 3
_MANY_CLASSES = 15  # With fewer, the next few are too much like all the others to be a share.
_PIXELS, _TEMPLATES = 1024, 512  # Likeness is judged at this size, against about so many images.
_LEVELS = 32  # The whole number that a direction of unit length is stored as.
_FAINT = 0.004  # Differences below this share of the range of grey levels count as flat.

_FOLDS = 5
_LARGE = 20_000  # After two folds, no more are run once so many images have been trained on.
_PROBES = 32  # Known images in a fold, and as many strangers.
_FIELDS = 100  # In all folds together.
_COVERED, _SHIFT = 0.3, 0.07

_LIKENESS, _MARGIN, _RATIO, _LEAD = range(4)  # The columns of `evidence`.
# A method is weak if its leads alone would refuse more of the known images, clean and occluded.
_WEAK_ABOVE = 0.16
# The most of the clean known images that a test may refuse. A weak method's margins vary more.
_STRONG_REFUSES, _WEAK_REFUSES, _KIND_REFUSES = 0.11, 0.035, 0.06
_ENOUGH = 100  # With fewer known images to go by, the first of those shrinks.
# The share of strangers admitted is a multiple of that of right answers refused, within limits.
_LENIENCY, _ADMITTED = 1.4, (0.03, 1 / 8)
# The deviations by which a picture must beat the fields, with several images a class and with one.
# A strong margin stops most by itself, so there it is less if occluded images need that.
_BEATS, _ONLY_BEATS, _LEAST_BEATS = 2.75, 2.4, 1.5
_STEEPNESS = 2  # Log odds for each standard deviation of what a test is to stop.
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
    """

    weights: list[list[float]]
    cuts: list[float]
    admitted: float | None = None

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Calibration":
        """Return it from its stored fields. Those of another shape raise a ValueError."""
        weights = np.array(stored["weights"], float).reshape(2, 4)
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
        order = np.argsort(labels, kind="stable")
        firsts = np.unique(labels, return_index=True)[1]
        sample = images[np.union1d(firsts, order[:: -(-len(order) // _TEMPLATES)])]
        self._shape, self._span = reduced(images.shape[1:], _PIXELS), np.ptp(sample) or 1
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

    They are the likeness; the margin, which is the best class's lead over the next few as a share
    of its lead over all; that first lead as a share of the costs; and the lead over all.
    """
    best, behind = costs.min(axis=1), np.sort(shortfalls(costs), axis=1)
    behind = behind[:, 1:] if costs.shape[1] > 1 else behind
    near, lead = behind[:, :_RUNNERS_UP].mean(axis=1), behind.mean(axis=1)
    margin = behind[:, 0] if class_count < _MANY_CLASSES else near / (lead + _TINY)
    return np.stack([likeness, margin, near / (abs(best) + abs(best + near) + _TINY), lead], axis=1)


def shortfalls(costs: np.ndarray) -> np.ndarray:
    """Return how far each class is behind the best. Infinity is twice the last, or else 1."""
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

    Args:
        images: The training images, count by height by width by channels.
        examine: `examine(kept, shown)` trains the method on the images with the indices `kept`. It
            returns the label and the `evidence` of each image of `shown`.
    """
    rng, probed, chance = np.random.default_rng(0), list[_Probes](), []
    folds = list(_folds(np.unique(labels, return_inverse=True)[1], rng))
    for kept, chosen in folds:
        clean, truth, only = images[chosen], labels[chosen], np.isin(chosen, kept)
        moves = Occlusion.parse({"shift": _SHIFT})
        clean[only] = occlude(clean[only][:, :, ::-1], moves, len(probed)).images
        shown, fields = _with_occluded(clean, rng), _fields(_FIELDS // len(folds), images, rng)
        found, table = examine(kept, np.concatenate([*shown, fields]))
        count = len(shown) * len(clean)
        copies = np.stack(np.split(table[:count], len(shown)), axis=1)
        right = np.stack(np.split(found[:count], len(shown)), axis=1) == truth[:, None]
        probed.append(_Probes(copies, right, np.isin(truth, labels[kept]), only))
        chance.append(table[count:])
    return _fit(_Probes(*map(np.concatenate, zip(*probed, strict=True))), np.concatenate(chance))


class _Probes(NamedTuple):
    evidence: np.ndarray  # Images by copies by columns. The first copy is clean.
    right: np.ndarray  # Images by copies: whether the label was.
    known: np.ndarray  # Whether the image's class was trained on.
    only: np.ndarray  # Whether it is its class's only one, trained on and shown mirrored and moved.


def _fit(probes: _Probes, fields: np.ndarray) -> Calibration:
    known, columns = probes.evidence[probes.known], fields.shape[1]
    right = probes.evidence[probes.right] if probes.right.any() else known[:, 0]
    strangers = probes.evidence[~probes.known].reshape(-1, columns)
    others = strangers if len(strangers) else fields
    mirrored = probes.only.sum() > len(known) / 2  # Those are a poor guide to new images.

    weights = _weights(right, others, [_MARGIN, _LEAD], pooled=True)
    cut = _balance(right @ weights, strangers @ weights)
    refuses = _WEAK_REFUSES if mirrored else _STRONG_REFUSES * min(len(known) / _ENOUGH, 1)
    if weak := np.mean(known @ weights <= cut) > _WEAK_ABOVE:
        weights = _weights(right, others, [_LIKENESS, _MARGIN, _RATIO])
        cut, refuses = _balance(right @ weights, strangers @ weights), _WEAK_REFUSES
    # The least of a few scores is too high a cut, so one of a stranger's is put below them.
    scores = np.append(known[:, 0] @ weights, np.quantile(others @ weights, 0.25))
    cut = 0 if weak and mirrored else min(cut, np.quantile(scores, refuses))

    kind = _weights(known.reshape(-1, columns), fields, [_LIKENESS, _MARGIN, _LEAD])
    chance = np.mean(fields @ kind) + _STEEPNESS * (_ONLY_BEATS if mirrored else _BEATS)
    if not weak:
        lowest = np.min(known @ kind, where=known @ weights >= cut, initial=chance)
        chance = max(lowest, np.mean(fields @ kind) + _STEEPNESS * _LEAST_BEATS)
    if (held_out := probes.known & ~probes.only).any():
        chance = min(chance, np.quantile(probes.evidence[held_out, 0] @ kind, _KIND_REFUSES))
    tests = Calibration([weights.tolist(), kind.tolist()], [float(cut), float(chance)])
    passed = tests.confidence(probes.evidence[~probes.known, 0]) >= THRESHOLD
    return tests._replace(admitted=float(passed.mean()) if len(passed) else None)


def _folds(
    classes: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield images to train on, and probes: images of those classes, and strangers."""
    sizes = np.bincount(classes)
    if len(sizes) > 2:
        groups = np.array_split(rng.permutation(len(sizes)), min(_FOLDS, len(sizes)))
    else:
        groups = [np.array([])] * _FOLDS
    for unseen in groups[: max(_LARGE // len(classes), 2)]:
        order = np.lexsort((rng.random(len(classes)), classes))  # By class, shuffled within each.
        own = classes[order]
        place, stranger = np.arange(len(own)) - np.searchsorted(own, own), np.isin(own, unseen)
        spare = ~stranger & (place <= sizes[own] // 10)
        known, strangers = (rng.permutation(order[pool])[:_PROBES] for pool in (spare, stranger))
        kept = np.setdiff1d(order[~stranger], known[sizes[classes[known]] > 1])
        yield kept, np.concatenate([known, strangers])


def _with_occluded(images: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the images, then each under a plain square, then under part of an upturned one."""
    plain = rng.uniform(images.min(), images.max(), (len(images), 1, 1, 1)).astype(images.dtype)
    busy = np.roll(rng.permutation(images)[:, ::-1], images.shape[2] // 3, axis=2)
    square, copies = Occlusion.parse({"square": _COVERED}), [images]
    for fill in plain, busy:
        hidden = occlude(images, square, int(rng.integers(2**32))).hidden
        copies.append(np.where(hidden[..., None], fill, images))
    return copies


def _fields(count: int, like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return black, white, and Gaussian fields from white noise to smoother than photographs."""
    height, width, channels = like.shape[1:]
    # They are cut from fields twice the size, as those wrap round.
    frequencies = np.hypot(np.fft.fftfreq(2 * height)[:, None], np.fft.rfftfreq(2 * width))
    frequencies[0, 0] = 1
    exponents, levels, contrasts = rng.random((3, count, 1, 1))
    spectra = np.fft.rfft2(rng.normal(size=(count, 2 * height, 2 * width)))
    fields = np.fft.irfft2(spectra / frequencies ** (3.5 * exponents - 0.5).clip(0))[
        :, :height, :width
    ]
    fields -= fields.mean(axis=(1, 2), keepdims=True)
    fields = levels + contrasts / 2 * fields / (fields.std(axis=(1, 2), keepdims=True) + _TINY)
    fields[0], fields[1] = 0, 1
    return (like.max() * fields.clip(0, 1)).astype(like.dtype)[..., None].repeat(channels, axis=3)


def _weights(
    wanted: np.ndarray, unwanted: np.ndarray, used: list[int], *, pooled: bool = False
) -> np.ndarray:
    """Weigh each column by how far most of the wanted stand out from the unwanted's spread.

    If `pooled`, it is Fisher's rule, by the means and both spreads.
    """
    typical = wanted.mean(axis=0) if pooled else np.quantile(wanted, 0.25, axis=0)
    gaps = typical - unwanted.mean(axis=0)
    variances = unwanted.var(axis=0) + pooled * wanted.var(axis=0) + (0.05 * gaps) ** 2 + _TINY**2
    weights = np.zeros(len(gaps))
    weights[used] = (gaps.clip(0) / variances)[used]
    if not weights.any():
        weights[used[0]] = 1
    return _STEEPNESS * weights / (np.std(unwanted @ weights) or 1)


def _balance(genuine: np.ndarray, impostors: np.ndarray) -> float:
    """Return the cut at which the two rates of error are in proportion."""
    if not len(impostors):
        return np.inf
    scores = np.sort(np.concatenate([genuine, impostors]))
    cuts = (scores[:-1] + scores[1:]) / 2
    refused, stopped = (np.searchsorted(np.sort(m), cuts) / len(m) for m in (genuine, impostors))
    allowed = np.clip(_LENIENCY * refused, *_ADMITTED)
    return cuts[np.abs(allowed - (1 - stopped)).argmin()]
