"""Turn stored values into what the study computes on: grey, of one size, from 0 to 1.

Training and prediction both come through here. Stored models rely on these very steps.
"""

from typing import TypeAlias

import numpy as np
from PIL import Image

from tasks.data.scale import EIGHT_BITS, Scale
from tasks.errors import InputError

Size: TypeAlias = tuple[int, int]  # Width and height, in Pillow's order.

_LEVELS = 65535
_BLOCK_VALUES = 2**16  # So many at a time stay in the processor's cache.


def quantise(values: np.ndarray, white: float = 1, black: float = 0) -> np.ndarray:
    """Scale `black` to 0 and `white` to 1, and round to 16 bits.

    The rounding gives 8-bit, 16-bit and floating-point copies of a picture the very same values.
    """
    if black:
        values = np.subtract(values, black, dtype=np.float64)
    levels = np.multiply(values, _LEVELS / (white - black), dtype=np.float64, order="C")
    levels.clip(0, _LEVELS, out=levels).round(out=levels)
    return levels.astype(np.uint16) / np.float32(_LEVELS)


def resize(grey: np.ndarray, size: Size) -> np.ndarray:
    """Stretch a quantised image to `size` with Pillow's bilinear filter, which antialiases."""
    if grey.shape[::-1] == size:
        return grey
    return quantise(np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR)))


def brightness(image: Image.Image) -> np.ndarray:
    """Return an image's 8-bit grey (ITU-R 601), with white behind what is transparent."""
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image if image.mode == "L" else image.convert("L"))


def as_stack(stack: np.ndarray) -> np.ndarray:
    """View an array as count by height by width, with a last axis for any colour channels."""
    if stack.ndim == 4 and stack.shape[3] > 4 >= stack.shape[1]:
        stack = np.moveaxis(stack, 1, 3)
    if stack.ndim not in (3, 4) or 0 in stack.shape[1:] or stack.shape[3:] > (4,):
        raise InputError(
            "images must be count by height by width, with up to 4 channels, "
            f"not of shape {stack.shape}"
        )
    return stack[..., 0] if stack.shape[3:] == (1,) else stack


def prepare(
    stack: np.ndarray, size: Size, scale: Scale, out: np.ndarray | None = None
) -> np.ndarray:
    """Return the prepared images of a stack, in `out` if that is given."""
    if out is None:
        out = np.empty((len(stack), *size[::-1]), np.float32)
    step = max(_BLOCK_VALUES // stack[0].size, 1)
    for start in range(0, len(stack), step):
        greys = _grey(stack[start : start + step], scale)
        if greys.shape[1:] == out.shape[1:]:
            out[start : start + step] = greys
        else:
            out[start : start + step] = [resize(grey, size) for grey in greys]
    return out


def _grey(stack: np.ndarray, scale: Scale) -> np.ndarray:
    ordinary = stack.dtype == np.uint8 and scale[:2] == EIGHT_BITS[:2]
    if stack.ndim == 4:
        if not ordinary:
            stack = np.rint(quantise(stack, scale.white, scale.black) * 255).astype(np.uint8)
        tall = Image.fromarray(stack.reshape(-1, *stack.shape[2:]))
        stack = brightness(tall).reshape(stack.shape[:3])
    elif not ordinary:
        return quantise(stack, scale.white, scale.black)
    return np.divide(stack, np.float32(255), order="C")  # The same values as `quantise` gives.
