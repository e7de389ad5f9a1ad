"""Turn a picture into what the study computes on: grey, of one size, from 0 to 1.

Training and prediction both come through here. Stored models rely on these very steps.
"""

from typing import TypeAlias

import numpy as np
from PIL import Image

Size: TypeAlias = tuple[int, int]  # Width and height, in Pillow's order.

_LEVELS = 65535


def quantise(values: np.ndarray, white: float = 1) -> np.ndarray:
    """Scale `white` to 1, and round to 16 bits.

    The rounding gives 8-bit, 16-bit and floating-point copies of a picture the very same values.
    """
    levels = np.multiply(values, _LEVELS / white, dtype=np.float64, order="C")
    levels.clip(0, _LEVELS, out=levels).round(out=levels)
    return levels.astype(np.uint16) / np.float32(_LEVELS)


def resize(grey: np.ndarray, size: Size) -> np.ndarray:
    """Stretch a quantised image to `size` with Pillow's bilinear filter, which antialiases."""
    if grey.shape[::-1] == size:
        return grey
    return quantise(np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR)))
