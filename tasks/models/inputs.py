"""Bring the arrays that a user hands to a model to the size and scale of its training images."""

from typing import Any

import numpy as np

from tasks.data.pixel_values import as_stacks
from tasks.data.preparation import as_stack, prepare
from tasks.data.scale import UNIT, Extent, Scale, of_new_image
from tasks.errors import InputError


def prepare_each(
    images: Any, shape: tuple[int, ...], trained: Scale, stated: tuple[float, float] | None
) -> np.ndarray:
    """Return the images in `shape`, from 0 to 1. None of them affects another.

    They are on the `stated` scale, or else each is judged against the `trained` one. If any is a
    masked array, so is the result: it masks each pixel that a masked one contributes to.
    """
    if stated is not None and not stated[0] < stated[1]:
        raise InputError(f"scale must be (black, white) and rise, not {stated}")
    size = shape[1], shape[0]
    each, masks = _apart(images, shape), _masks(images, shape)
    prepared = np.empty((len(each), *shape), np.float32)
    hidden = np.zeros(prepared.shape, bool)
    for index, image in enumerate(each):
        if masks and (mask := masks[index]).any():
            if mask.all():
                raise InputError(f"image {index} is masked all over, so nothing is known of it")
            image = np.where(mask, image[~mask].min(), image)
            flat = np.atleast_3d(mask).max(axis=2)
            hidden[index] = prepare(flat[None].astype(np.float32), size, UNIT)[0] > 0
        scale = of_new_image(Extent.of(image), trained) if stated is None else Scale(*stated[:2])
        prepared[index] = prepare(image[None], size, scale)[0]
    return np.ma.masked_array(prepared, hidden) if hidden.any() else prepared


def _masks(images: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Return each image's mask, or nothing if none is masked."""
    if np.ma.isMaskedArray(images):
        return _apart(np.ma.getmaskarray(images), shape)
    if isinstance(images, list | tuple) and any(map(np.ma.isMaskedArray, images)):
        return _apart([np.ma.getmaskarray(image) for image in images], shape)
    return []


def _apart(images: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    return [image for stack in as_stacks(images) for image in _unflattened(stack, shape)]


def _unflattened(stack: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if stack.ndim == 2 and stack.shape[1] == shape[0] * shape[1]:
        stack = stack.reshape(-1, *shape)
    if stack.ndim <= 2 or (stack.ndim == 3 and stack.shape[2] <= 4 < shape[1]):
        raise InputError(
            f"images must be count by height by width, not of shape {stack.shape}; "
            "for a single image, pass [image]"
        )
    return as_stack(stack)
