"""Read image files: upright, and at their full depth. One that cannot be read is named."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image

from tasks.data import tiff
from tasks.data.listing import ImageFile, as_text
from tasks.data.preparation import (
    MAX_ARRAY_BYTES,
    Prepared,
    Size,
    check_limits,
    default_size,
    opaque,
    prepare,
    scales_of,
)
from tasks.data.scale import EIGHT_BITS, Extent, Scale, decide, extents, of_new_image
from tasks.errors import InputError
from tasks.system import cores

FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
MAX_PHOTO_PIXELS = 120_000_000

_DRAFT_PIXELS = 2_000_000  # Larger JPEGs are decoded at a fraction of their size.
_THREAD_BYTES = 20_000  # On smaller files, threads would only queue for the interpreter.
_MAX_THREADS = 8  # Each holds a whole photo in memory.
_FILES_FOR_SIZE, _FILES_FOR_SCALE = 100, 8  # So many files give the first guess at each.

_JPEG_START, _EXIF = b"\xff\xd8\xff", b"Exif\0\0"
_PNG_DEPTH = 24  # Where a PNG file has its bits per sample.
_PPM_HEADER = re.compile(rb"P([36])" + rb"(?:\s|#[^\r\n]*+)++(\d++)" * 3)
_ANIMATED = "GIF", "PNG", "WEBP", "AVIF"  # A JPEG or a HEIC says which picture is its main one.

Result = TypeVar("Result")


class SeveralPictures(InputError):
    """A file holds several pictures, and nothing says which of them is meant."""


class Stored(NamedTuple):
    """The size and the values of a file's picture, and the scale that it was read on."""

    size: Size
    extent: Extent
    scale: Scale
    is_animated: bool


class Decoded(NamedTuple):
    """The prepared images of some files.

    A file that could not be read is left black, and has an entry in `faults` under its index.
    Every other file has one in `stored`.
    """

    images: np.ndarray
    faults: dict[int, InputError]
    stored: dict[int, Stored]


def measure(files: Sequence[ImageFile]) -> list[Size]:
    """Return each image's upright size, from its header alone."""
    results = list(_each(lambda stream, page: _open(stream, page)[1], files))
    refuse([result for result in results if isinstance(result, InputError)], in_dataset=True)
    return [result for result in results if not isinstance(result, InputError)]


def decode(
    files: Sequence[ImageFile], shape: tuple[int, ...], scale_of: Callable[[Extent], Scale]
) -> Decoded:
    """Prepare each file, on the scale that `scale_of` gives for the extent of its values.

    `shape` is a height, a width and a number of channels. Without the last, there are 3 channels
    if any file is in colour, and otherwise 1.
    """
    images = np.zeros((len(files), *shape[:2], shape[2] if len(shape) > 2 else 1), np.float32)
    faults, stored = {}, {}
    for index, result in enumerate(_each(partial(_decode, shape=shape, scale_of=scale_of), files)):
        if isinstance(result, InputError):
            faults[index] = result
            continue
        if result[0].shape[2] > images.shape[3]:
            images = images.repeat(3, axis=3)
        images[index], stored[index] = result
    return Decoded(images, faults, stored)


def decode_dataset(
    files: Sequence[ImageFile],
    trains: np.ndarray,
    size: Size | None,
    stated: tuple[float, float] | None = None,
) -> tuple[Prepared, list[Stored]]:
    """Prepare files in the shape and on the scale that the training images among them call for.

    Both are first guessed from a few files. A file is read twice only if a guess proves wrong.
    """
    training = list(compress(files, trains))
    guessed_size = size or _guess_size(training)
    check_limits(len(files), guessed_size)
    guessed_scale = _guess_scale(training, stated)

    def likely(extent: Extent) -> Scale:
        return guessed_scale if extent.kind == guessed_scale.kind else EIGHT_BITS

    images, faults, by_index = decode(files, guessed_size[::-1], likely)
    refuse(list(faults.values()), in_dataset=True)
    stored = list(by_index.values())
    size = size or default_size([one.size for one in compress(stored, trains)])
    if size != guessed_size:
        return decode_dataset(files, trains, size, stated)

    found = [one.extent for one in stored]
    scale = decide(found, trains, stated, in_file=True)
    scales, remarks = scales_of(found, [file.name for file in files], scale, in_file=True)
    again = np.array([one.scale[:2] != own[:2] for one, own in zip(stored, scales, strict=True)])
    if not any(extent.colour for extent in compress(found, trains)):
        images = np.ascontiguousarray(images[..., :1])
        again |= [extent.colour for extent in found]
    scale_of = partial(of_new_image, trained=scale, in_file=True)
    images[again], faults, _ = decode(list(compress(files, again)), images.shape[1:], scale_of)
    refuse(list(faults.values()))
    return Prepared(images, scale, remarks), stored


def _guess_size(files: Sequence[ImageFile]) -> Size:
    sizes = measure(files[:: max(len(files) // _FILES_FOR_SIZE, 1)])
    return default_size(sizes if len(set(sizes)) == 1 else measure(files))


def _guess_scale(files: Sequence[ImageFile], stated: tuple[float, float] | None) -> Scale:
    few = files[:: max(len(files) // _FILES_FOR_SCALE, 1)]
    found = [one.extent for one in decode(few, (2, 2), lambda _: EIGHT_BITS).stored.values()]
    with suppress(InputError):
        if found:
            return decide(found, np.ones(len(found), bool), stated, in_file=True)
    return EIGHT_BITS


def read_picture(file: ImageFile, longest: int, channels: int = 1) -> np.ndarray:
    """Return one picture as height by width by `channels`, with neither side over `longest`."""
    prepared, [stored] = decode_dataset([file], np.ones(1, bool), (2, 2))
    shape = min(stored.size[1], longest), min(stored.size[0], longest), channels
    return decode([file], shape, lambda _: prepared.scale).images[0]


def refuse(faults: Sequence[InputError], in_dataset: bool = False) -> None:
    """Raise one error for all the `faults`, if there are any."""
    if not faults:
        return
    if isinstance(faults[0], SeveralPictures):
        remedy = "say which to read with page: NUMBER, counted from 1"
        raise InputError(f"{faults[0]}; {remedy if in_dataset else 'save the one to read alone'}")
    more = [f"and {len(faults) - 5:,} more"] if len(faults) > 5 else []
    advice = "replace or remove " + ("it" if len(faults) == 1 else "them")
    raise InputError("; ".join([*map(str, faults[:5]), *more, advice]))


def as_stacks(images: Any) -> list[np.ndarray]:
    """Return an array of images as one stack, and a list as a stack for each of its images.

    A list is never joined, as that would give all its images the type of the widest.
    """
    if isinstance(images, Image.Image):
        raise InputError("for a single image, pass [image]")
    array = np.ma.asarray if np.ma.isMaskedArray(images) else np.asarray
    try:
        if not isinstance(images, list | tuple):
            images = array(images.toarray() if hasattr(images, "toarray") else images)
            if (images.dtype, images.ndim) != (object, 1):
                return [images]
        return [
            (_values(x) if isinstance(x, Image.Image) else np.asanyarray(x))[None] for x in images
        ]
    except ValueError as error:
        raise InputError(f"the images are not arrays of numbers ({error})") from None


def _each(
    read: Callable[[IO[bytes], int | None], Result], files: Sequence[ImageFile]
) -> Iterator[Result | InputError]:
    def attempt(file: ImageFile) -> Result | InputError:
        try:
            if file.stored_bytes > MAX_ARRAY_BYTES:
                raise InputError(f"it takes {file.stored_bytes / 1e9:,.1f} GB")
            with file.open() as stream:
                return read(stream, file.page)
        except SeveralPictures as error:
            return SeveralPictures(f"{as_text(file.name)} {error}")
        except Image.DecompressionBombError:
            problem = f"is past the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels"
        except Image.UnidentifiedImageError:
            problem = f"is damaged, or is not a {', '.join(FORMATS)} or HEIC image"
        except (InputError, PermissionError, FileNotFoundError) as error:
            problem = f"cannot be used ({getattr(error, 'strerror', error)})"
        except Exception as error:  # The decoders raise many kinds.
            problem = f"is damaged ({str(error).strip() or type(error).__name__})"
        return InputError(f"{as_text(file.name)} {problem}")

    threaded = sum(file.stored_bytes for file in files) > _THREAD_BYTES * len(files)
    with warnings.catch_warnings(), ThreadPoolExecutor(min(cores(), _MAX_THREADS)) as pool:
        warnings.filterwarnings("ignore", module=r"PIL\.")  # Of odd metadata, and of sizes.
        yield from pool.map(attempt, files) if threaded else map(attempt, files)


def _decode(
    stream: IO[bytes], page: int | None, shape: tuple[int, ...], scale_of: Callable[[Extent], Scale]
) -> tuple[np.ndarray, Stored]:
    data = stream.read()
    picture, size = _open(io.BytesIO(data), page)
    is_animated = isinstance(picture, Image.Image) and _is_animated(picture)
    if isinstance(picture, tiff.TiffPicture):
        values = _upright(picture.values(), _orientation(picture))
        if values.dtype == np.uint8 and values.shape[2] in (2, 4):
            values = _values(Image.fromarray(values))  # Alpha is then applied as in a PNG.
    elif (deep := _deep_colour(picture, data)) is not None:
        values = _upright(deep, _orientation(picture))
    else:
        if picture.format == "PNG":  # Decoding alone would ignore its checksums.
            Image.open(io.BytesIO(data), formats=["PNG"]).verify()
        if size[0] * size[1] > _DRAFT_PIXELS:
            picture = _drafted(picture, shape)
        values = _values(picture)
    stack = np.atleast_3d(values)[None]
    [extent] = extents(stack)
    scale, channels = scale_of(extent), shape[2:] or (3 if extent.colour else 1,)
    if channels == (1,) and stack.shape[3] == 3 and stack.dtype == np.uint8:
        stack = opaque(Image.fromarray(values), "L")[None, ..., None]  # Before any stated scale.
    prepared = prepare(stack, (*shape[:2], *channels), scale)[0]
    return prepared, Stored(size, extent, scale, is_animated)


def _drafted(image: Image.Image, shape: tuple[int, ...]) -> Image.Image:
    """Have a large JPEG decoded at a fraction of its size, which still has twice the `shape`."""
    side = 2 * max(shape[:2])
    if draft := image.draft("L" if shape[2:] == (1,) else None, (side, side)):
        # A draft's size is rounded up. The box is the part of it that the picture fills.
        return image.resize(image.size, Image.Resampling.BILINEAR, box=draft[1])
    return image


def _open(stream: IO[bytes], page: int | None) -> tuple[Image.Image | tiff.TiffPicture, Size]:
    """Read a file's header. Return its picture, not yet decoded, and its upright size."""
    start = stream.read(4)
    stream.seek(0)
    picture = _open_tiff(stream.read(), page) if start in tiff.STARTS else _open_other(stream, page)
    if isinstance(picture, tiff.TiffPicture):
        width, height, is_turned = picture.page.imagewidth, picture.page.imagelength, False
    else:
        (width, height), is_turned = picture.size, picture.format == "TIFF"  # Pillow turns those.
    if width * height > MAX_PHOTO_PIXELS:
        raise Image.DecompressionBombError
    sideways = not is_turned and _orientation(picture) >= 5
    return picture, (height, width) if sideways else (width, height)


def _open_tiff(data: bytes, page: int | None) -> Image.Image | tiff.TiffPicture:
    pictures = tiff.pictures_in(data)
    picture = pictures[_page_index(len(pictures), page)]
    if not picture.suits_pillow:
        return picture
    if picture.page.is_subifd:
        raise InputError("a TIFF whose picture lies within its thumbnail must be grey or RGB")
    image = Image.open(io.BytesIO(data), formats=["TIFF"])
    image.seek(picture.page.index)
    return image


def _open_other(stream: IO[bytes], page: int | None) -> Image.Image:
    try:
        image = Image.open(stream, formats=FORMATS)
    except Image.UnidentifiedImageError:
        stream.seek(0)
        data = stream.read()
        if data[4:8] == b"ftyp":
            from pi_heif import HeifImageFile

            return HeifImageFile(io.BytesIO(data))
        if not (data.startswith(_JPEG_START) and _EXIF in data):
            raise
        # Pillow gives up on a mistyped resolution tag, so it gets the tags after opening.
        image = Image.open(io.BytesIO(data.replace(_EXIF, b"Skip\0\0", 1)), formats=["JPEG"])
        with suppress(Exception):
            image.getexif().load(data[data.index(_EXIF) :])
    if page and _is_animated(image):  # By default, its first frame stands for it, as in a viewer.
        image.seek(_page_index(getattr(image, "n_frames", 1), page))
    return image


def _is_animated(image: Image.Image) -> bool:
    return image.format in _ANIMATED and getattr(image, "is_animated", False)


def _page_index(count: int, page: int | None) -> int:
    if count == 1:
        return 0
    if page is None or page > count:
        raise SeveralPictures(f"holds {count:,} pictures")
    return page - 1


def _deep_colour(image: Image.Image, data: bytes) -> np.ndarray | None:
    """Read a PNG or a PPM whose channels have 16 bits, of which Pillow would keep 8."""
    if image.format == "PNG" and data[_PNG_DEPTH] == 16 and len(image.getbands()) > 1:
        from imagecodecs import png_decode

        return png_decode(data)
    if (header := _PPM_HEADER.match(data)) and int(header[4]) > 255:
        # Its samples are those of a PGM that is three times as wide.
        code, width, height, white = map(int, header.groups())
        wide = b"P%d %d %d %d" % (code - 1, 3 * width, height, white) + data[header.end() :]
        return _values(Image.open(io.BytesIO(wide), formats=["PPM"])).reshape(height, width, 3)
    return None


def _values(image: Image.Image) -> np.ndarray:
    """Return an ordinary picture as 8-bit grey or RGB, and a deeper one as its numbers."""
    image.load()
    if not image.mode.startswith(("I", "F")):
        values = opaque(image, "L" if image.mode in ("1", "L", "LA") else "RGB")
    elif (image.mode, image.format) == ("I", "PPM"):  # Pillow stretches its range to 16 bits.
        values = np.asarray(image, np.uint16)
    else:
        values = np.asarray(image)
    return _upright(values, _orientation(image))


def _orientation(picture: Any) -> int:
    """Return the EXIF orientation. Metadata that can't be read turns nothing, as in any viewer."""
    with suppress(Exception):
        if isinstance(picture, Image.Image):  # PNG's own getexif would decode the pixels.
            found = Image.Image.getexif(picture)[ExifTags.Base.Orientation]
        else:
            found = picture.page.tags.valueof("Orientation")
        return int(found) if found in range(1, 9) else 1
    return 1


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation. Pillow's own function for this fails on a mistyped tag."""
    values = values.swapaxes(0, 1) if orientation >= 5 else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values
