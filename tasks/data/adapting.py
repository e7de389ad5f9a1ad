"""Apply a config's size, selection and split to a built-in dataset."""

from dataclasses import replace
from itertools import compress

import numpy as np

from tasks.data import databases, limits
from tasks.data.collection import check_classes
from tasks.data.dataset import Dataset
from tasks.data.description import Source
from tasks.data.naming import labels_by
from tasks.data.preparation import resize
from tasks.data.sides import assign
from tasks.errors import InputError


def adapt(dataset: Dataset, source: Source) -> Dataset:
    """Return the published dataset as `source` asks for it. With no settings, it is the paper's."""
    keys = {"scale": source.scale, "stored_size": source.stored_size, "arrays": source.array_names}
    for key in filter(keys.get, keys):
        raise InputError(f"{key} is for your own images, and these are built in")
    if source.label or source.exclude or source.train or source.val or source.tests:
        dataset = _select(dataset, source)
    elif source.test_share is not None:
        dataset = replace(dataset, is_test=None)
    if source.test_share is not None:
        dataset = replace(dataset, test_share=source.test_share, sample=None)
    if source.train_per_class:
        dataset = replace(dataset, train_per_class=source.train_per_class)
    if size := source.size or databases.SIZES.get(source.built_in or source.name):
        limits.check_size(len(dataset.images), size)
        images = np.empty((len(dataset.images), *size[::-1]), np.float32)
        for index, image in enumerate(dataset.images):
            images[index] = resize(image, size)
        dataset = replace(dataset, images=images)
    if dataset.tolerance:
        _check_sequence(dataset)
    elif dataset.sample is None or dataset.train_per_class:
        check_classes(dataset)
    return dataset


def _select(dataset: Dataset, source: Source) -> Dataset:
    divided = dataset.is_test is not None and source.test_share is None
    parts = np.where(np.asarray(dataset.is_test), "test", "train").tolist() if divided else None
    sides = assign(dataset.names, parts, source)
    names = tuple(compress(dataset.names, sides.used))
    labels, classes = dataset.labels[sides.used], np.array(dataset.classes)
    if source.label:
        classes, labels = np.unique(labels_by(source.label, names), return_inverse=True)
        dataset = replace(dataset, tolerance=0, note="")
    elif not dataset.tolerance:  # With one, a label is a place in the sequence.
        present, labels = np.unique(labels, return_inverse=True)
        classes = classes[present]
    return replace(
        dataset,
        images=dataset.images[sides.used],
        labels=labels,
        classes=tuple(classes.tolist()),
        names=names,
        is_test=sides.is_test,
        is_val=sides.is_val,
        tests=sides.tests,
        sample=None,
        remarks=sides.remarks,
    )


def _check_sequence(dataset: Dataset) -> None:
    if dataset.train_per_class:
        raise InputError("it has no identity labels, and so no classes for train_per_class")
    if dataset.is_test is None:
        share = len(dataset.split(0).test) / len(dataset.labels)
        if share < dataset.test_share - 0.01:
            raise InputError(
                "a test image's neighbours stay in training, "
                f"so test_share can be at most {share:.2f}"
            )
