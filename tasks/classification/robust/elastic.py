"""Match an image with training images patch by patch, wherever they explain it at all.

A patch with mismatch e costs log(1 + e/c), but never more than it would as part of an occluder.
An occluder is expected to be plain, at whatever grey level, so that bound is low where the image
is flat and high where it has edges. A template thus pays little for strokes that were wiped out,
and more for strokes that it fails to explain.
"""

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.robust.patches import best_in_class, largest, mismatch
from tasks.classification.robust.sampling import numbered, paired, share
from tasks.classification.robust.scales import Scales
from tasks.images.filters import moved, patch_mean, resize
from tasks.images.stacks import blocks
from tasks.projection.basis import product

# Features have no unit, so these hold for every set of images.
_TOLERANCE = 0.2  # c, the mismatch that is expected of a good match.
_FLAT_BOUND = 0.05  # The bound on a mismatch is this, plus the energy of the image's edges,
_HIGHEST_BOUND = 0.72  # up to this. An occluder's outline is an edge too.
_EXPLAINED = 0.6  # In a map of trust, a patch whose mismatch is greater counts as hidden.
_TEMPERATURE = 0.027  # Templates within about this cost of the best add to their class's vote.
_CHANNEL_WEIGHTS = np.array([1, 1, 0.1], np.float32)[:, None, None]  # Occlusion upsets edges least.

_STEP = 1 / 16  # How far a whole template may move, as a share of the picture's side.
_FEW = 32  # With more images than this, a class has been seen from both sides.
_MIRRORED = np.array([1, -1, 1], np.float32)[:, None, None]
_SHORTLIST = 96  # Templates that are compared patch by patch.
_RIVALS = 8  # So many classes are sure of a place among them.
_MOSAIC = 4  # So many classes may each take patches from so many templates.
_MOSAIC_SHARE = 1 / 3
_POSED_SHORTLIST = 24  # Templates for each of an image's poses.
_REGION, _REGION_TEMPERATURE = 4, 0.01  # The reach over which poses' gains are pooled, in pixels.
_PIXELS_AT_A_TIME = 4096


class Templates:
    """The training images as small pictures of edges and grey levels.

    Templates may move a step each way, and then be mirrored too, if that widens their own margins.

    Attributes:
        offsets: The steps, down and across, that a whole template may take.
        error: The share of training images that are most like one of another class.
    """

    def __init__(self, train: Batch) -> None:
        self._class_count = int(train.once(numbered).max()) + 1
        self._scales = Scales.measure(train)
        features = np.empty((len(train), 3, *self._scales.shape), np.float32)
        for rows in blocks(len(train)):
            features[rows] = self._scales.features(train.block(rows))
        self._hold(features, train.once(numbered))
        down, across = (round(side * _STEP) for side in self._scales.shape)
        steps = np.array([(0, 0), (down, 0), (-down, 0), (0, across), (0, -across)])
        probes = paired(train)
        tried = [(offsets, self._margins(probes, offsets)) for offsets in (steps[:1], steps)]
        self.offsets, margins = max(tried, key=lambda pair: pair[1].sum())
        self.error = share(margins <= 0)
        if len(self.offsets) > 1 and len(train) <= _FEW * self._class_count:
            classes, mirrored = self._classes, features[..., ::-1] * _MIRRORED
            self._hold(np.concatenate([features, mirrored]), np.tile(classes, 2))
            if self._margins(probes, steps, len(train)).sum() <= margins.sum():
                self._hold(features, classes)
        pad = 1 + self.offsets.max()
        self._padded = np.pad(self._features, [(0, 0), (0, 0), (pad, pad), (pad, pad)], "edge")

    def match(self, images: np.ndarray, posed: bool = False) -> tuple[np.ndarray, ...]:
        """Return images by classes: the cost, the best template, and the number of its offset.

        If they are `posed`, they are one image in several poses, and their costs can be compared.
        """
        features, each = self._scales.features(images), np.arange(len(images))[:, None]
        similarity, moves = self._similarity(features, self.offsets, posed)
        best = best_in_class(similarity, self._classes, self._class_count)
        rivals = best[each, largest(similarity[each, best], min(_RIVALS, self._class_count))]
        similarity[each, rivals] = np.inf
        size = _POSED_SHORTLIST if posed else _SHORTLIST
        shortlist, bounds = largest(similarity, min(size, len(self._classes))), _bound(features)

        classes, offsets = self._classes[shortlist], self.offsets[moves[each, shortlist]]
        costs, class_costs = np.empty(shortlist.shape), np.empty(best.shape)
        chunk = len(images) if posed else 1 + _PIXELS_AT_A_TIME // features[0, 0].size
        for rows in blocks(len(images), chunk):
            errors = mismatch(features[rows], self._padded, shortlist[rows], offsets[rows])
            patches = _patch_costs(errors, bounds[rows])
            costs[rows] = patches.mean(axis=2)
            class_costs[rows] = _class_costs(patches, costs[rows], classes[rows], self._class_count)
        if posed:
            class_costs = self._across_poses(class_costs, patches, bounds, classes)

        for place in np.argsort(-costs, axis=1, kind="stable").T:  # The best is written last.
            column = place[:, None]
            best[each, classes[each, column]] = shortlist[each, column]
        return class_costs, best, moves[each, best]

    def _across_poses(
        self, costs: np.ndarray, patches: np.ndarray, bounds: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return the classes' costs as shares of what the same view would cost if all hidden.

        A wrong pose gains a little here and there by chance, and the right one much in a few
        regions. So most of the result is a norm that favours whole regions.
        """
        hidden = np.log1p(bounds / _TOLERANCE)
        gains = (1 - patches / hidden).reshape(-1, *self._scales.shape)
        pooled = resize(gains, [1 + side // _REGION for side in self._scales.shape])
        regions = 1 - np.mean(pooled.reshape(*classes.shape, -1).astype(float) ** 4, axis=2) ** 0.25
        voted = _vote(regions, classes, self._class_count, _REGION_TEMPERATURE)
        return (costs / hidden.mean(axis=2) + 2 * voted) / 3

    def trust(self, image: np.ndarray, template: int, move: int) -> np.ndarray:
        """Return the share of the patches over each pixel that a template explains."""
        features, chosen = self._scales.features(image[None]), np.array([[template]])
        errors = mismatch(features, self._padded, chosen, self.offsets[np.array([[move]])])
        explained = (errors < np.minimum(_bound(features), _EXPLAINED)).astype(np.float32)
        return resize(patch_mean(explained.reshape(1, *self._scales.shape)), image.shape)[0]

    def _similarity(
        self, features: np.ndarray, offsets: np.ndarray, alone: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return images by templates: the best correlation, up to a factor, and its offset.

        Views of one image are `alone`, and need no guard against the company that they are in.
        """
        weighted, flat = features * _CHANNEL_WEIGHTS, self._features.reshape(len(self._classes), -1)
        rows = np.concatenate([moved(weighted, *-offset) for offset in offsets])
        rows = rows.reshape(-1, flat.shape[1])
        found = (flat @ rows.T).T if alone else product(rows, flat.T)
        found = found.reshape(len(offsets), len(features), len(flat))
        best, chosen = found[0].copy(), np.zeros(found.shape[1:], np.int8)
        for number in range(1, len(offsets)):
            np.maximum(chosen, (found[number] > best) * np.int8(number), out=chosen)
            np.maximum(best, found[number], out=best)
        return best / self._lengths, chosen

    def _hold(self, features: np.ndarray, classes: np.ndarray) -> None:
        self._features, self._classes = features, classes
        energies = np.einsum("ncyx,ncyx->nc", features, features) * _CHANNEL_WEIGHTS.ravel()
        self._lengths = np.sqrt(energies.sum(axis=1) + np.finfo(np.float32).tiny)

    def _margins(self, probes: np.ndarray, offsets: np.ndarray, twin: int = 0) -> np.ndarray:
        """Return how far templates prefer their class, leaving out themselves and their twins."""
        similarity = self._similarity(self._features[probes], offsets)[0]
        similarity[np.arange(len(probes)), [probes, probes + twin]] = -np.inf
        own = self._classes[probes, None] == self._classes
        right, wrong = (np.where(side, similarity, -np.inf).max(axis=1) for side in (own, ~own))
        return (right - wrong) / self._lengths[probes]


def _bound(features: np.ndarray) -> np.ndarray:
    """Return the mismatch at which each patch counts as occluded, as images by 1 by pixels."""
    edges = patch_mean(features[:, 0] ** 2 + features[:, 1] ** 2).reshape(len(features), 1, -1)
    return np.minimum(_FLAT_BOUND + edges, _HIGHEST_BOUND)


def _patch_costs(errors: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """Turn errors, which are images by templates by pixels, into costs in place."""
    np.minimum(errors, bound, out=errors)
    errors *= 1 / _TOLERANCE
    errors += 1
    return np.log(errors, out=errors)


def _vote(costs: np.ndarray, classes: np.ndarray, count: int, temperature: float) -> np.ndarray:
    """Return the soft minimum of each class's templates' costs, or just over the worst if none."""
    each, weights = np.arange(len(costs))[:, None], np.exp(-costs / temperature) / costs.shape[1]
    votes = np.zeros((len(costs), count))
    np.add.at(votes, (each, classes), weights)
    return -temperature * np.log(np.maximum(votes, weights.min(axis=1, keepdims=True) / 2))


def _class_costs(
    patches: np.ndarray, costs: np.ndarray, classes: np.ndarray, count: int
) -> np.ndarray:
    """Return the vote, with the leading classes moved toward a mosaic of their best patches."""
    each, result = np.arange(len(costs))[:, None], _vote(costs, classes, count, _TEMPERATURE)
    leaders = largest(-result.astype(np.float32), min(_MOSAIC, count))
    own = np.where(classes[:, None] == leaders[..., None], costs[:, None], np.inf)
    places = np.argsort(own, axis=2, kind="stable")[..., :_MOSAIC]
    places = np.where(np.take_along_axis(own, places, axis=2) < np.inf, places, places[..., :1])
    mosaics = patches[each[..., None], places].min(axis=2).mean(axis=2)
    result[each, leaders] += _MOSAIC_SHARE * (mosaics - result[each, leaders])
    return result
