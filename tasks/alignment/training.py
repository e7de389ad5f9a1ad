"""Bring the training images into line with each other.

Each image is registered with the mean of its classmates, which is known as congealing. That helps
where the images show one view that was cropped carelessly. It does harm where they show different
views, such as the sides of an object. So it is first tried on a small sample. The whole set is
aligned only if many of those images were out of line, and most are in line afterwards.

A class is left in the mean of its images' poses. Cropping errs in every direction, so that puts
the classes in line with each other too. Registering one class with another does worse, because it
mistakes their differences in shape for differences in pose.
"""

import numpy as np

from tasks.alignment.kernels import CHANNELS
from tasks.alignment.poses import UNMOVED, compose, inverse, unmoved, warp_each
from tasks.alignment.registration import TEMPLATE_IMAGES
from tasks.alignment.search import QUICK_PIXELS, Level, PoseSearch, too_small, unit
from tasks.images.samples import by_label, deal, spread
from tasks.images.stacks import Selection

# The sample has so many groups of classmates, of up to so many images each.
_SAMPLE_GROUPS = 16
_GROUP_SIZE = 4
# An image is in line if its correlation with its classmates is at least this, divided by the root
# of its side in pixels. That is 0.3 at a side of 53, and 0.5 at 21, where chance gives more.
_IN_LINE = 2.3
# The set is aligned if that puts at least the first share of the sample in line, and leaves at most
# the second out of line. Turning heads, objects and handwriting leave half or more.
_LEAST_RESCUED = 0.2
_MOST_FAILED = 1 / 3


def learn_poses(images: np.ndarray | Selection, labels: np.ndarray) -> np.ndarray:
    """Return the pose that brings each training image into line with its classmates.

    All poses are UNMOVED if the images are in line already, if they can't be brought into line, or
    if they are too small. An image that has no classmate is never moved.
    """
    return enrol_poses(images[:0], labels[:0], images, labels)


def enrol_poses(
    aligned: np.ndarray | Selection,
    labels: np.ndarray,
    images: np.ndarray | Selection,
    new_labels: np.ndarray,
) -> np.ndarray:
    """Return poses for new `images`, which join training images that are `aligned` already.

    An image of a known class is registered with that class. Those of a new class are brought into
    line with each other. The decision to move them at all is made as in `learn_poses`.
    """
    poses = unmoved(len(images))
    if too_small(images.shape[1:], QUICK_PIXELS):
        return poses
    # For each class, the rows of its aligned images and the rows of its new ones.
    classes = [(np.flatnonzero(labels == new_labels[new[0]]), new) for new in by_label(new_labels)]
    classes = [(old, new) for old, new in classes if len(old) + len(new) > 1]
    if not classes:
        return poses

    groups = [(old, part) for old, new in classes for part in deal(new, _GROUP_SIZE)]
    sample = [
        (aligned[spread(old, _GROUP_SIZE)], images[new])
        for old, new in spread(groups, _SAMPLE_GROUPS)
    ]
    grey_range = max(float(np.ptp(new)) for _, new in sample) or 1
    search = PoseSearch(images.shape[1:], QUICK_PIXELS, grey_range)
    if not _worth_aligning([_Group(search, fixed, free) for fixed, free in sample]):
        return poses

    for old, new in classes:
        fixed = aligned[spread(old, TEMPLATE_IMAGES)]
        for part in deal(new, TEMPLATE_IMAGES):
            poses[part] = _Group(search, fixed, images[part]).congeal()
            if not len(fixed):  # The rest of a large class follows its first part.
                fixed = warp_each(images[part], poses[part])
    return poses


def _worth_aligning(sample: list["_Group"]) -> bool:
    """Decide with as few searches as possible: none at all if the sample is in line."""
    before = [group.agreements(UNMOVED) for group in sample]
    everyone = np.concatenate(before)
    if np.mean(everyone < _IN_LINE) < _LEAST_RESCUED:
        return False
    rescued = failed = 0
    for group, given in zip(sample, before, strict=True):
        aligned = group.agreements(group.congeal())
        # A search adds something by chance, so only an agreement that has doubled counts.
        helped = aligned >= np.maximum(_IN_LINE, 2 * given)
        rescued += np.sum(helped & (given < _IN_LINE))
        failed += np.sum(~helped & (given < _IN_LINE))
        if failed > _MOST_FAILED * len(everyone):
            return False
    return rescued >= _LEAST_RESCUED * len(everyone)


class _Group:
    """Images of one class: some that are `fixed`, or none, and some that are `free` to move."""

    def __init__(self, search: PoseSearch, fixed: np.ndarray, free: np.ndarray) -> None:
        self._search = search
        self._images = search.grey(np.concatenate([fixed, free]))
        self._first_free = len(fixed)

    def congeal(self) -> np.ndarray:
        """Return the poses of the free images."""
        coarse = self._search.levels[0]
        poses = unmoved(len(self._images))
        # The first round starts from the fixed images, or else from the first image. Each of the
        # others joins the template once it has been placed.
        placed = max(self._first_free, 1)
        described = coarse.describe_each(self._images)
        described[placed:] = 0
        poses = self._round(coarse, poses, described, placed)
        # A further round at each level corrects the early images, which had few others to go by.
        for level in self._search.levels:
            described = level.describe_each(self._images, poses)
            poses = self._round(level, poses, described, self._first_free)
        return poses[self._first_free :]

    def agreements(self, free_poses: np.ndarray) -> np.ndarray:
        """Return each free image's mean correlation with the others, times the root of the side.

        Only the second differences count, since gradients agree between any similar outlines.
        """
        level, count = self._search.levels[-1], len(self._images)
        poses = unmoved(count)
        poses[self._first_free :] = free_poses
        described = level.templates(level.describe_each(self._images, poses))
        rows = unit(described.reshape(count, CHANNELS, -1)[:, 2:].reshape(count, -1))
        table = rows @ rows.T
        correlations = (table.sum(axis=1) - table.diagonal()) / (count - 1)
        return correlations[self._first_free :] * np.sqrt(level.side)

    def _round(
        self, level: Level, poses: np.ndarray, described: np.ndarray, first: int
    ) -> np.ndarray:
        """Register each image from `first` on with the sum of the others' descriptions."""
        for row in range(first, len(poses)):
            image = self._images[row]
            others = level.templates(described.sum(axis=0, keepdims=True) - described[row])
            start = poses[row, None]
            if level is self._search.levels[0]:
                start = self._search.on_grid(image, self._search.spectra(others), 1)
            poses[row] = level.refine(image, start, others)[0][0]
            described[row] = level.describe(image, poses[row, None])
        if self._first_free:
            return poses
        return compose(poses, inverse(poses.mean(axis=0)))
