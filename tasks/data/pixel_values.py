"""Open a picture, and get its values: upright, at their full depth, and rising to white."""

import io
import logging
import sys
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from tasks.data.limits import MAX_PHOTO_PIXELS
from tasks.data.preparation import Size, brightness
from tasks.errors import InputError

FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP")

_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_JPEG_START, _EXIF = b"\xff\xd8\xff", b"Exif\0\0"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE_IS_ZERO, _UNSIGNED, _SIGNED = 0, (1,), (2,)  # Values of TIFF's tags.
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def open_picture(stream: IO[bytes]) -> tuple[Any, Size]:
    """Read a file's header. Return Pillow's image or else tifffile's page, and its upright size."""
    try:
        picture: Any = Image.open(stream, formats=FORMATS)
    except Image.UnidentifiedImageError:
        stream.seek(0)
        start = stream.read(4)
        if start in _TIFF_STARTS:
            picture = _scientific_tiff(start + stream.read())
        elif start.startswith(_JPEG_START) and _EXIF in (data := start + stream.read()):
            picture = _jpeg_with_odd_exif(data)
        else:
            raise
    if _is_in_deep_planes(picture):
        stream.seek(0)
        picture = _scientific_tiff(stream.read())
    if not isinstance(picture, Image.Image):
        size = picture.imagewidth, picture.imagelength
    elif picture.format != "TIFF" and _orientation(picture) >= 5:  # Pillow turns a TIFF itself.
        size = picture.height, picture.width
    else:
        size = picture.size
    if size[0] * size[1] > MAX_PHOTO_PIXELS:
        raise Image.DecompressionBombError
    return picture, size


def stored_values(image: Image.Image, data: bytes | None = None) -> np.ndarray:
    """Return an ordinary picture as 8-bit grey, and a deeper one as the numbers that it holds.

    Args:
        data: The file that `image` was just opened from. Colour of 16 bits is read from it twice.
    """
    if data is not None and _is_deep_colour(image):
        return _deep_colour(image, data)
    tags = getattr(image, "tag_v2", {})
    number = tags.get(ExifTags.Base.SampleFormat, _UNSIGNED) if tags else None
    from_pgm = (image.mode, image.format) == ("I", "PPM")
    image = _upright(image)
    if not image.mode.startswith(("I", "F")):
        grey = brightness(image)
        return grey.view(np.int8) if number == _SIGNED else grey
    values = np.asarray(image)
    if from_pgm:  # Pillow stretches its range to 16 bits.
        return values.astype(np.uint16)
    if image.mode == "I" and number == _UNSIGNED:
        values = values.view(np.uint32)
    return _rising(values, tags.get(ExifTags.Base.PhotometricInterpretation))


def tiff_values(page: Any) -> np.ndarray:
    """Return what `stored_values` does, for a page of tifffile's."""
    values = page.asarray()
    return _rising(np.moveaxis(values, 0, 2) if page.axes == "SYX" else values, page.photometric)


def as_stacks(images: Any) -> list[np.ndarray]:
    """Return an array of images as one stack, and a list as a stack for each of its images.

    A list is never joined, as that would give all its images the type of the widest.
    """
    if isinstance(images, Image.Image):
        raise InputError("for a single image, pass [image]")
    try:
        if not isinstance(images, list | tuple):
            images = np.asarray(images)
            if (images.dtype, images.ndim) != (object, 1):
                return [images]
        each = (stored_values(x) if isinstance(x, Image.Image) else np.asarray(x) for x in images)
        return [image[None] for image in each]
    except ValueError as error:
        raise InputError(f"the images are not arrays of numbers ({error})") from None


def _scientific_tiff(data: bytes) -> Any:
    """Open the first page of a TIFF that Pillow has no mode for, such as one of 64-bit floats."""
    import tifffile

    if not tifffile.logger().handlers:  # Or it would print a fault that is reported anyway.
        tifffile.logger().addHandler(logging.NullHandler())
    page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    if page.photometric > 2 or page.samplesperpixel > 4:
        raise InputError("a TIFF of this depth must be grey or RGB")
    return page


def _is_in_deep_planes(picture: Any) -> bool:
    """Pillow takes a TIFF's separate planes of colour for 8-bit ones, whatever their depth."""
    tags = getattr(picture, "tag_v2", {})
    depths = tags.get(ExifTags.Base.BitsPerSample, ())
    return tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(depths) > 1 and depths[0] > 8


def _jpeg_with_odd_exif(data: bytes) -> Image.Image:
    """Pillow gives up on a mistyped resolution tag, so it gets the tags only after opening."""
    image: Any = Image.open(io.BytesIO(data.replace(_EXIF, b"Skip\0\0", 1)), formats=["JPEG"])
    with suppress(Exception):
        image.getexif().load(data[data.index(_EXIF) :])
    return image


def _orientation(image: Image.Image) -> int:
    """Metadata that can't be read turns nothing, as in any viewer."""
    with suppress(Exception):
        # PNG's own getexif would decode the pixels.
        found = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        if found in _TURNS:
            return int(found)
    return 1


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the tags again, and fails on a mistyped one."""
    image.load()
    turn = _TURNS.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def _rising(values: np.ndarray, photometric: int | None) -> np.ndarray:
    if photometric != _WHITE_IS_ZERO:
        return values
    return 1 - values if values.dtype.kind == "f" else ~values


def _is_deep_colour(image: Any) -> bool:
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return False
    return _raw_mode(image.tile[0])[:-1] in ("RGB;16", "RGBA;16", "RGBX;16")


def _deep_colour(image: Image.Image, data: bytes) -> np.ndarray:
    """Pillow keeps each sample's high byte. With the byte order swapped, it keeps the low one."""
    again: Any = Image.open(io.BytesIO(data))
    mode = _raw_mode(again.tile[0])
    swapped = mode[:-1] + _OTHER_BYTE[mode[-1]]
    again.tile = [
        tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
        for tile in again.tile
    ]
    values = np.asarray(_upright(image), np.uint16) << 8 | np.asarray(_upright(again))
    return values[..., :3] if (values[..., 3:] == 65535).all() else values


def _raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]
