"""Draw seeded, stratified shares of a set of images, keeping identical images together."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """Indices into a dataset, each side in rising order."""

    train: np.ndarray
    test: np.ndarray


def divide(
    pool: np.ndarray,
    labels: np.ndarray,
    originals: np.ndarray,
    count: int,
    rng: np.random.Generator,
    *,
    least: int = 0,
) -> Split:
    """Draw about `count` distinct pictures out of `pool` for testing, each with all its copies.

    Classes give in proportion to their size, and at least `least` if they can. Every class keeps
    a picture for training. A picture that is filed under several classes is never drawn.

    Args:
        labels: The class of every image in the dataset.
        originals: For every image in the dataset, the first one with the same pixels.
    """
    picture, label = np.unique(np.stack([originals[pool], labels[pool]]), axis=1)
    free = np.bincount(picture)[picture] == 1
    sizes = np.bincount(label)
    most = np.minimum(np.bincount(label[free], minlength=len(sizes)), np.maximum(sizes - 1, 0))
    quotas = _apportion(count, sizes, np.minimum(least, most), most, rng)

    picture, label = picture[free], label[free]
    order = np.lexsort((rng.random(len(label)), label))
    picture, label = picture[order], label[order]
    place_in_class = np.arange(len(label)) - np.searchsorted(label, label)
    drawn = np.isin(originals[pool], picture[place_in_class < quotas[label]])
    return Split(pool[~drawn], pool[drawn])


def draw_per_class(
    pool: np.ndarray,
    labels: np.ndarray,
    originals: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Split:
    """Draw `count` distinct pictures of each class for training, and leave the rest for testing.

    The copies of a drawn picture are on neither side. A picture that is filed under several
    classes is never tested, and is drawn first. A larger `count` adds to the same draw.
    """
    pairs = np.stack([originals[pool], labels[pool]])
    (picture, label), first = np.unique(pairs, axis=1, return_index=True)
    free = np.bincount(picture)[picture] == 1
    order = np.lexsort((rng.random(len(label)), free, label))
    place_in_class = np.arange(len(order)) - np.searchsorted(label[order], label[order])
    drawn, left = order[place_in_class < count], order[place_in_class >= count]
    tested = np.isin(originals[pool], picture[left[free[left]]])
    return Split(np.sort(pool[first[drawn]]), pool[tested])


def divide_sequence(
    pool: np.ndarray,
    positions: np.ndarray,
    originals: np.ndarray,
    count: int,
    rng: np.random.Generator,
    *,
    reach: int,
) -> Split:
    """Draw up to `count` images of a sequence, leaving all within `reach` of them for training.

    An image is drawn only if it has such a neighbour, and no copy.
    """
    place = positions[pool] + reach
    present = np.zeros(place.max(initial=0) + reach + 1, bool)
    present[place] = True
    taken = np.zeros_like(present)
    alone = np.bincount(originals[pool])[originals[pool]] == 1
    for at in rng.permutation(place[alone]):
        around = slice(at - reach, at + reach + 1)
        if count and present[around].sum() > 1 and not taken[around].any():
            taken[at] = True
            count -= 1
    return Split(pool[~taken[place]], pool[taken[place]])


def _apportion(
    count: int, sizes: np.ndarray, least: np.ndarray, most: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share out `count` by largest remainders, within each class's bounds; lots break ties."""
    ideal = count * sizes / sizes.sum()
    quotas = np.clip(ideal.astype(np.int64), least, most)
    order = np.lexsort((rng.random(len(sizes)), quotas - ideal))
    with_room = order[(quotas < most)[order]]
    quotas[with_room[: max(count - quotas.sum(), 0)]] += 1
    return quotas
