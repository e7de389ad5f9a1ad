"""Read image files through Pillow. One that cannot be read is named, never passed over."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps

from tasks.data.limits import MAX_ARRAY_BYTES, MAX_PHOTO_PIXELS
from tasks.data.listing import ImageFile, as_text
from tasks.data.preparation import Size, resize, to_grey
from tasks.errors import InputError

FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP")

_DRAFT_PIXELS = 2_000_000  # Larger JPEGs are decoded at a fraction of their size.
_THREAD_BYTES = 20_000  # On smaller files, threads would only queue for the interpreter.
_MAX_THREADS = 8

Result = TypeVar("Result")


def measure(files: Sequence[ImageFile]) -> list[Size]:
    """Return each image's upright size, from its header alone."""
    with _quiet():
        results = [_attempt(_measure, file) for file in files]
    refuse([result for result in results if isinstance(result, InputError)])
    return [result for result in results if not isinstance(result, InputError)]


def decode(files: Sequence[ImageFile], size: Size) -> tuple[np.ndarray, dict[int, InputError]]:
    """Return the prepared images, and by index the faults of those that were left black."""
    images = np.zeros((len(files), *size[::-1]), np.float32)
    faults = {}
    read = partial(_attempt, partial(_decode, size=size))
    threaded = sum(file.stored_bytes for file in files) > _THREAD_BYTES * len(files)
    with _quiet(), ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        for index, result in enumerate(pool.map(read, files) if threaded else map(read, files)):
            if isinstance(result, InputError):
                faults[index] = result
            else:
                images[index] = result
    return images, faults


def decode_all(files: Sequence[ImageFile], size: Size) -> np.ndarray:
    """Return the prepared images, or raise if any is at fault."""
    images, faults = decode(files, size)
    refuse(list(faults.values()))
    return images


def refuse(faults: Sequence[InputError]) -> None:
    """Raise one error for all the `faults`, if there are any."""
    if faults:
        more = [f"and {len(faults) - 5:,} more"] if len(faults) > 5 else []
        advice = "replace or remove " + ("it" if len(faults) == 1 else "them")
        raise InputError("; ".join([*map(str, faults[:5]), *more, advice]))


def _measure(file: ImageFile) -> Size:
    with file.open() as stream:
        image = _checked(Image.open(stream, formats=FORMATS))
        # PNG's own getexif decodes the pixels. Pillow gives a TIFF's size upright already.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    return (image.height, image.width) if turned else image.size


def _decode(file: ImageFile, size: Size) -> np.ndarray:
    if file.stored_bytes > MAX_ARRAY_BYTES:
        raise InputError(f"it takes {file.stored_bytes / 1e9:,.1f} GB")
    with file.open() as stream:
        data = stream.read()
    image = _checked(Image.open(io.BytesIO(data), formats=FORMATS))
    if image.format == "PNG":
        image.verify()  # Decoding alone ignores the checksums, and this spends the image.
        image = Image.open(io.BytesIO(data), formats=["PNG"])
    large = image.width * image.height > _DRAFT_PIXELS
    if large and (draft := image.draft("L", (2 * max(size),) * 2)):
        # A draft's size is rounded up. The box is the part of it that the picture fills.
        image = image.resize(image.size, Image.Resampling.BILINEAR, box=draft[1])
    ImageOps.exif_transpose(image, in_place=True)
    return resize(to_grey(image), size)


def _checked(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PHOTO_PIXELS:
        raise Image.DecompressionBombError
    return image


def _attempt(read: Callable[[ImageFile], Result], file: ImageFile) -> Result | InputError:
    try:
        return read(file)
    except Image.DecompressionBombError:
        problem = f"is past the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels"
    except Image.UnidentifiedImageError:
        problem = "is damaged, or is not a PNG, JPEG, PGM, BMP, GIF, TIFF or WebP image"
    except (InputError, PermissionError) as error:
        problem = f"cannot be used ({getattr(error, 'strerror', error)})"
    except Exception as error:  # Pillow's decoders raise many kinds.
        problem = f"is damaged ({error or type(error).__name__})"
    return InputError(f"{as_text(file.name)} {problem}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Pillow on odd metadata, and on sizes that `_checked` rules on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield
