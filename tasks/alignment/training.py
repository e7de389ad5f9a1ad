"""Bring the training images into line with each other.

The images of each class are registered with each other, which is known as congealing. That helps
if they show one view that was cropped carelessly. It does harm if they show different views, such
as the sides of an object. So it is first tried on a small sample, and the rest are aligned only if
the sample's images then agree well with their classmates, and clearly better than before.
"""

import numpy as np

from tasks.alignment.poses import compose, inverse, unmoved
from tasks.alignment.registration import MEMBERS, too_small
from tasks.alignment.search import Grid, levels
from tasks.images.filters import resize
from tasks.images.stacks import Selection

PIXELS = 700
STARTS = 3
SAMPLE_CLASSES, SAMPLE_MEMBERS = 8, 4
LEAST_AGREEMENT = 0.45
LEAST_RISE = 1.3


def learn_poses(images: np.ndarray | Selection, labels: np.ndarray) -> np.ndarray:
    """Return the pose that brings each training image into line with the others of its class."""
    return _poses(images, labels, fixed=0)


def enrol_poses(
    aligned: np.ndarray | Selection, labels: np.ndarray, images: np.ndarray, new_labels: np.ndarray
) -> np.ndarray:
    """Return poses for new images, which join training images that are `aligned` already."""
    related = np.flatnonzero(np.isin(labels, new_labels))
    together = np.concatenate([aligned[related], images])
    poses = _poses(together, np.append(labels[related], new_labels), fixed=len(related))
    return poses[len(related) :]


def _spread(items, most):
    return items[:: max(-(-len(items) // most), 1)]


def _poses(images, labels, fixed):
    poses = unmoved(len(images))
    classes = np.unique(labels, return_inverse=True)[1]
    groups = np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])
    groups = [rows for rows in groups if len(rows) > 1]
    if too_small(images.shape[1:]) or not groups:
        return poses
    sample = [images[_spread(rows, SAMPLE_MEMBERS)] for rows in _spread(groups, SAMPLE_CLASSES)]
    aligner = _Aligner(images.shape[1:], float(np.ptp(np.concatenate(sample))) or 1)
    before = after = 0
    for group in map(aligner.grey, sample):
        before += aligner.agreement(group, unmoved(len(group))) / len(sample)
        after += aligner.agreement(group, aligner.congeal(group)) / len(sample)
    if after < max(LEAST_AGREEMENT, LEAST_RISE * before):
        return poses
    for rows in groups:
        core, rest = rows[rows < fixed], rows[rows >= fixed]
        if not len(core):
            core = _spread(rows, MEMBERS)
            rest = np.setdiff1d(rows, core)
            poses[core] = aligner.congeal(aligner.grey(images[core]))
            poses[core] = aligner.polish(aligner.grey(images[core]), poses[core])
        if len(rest):
            core = _spread(core, MEMBERS)
            templates = aligner.templates(aligner.grey(images[core]), poses[core])
            for row in rest:
                poses[row] = aligner.register(aligner.grey(images[row : row + 1])[0], templates)
    return poses


class _Aligner:
    def __init__(self, shape, span):
        self.levels = levels(shape, PIXELS, span)
        self.grid = Grid(self.levels[0])

    def grey(self, images):
        return resize(images.mean(axis=3, dtype=np.float32), self.levels[-1].shape)

    def described(self, level, images, poses):
        return np.concatenate(
            [level.describe(x, p[None]) for x, p in zip(images, poses, strict=True)]
        )

    def templates(self, images, poses):
        return [
            level.templates(self.described(level, images, poses).sum(axis=0, keepdims=True))
            for level in self.levels
        ]

    def register(self, image, templates):
        poses = self.grid.best(image, self.grid.spectra(templates[0]), STARTS)
        for level, template in zip(self.levels, templates, strict=False):
            poses = level.refine(image, poses, template)[0]
        return poses[0]

    def congeal(self, images):
        level, poses = self.levels[0], unmoved(len(images))
        described = self.described(level, images, poses)
        described[1:] = 0
        for first in 1, 0:
            for row in range(first, len(images)):
                others = level.templates(described.sum(axis=0, keepdims=True) - described[row])
                poses[row] = self.register(images[row], [others])
                described[row] = level.describe(images[row], poses[row, None])
            poses = compose(poses, inverse(poses.mean(axis=0)))
            described = self.described(level, images, poses)
        return poses

    def polish(self, images, poses):
        level = self.levels[-1]
        described = self.described(level, images, poses)
        for row in range(len(images)):
            others = level.templates(described.sum(axis=0, keepdims=True) - described[row])
            poses[row] = level.refine(images[row], poses[row, None], others)[0][0]
            described[row] = level.describe(images[row], poses[row, None])
        return poses

    def agreement(self, images, poses):
        rows = self.levels[0].templates(self.described(self.levels[0], images, poses))
        return ((rows @ rows.T).sum() - len(rows)) / (len(rows) * (len(rows) - 1))
