"""Turn stored values into what the study computes on: of one shape, and from 0 to 1.

A study's images and a model's new images are both prepared here. A change in these steps would
change the predictions of models that users have already exported.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from statistics import median_low
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from tasks.data.scale import EIGHT_BITS, Extent, Scale, of_new_image
from tasks.data.wording import several
from tasks.errors import InputError

Size: TypeAlias = tuple[int, int]  # Width and height, in Pillow's order.

DEFAULT_SIDE = 100  # The paper's images are all smaller, and a fit's cost grows with the pixels.
MAX_IMAGES = 100_000
MAX_IMAGE_PIXELS = 256 * 256
MAX_TOTAL_PIXELS = 400_000_000
MAX_ARRAY_BYTES = 4_000_000_000

_LEVELS = 65535  # Values are rounded to 16 bits.
_BLOCK_VALUES = 2**16  # So many at a time stay in the processor's cache.


class Prepared(NamedTuple):
    """A dataset's images, with the fields of `Dataset` that say how they were read."""

    images: np.ndarray
    scale: Scale
    remarks: Sequence[str]
    hidden: np.ndarray | None = None


def default_size(sizes: Sequence[Sequence[int]]) -> Size:
    """Return the median width and height, reduced in proportion to fit `DEFAULT_SIDE`."""
    width, height = (median_low(side) for side in zip(*sizes, strict=True))
    scale = min(DEFAULT_SIDE / max(width, height), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def check_limits(count: int, size: Size = (2, 2), features: bool = False) -> None:
    """Refuse to prepare `count` images at this size, if that is past a limit."""
    width, height = size
    if count == 0:
        raise InputError("there are no images in it")
    if count > MAX_IMAGES:
        raise InputError(f"it holds more than the limit of {MAX_IMAGES:,} images; use fewer")
    shortest = width if features else min(size)
    if shortest < 2 or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"images must be at least 2 by 2 and at most {MAX_IMAGE_PIXELS:,} pixels, "
            f"not {width} by {height}; set another size: [width, height]"
        )
    if count * width * height > MAX_TOTAL_PIXELS:
        raise InputError(
            f"{count:,} images of {width} by {height} pass the limit of {MAX_TOTAL_PIXELS:,} "
            "pixels in all; set a smaller size: [width, height]"
        )


def scales_of(
    found: Sequence[Extent], names: Sequence[str], scale: Scale, in_file: bool = False
) -> tuple[list[Scale], list[str]]:
    """Return the scale of each of a dataset's images, and remarks on those that don't fit it."""
    scales, odd = [], dict[str, list[str]]()
    for extent, name in zip(found, names, strict=True):
        try:
            scales.append(own := of_new_image(extent, scale, in_file))
        except InputError:
            raise InputError(
                f"{name} runs from {extent.low:.6g} to {extent.high:.6g}, and the others from "
                f"{scale}; state scale: [black, white], or leave it out with exclude"
            ) from None
        if own[:2] != scale[:2]:
            odd.setdefault(f"read on a scale of {own}", []).append(name)
        if scale.kind != "features" and not own.holds(extent.low, extent.high):
            odd.setdefault("with pixels beyond the scale, which are clipped", []).append(name)
    return scales, [f"{remark}: {several(these)}" for remark, these in odd.items()]


def as_stack(stack: np.ndarray) -> np.ndarray:
    """View an array of images as count by height by width by channels."""
    if stack.ndim == 4 and stack.shape[3] > 4 >= stack.shape[1]:
        stack = np.moveaxis(stack, 1, 3)
    if stack.ndim not in (3, 4) or 0 in stack.shape[1:] or stack.shape[3:] > (4,):
        raise InputError(
            "images must be count by height by width, with up to 4 channels, "
            f"not of shape {stack.shape}"
        )
    return stack if stack.ndim == 4 else stack[..., None]


def unmask(stacks: Sequence[np.ndarray], size: Size) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Separate masked arrays into their values and their masks.

    Returns
    -------
    stacks : list of ndarray
        The values. A masked pixel takes its image's least value, so that it affects no scale.
    hidden : ndarray or None
        Count by height by width: the pixels that mix in a masked one, after resizing to `size`.
    """
    if not any(map(np.ma.is_masked, stacks)):
        return [np.asarray(stack) for stack in stacks], None
    masks = [np.ma.getmaskarray(stack).max(axis=3, keepdims=True) for stack in stacks]
    is_lost = np.concatenate([mask.all((1, 2, 3)) for mask in masks])
    if is_lost.any():
        raise InputError(f"image {is_lost.argmax()} is masked all over, so nothing is known of it")
    plain = [
        np.where(mask, np.ma.min(stack, (1, 2, 3), keepdims=True), stack)
        for mask, stack in zip(masks, stacks, strict=True)
    ]
    hidden = [prepare(mask, (size[1], size[0], 1), Scale(0, 1))[..., 0] > 0 for mask in masks]
    return plain, np.concatenate(hidden)


def prepare_all(
    stacks: Sequence[np.ndarray], shape: tuple[int, ...], scales: Iterable[Scale]
) -> np.ndarray:
    """Prepare the images of several stacks, each image on its own one of the `scales`."""
    images = np.empty((sum(map(len, stacks)), *shape), np.float32)
    done, scales = 0, iter(scales)
    for stack in stacks:
        for scale, alike in groupby(islice(scales, len(stack))):
            count = len(list(alike))
            prepare(stack[:count], shape, scale, out=images[done : done + count])
            stack, done = stack[count:], done + count
    return images


def prepare(
    stack: np.ndarray, shape: tuple[int, ...], scale: Scale, out: np.ndarray | None = None
) -> np.ndarray:
    """Bring a stack's images to a `shape` of height, width and channels, in `out` if given."""
    out = np.empty((len(stack), *shape), np.float32) if out is None else out
    if scale.kind == "features":  # They are neither stretched, clipped nor rounded.
        if stack.shape[1:] != shape:
            raise InputError(f"each row must be {shape[1]:,} features")
        if (low := stack.min()) < scale.black:
            raise InputError(
                f"a feature is {low:.6g}, and NMF takes none below {scale.black:g}; "
                "to shift them all, state the dataset's scale: [least, greatest]"
            )
        out[:] = np.subtract(stack, scale.black, dtype=float) / (scale.white - scale.black)
        return out
    step = max(_BLOCK_VALUES // stack[0].size, 1)
    for start in range(0, len(stack), step):
        block, own = stack[start : start + step], scale
        if block.shape[3] not in (1, shape[2]):
            block, own = _recoloured(block, scale, shape[2]), EIGHT_BITS
        for channel in range(block.shape[3]):
            planes = _quantise(block[..., channel], own)
            if planes.shape[1:] != shape[:2]:
                planes = np.stack([_resize(plane, (shape[1], shape[0])) for plane in planes])
            out[start : start + step, ..., channel:] = planes[..., None]  # Grey fills all three.
    return out


def opaque(image: Image.Image, mode: str) -> np.ndarray:
    """Return an image as 8-bit "L" (ITU-R 601) or "RGB", with white behind what is transparent."""
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _recoloured(stack: np.ndarray, scale: Scale, channels: int) -> np.ndarray:
    if stack.dtype != np.uint8 or scale[:2] != EIGHT_BITS[:2]:
        stack = np.rint(_quantise(stack, scale) * 255).astype(np.uint8)
    tall = Image.fromarray(stack.reshape(-1, *stack.shape[2:]))
    return opaque(tall, "L" if channels == 1 else "RGB").reshape(*stack.shape[:3], channels)


def _quantise(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Scale from 0 to 1 and round to 16 bits, so that copies of any depth get the same values."""
    if values.dtype == np.uint8 and scale[:2] == EIGHT_BITS[:2]:
        return np.divide(values, np.float32(255), order="C")  # A shortcut to the same values.
    if scale.black:
        values = np.subtract(values, scale.black, dtype=np.float64)
    levels = np.multiply(values, _LEVELS / (scale.white - scale.black), dtype=np.float64, order="C")
    levels.clip(0, _LEVELS, out=levels).round(out=levels)
    return levels.astype(np.uint16) / np.float32(_LEVELS)


def _resize(plane: np.ndarray, size: Size) -> np.ndarray:
    """Stretch a plane with Pillow's bilinear filter, which antialiases."""
    resized = Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR)
    return _quantise(np.asarray(resized), Scale(0, 1))
