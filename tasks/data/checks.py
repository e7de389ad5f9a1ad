"""Refuse a dataset that cannot be split in the way that the config asks for."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from tasks.data.dataset import Dataset
from tasks.data.description import Source
from tasks.data.wording import several
from tasks.errors import InputError

_SHARE_SLACK = 0.01  # A drawn share may fall short by this much, as images are whole.


def check_keys(source: Source) -> None:
    """Refuse two keys that would each decide the test images."""
    deciding = [key for key in ("train", "tests", "folds") if getattr(source, key)]
    if source.folds and len(deciding) > 1:
        raise InputError(f"{deciding[0]} decides the test images, so leave folds out")
    # With groups, whole groups are drawn for testing before the training images are thinned.
    if source.train_per_class and not (source.group and source.test_share):
        deciding.append("train_per_class")
    if deciding and source.test_share is not None:
        raise InputError(f"{deciding[0]} decides the test images, so leave test_share out")


def check(dataset: Dataset, class_counts: Sequence[int] = ()) -> None:
    """Raise InputError unless every seed can train on, and test, what the config asks for."""
    if dataset.tolerance:
        _check_sequence(dataset, class_counts)
        return
    if dataset.test_share:
        if len(dataset.classes) < 2:
            raise InputError(
                f"recognition needs two classes, and {dataset.classes[0]!r} is alone; "
                "if the class is in the names, say where, as in label: 'obj(\\d+)'"
            )
        _check_groups_are_whole(dataset)
        if dataset.folds:
            _check_folds(dataset, dataset.folds)
        else:
            _check_split(dataset)
    if class_counts:
        _check_class_counts(dataset, class_counts)


def _check_sequence(dataset: Dataset, class_counts: Sequence[int]) -> None:
    """Check a dataset such as CBCL, whose labels are places in a sequence."""
    asked = {
        "train_per_class": dataset.train_per_class,
        "folds": dataset.folds,
        "group": dataset.groups is not None,
        "classes": class_counts,
    }
    for key in filter(asked.get, asked):
        raise InputError(f"it has no identity labels, and so no classes for {key}; leave that out")
    share = len(dataset.split(0).test) / len(dataset.labels)
    if dataset.is_test is None and share < dataset.test_share - _SHARE_SLACK:
        raise InputError(
            f"a test image's neighbours stay in training, so test_share is at most {share:.2f}"
        )


def _check_groups_are_whole(dataset: Dataset) -> None:
    if (groups := dataset.groups) is None:
        return
    for name, members in ("test", dataset.is_test), ("validation", dataset.is_val):
        if members is None or not len(shared := np.intersect1d(groups[members], groups[~members])):
            continue
        inside, outside = (np.argmax((groups == shared[0]) & side) for side in (members, ~members))
        raise InputError(
            f"{dataset.names[inside]} is a {name} image, and {dataset.names[outside]} of the same "
            f"group is not; put each group in one set (divided groups: {len(shared):,})"
        )


def _check_folds(dataset: Dataset, folds: int) -> None:
    units = "different images" if dataset.groups is None else "groups"
    if folds > dataset.most_folds:
        raise InputError(
            f"it has {dataset.most_folds:,} {units}, too few for {folds:,} folds; use fewer folds"
        )
    # For each class, the fewest images that any fold leaves to train on.
    pairs = np.stack([dataset.labels, dataset.fold_of])[:, dataset.fold_of >= 0]
    (labels, _), in_fold = np.unique(pairs, axis=1, return_counts=True)
    most_tested = np.zeros(len(dataset.classes), int)
    np.maximum.at(most_tested, labels, in_fold)
    left = np.bincount(pairs[0], minlength=len(most_tested)) - most_tested
    if not left.all():
        raise InputError(
            f"a class needs two {units}, to be trained on while one is tested, and there are too "
            f"few in {_named(dataset, left == 0)}; leave those out with exclude"
        )
    _check_per_class(dataset, left < (dataset.train_per_class or 0))


def _check_split(dataset: Dataset) -> None:
    train, test = dataset.split(0)
    fitted = train if dataset.is_val is None else dataset.hold_out(train, 0, 0).train
    in_train, in_test, in_fit = (
        np.bincount(dataset.labels[images], minlength=len(dataset.classes))
        for images in (train, test, fitted)
    )
    if not in_train.all() or not in_fit.any():
        raise InputError(
            f"no training images for {_named(dataset, in_fit == 0)}; "
            "each class that is tested needs some, under the same name"
        )
    untested = (in_test == 0) & (dataset.is_test is None)
    if untested.any() and dataset.groups is not None:
        raise InputError(
            "a class needs two groups, one to train on and one to test, and there are too few in "
            f"{_named(dataset, untested)}; leave those out with exclude"
        )
    if dataset.train_per_class:
        _check_per_class(dataset, (in_fit < dataset.train_per_class) | untested)
    if untested.any():
        raise InputError(
            f"too few images to split in {_named(dataset, untested)}; "
            "a class needs two different images, one of them in no other class"
        )


def _check_per_class(dataset: Dataset, short: np.ndarray) -> None:
    if short.any():
        spare = " besides those tested" if dataset.is_test is None else ""
        raise InputError(
            f"train_per_class: {dataset.train_per_class} needs as many different images{spare}, "
            f"and there are too few in {_named(dataset, short)}; lower it"
        )


def _check_class_counts(dataset: Dataset, counts: Sequence[int]) -> None:
    total = len(dataset.classes)
    if max(counts) > total:
        raise InputError(f"classes: {max(counts):,} is more than the {total:,} that it has")
    given = [*dataset.tests.values(), dataset.is_test, dataset.is_val]
    folds = (dataset.fold_of == fold for fold in range(dataset.folds or 0))
    for members in chain((members for members in given if members is not None), folds):
        if (absent := total - len(np.unique(dataset.labels[members]))) >= min(counts):
            raise InputError(
                f"one of its sets or folds lacks {absent:,} classes, so a draw of {min(counts)} "
                "could leave nothing to score; draw more classes"
            )


def _named(dataset: Dataset, which: np.ndarray) -> str:
    names = sorted(repr(dataset.classes[label]) for label in np.flatnonzero(which))
    return f"class{'es' if len(names) > 1 else ''} {several(names, 10)}"
