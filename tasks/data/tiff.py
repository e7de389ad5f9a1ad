"""Read what a TIFF file's tags say: which page is the picture, and what its bands are."""

import io
import logging
from typing import Any, NamedTuple

import numpy as np

from tasks.errors import InputError

STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"

# Values of the tags PhotometricInterpretation, SampleFormat and ExtraSamples.
_WHITE_IS_ZERO, _RGB = 0, 2
_SIGNED = 2
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2


class TiffPicture(NamedTuple):
    """One of tifffile's pages, or if `band` is given, that one band of it."""

    page: Any
    band: int | None = None

    @property
    def suits_pillow(self) -> bool:
        """Whether to leave it to Pillow, which knows palettes and CMYK.

        Pillow misreads many deep or signed files, and can't reach a page within a page.
        """
        page = self.page
        if page.photometric > _RGB or page.bitspersample < 8:
            return True
        is_plain = page.bitspersample == 8 and page.sampleformat != _SIGNED
        return is_plain and page.samplesperpixel == _colours(page) and not page.is_subifd

    def values(self) -> np.ndarray:
        """Return height by width by grey or RGB, and then alpha if the file has it."""
        page, colours = self.page, _colours(self.page)
        bands = page.asarray()
        bands = np.atleast_3d(np.moveaxis(bands, 0, 2) if page.axes == "SYX" else bands)
        values = bands[..., :colours] if self.band is None else bands[..., [self.band]]
        alpha = None
        for place, kind in enumerate(_extra_bands(page), colours):
            if kind in (_ALPHA, _PREMULTIPLIED_ALPHA) and alpha is None:
                alpha = bands[..., [place]]
                values = _divided(values, alpha) if kind == _PREMULTIPLIED_ALPHA else values
        if page.photometric == _WHITE_IS_ZERO:
            values = 1 - values if values.dtype.kind == "f" else ~values
        return values if alpha is None else np.concatenate([values, alpha], axis=2)


def pictures_in(data: bytes) -> list[TiffPicture]:
    """Return the pictures of a file, without those that it marks as thumbnails or masks.

    A band that is neither a colour nor alpha, such as infrared, is passed over. But a "grey" page
    with three or more bands doesn't say which is the picture, so each of them counts as one.
    """
    import tifffile

    if not tifffile.logger().handlers:  # Or it would print a fault that is reported anyway.
        tifffile.logger().addHandler(logging.NullHandler())
    outer: list[Any] = list(tifffile.TiffFile(io.BytesIO(data)).pages)
    pages = [*outer, *(inner for page in outer if page.is_reduced for inner in page.pages or ())]
    if not pages:
        raise InputError("it has no pages")
    pictures = []
    for page in [page for page in pages if not (page.is_reduced or page.is_mask)] or pages:
        unspecified = [place for place, kind in enumerate(_extra_bands(page), 1) if not kind]
        if page.photometric < _RGB and len(unspecified) > 1:
            pictures += [TiffPicture(page, band) for band in (0, *unspecified)]
        else:
            pictures.append(TiffPicture(page))
    return pictures


def _colours(page: Any) -> int:
    return 3 if page.photometric == _RGB else 1


def _extra_bands(page: Any) -> tuple[int, ...]:
    """Return the kind of each band after the colours. Some programs write alpha with no tag."""
    count = page.samplesperpixel - _colours(page)
    return page.extrasamples or ((_ALPHA,) if count == 1 else (0,) * count)


def _divided(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Undo the multiplication by alpha."""
    if values.dtype.kind == "f":
        return values / np.where(alpha > 0, alpha, 1)
    opaque = np.iinfo(alpha.dtype).max
    return np.rint(values * (opaque / np.maximum(alpha, 1))).clip(max=opaque).astype(values.dtype)
