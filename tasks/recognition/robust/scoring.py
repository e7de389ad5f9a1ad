"""Score classes by how well their templates explain an image, wherever they explain it at all.

A patch with mismatch e costs log(1 + e/c), but never more than it would as part of an occluder.
An occluder is expected to be plain, at whatever grey level, so that bound is low where the image
is flat and high where it has edges. A template thus pays little for strokes that were wiped out,
and more for strokes that it fails to explain.
"""

from typing import NamedTuple

import numpy as np

from tasks.recognition.batch import Batch
from tasks.recognition.projection import blocks
from tasks.recognition.robust.filters import patch_mean
from tasks.recognition.robust.gallery import Gallery
from tasks.recognition.robust.patches import mismatch

# Features have no unit, so these hold for every set of images.
_TOLERANCE = 0.1  # c, the mismatch that is expected of a good match.
_OCCLUDER_PENALTY = 1.16
_OCCLUDER_CEILING = 0.82
_TEMPERATURE = 0.02  # Templates within about this cost of the best one add to their class's vote.
_BLEND_WEIGHT = 0.5
_RIDGE = 1e-3
_LEAST_WEIGHT = 1e-3

_SHORTLIST = 64  # Templates that are compared patch by patch.
_WITNESSES = 8  # The best of those, which decide what a blend is fitted to.
_FINALISTS = 4  # Classes that are scored.
_MOSAIC = 4  # Templates that a class may take patches from.
_BLEND = 16  # Templates that a class may combine linearly.

_PIXELS_AT_A_TIME = 4096
_TINY = 1e-12


class Verdict(NamedTuple):
    """For each image: each finalist's best template and score, and the winner's map of trust."""

    templates: np.ndarray
    scores: np.ndarray
    trust: np.ndarray


def judge(test: Batch, train: Batch) -> Verdict:
    """Return the verdict on a block of images. A lower score is better."""
    gallery = train.once(Gallery)
    pictures = gallery.scales.pictures(test.images)
    features = gallery.scales.features(pictures)
    similarity = gallery.similarity(features)
    parts = [
        _judge(gallery, pictures[rows], features[rows], similarity[rows])
        for rows in blocks(len(test), 1 + _PIXELS_AT_A_TIME // pictures[0].size)
    ]
    return Verdict(*map(np.concatenate, zip(*parts, strict=True)))


def _judge(
    gallery: Gallery, pictures: np.ndarray, features: np.ndarray, similarity: np.ndarray
) -> Verdict:
    count, each = len(pictures), np.arange(len(pictures))[:, None]
    edges = patch_mean(features[:, 0] ** 2 + features[:, 1] ** 2).reshape(count, -1, 1)
    bound = np.minimum(_OCCLUDER_PENALTY * (_TOLERANCE + edges), _OCCLUDER_CEILING) - _TOLERANCE

    shortlist = gallery.shortlist(similarity, _SHORTLIST)
    errors = mismatch(features, gallery.features, shortlist)
    costs = _cost(errors, bound)
    order = np.argsort(costs, axis=1, kind="stable")
    shortlist, costs = shortlist[each, order], costs[each, order]
    trust = _share(errors[each, :, order[:, :_WITNESSES]] < bound.mT, pictures.shape)

    finalists, own = _finalists(gallery.classes[shortlist])
    best = _first_places(own, _MOSAIC)
    mosaics = errors[each[..., None], :, order[each[..., None], best]].min(axis=2).mT

    blends = _blend(gallery.relatives(similarity, finalists, _BLEND), pictures, trust)
    places = np.arange(len(blends)).reshape(count, -1)
    blended = mismatch(features, gallery.scales.features(blends), places)

    scores = _vote(costs, own) + _cost(mosaics, bound) + _BLEND_WEIGHT * _cost(blended, bound)
    counted = mosaics[each, :, scores.argmin(axis=1, keepdims=True)] < bound.mT
    return Verdict(shortlist[each, best[:, :, 0]], scores, _share(counted, pictures.shape))


def _cost(errors: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """Return the mean cost of a patch, for errors that are images by pixels by templates."""
    costs = np.minimum(errors, bound, order="C")
    costs += _TOLERANCE
    costs /= _TOLERANCE
    return np.log(costs, out=costs).mean(axis=1)


def _share(explained: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the explained share of the patches over each pixel, from images by maps by pixels."""
    return patch_mean(explained.mean(axis=1, dtype=np.float32).reshape(shape))


def _finalists(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first distinct classes in each row, and a mask of each one's places in the row."""
    same = classes[:, :, None] == classes[:, None, :]
    places = _first_places(same.argmax(axis=2) == np.arange(classes.shape[1]), _FINALISTS)
    each = np.arange(len(classes))[:, None]
    return classes[each, places], same[each, places]


def _first_places(mask: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` true places along the last axis, repeating the first if too few."""
    places = np.argsort(~mask, axis=-1, kind="stable")[..., :count]
    return np.where(np.take_along_axis(mask, places, axis=-1), places, places[..., :1])


def _vote(costs: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return the soft minimum of each class's own costs, which rise along each row."""
    weights = np.exp((costs[:, :1] - costs).astype(float) / _TEMPERATURE)
    return costs[:, :1] - _TEMPERATURE * np.log((own * weights[:, None]).mean(axis=2))


def _blend(rows: np.ndarray, pictures: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the linear combination of each class's `rows` that best fits the trusted pixels.

    A face under new lighting is nearly a combination of its pictures under other lighting. The
    fit is repeated with Cauchy weights, to shed shadows and outliers that the trust let through.
    """
    y = pictures.reshape(len(pictures), 1, 1, -1)

    def fit(weights: np.ndarray) -> np.ndarray:
        weighted = rows * weights
        gram = (weighted @ rows.mT).astype(float)
        gram += np.eye(rows.shape[2]) * (_RIDGE * gram.max(axis=(2, 3), keepdims=True) + _TINY)
        return np.linalg.solve(gram, weighted @ y.mT).mT.astype(np.float32) @ rows

    weights = trust.reshape(y.shape) ** 2 + _LEAST_WEIGHT
    squares = (fit(weights) - y) ** 2
    typical = (squares * weights).sum(axis=3, keepdims=True) / weights.sum(axis=3, keepdims=True)
    return fit(weights / (1 + squares / (4 * typical + _TINY))).reshape(-1, *pictures.shape[1:])
