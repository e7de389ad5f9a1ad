"""Spell labels, and refuse those that are missing, mistyped, made up or given away."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tasks.data.description import Source
from tasks.data.inventory import DataColumn, Inventory
from tasks.data.listing import as_text
from tasks.data.patterns import how_to_exclude
from tasks.data.split_words import split_of
from tasks.data.wording import several
from tasks.errors import InputError

# What spreadsheets, pandas, R and databases write where there is no value.
NO_VALUE = re.compile(r"#\D\S*[!?]|#N/?[A-Z]|N/?A|n/a|<NA>|NaT|NaN|nan|NULL|null|None")
_NEAR_COPY = 0.9  # A copy of the label is still one if a few of its rows were corrected since.
_SCREENED_ROWS = 1000  # Enough to tell a copy, and few enough to try thousands of columns.


def as_label(value: object) -> str:
    """Spell a label: text as it is, 7.0 as 7, and a missing one as ""."""
    if isinstance(value, np.ndarray | list):  # Such as a cell of a MATLAB cell array.
        is_single = np.size(value) == 1 and value is not np.ma.masked
        value = np.ravel(value)[0] if is_single else None
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        value = int(value) if float(value).is_integer() else value
    return "" if value is None else as_text(str(value))


def check_none_missing(labels: DataColumn, inventory: Inventory, source: Source) -> None:
    """Refuse images that have no class."""
    names, is_missing = inventory.names, [not label for label in labels.cells]
    if not (missed := [name for name, missing in zip(names, is_missing, strict=True) if missing]):
        return
    all_missing = len(missed) == len(names)
    remedy = f"leave such images out with {how_to_exclude(names, is_missing)}"
    if source.label:
        cause = f"label '{source.label}' finds no class in {several(missed)}"
        remedy = "change it" if all_missing else f"change it, or {remedy}"
    elif all_missing and inventory.unread_labels:
        raise InputError(inventory.unread_labels)
    elif labels.heading or not inventory.are_paths:
        cause = f"there is no label for {several(missed)}"
        remedy = "give each image its class" if all_missing else remedy
    else:
        cause = f"{missed[0]} has no class"
        if all_missing:
            remedy = (
                "put each image in a folder named for its class, "
                "or if the class is in the names, say where, as in label: 'obj(\\d+)'"
            )
    raise InputError(f"{cause}; {remedy}")


def spelled_alike(labels: DataColumn, names: Sequence[str]) -> list[str]:
    """Return the labels with one spelling for each class. Refuse those that may be slips."""
    distinct, are_values = set(labels.cells), bool(labels.heading)
    whole = {label: re.sub(r"^(-?\d+)\.0+$", r"\1", label) for label in distinct if are_values}
    same = {label: number for label, number in whole.items() if number in distinct}  # 1.0 and 1.
    seen: dict[str, str] = {}
    for label in sorted({same.get(label, label) for label in distinct}):
        if are_values and NO_VALUE.fullmatch(label):
            raise InputError(
                f"the label of {names[labels.cells.index(label)]} is {label!r}, which stands for "
                "no value; fill it in, or if it is a class, add exact_labels: true"
            )
        # The letters A and a are two classes, and so are 007 and 7.
        plain = re.sub(r"^(-?\d+\.\d+?)0+$", r"\1", " ".join(label.split()).casefold())
        if (other := seen.setdefault(plain if len(label) > 1 else label, label)) != label:
            raise InputError(
                f"it has the labels {other!r} and {label!r}; spell them alike, "
                "or if they are two classes, add exact_labels: true"
            )
    return [same.get(label, label) for label in labels.cells]


def check_tables(labels: DataColumn, inventory: Inventory, split_is_stated: bool) -> None:
    """Refuse a table whose labels may be placeholders, like those of a competition's answer sheet.

    Such a table gives all its images one label. Or it lies beside a table that is named for
    training, while its own name doesn't say what it is for.
    """
    by_table = defaultdict[str, list[str]](list)
    for table, label in zip(inventory.columns["table"].cells, labels.cells, strict=True):
        by_table[table].append(label)
    if all(own[0] and len(set(own)) == 1 for own in by_table.values()):
        return  # Each class has a table of its own.
    beside_training = any(split_of(table)[0] == "train" for table in by_table)
    for table, own in by_table.items():
        if not any(own):
            continue
        file = inventory.table_files.get(table, table)
        if len(own) > 1 and len(set(own)) == 1:
            cause = f"{file} gives all its {len(own):,} images the label {own[0]!r}"
            raise placeholders(cause, f"exclude: {[table]}")
        if beside_training and not (split_is_stated or split_of(table)[0]):
            cause = f"{file} is named for neither training nor testing"
            raise placeholders(cause, f"exclude: {[table]}")


def placeholders(cause: str, exclusion: str) -> InputError:
    """Return the error for labels that look made up."""
    return InputError(
        f"{cause}, so those labels may be placeholders; leave the images out with {exclusion} "
        "(if their labels are true, add exact_labels: true)"
    )


def columns_that_leak(rows: np.ndarray, labels: Sequence[str]) -> list[int]:
    """Return the columns of features that give the label away.

    These are a copy of the label under any numbering; a column that the label decides, such as
    a coarser class; and a code that decides the label, such as a subject's number. Columns that
    each mark one class count only if they make a whole one-hot code, as a true feature may be so.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    # A large table is screened on a sample. Its rows come in fours, so that classes recur in it.
    place = np.arange(len(classes))
    step = max(len(classes) // _SCREENED_ROWS, 1)
    sample = np.argsort(classes, kind="stable")[place // 4 % step == 0]
    marked = {
        number: _marked_class(column, classes)
        for number, column in enumerate(rows.T)
        if _follows_label(column[sample], classes[sample])
        and _follows_label(column, classes)
        and not _is_measurement(column, classes)
    }
    is_one_hot = len({*marked.values()} - {None}) >= classes.max()  # One class may go unmarked.
    return [number for number in marked if is_one_hot or marked[number] is None]


def _follows_label(column: np.ndarray, labels: np.ndarray) -> bool:
    values, classes = (np.unique(one, return_inverse=True)[1] for one in (column, labels))
    tells_class, told_by_class = _explained(values, classes), _explained(classes, values)
    is_code = tells_class == 1 and not np.mod(column, 1).any()
    return is_code or told_by_class == 1 or min(tells_class, told_by_class) >= _NEAR_COPY


def _is_measurement(column: np.ndarray, classes: np.ndarray) -> bool:
    """Return whether each class has a range of values of its own, as it may by weight or length.

    Subjects may be numbered class by class too. But their rows come in blocks, or in equal numbers.
    """
    values, first, counts = np.unique(column, return_index=True, return_counts=True)
    has_ranges = np.count_nonzero(np.diff(classes[first])) == classes.max()
    in_blocks = np.count_nonzero(np.diff(column)) < len(values)
    varies = _explained(classes, np.searchsorted(values, column)) < _NEAR_COPY
    return bool(has_ranges and varies and not in_blocks and np.ptp(counts))


def _marked_class(column: np.ndarray, classes: np.ndarray) -> int | None:
    """Return the class of all the rows in which a column is not 0, if they have only one."""
    marked = np.unique(classes[column != 0])
    return int(marked[0]) if len(marked) == 1 else None


def _explained(known: np.ndarray, guessed: np.ndarray) -> float:
    """Return the share of wrong guesses at `guessed` that are avoided by knowing `known`.

    This is Goodman and Kruskal's lambda. A value that occurs once would explain anything, so the
    result is 0 unless most rows repeat a value of `known`.
    """
    blind_errors = len(guessed) - np.bincount(guessed).max()
    if not blind_errors or 2 * (known.max() + 1) > len(known):
        return 0
    kinds = guessed.max() + 1
    pairs, counts = np.unique(known * kinds + guessed, return_counts=True)
    right = np.zeros(known.max() + 1, int)
    np.maximum.at(right, pairs // kinds, counts)
    return 1 - (len(guessed) - right.sum()) / blind_errors
