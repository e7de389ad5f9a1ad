"""Check the images and labels that a user hands to a model, and bring them into its own form."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from tasks.data.decoding import as_stacks
from tasks.data.labels import NO_VALUE, as_label
from tasks.data.preparation import as_stack, prepare_all, unmask
from tasks.data.scale import Scale, extents, of_new_image
from tasks.errors import InputError

UNKNOWN = "unknown"
"""The label of an image that was rejected."""


def prepare_each(
    images: Any, shape: tuple[int, ...], trained: Scale, stated: tuple[float, float] | None
) -> np.ndarray:
    """Return the images in a `shape` of height, width and channels. None affects another.

    They are on the `stated` scale, or else each is judged against the `trained` one. If any is a
    masked array, so is the result: it masks each pixel that a masked one contributes to.
    """
    stated = None if stated is None else _black_and_white(stated)
    stacks = [_unflattened(stack, shape) for stack in as_stacks(images)]
    stacks, hidden = unmask([stack for stack in stacks if len(stack)], (shape[1], shape[0]))
    found = [extent for stack in stacks for extent in extents(stack)]
    if stated is None:
        scales = [of_new_image(extent, trained) for extent in found]
    else:
        scales = [Scale(*stated, trained.kind)] * len(found)
    prepared = prepare_all(stacks, shape, scales)
    if hidden is None:
        return prepared
    return np.ma.masked_array(prepared, hidden[..., None].repeat(shape[2], axis=3))


def by_heading(images: Any, columns: Sequence[str]) -> Any:
    """Return these `columns` of a DataFrame that has any of them, and other images unchanged."""
    headings = [str(heading) for heading in getattr(images, "columns", ())]
    if set(columns).isdisjoint(headings) or len(set(columns)) < len(columns):
        return images
    for heading in columns:
        if headings.count(heading) != 1:
            raise InputError(
                f"the table needs one column headed {heading}, as the model's data had"
            )
    return images[[images.columns[headings.index(heading)] for heading in columns]]


def class_names(labels: Any, count: int) -> list[str]:
    """Return the name of each image's class, given a list of labels or one text for all."""
    if isinstance(labels, str):
        labels = [labels] * count
    try:
        listed = None if isinstance(labels, Mapping | Set | bytes) else list(labels)
    except TypeError:
        listed = None
    if listed is None or len(listed) != count:
        raise InputError(f"{count} images need a list of as many labels, or one text")
    names = []
    for index, label in enumerate(listed):
        values = np.asarray(label, object)
        if values.size != 1:
            raise InputError(f"image {index} needs one label, not {label!r:.60}")
        names.append("" if label is np.ma.masked else as_label(values.item()))
    return names


def with_new_classes(classes: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """Return the classes, followed by the labels that are new. Refuse any that may be a slip."""
    spellings = {name.casefold(): name for name in classes}
    new = sorted(set(labels) - set(classes))
    for label in new:
        plain = label.strip().casefold()
        if not plain or NO_VALUE.fullmatch(label.strip()):
            raise InputError(f"image {labels.index(label)} has no label; leave it out")
        if plain == UNKNOWN:
            raise InputError(
                f"image {labels.index(label)} is labelled {label!r}, which is what a model calls "
                "the images that it rejects; give its true class, or leave it out"
            )
        other = spellings.setdefault(plain, label)
        if other != label and len(label) > 1:  # The letters A and a are two classes.
            raise InputError(f"the label {label!r} is much like {other!r}; spell them alike")
    return *classes, *new


def _black_and_white(stated: Any) -> tuple[float, float]:
    try:
        black, white = map(float, stated[:2] if isinstance(stated, Scale) else stated)
    except (TypeError, ValueError):
        black = white = np.nan
    if isinstance(stated, str) or not -np.inf < black < white < np.inf:
        raise InputError(
            f"scale must be (black, white) and rise, as in scale=(0, 255), not {stated!r:.60}"
        )
    return black, white


def _unflattened(stack: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    if stack.ndim == 2 and stack.shape[1] in (height * width, height * width * channels):
        stack = stack.reshape(len(stack), height, width, stack.shape[1] // (height * width))
    if stack.ndim == 2 and height == 1:
        raise InputError(f"each row must be {width:,} features, not {stack.shape[1]:,}")
    if stack.ndim <= 2 or (stack.ndim == 3 and stack.shape[2] <= 4 < width):
        raise InputError(
            f"images must be count by height by width, not of shape {stack.shape}; "
            "for a single image, pass [image]"
        )
    return as_stack(stack)
