"""How large a user's dataset may be, and the size that its images get by default."""

from collections.abc import Sequence
from statistics import median_low

from tasks.data.preparation import Size
from tasks.errors import InputError

DEFAULT_SIDE = 100
MAX_IMAGES = 100_000
MAX_IMAGE_PIXELS = 256 * 256
MAX_TOTAL_PIXELS = 400_000_000
MAX_PHOTO_PIXELS = 120_000_000
MAX_ARRAY_BYTES = 4_000_000_000


def default_size(sizes: Sequence[Size]) -> Size:
    """Return the median width and height, reduced in proportion to fit `DEFAULT_SIDE`."""
    width, height = (median_low(side) for side in zip(*sizes, strict=True))
    scale = min(DEFAULT_SIDE / max(width, height), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def check_count(count: int) -> None:
    """Refuse too few or too many images."""
    if count == 0:
        raise InputError("there are no images in it")
    if count > MAX_IMAGES:
        raise InputError(f"it holds more than the limit of {MAX_IMAGES:,} images; use fewer")


def check_size(count: int, size: Size) -> None:
    """Refuse to prepare `count` images at this size, if that is past a limit."""
    width, height = size
    if min(size) < 2 or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"images must be at least 2 by 2 and at most {MAX_IMAGE_PIXELS:,} pixels, "
            f"not {width} by {height}; set another size: [width, height]"
        )
    if count * width * height > MAX_TOTAL_PIXELS:
        raise InputError(
            f"{count:,} images of {width} by {height} pass the limit of {MAX_TOTAL_PIXELS:,} "
            "pixels in all; set a smaller size: [width, height]"
        )


def check_array(name: str, stored_bytes: int) -> None:
    """Refuse an array that is too large to read into memory."""
    if stored_bytes > MAX_ARRAY_BYTES:
        raise InputError(
            f"{name} takes {stored_bytes / 1e9:,.1f} GB, past the limit of "
            f"{MAX_ARRAY_BYTES / 1e9:g} GB; store fewer or smaller images, or 8-bit ones"
        )
