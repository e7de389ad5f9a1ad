"""Tell which level of folders gives the classes, from the way that the folders are nested."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from tasks.data.inventory import DataColumn
from tasks.data.patterns import find_in_names, how_to_exclude
from tasks.data.split_words import is_divided, split_of
from tasks.data.wording import some_values
from tasks.errors import InputError

_DATE = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}")
_RECURRING = 1 / 4  # Below this share of the images, folders of one name are a coincidence.


def folder_levels(names: Sequence[str]) -> list[DataColumn]:
    """Return each image's first folder, its second, and so on, without those that say nothing.

    A folder says nothing if it is all that its parent holds, and it either repeats its parent's
    name or holds only folders. Unpacking makes many of these, as in train/train/ada.
    """
    paths = [tuple(name.split("/")[:-1]) for name in names]
    contents = defaultdict[tuple[str, ...], set[str]](set)  # "" stands for a folder's own images.
    for path in set(paths):
        for depth, inner in enumerate([*path, ""]):
            contents[path[:depth]].add(inner)
    has_siblings = {name for inner in contents.values() if len(inner) > 1 for name in inner}

    def says_nothing(path: tuple[str, ...]) -> bool:
        repeats_parent = path[-2:-1] == path[-1:]
        only_wraps = "" not in contents[path] and path[-1] not in has_siblings
        return len(contents[path[:-1]]) == 1 and (repeats_parent or only_wraps)

    depths = {
        path: [depth for depth in range(len(path)) if not says_nothing(path[: depth + 1])]
        for path in dict.fromkeys(paths)
    }
    levels = []
    for level in range(max(map(len, depths.values()))):
        at = {path: own[level] for path, own in depths.items() if level < len(own)}
        origin = f"the folders at depth {some_values(str(depth + 1) for depth in at.values())}"
        levels.append(DataColumn(origin, [path[at[path]] if path in at else "" for path in paths]))
    return levels


def class_folders(
    names: Sequence[str], trained: np.ndarray, held_back: np.ndarray, groups: Sequence[str]
) -> DataColumn:
    """Return the first level of folders that gives neither the split nor the groups.

    Raises
    ------
    InputError
        If a deeper level could be the classes just as well.
    """

    def is_explained(cells: Sequence[str]) -> bool:
        held = set(compress(cells, held_back))
        follows_split = held and held.isdisjoint(compress(cells, trained))
        return bool(follows_split) or divide_alike(cells, groups)

    levels = [level for level in folder_levels(names) if not is_divided(level.cells)]
    free = [one for one in levels if len({*one.cells} - {""}) > 1 and not is_explained(one.cells)]
    if not free:  # No study can come of it. The fullest level leads to the most useful error.
        nothing = DataColumn("", [""] * len(names))
        return max(levels, key=lambda level: len(set(level.cells)), default=nothing)
    top, *deeper = free
    if rivals := [level for level in deeper if _could_be_classes(level.cells, top.cells)]:
        # There are usually more classes than days or cameras, so the likeliest comes first.
        options = sorted([*rivals, top], key=lambda level: -len(set(level.cells)))
        choices = (f"{_how_to_choose(one, names)} for {some_values(one.cells)}" for one in options)
        split = "" if held_back.any() else "if some are a split, give train: NAME, or else "
        raise InputError(
            f"{top.origin} and those inside them could be a split or classes; "
            f"{split}say which are the classes: {', or '.join(choices)}"
        )
    return top


def divide_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two columns put the same images together, whatever they call them."""
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=False)))


def _could_be_classes(inner: Sequence[str], outer: Sequence[str]) -> bool:
    """Return whether the `inner` folders could be the classes, in place of the `outer` ones."""
    pairs = {(above, name) for above, name in zip(outer, inner, strict=True) if name}
    parents = Counter(name for _, name in pairs)
    children = Counter(above for above, _ in pairs)
    outer_count = len(set(outer))
    if len(parents) < outer_count and all(map(_DATE.fullmatch, parents)):
        return False  # As in ada/2019, bob/2019 and eve/2020.
    if any(split_of(above) in (("train", ""), ("val", ""), ("test", "")) for above in children):
        return True
    with_images = {above for above, name in zip(outer, inner, strict=True) if not name}
    if with_images and any(children[above] >= outer_count for above in {*outer} - with_images):
        return True  # As in labelled/ada and labelled/bob, beside images in unlabelled.
    if "" in inner and all(name.isdigit() for name in parents):
        return False  # As in ada/1 and ada/2, beside images in bob.
    # The same names under sibling folders, as in monday/ada and tuesday/ada.
    return sum(parents[name] > 1 for name in inner) > _RECURRING * sum(map(bool, inner))


def _how_to_choose(level: DataColumn, names: Sequence[str]) -> str:
    """Return the key of a config that makes this level of folders the classes."""
    if "" in level.cells:
        return how_to_exclude(names, [not cell for cell in level.cells])
    # The level may lie at one depth from the top, or only at one height above the images.
    for skipped in ("[^/]+/" * count for count in range(names[0].count("/"))):
        for expression in f"^{skipped}([^/]+)/", f"([^/]+)/{skipped}[^/]+$":
            if find_in_names(expression, names) == level.cells:
                return f"label: '{expression}'"
    return "label: EXPRESSION"
