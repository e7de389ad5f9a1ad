"""Add up what patches, colours, fine detail and single pixels say about each class.

An image is first matched as it was given. If no class clearly leads, it is matched again in the
poses that registration proposes. A speckled image goes through both with its specks replaced by
local medians, and its single pixels are weighed afterwards.
"""

from typing import NamedTuple

import numpy as np

from tasks.alignment.poses import UNMOVED, apart, inverse, warp
from tasks.alignment.registration import TEMPLATE_IMAGES, Registration
from tasks.alignment.search import QUICK_PIXELS, THOROUGH_PIXELS
from tasks.classification.batch import Batch
from tasks.classification.robust import gallery
from tasks.classification.robust.detail import Detail
from tasks.classification.robust.speckle import Speckle
from tasks.classification.robust.templates import Templates
from tasks.images.samples import spread

# A class that leads by this cost is accepted with no search for a pose, which would take several
# times as long. It must lead by more where the training images themselves come in varied poses.
_LEAD = 0.03
_LEAD_IN_VARIED_POSES = 0.08
_FEW_CLASSES = 6  # Among fewer, chance leaves wider leads, in inverse proportion to their number.
_SAVING = 0.03  # What a pose must take off the cost. Even a wrong one smooths the image a little.
# A search finds some fine detail in any image. So where that decides, a pose must gain so much
# more. One that is near the given pose may gain less, as few poses are and chance seldom finds one.
_DETAIL_GAIN = 2.5
_NEAR = 0.06  # As a share of the side.
_PIXEL_WEIGHT = 50  # So great that single pixels overrule the other terms, which speckle upsets.
_FITTED_CLASSES = 64  # Only the likeliest are fitted pixel by pixel, which bounds the time.


class Found(NamedTuple):
    """For one image: each class's cost, best template and offset, and the best class's pose."""

    costs: np.ndarray
    templates: np.ndarray
    offsets: np.ndarray
    pose: np.ndarray


def match_classes(test: Batch, train: Batch) -> list[Found]:
    """Return how well each class explains each image."""
    speckle, detail = train.once(Speckle), train.once(Detail.learn)
    speckled = speckle.is_speckled(test.images)
    images = test.images.copy()
    hopeless = np.zeros(len(test), bool)  # Too speckled to be cleaned, or to find a pose in.
    for row in np.flatnonzero(speckled).tolist():
        cleaned = speckle.cleaned(images[row])
        hopeless[row] = cleaned is None
        if cleaned is not None:
            images[row] = cleaned

    patches, colours = train.once(Templates).match(images), _colour_costs(test, train)
    results = []
    for row, image in enumerate(images):
        costs, chance, pose = patches.costs[row] + colours[row], 0.0, UNMOVED
        if detail is not None:
            (detail_costs,), chance, pose = detail.weigh(image[None])
            costs += detail_costs
        found = as_given = Found(costs, patches.templates[row], patches.offsets[row], pose)
        if not hopeless[row] and not _leads_clearly(costs, chance, train):
            found = _in_best_poses(image, colours[row], train) or as_given
        if speckled[row]:
            options = [as_given._replace(pose=UNMOVED)]
            if found is not as_given:
                options.append(found)
            found = _with_single_pixels(test.images[row], options, train)
        results.append(found)
    return results


def trust_map(test: Batch, train: Batch) -> np.ndarray:
    """Return how well each image's best class explains each of its pixels, from 0 to 1."""
    speckle, detail = train.once(Speckle), train.once(Detail.learn)
    speckled, maps = speckle.is_speckled(test.images), []
    for row, found in enumerate(test.once(match_classes, train)):
        # Interpolation would smear specks into their neighbours.
        image = warp(test.images[row], found.pose, nearest=speckled[row])
        best = int(found.costs.argmin())
        if speckled[row]:
            trust = speckle.inliers(image, train, [best]).reshape(image.shape)
        else:
            trust = train.once(Templates).trust(image, found.templates[best], found.offsets[best])
            if detail is not None:
                trust = np.maximum(trust, detail.trust(image, best))
        maps.append(warp(trust, inverse(found.pose), nearest=speckled[row]))
    return np.clip(maps, 0, 1)


def _colour_costs(test: Batch, train: Batch) -> np.ndarray:
    if test.colour.shape[3] == 1:
        return np.zeros((len(test), 1))
    from tasks.classification.robust.palettes import Palettes  # SciPy is slow to load.

    return train.once(Palettes).costs(test.colour)


def _leads_clearly(costs: np.ndarray, chance: float, train: Batch) -> bool:
    lead = np.ptp(np.sort(costs)[:2])
    needed = chance + (_LEAD_IN_VARIED_POSES if train.once(_poses_vary) else _LEAD)
    return bool(lead > needed * max(_FEW_CLASSES / len(costs), 1))


def _in_best_poses(image: np.ndarray, colours: np.ndarray, train: Batch) -> Found | None:
    """Return each class's match in the pose that suits it best, or None if no pose helps."""
    detail = train.once(Detail.learn)
    detail_decides = detail is not None and detail.decides
    poses, gains = train.once(_registration).candidates(image[..., None])
    if detail_decides:
        distances = np.minimum(apart(poses, UNMOVED) / _NEAR, 1)
        gains -= _DETAIL_GAIN * (2 * distances - 1)
    elif train.once(_poses_vary):  # A class's mean is then a poor guide, so every pose is tried.
        gains[:] = np.inf
    if not len(poses) or gains[0] <= 0:
        return None

    poses = np.vstack([UNMOVED, poses[gains > 0]])
    views = np.stack([warp(image, pose) for pose in poses])
    patches = train.once(Templates).match_poses(views)
    costs = patches.costs + colours
    if detail is not None:
        costs += detail.weigh(views).costs
    if costs.min() > costs[0].min() - _SAVING:
        return None

    best = costs.argmin(axis=0), np.arange(costs.shape[1])
    least = costs[best]
    if not detail_decides:
        # Few templates are tried in each pose, which leaves the classes behind the second bunched
        # together. A confidence reads a lead against their spread, so that is doubled.
        least += np.maximum(least - np.sort(least)[:2].max(), 0)
    pose = poses[costs.min(axis=1).argmin()]
    return Found(least, patches.templates[best], patches.offsets[best], pose)


def _with_single_pixels(image: np.ndarray, options: list[Found], train: Batch) -> Found:
    """Take the option in whose pose a class fits the most pixels. Add the costs of those fits."""
    shares = np.full((len(options), len(options[0].costs)), np.nan)
    for fitted, option in zip(shares, options, strict=True):
        likely = np.argsort(option.costs, kind="stable")[:_FITTED_CLASSES]
        shown = warp(image, option.pose, nearest=True)
        fitted[likely] = train.once(Speckle).inliers(shown, train, likely).mean(axis=1)
        fitted[np.isnan(fitted)] = fitted[likely].min()
    best = int(shares.max(axis=1).argmax())
    missed = shares[best].max() - shares[best]
    return options[best]._replace(costs=options[best].costs + _PIXEL_WEIGHT * missed)


def _poses_vary(train: Batch) -> bool:
    """Return whether the training images seem to differ in pose."""
    detail = train.once(Detail.learn)
    if detail is not None:
        return not detail.decides
    return len(train.once(Templates).offsets) > 1


def _registration(train: Batch) -> Registration:
    """Fine detail needs exact poses, and so a thorough search."""
    rows = np.concatenate([spread(own, TEMPLATE_IMAGES) for own in train.once(gallery.members)])
    images, labels = train.block(rows)[..., None], train.once(gallery.class_numbers)[rows]
    pixels = QUICK_PIXELS if train.once(Detail.learn) is None else THOROUGH_PIXELS
    return Registration(images, labels, pixels)
