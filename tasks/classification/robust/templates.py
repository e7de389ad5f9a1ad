"""Compare an image with the training images, patch by patch.

A patch with mismatch e costs log(1 + e/c), but never more than it would as part of an occluder.
An occluder is expected to be flat, at any grey level, so that bound is low where the image is flat
and high where it has edges. A template thus pays little for strokes that were wiped out, and more
for strokes that it fails to explain.
"""

from typing import NamedTuple

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.robust import gallery
from tasks.classification.robust.features import PatchFeatures
from tasks.classification.robust.kernels import best_in_class, largest, mismatch
from tasks.images.filters import moved, patch_mean, resize
from tasks.images.stacks import blocks
from tasks.projection.basis import product

# The features have no unit, so these mismatches hold for every set of images.
_TOLERANCE = 0.2  # This is c, the mismatch that a good match has.
_FLAT_BOUND = 0.05  # The bound where the image is flat. The energy of its edges is added to it.
_HIGHEST_BOUND = 0.72  # The bound stops here, since an occluder's outline is an edge too.

# Only the templates that correlate best with an image are compared with it patch by patch.
_SHORTLIST = 96
_POSED_SHORTLIST = 24  # For each of an image's poses, since there are a dozen of them.
_GREY_WEIGHT = 0.1  # In that correlation, where occlusion upsets grey levels more than edges.
_RIVALS = 8  # So many classes are sure of a place, since a confidence needs the runners-up.

_OFFSET = 1 / 16  # How far a whole template may move, as a share of its side.
_MIRRORED_UP_TO = 32  # Images a class. More show both sides anyway, and would be slow to double.
_TEMPERATURE = 0.02  # Templates within about this cost of the best add to their class's vote.
# The best few classes may take each patch from any of their best few templates, which stands in
# for a view that they lack. Any class gains from that freedom, so it has only a share of the cost.
_MOSAIC = 4
_MOSAIC_SHARE = 1 / 3
_REGION = 4  # The side of the regions by which poses are compared, in pixels.
_PIXELS_AT_A_TIME = 4096  # The costs of so many patches stay in the processor's cache.


class Match(NamedTuple):
    """Arrays of images by classes: the cost, the best template, and the number of its offset."""

    costs: np.ndarray
    templates: np.ndarray
    offsets: np.ndarray


class Templates:
    """The training images as small pictures of edges and grey levels.

    Templates may move by one offset each way if that helps the training images to recognise each
    other. By the same test, mirrored copies of them may be added, after the originals.

    Attributes
    ----------
    offsets
        The moves that a whole template may make, down and across.
    error_rate
        The share of the training images that are most like one of another class.
    """

    def __init__(self, train: Batch) -> None:
        classes, probes = train.once(gallery.class_numbers), gallery.probes(train)
        self._class_count = int(classes.max()) + 1
        self._extract = PatchFeatures(train)
        features = np.concatenate([self._extract(train.block(rows)) for rows in blocks(len(train))])
        self._index = _Index(features, classes)

        down, across = (round(side * _OFFSET) for side in self._extract.shape)
        offsets = np.array([(0, 0), (down, 0), (-down, 0), (0, across), (0, -across)])
        still, moving = (self._index.margins(probes, tried) for tried in (offsets[:1], offsets))
        may_move = moving.sum() > still.sum()
        self.offsets, margins = (offsets, moving) if may_move else (offsets[:1], still)
        # By Laplace's rule, this is near a half where there are few probes.
        self.error_rate = (np.sum(margins <= 0) + 1) / (len(margins) + 2)

        if may_move and len(train) <= _MIRRORED_UP_TO * self._class_count:
            mirrored = features[..., ::-1].copy()
            mirrored[:, 1] *= -1  # Edges across change their sign.
            both = _Index(np.concatenate([features, mirrored]), np.tile(classes, 2))
            if both.margins(probes, self.offsets, twins=len(train)).sum() > margins.sum():
                self._index = both
        margin = (1 + self.offsets.max(),) * 2
        self._padded = np.pad(self._index.features, [(0, 0), (0, 0), margin, margin], "edge")

    def match(self, images: np.ndarray) -> Match:
        """Return how well each class explains each grey image."""
        features = self._extract(images)
        similarity, offsets = self._index.similarity(features, self.offsets)
        shortlist, best = self._shortlist(similarity, _SHORTLIST)
        class_costs = np.empty(best.shape)
        costs = np.empty(shortlist.shape)
        for rows in blocks(len(images), 1 + _PIXELS_AT_A_TIME // features[0, 0].size):
            patches = self._patch_costs(features[rows], shortlist[rows], offsets[rows])
            costs[rows] = patches.mean(axis=2)
            class_costs[rows] = self._class_costs(patches, costs[rows], shortlist[rows])
        return self._with_best_templates(class_costs, best, shortlist, costs, offsets)

    def match_poses(self, views: np.ndarray) -> Match:
        """Do the same for one image in several poses, with costs that can be compared among them.

        Each cost is a share of what its view would cost if it were all hidden. A wrong pose gains a
        little here and there by chance, and the right one gains much in a few regions. So half of
        the cost comes from a norm that favours whole regions.
        """
        features = self._extract(views)
        similarity, offsets = self._index.similarity(features, self.offsets, one_image=True)
        shortlist, best = self._shortlist(similarity, _POSED_SHORTLIST)
        patches = self._patch_costs(features, shortlist, offsets)
        costs = patches.mean(axis=2)
        hidden = np.log1p(_bound(features) / _TOLERANCE)
        by_patch = self._class_costs(patches, costs, shortlist) / hidden.mean(axis=2)

        gains = (1 - patches / hidden).reshape(-1, *self._extract.shape)
        regions = resize(gains, [1 + side // _REGION for side in self._extract.shape])
        squares = np.square(regions, dtype=float).reshape(*shortlist.shape, -1)
        fourth_norm = np.sqrt(np.sqrt(np.square(squares).mean(axis=2)))
        by_region = self._vote(1 - fourth_norm, shortlist)
        class_costs = (by_patch + by_region) / 2
        return self._with_best_templates(class_costs, best, shortlist, costs, offsets)

    def trust(self, image: np.ndarray, template: int, offset: int) -> np.ndarray:
        """Return the share of the patches over each pixel that a template explains."""
        features = self._extract(image[None])
        move = self.offsets[offset].reshape(1, 1, 2)
        errors = mismatch(features, self._padded, np.array([[template]]), move)
        explained = (errors < _bound(features)).astype(np.float32)
        return resize(patch_mean(explained.reshape(1, *self._extract.shape)), image.shape)[0]

    def _shortlist(self, similarity: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the templates to compare with each image, and each class's most similar one."""
        each = np.arange(len(similarity))[:, None]
        best = best_in_class(similarity, self._index.classes, self._class_count)
        rivals = largest(similarity[each, best], min(_RIVALS, self._class_count))
        similarity[each, best[each, rivals]] = np.inf
        return largest(similarity, min(size, similarity.shape[1])), best

    def _patch_costs(
        self, features: np.ndarray, shortlist: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """Return images by shortlisted templates by pixels."""
        moves = self.offsets[np.take_along_axis(offsets, shortlist, axis=1)]
        costs = mismatch(features, self._padded, shortlist, moves)
        np.minimum(costs, _bound(features), out=costs)
        costs *= 1 / _TOLERANCE
        costs += 1
        return np.log(costs, out=costs)

    def _vote(self, costs: np.ndarray, shortlist: np.ndarray) -> np.ndarray:
        """Return the soft minimum of each class's costs, or just over the worst if it has none."""
        weights = np.exp(-costs / _TEMPERATURE, dtype=float) / costs.shape[1]
        votes = np.zeros((len(costs), self._class_count))
        np.add.at(votes, (np.arange(len(costs))[:, None], self._index.classes[shortlist]), weights)
        return -_TEMPERATURE * np.log(np.maximum(votes, weights.min(axis=1, keepdims=True) / 2))

    def _class_costs(
        self, patches: np.ndarray, costs: np.ndarray, shortlist: np.ndarray
    ) -> np.ndarray:
        """Return the vote, with the leading classes moved toward a mosaic of their best patches."""
        each = np.arange(len(costs))[:, None]
        result = self._vote(costs, shortlist)
        leaders = largest(-result.astype(np.float32), min(_MOSAIC, self._class_count))
        # For each leader, the places of its best templates. One that has too few repeats its first.
        is_own = self._index.classes[shortlist][:, None] == leaders[..., None]
        places = np.argsort(np.where(is_own, costs[:, None], np.inf), kind="stable")[..., :_MOSAIC]
        places = np.where(np.take_along_axis(is_own, places, axis=2), places, places[..., :1])
        mosaics = patches[each[..., None], places].min(axis=2).mean(axis=2)
        result[each, leaders] += _MOSAIC_SHARE * (mosaics - result[each, leaders])
        return result

    def _with_best_templates(
        self,
        class_costs: np.ndarray,
        best: np.ndarray,
        shortlist: np.ndarray,
        costs: np.ndarray,
        offsets: np.ndarray,
    ) -> Match:
        """Name each class's cheapest shortlisted template, or else its `best` by similarity."""
        each = np.arange(len(costs))
        ordered = np.take_along_axis(shortlist, np.argsort(-costs, kind="stable"), axis=1)
        for templates in ordered.T:  # The cheapest is written last.
            best[each, self._index.classes[templates]] = templates
        return Match(class_costs, best, np.take_along_axis(offsets, best, axis=1))


class _Index:
    """The templates' features, for a quick comparison by correlation."""

    def __init__(self, features: np.ndarray, classes: np.ndarray) -> None:
        self.features, self.classes = features, classes
        self._weights = np.array([1, 1, _GREY_WEIGHT], np.float32)
        energies = np.einsum("ncyx,ncyx->nc", features, features) @ self._weights
        self._lengths = np.sqrt(energies + np.finfo(np.float32).tiny)

    def similarity(
        self, features: np.ndarray, offsets: np.ndarray, one_image: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return images by templates: the best correlation, up to a factor, and its offset.

        `product` keeps an image's result independent of the other images. Views of `one_image`
        always come together, so they can take the plain product, which is quicker.
        """
        flat = self.features.reshape(len(self.classes), -1)
        weighted = features * self._weights[:, None, None]
        rows = np.concatenate([moved(weighted, *-offset) for offset in offsets])
        rows = rows.reshape(-1, flat.shape[1])
        found = (flat @ rows.T).T if one_image else product(rows, flat.T)
        found = found.reshape(len(offsets), len(features), len(flat))
        best, chosen = found[0].copy(), np.zeros(found.shape[1:], np.int8)
        for number in range(1, len(offsets)):  # Several times quicker than argmax along this axis.
            np.maximum(chosen, (found[number] > best) * np.int8(number), out=chosen)
            np.maximum(best, found[number], out=best)
        return best / self._lengths, chosen

    def margins(self, probes: np.ndarray, offsets: np.ndarray, twins: int = 0) -> np.ndarray:
        """Return how much more each probe correlates with its own class than with any other.

        A probe is not compared with itself, nor with its mirrored copy, `twins` rows further on.
        """
        similarity = self.similarity(self.features[probes], offsets)[0]
        similarity[np.arange(len(probes)), [probes, probes + twins]] = -np.inf
        is_own = self.classes[probes, None] == self.classes
        right = similarity.max(axis=1, where=is_own, initial=-np.inf)
        wrong = similarity.max(axis=1, where=~is_own, initial=-np.inf)
        return (right - wrong) / self._lengths[probes]


def _bound(features: np.ndarray) -> np.ndarray:
    """Return the mismatch at which each patch counts as occluded, as images by 1 by pixels."""
    edges = patch_mean(features[:, 0] ** 2 + features[:, 1] ** 2).reshape(len(features), 1, -1)
    return np.minimum(_FLAT_BOUND + edges, _HIGHEST_BOUND)
