"""Read image files. One that cannot be read is named, never passed over."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from tasks.data.limits import MAX_ARRAY_BYTES, MAX_PHOTO_PIXELS
from tasks.data.listing import ImageFile, as_text
from tasks.data.pixel_values import open_picture, stored_values, tiff_values
from tasks.data.preparation import Size, prepare
from tasks.data.scale import EIGHT_BITS, Extent, Scale, decide
from tasks.errors import InputError
from tasks.system import cores

_DRAFT_PIXELS = 2_000_000  # Larger JPEGs are decoded at a fraction of their size.
_THREAD_BYTES = 20_000  # On smaller files, threads would only queue for the interpreter.
_MAX_THREADS = 8
_FILES_TO_GUESS_FROM = 8

Result = TypeVar("Result")


class Stored(NamedTuple):
    """A file's picture before it was prepared."""

    size: Size
    extent: Extent


class Decoded(NamedTuple):
    """Prepared images. By index, the faults of those left black, and how the others were stored."""

    images: np.ndarray
    faults: dict[int, InputError]
    stored: dict[int, Stored]


def measure(files: Sequence[ImageFile]) -> list[Size]:
    """Return each image's upright size, from its header alone."""
    with _quiet():
        results = [_attempt(_measure, file) for file in files]
    refuse([result for result in results if isinstance(result, InputError)])
    return [result for result in results if not isinstance(result, InputError)]


def decode(
    files: Sequence[ImageFile],
    size: Size,
    scale_of: Callable[[Extent], Scale],
    out: np.ndarray | None = None,
) -> Decoded:
    """Prepare each file, on the scale that `scale_of` gives for the extent of its values."""
    images = np.zeros((len(files), *size[::-1]), np.float32) if out is None else out
    decoded = Decoded(images, {}, {})
    read = partial(_attempt, partial(_decode, size=size, scale_of=scale_of))
    threaded = sum(file.stored_bytes for file in files) > _THREAD_BYTES * len(files)
    with _quiet(), ThreadPoolExecutor(min(cores(), _MAX_THREADS) if threaded else 1) as pool:
        for index, result in enumerate(pool.map(read, files) if threaded else map(read, files)):
            if isinstance(result, InputError):
                decoded.faults[index] = result
            else:
                images[index], decoded.stored[index] = result
    return decoded


def decode_dataset(
    files: Sequence[ImageFile], size: Size, stated: tuple[float, float] | None = None
) -> tuple[Decoded, Scale]:
    """Prepare files on the one scale that all of them call for, or raise if any is at fault.

    The scale is guessed from a few, so they are read twice only where the others overturn it.
    """

    def on(scale: Scale, some: Sequence[ImageFile], out: np.ndarray | None = None) -> Decoded:
        def scale_of(extent: Extent) -> Scale:  # Among deeper files, an 8-bit one keeps its range.
            return EIGHT_BITS if extent.kind == "8-bit" != scale.kind else scale

        return decode(some, size, scale_of, out)

    few = on(EIGHT_BITS, files[:: max(len(files) // _FILES_TO_GUESS_FROM, 1)])
    guess = _common_scale(few, None) if few.stored else EIGHT_BITS
    guess = Scale(*stated, guess.kind, given=True) if stated else guess
    decoded = on(guess, files)
    refuse(list(decoded.faults.values()))
    scale = _common_scale(decoded, stated)
    if scale != guess:
        decoded = on(scale, files, decoded.images)
        refuse(list(decoded.faults.values()))
    if not stated:
        _check_one_scale(files, decoded)
    return decoded, scale


def decode_all(files: Sequence[ImageFile], size: Size) -> np.ndarray:
    """Return the images of `decode_dataset` alone."""
    return decode_dataset(files, size)[0].images


def refuse(faults: Sequence[InputError]) -> None:
    """Raise one error for all the `faults`, if there are any."""
    if faults:
        more = [f"and {len(faults) - 5:,} more"] if len(faults) > 5 else []
        advice = "replace or remove " + ("it" if len(faults) == 1 else "them")
        raise InputError("; ".join([*map(str, faults[:5]), *more, advice]))


def _common_scale(decoded: Decoded, stated: tuple[float, float] | None) -> Scale:
    extents = [stored.extent for stored in decoded.stored.values()]
    if deep := [extent for extent in extents if extent.kind != "8-bit"]:
        return decide(Extent.joined(deep), stated)
    return decide(Extent.joined(extents), stated) if stated else EIGHT_BITS


def _check_one_scale(files: Sequence[ImageFile], decoded: Decoded) -> None:
    """Fractions among whole numbers would all be black."""
    highs = {index: stored.extent.high for index, stored in decoded.stored.items()}
    floats = [index for index in highs if decoded.stored[index].extent.kind == "float"]
    whole = [i for i in highs if decoded.stored[i].extent.kind in ("16-bit", "integer")]
    if floats and whole:
        dim, bright = (max(group, key=highs.__getitem__) for group in (floats, whole))
        if highs[dim] * 16 < highs[bright]:
            raise InputError(
                f"its files are on two scales: {as_text(files[bright].name)} runs to "
                f"{highs[bright]:g}, and the floats, as in {as_text(files[dim].name)}, only to "
                f"{highs[dim]:g}; save them alike, or state scale: [black, white]"
            )


def _measure(file: ImageFile) -> Size:
    with file.open() as stream:
        return open_picture(stream)[1]


def _decode(
    file: ImageFile, size: Size, scale_of: Callable[[Extent], Scale]
) -> tuple[np.ndarray, Stored]:
    if file.stored_bytes > MAX_ARRAY_BYTES:
        raise InputError(f"it takes {file.stored_bytes / 1e9:,.1f} GB")
    with file.open() as stream:
        data = stream.read()
    image, own_size = open_picture(io.BytesIO(data))
    values = _values(image, data, size) if isinstance(image, Image.Image) else tiff_values(image)
    extent = Extent.of(values)
    return prepare(values[None], size, scale_of(extent))[0], Stored(own_size, extent)


def _values(image: Image.Image, data: bytes, size: Size) -> np.ndarray:
    if image.format == "PNG":
        image.verify()  # Decoding alone ignores the checksums, and this spends the image.
        image = Image.open(io.BytesIO(data), formats=["PNG"])
    large = image.width * image.height > _DRAFT_PIXELS
    if large and (draft := image.draft("L", (2 * max(size),) * 2)):
        # A draft's size is rounded up. The box is the part of it that the picture fills.
        image = image.resize(image.size, Image.Resampling.BILINEAR, box=draft[1])
    return stored_values(image, data)


def _attempt(read: Callable[[ImageFile], Result], file: ImageFile) -> Result | InputError:
    try:
        return read(file)
    except Image.DecompressionBombError:
        problem = f"is past the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels"
    except Image.UnidentifiedImageError:
        problem = "is damaged, or is not a PNG, JPEG, PGM, BMP, GIF, TIFF or WebP image"
    except (InputError, PermissionError, FileNotFoundError) as error:
        problem = f"cannot be used ({getattr(error, 'strerror', error)})"
    except Exception as error:  # Pillow's decoders raise many kinds.
        problem = f"is damaged ({error or type(error).__name__})"
    return InputError(f"{as_text(file.name)} {problem}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Pillow on odd metadata, and on sizes that `open_picture` rules on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield
