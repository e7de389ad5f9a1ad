"""Find the training, validation and test images that the data or the config states."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from tasks.data.description import Source
from tasks.data.inventory import MOST_SETS, DataColumn, Inventory
from tasks.data.layout import class_folders, folder_levels
from tasks.data.patterns import matches
from tasks.data.split_words import is_divided, may_split, split_of
from tasks.data.wording import natural_order, several
from tasks.errors import InputError

_PLACES = re.compile(r"(\d+)\.\.(\d*)")
_NEARLY_ALL = 0.9  # A training set has every class, but for a few that are only tested.


class Sets(NamedTuple):
    """Which images are in each set. A test set with no name has the key "".

    With no test sets, each seed will draw one from the training images.
    """

    train: np.ndarray
    val: np.ndarray
    tests: dict[str, np.ndarray]

    @property
    def tested(self) -> np.ndarray:
        """Which images are in any test set."""
        return np.any([np.zeros_like(self.train), *self.tests.values()], axis=0)

    def only(self, kept: np.ndarray) -> "Sets":
        """Return the sets among the images that are `kept`."""
        tests = {name: members[kept] for name, members in self.tests.items()}
        return Sets(self.train[kept], self.val[kept], tests)


def candidates(inventory: Inventory) -> list[DataColumn]:
    """Return every column that could hold a split. One that is stated to has no rivals."""
    stated, tables = (inventory.columns.get(role) for role in ("split", "table"))
    if stated and len(set(stated.cells)) > 1:
        return [stated._replace(heading="split")]
    found = [*inventory.others, *([tables] if tables else [])]
    if inventory.are_paths:
        # Folders that are only numbers, such as years, are no split.
        found += [level for level in folder_levels(inventory.names) if _has_letters(level.cells)]
        words = [split_of(posixpath.basename(name))[0] for name in inventory.names]
        found += [DataColumn("the files' names", words)] if all(words) else []
    return found


def split_column(columns: Sequence[DataColumn], source: Source) -> DataColumn | None:
    """Return the column whose cells are the words of a split, or else the config's patterns."""
    patterns = {*source.train, *source.val, *(p for _, own in source.tests for p in own)}
    found = [column for column in columns if is_divided(column.cells)]
    found = found or [column for column in columns if not patterns.isdisjoint(column.cells)]
    outcomes = {
        tuple(cell in patterns or split_of(cell)[0] == "test" for cell in column.cells)
        for column in found
    }
    if len(outcomes) == 1:
        return found[0]
    if any(column.heading for column in found):
        raise InputError(
            f"{' and '.join(column.origin for column in found)} could each give the split; "
            "name one with columns: {split: HEADING}, or as split in arrays"
        )
    if found and is_divided(found[0].cells):
        raise InputError(
            f"{found[0].origin} and {found[1].origin} give different splits; rename one of them"
        )
    return None  # The patterns name folders at several depths, and are matched as usual.


def find_sets(
    inventory: Inventory, labels: DataColumn | None, split: DataColumn | None, source: Source
) -> tuple[Sets, list[str]]:
    """Return the sets that the `split` column and the config's patterns give, and any remarks.

    If the data comes with a split, the patterns choose within its own sets.
    """
    names, remarks = inventory.names, []
    cells = np.array(split.cells if split else [""] * len(names), object)
    values = set(cells)
    divided = is_divided(values)
    if divided and (source.test_share or source.folds):
        key = "folds" if source.folds else "test_share"
        raise InputError(f"it has its own test images, so leave {key} out")
    own_set, own_name = np.array([split_of(cell if divided else "") for cell in cells], object).T
    if not (source.tests or "test" in own_set):  # Then its validation images are tested.
        own_set[own_set == "val"], own_name[:] = "test", ""

    def take(key: str, patterns: Sequence[str], barred: str) -> np.ndarray:
        """Return the images that the patterns take, but for those of the data's set `barred`."""
        taken, allowed, idle = np.zeros(len(names), bool), own_set != barred, []
        by_name = matches(names, patterns, inventory.wrapper)
        for pattern, indices in zip(patterns, by_name, strict=True):
            if pattern in values:
                indices = np.flatnonzero(cells == pattern).tolist()
            elif span := _PLACES.fullmatch(pattern):
                places = _places_in_class(names, labels, own_set)
                first, last = int(span[1]), int(span[2] or len(names))
                indices = np.flatnonzero((first <= places) & (places <= last)).tolist()
            taken[indices] = allowed[indices]
            if not taken[indices].any():
                idle.append(repr(pattern))
        if not taken.any():
            among = "" if allowed.all() else " in its part of the data's own split"
            raise InputError(f"{key} matches no image{among}; their names are like {names[0]}")
        if idle:
            remarks.append(f"in {key}, no image matches {several(idle)}")
        return taken

    keys = {name: f"tests.{name}" if name else "tests" for name, _ in source.tests}
    tests = {name: take(keys[name], patterns, "train") for name, patterns in source.tests}
    if not tests:
        own_tests = sorted(set(own_name[own_set == "test"]))
        for name in own_tests:
            title = (name or "test") if len(own_tests) > 1 else ""
            tests[title] = (own_set == "test") & (own_name == name)
    tested = np.any([np.zeros(len(names), bool), *tests.values()], axis=0)
    val = take("val", source.val, "test") if source.val else (own_set == "val") & ~tested
    if source.train:
        train = take("train", source.train, "test")
    else:
        train = own_set == "train" if divided else ~tested
    for name, members in tests.items():
        for key, others in ("train", train), ("val", val):
            if both := list(compress(names, members & others)):
                raise InputError(f"{key} and {keys[name]} both take {several(both)}")
    if source.train and not tests:
        tests[""] = ~(train | val)
    return Sets(train, val, tests), remarks


def check_no_split_is_missed(
    columns: Sequence[DataColumn], labels: Sequence[str], source: Source
) -> list[str]:
    """Before a split is drawn, ask about a column that looks like the user's own split.

    Returns
    -------
    list of str
        A remark on each column that could be a split, but is not asked about.
    """
    remarks = []
    for column in columns:
        values = sorted(set(column.cells))
        titled = len(values) > 1 and may_split(column.heading)
        if not (titled or _cuts_across(column.cells, labels)):
            continue
        groups = several([repr(value) for value in values], 5)
        # A trait such as sex cuts across the classes too, but its rows come in no order.
        may_be_trait = column.heading and not (titled or any(split_of(v)[0] for v in values))
        is_trait = may_be_trait and not _comes_in_blocks(column.cells, labels)
        if not (source.asks_for_a_draw or is_trait):
            raise InputError(
                f"by {column.origin}, its images are grouped as {groups}, which could be a split; "
                "say which is which with train: NAME or tests: NAME, "
                "or draw a split with test_share: 0.33"
            )
        remarks.append(f"pooled, and not taken for a split: {groups} in {column.origin}")
    return remarks


def _has_letters(cells: Sequence[str]) -> bool:
    return any(map(str.isalpha, "".join(set(cells))))


def _cuts_across(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether one of a few values is in nearly every class, and another in several."""
    classes_with = Counter(cell for cell, _ in set(zip(cells, labels, strict=True)))
    most = MOST_SETS if _has_letters(cells) else 2  # Numbers are a split only as a flag.
    if not 1 < len(classes_with) <= most:
        return False
    (_, first), (_, second) = classes_with.most_common(2)
    return first >= _NEARLY_ALL * len(set(labels)) and second > 1


def _comes_in_blocks(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether the values divide some classes, each into blocks of consecutive images."""
    pairs = sorted(zip(labels, cells, strict=True), key=lambda pair: pair[0])
    return len(list(groupby(pairs))) == len(set(pairs)) > len(set(labels))


def _places_in_class(
    names: Sequence[str], labels: DataColumn | None, sets: np.ndarray
) -> np.ndarray:
    """Number the images of each class and set from 1, in order of name."""
    no_images = np.zeros(len(names), bool)
    classes = (labels or class_folders(names, no_images, no_images, ())).cells
    places, counts = np.empty(len(names), int), Counter[tuple[str, str]]()
    for index in sorted(range(len(names)), key=lambda index: natural_order(names[index])):
        counts[classes[index], sets[index]] += 1
        places[index] = counts[classes[index], sets[index]]
    return places
