"""Ways to divide images at random: by class, by group, into folds, and along a sequence.

Each function takes arrays with one entry for each image, and returns which images it picked.
`pictures` numbers the images so that identical ones have the same number. `Dataset.split` decides
which function is used. Stored studies draw their splits again with this code, so a change in how
it uses its random numbers would change what those studies are taken to have tested.
"""

import numpy as np


def draw_share(
    pictures: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator, least: int = 0
) -> np.ndarray:
    """Pick about `count` different pictures, each with all its copies.

    Each class gives in proportion to its size, and at least `least` pictures if it can. Every
    class keeps one picture. A picture that is filed under several classes is never picked.
    """
    picture, label = np.unique(np.stack([pictures, labels]), axis=1)
    in_one_class = np.bincount(picture)[picture] == 1
    sizes = np.bincount(label)
    available = np.bincount(label[in_one_class], minlength=len(sizes))
    most = np.minimum(available, np.maximum(sizes - 1, 0))
    quotas = _apportion(count, sizes, np.minimum(least, most), most, rng)

    picture, label = picture[in_one_class], label[in_one_class]
    order = np.lexsort((rng.random(len(label)), label))
    picture, label = picture[order], label[order]
    return np.isin(pictures, picture[_place_in_class(label) < quotas[label]])


def draw_per_class(
    pictures: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pick `count` different pictures of each class. Return them, and those that may be tested.

    The copies of a picked picture are in neither. A picture that is filed under several classes
    is never tested, and so is picked first. A larger `count` adds to the same draw.
    """
    (picture, label), first = np.unique(np.stack([pictures, labels]), axis=1, return_index=True)
    in_one_class = np.bincount(picture)[picture] == 1
    order = np.lexsort((rng.random(len(label)), in_one_class, label))
    is_picked = _place_in_class(label[order]) < count
    picked, rest = order[is_picked], order[~is_picked]
    testable = rest[in_one_class[rest]]
    return first[picked], np.isin(pictures, picture[testable])


def draw_from_sequence(
    pictures: np.ndarray, places: np.ndarray, count: int, reach: int, rng: np.random.Generator
) -> np.ndarray:
    """Pick up to `count` images that have no copy, and leave their neighbours within `reach`."""
    places = places + reach  # So that no slice starts below 0.
    present = np.zeros(places.max(initial=0) + reach + 1, bool)
    present[places] = True
    picked = np.zeros_like(present)
    for place in rng.permutation(places[np.bincount(pictures)[pictures] == 1]):
        around = slice(place - reach, place + reach + 1)
        if count and present[around].sum() > 1 and not picked[around].any():
            picked[place] = True
            count -= 1
    return picked[places]


def draw_groups(
    groups: np.ndarray, labels: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Pick whole groups, so that each class gives about `share` of its images.

    Every class keeps an image, and gives one if it can.
    """
    contents = _contents(groups, labels)
    sizes = np.bincount(labels)
    given = np.zeros_like(sizes)
    picked = []
    for group in rng.permutation(list(contents)):
        classes, counts = contents[group]
        before = given[classes] / sizes[classes]
        after = (given[classes] + counts) / sizes[classes]
        closer = np.sum((after - share) ** 2) < np.sum((before - share) ** 2)
        if (after < 1).all() and (closer or not before.all()):
            given[classes] += counts
            picked.append(group)
    return np.isin(groups, picked)


def deal_folds(
    groups: np.ndarray, labels: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each image's fold. A group stays whole, and each class is spread evenly.

    The largest group goes first. Each joins the fold that has least of its classes so far, and of
    several such folds, the smallest.
    """
    distinct, inverse, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if folds == len(distinct):
        return inverse
    contents = _contents(inverse, labels)
    sizes = np.bincount(labels)
    held = np.zeros((len(sizes), folds), np.int32)  # The images of each class in each fold.
    fold_sizes = np.zeros(folds, int)
    fold_of = np.empty(len(distinct), int)
    for group in np.lexsort((rng.random(len(distinct)), -group_sizes)):
        classes, counts = contents[group]
        crowding = np.sum(held[classes] * (counts / sizes[classes] ** 2)[:, None], axis=0)
        emptiest = np.flatnonzero(crowding == crowding.min())
        fold = fold_of[group] = emptiest[fold_sizes[emptiest].argmin()]
        held[classes, fold] += counts
        fold_sizes[fold] += group_sizes[group]
    return fold_of[inverse]


def _contents(groups: np.ndarray, labels: np.ndarray) -> dict[int, np.ndarray]:
    """Return two rows for each group: its classes, and how many images it has of each."""
    (group, label), counts = np.unique(np.stack([groups, labels]), axis=1, return_counts=True)
    distinct, starts = np.unique(group, return_index=True)
    parts = np.split(np.stack([label, counts]), starts[1:], axis=1)
    return dict(zip(distinct.tolist(), parts, strict=True))


def _place_in_class(sorted_labels: np.ndarray) -> np.ndarray:
    return np.arange(len(sorted_labels)) - np.searchsorted(sorted_labels, sorted_labels)


def _apportion(
    count: int, sizes: np.ndarray, least: np.ndarray, most: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share out `count` by largest remainders, within each class's bounds. Chance breaks ties."""
    ideal = count * sizes / sizes.sum()
    quotas = np.clip(ideal.astype(np.int64), least, most)
    order = np.lexsort((rng.random(len(sizes)), quotas - ideal))
    with_room = order[(quotas < most)[order]]
    quotas[with_room[: max(count - quotas.sum(), 0)]] += 1
    return quotas
