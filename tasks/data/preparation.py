"""Turn a picture into what the study computes on: grey, of one size, from 0 to 1.

Training and prediction both come through here. Stored models rely on these very steps.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tasks.errors import InputError

Size: TypeAlias = tuple[int, int]  # Width and height, in Pillow's order.

_LEVELS = 65535
_SLACK = 1e-3  # Arithmetic leaves values a little beyond black and white.


def quantise(values: np.ndarray, white: float = 1) -> np.ndarray:
    """Scale `white` to 1, and round to 16 bits.

    The rounding gives 8-bit, 16-bit and floating-point copies of a picture the very same values.
    """
    levels = np.multiply(values, _LEVELS / white, dtype=np.float64, order="C")
    levels.clip(0, _LEVELS, out=levels).round(out=levels)
    return levels.astype(np.uint16) / np.float32(_LEVELS)


_EIGHT_BITS = quantise(np.arange(256), white=255)


def resize(grey: np.ndarray, size: Size) -> np.ndarray:
    """Stretch a quantised image to `size` with Pillow's bilinear filter, which antialiases."""
    if grey.shape[::-1] == size:
        return grey
    return quantise(np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR)))


def to_grey(image: Image.Image) -> np.ndarray:
    """Return an image's quantised brightness (ITU-R 601), with white behind what is transparent."""
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return quantise(np.asarray(image), white=_LEVELS)
    if image.mode in ("I", "F"):
        values = np.asarray(image)
        return quantise(values, white_level(values))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return _EIGHT_BITS[np.asarray(image if image.mode == "L" else image.convert("L"))]


def white_level(values: np.ndarray) -> int:
    """Return the value that stands for white, judging by the largest one present."""
    if values.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {values.dtype}")
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if not np.isfinite([low, high]).all():
        raise InputError("some pixels are NaN or infinite")
    if low >= -_SLACK:
        if high <= 1 + _SLACK:
            return 1
        if 2 <= high <= 255 + _SLACK:
            return 255
        if high <= _LEVELS and values.dtype.kind in "ui":
            return _LEVELS
    raise InputError(
        f"pixels run from {values.min():.6g} to {high:.6g}; scale them to 0-1 or to 0-255"
    )


def as_stack(images: ArrayLike) -> np.ndarray:
    """View an array as count by height by width, with a last axis for any colour channels."""
    stack = np.asarray(images)
    if stack.ndim == 4 and stack.shape[3] > 4 >= stack.shape[1]:
        stack = np.moveaxis(stack, 1, 3)
    if stack.ndim not in (3, 4) or 0 in stack.shape[1:] or stack.shape[3:] > (4,):
        raise InputError(
            "images must be count by height by width, with up to 4 channels, "
            f"not of shape {stack.shape}"
        )
    return stack[..., 0] if stack.shape[3:] == (1,) else stack


def prepare(stack: np.ndarray, size: Size) -> np.ndarray:
    """Prepare a stack of images, all on one scale, exactly as files of them would be."""
    white = white_level(stack)
    prepared = np.empty((len(stack), *size[::-1]), np.float32)
    for index, values in enumerate(stack):
        if values.ndim == 3:
            colours = np.rint(quantise(values, white) * 255).astype(np.uint8)
            prepared[index] = resize(to_grey(Image.fromarray(colours)), size)
        else:
            prepared[index] = resize(quantise(values, white), size)
    return prepared
