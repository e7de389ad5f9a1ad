"""Make a dataset of a user's labelled images, the same whatever their order or container."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tasks.data.dataset import TEST_SHARE, Dataset, fingerprints
from tasks.errors import InputError


@dataclass(frozen=True)
class Collection:
    """Prepared images as they were read, each with its class's name and its own."""

    images: np.ndarray
    classes: Sequence[str]
    names: Sequence[str]
    is_test: Sequence[bool] | None = None


def assemble(collection: Collection, test_share: float | None) -> Dataset:
    """Order the classes and the images by their pixels, and check that they can be split.

    The images are reordered in place.
    """
    count = len(collection.images)
    is_test = collection.is_test or [False] * count
    keys = list(zip(is_test, fingerprints(collection.images).tolist(), strict=True))
    members: dict[str, list[int]] = {}
    for index in sorted(range(count), key=lambda index: (keys[index], collection.names[index])):
        members.setdefault(collection.classes[index], []).append(index)
    classes = sorted(members, key=lambda name: ([keys[index] for index in members[name]], name))
    order = [index for name in classes for index in members[name]]

    _reorder(collection.images, order)
    dataset = Dataset(
        collection.images,
        np.repeat(np.arange(len(classes)), [len(members[name]) for name in classes]),
        tuple(classes),
        tuple(collection.names[index] for index in order),
        is_test=None if collection.is_test is None else np.array(is_test)[order],
        test_share=TEST_SHARE if test_share is None else float(test_share),
    )
    _check_classes(dataset)
    return dataset


def _reorder(images: np.ndarray, order: list[int]) -> None:
    """Do `images[:] = images[order]` one cycle at a time, with no second copy of them all."""
    sources = dict(enumerate(order))
    while sources:
        place, source = sources.popitem()
        first = images[place].copy()
        while source in sources:
            images[place] = images[source]
            place, source = source, sources.pop(source)
        images[place] = first


def _check_classes(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        raise InputError(f"recognition needs two classes, and {dataset.classes[0]!r} is alone")
    every = set(dataset.classes)
    trained, tested = ({dataset.classes[k] for k in dataset.labels[s]} for s in dataset.split(0))
    if every - trained:
        raise InputError(
            f"no training images for {_some(every - trained)}; "
            "each class in the test folder needs a training folder of the same name"
        )
    if dataset.is_test is None and every - tested:
        raise InputError(
            f"too few images to split in {_some(every - tested)}; "
            "a class needs two different images, one of them in no other class"
        )


def _some(classes: Iterable[str]) -> str:
    names = [repr(name) for name in sorted(classes)]
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return f"class{'es' if len(names) > 1 else ''} {', '.join(names[:10])}{more}"
