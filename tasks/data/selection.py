"""Decide each image's class, group and set, whatever kind of file it was read from."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tasks.data import labels as labelling
from tasks.data.description import Source
from tasks.data.inventory import DataColumn, Inventory
from tasks.data.layout import class_folders, divide_alike
from tasks.data.patterns import find_in_names, how_to_exclude, kept
from tasks.data.preparation import check_limits
from tasks.data.sets import Sets, candidates, check_no_split_is_missed, find_sets, split_column
from tasks.data.split_words import is_divided, split_of
from tasks.data.wording import several
from tasks.errors import InputError


class Chosen(NamedTuple):
    """The images of an inventory that a study uses.

    `used` has an entry for each image of the inventory. The other fields describe only those that
    are used, and `split_from` says in words what gave their sets.
    """

    used: np.ndarray
    names: Sequence[str]
    labels: DataColumn
    groups: DataColumn | None
    sets: Sets
    split_from: str
    remarks: list[str]


def select(inventory: Inventory, source: Source) -> Chosen:
    """Apply the config to an inventory. Raise InputError where it could mean two things."""
    used = _not_excluded(inventory, source)
    left_out = inventory.excluded + np.sum(~used)
    remarks = [f"{left_out:,} left out by exclude"] if source.exclude else []
    inventory = inventory.only(used)

    labels = _stated_labels(inventory, source)
    columns = candidates(inventory)
    split = split_column(columns, source)
    sets, notes = find_sets(inventory, labels, split, source)
    remarks += notes
    in_a_set = sets.train | sets.val | sets.tested | (source.test_share == 0)
    if not in_a_set.all():
        remarks.append(_leave_out_strays(inventory.names, ~in_a_set, split, source))
        used[used] = in_a_set
        inventory, sets = inventory.only(in_a_set), sets.only(in_a_set)
        labels, split = (column and column.only(in_a_set) for column in (labels, split))
    for name, members in {**sets.tests, "train": sets.train | sets.val}.items():
        if not members.any():
            raise InputError(f"no images are left for {name or 'tests'}")
    names = inventory.names
    check_limits(len(names))

    groups = _groups(inventory, source)
    group_cells = groups.cells if groups else ()
    if labels is None and inventory.are_paths:
        labels = class_folders(names, sets.train & ~sets.val, sets.tested | sets.val, group_cells)
    labels = _checked(labels or DataColumn("", [""] * len(names)), inventory, source)
    if not sets.tests:
        unexplained = [column for column in columns if not divide_alike(column.cells, group_cells)]
        remarks += check_no_split_is_missed(unexplained, labels.cells, source)
    elif source.test_share == 0:
        sets = Sets(np.ones_like(sets.train), sets.val, {})
    elif not source.exact_labels:
        _check_test_labels(names, labels, split, sets, source)
    stated = [f"the key {key}" for key in ("train", "val", "tests") if getattr(source, key)]
    origins = [split.origin, *stated] if split and source.test_share != 0 else stated
    return Chosen(used, names, labels, groups, sets, " and ".join(origins), remarks)


def _not_excluded(inventory: Inventory, source: Source) -> np.ndarray:
    """Return the images that `exclude` takes neither by name, nor by their table or their set."""
    if not inventory.names:
        raise InputError("there are no images in it")
    left = kept(inventory.names, source.exclude, inventory.wrapper)
    if source.exclude:
        columns = [column for column in candidates(inventory) if is_divided(column.cells)]
        columns += [
            inventory.columns[key] for key in ("split", "table") if key in inventory.columns
        ]
        for column in columns:
            left &= ~np.isin(column.cells, source.exclude)
    if not left.any():
        raise InputError("exclude leaves no images")
    return left


def _stated_labels(inventory: Inventory, source: Source) -> DataColumn | None:
    """Return the labels that the config, a table or an array gives, if any does."""
    if source.label:
        found = find_in_names(source.label, inventory.names, inventory.wrapper)
        return DataColumn(f"the names, by '{source.label}'", found)
    labels = inventory.columns.get("label")
    if labels is None or not any(labels.cells):
        return None
    if "table" in inventory.columns and not source.exact_labels:
        has_column = "split" in inventory.columns and all(inventory.columns["split"].cells)
        labelling.check_tables(labels, inventory, bool(has_column or source.train or source.tests))
    return labels


def _groups(inventory: Inventory, source: Source) -> DataColumn | None:
    names, groups = inventory.names, inventory.columns.get("group")
    if groups is None and source.group:
        try:
            found = find_in_names(source.group, names, inventory.wrapper)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"group '{source.group}' is neither a column nor a regular expression ({error})"
            ) from None
        if not any(found):
            raise InputError(
                f"group '{source.group}' is no column or array, and is found in no name such as "
                f"{names[0]}; change it"
            )
        groups = DataColumn(f"the names, by '{source.group}'", found)
    if groups and "" in groups.cells:
        missed = [name for name, group in zip(names, groups.cells, strict=True) if not group]
        raise InputError(
            f"there is no group for {several(missed)} from {groups.origin}; every image needs one"
        )
    return groups


def _leave_out_strays(
    names: Sequence[str], strays: np.ndarray, split: DataColumn | None, source: Source
) -> str:
    """Return a remark on the images that are in no set. Only patterns may leave images out."""
    listed = list(compress(names, strays))
    if split and not (source.train or source.tests):
        raise InputError(
            f"{listed[0]} is outside the training and test sets, "
            f"having {split.cells[int(strays.argmax())]!r} in {split.origin}; "
            f"leave such images out with {how_to_exclude(names, strays)}"
        )
    return f"in no set, and so left out: {several(listed)}"


def _checked(labels: DataColumn, inventory: Inventory, source: Source) -> DataColumn:
    if source.test_share == 0 and not (any(labels.cells) or source.label):
        return DataColumn("", ["unlabelled"] * len(labels.cells))
    labelling.check_none_missing(labels, inventory, source)
    if source.exact_labels:
        return labels
    return labels._replace(cells=labelling.spelled_alike(labels, inventory.names))


def _check_test_labels(
    names: Sequence[str], labels: DataColumn, split: DataColumn | None, sets: Sets, source: Source
) -> None:
    """Refuse a held-back set of one class, as a competition's is when its labels are secret."""
    suspects: dict[str, np.ndarray] = {}
    if split and is_divided(split.cells):
        held_back = (value for value in set(split.cells) if split_of(value)[0] in ("val", "test"))
        suspects = {value: np.equal(split.cells, value) for value in sorted(held_back)}
    if source.tests and not labels.heading:
        return  # The user chose these images by the very names that give their classes.
    for value, members in (suspects | {"": sets.tested}).items():
        own = list(compress(labels.cells, members))
        if len(own) > 1 and len(set(own)) == 1 < len(set(labels.cells)):
            which = f"images of the set {value}" if value else "test images"
            raise labelling.placeholders(
                f"all {len(own):,} {which} have the label {own[0]!r} in {labels.origin}",
                f"exclude: {[value]}" if value else how_to_exclude(names, members),
            )
