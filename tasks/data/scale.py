"""Which stored values stand for black and for white."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from tasks.errors import InputError

Kind = Literal["1-bit", "8-bit", "16-bit", "integer", "float", "text", "features"]

WHITES = 1, 255, 1023, 4095, 16383, 65535

_KINDS: dict[str, Kind] = {"b1": "1-bit", "u1": "8-bit", "u2": "16-bit"}
_SLACK = 1e-3  # Arithmetic leaves values a little beyond black and white.
_DARK = 16  # What stays below a sixteenth of white is as good as black.
_SAMPLE_SIDE = 16  # An image's inner range is taken from a grid of so many pixels a side.


class Extent(NamedTuple):
    """What one image's values tell about its scale.

    Attributes
    ----------
    kind
        The type of number that it is stored as.
    low, high
        Its least and its greatest value.
    inner_low, inner_high
        Its range without those two values and a few more pixels. Hot pixels, and a value that
        stands for "no data", therefore don't move this range.
    step
        1 if its values are whole numbers, 1/255 if they are multiples of that, and otherwise 0.
    colour
        Whether its channels differ.
    """

    kind: Kind
    low: float
    high: float
    inner_low: float
    inner_high: float
    step: float
    colour: bool


class Scale(NamedTuple):
    """The values of black and white in a dataset.

    Attributes
    ----------
    black, white
        The stored values that become 0 and 1.
    kind
        The type of number that most of the images were stored as.
    given
        Whether the user stated the scale.
    fractions
        Whether any image of that type held a number that is not whole.
    others
        The fields of a scale for each other type of number in the dataset.
    """

    black: float = 0
    white: float = 255
    kind: Kind = "8-bit"
    given: bool = False
    fractions: bool = False
    others: Sequence[Sequence[Any]] | None = None

    def __str__(self) -> str:
        return f"{self.black:.6g} to {self.white:.6g}"

    def holds(self, low: float, high: float, margin: float = 0) -> bool:
        """Return whether a range lies on this scale, give or take a `margin` of its length."""
        room = (margin + _SLACK) * (self.white - self.black)
        return self.black - room <= low and high <= self.white + room


UNIT, EIGHT_BITS, SIXTEEN_BITS = Scale(0, 1, "float"), Scale(), Scale(0, 65535, "16-bit")


def extents(stack: np.ndarray) -> list[Extent]:
    """Measure each image of a stack of count by height by width by channels. Alpha is ignored."""
    if stack.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {stack.dtype}")
    kind = _KINDS.get(stack.dtype.str[1:], "float" if stack.dtype.kind == "f" else "integer")
    stack, pixels = stack[..., : 3 if stack.shape[3] >= 3 else 1], (1, 2, 3)
    low, high = stack.min(pixels).astype(float), stack.max(pixels).astype(float)
    if not np.isfinite([low, high]).all():
        raise InputError("some pixels are NaN or infinite")
    colour = np.zeros(len(stack), bool)
    for channel in range(1, stack.shape[3]):
        colour |= (stack[..., channel] != stack[..., 0]).any((1, 2))
    inner = (low, high, np.ones(len(stack))) if stack.dtype == "u1" else _inner(stack, low, high)
    columns = (column.tolist() for column in (low, high, *inner, colour))
    return [Extent(kind, *row) for row in zip(*columns, strict=True)]


def _inner(stack: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each image's inner range and its step, from a grid of its pixels."""
    down, across = ((side - 1) // _SAMPLE_SIDE + 1 for side in stack.shape[1:3])
    sample = np.sort(stack[:, ::down, ::across].reshape(len(stack), -1).astype(float), axis=1)
    # The places of the first value above the least, and of the last one below the greatest.
    first, last = (sample == low[:, None]).sum(1), (sample < high[:, None]).sum(1) - 1
    two_tone = first > last
    first[two_tone], last[two_tone] = 0, sample.shape[1] - 1
    # Two more pixels and one in a hundred are cut off each end, but never past the middle.
    cut = np.minimum(2 + (last - first) // 100, (last - first) // 2)
    rows = np.arange(len(stack))
    whole, in_255ths = (np.abs(x - x.round()).max(1) < _SLACK for x in (sample, sample * 255))
    whole &= (high > 1) | (high == high.round())  # Tiny numbers are all nearly 0.
    step = np.select([whole, in_255ths & (high <= 1)], [1, 1 / 255])
    return sample[rows, first + cut], sample[rows, last - cut], step


def decide(
    found: Sequence[Extent],
    trains: np.ndarray,
    stated: tuple[float, float] | None = None,
    in_file: bool = False,
) -> Scale:
    """Return a dataset's scale: one for each type of number, from the training images of that type.

    Parameters
    ----------
    found
        The extent of each image.
    trains
        Which images are not set aside for testing.
    stated
        The values of black and white, if the config gives them.
    in_file
        Whether the images come from image files. In an array, bytes of 0 and 1 are black and white.
    """
    counts = Counter(extent.kind for extent in compress(found, trains))
    if stated and len(counts) > 1:  # Then the stated scale is meant for the deeper images.
        counts["8-bit"] = -1
    scales: list[Scale] = []
    for kind in sorted({extent.kind for extent in found}, key=lambda kind: (-counts[kind], kind)):
        training = [extent for extent in compress(found, trains) if extent.kind == kind]
        tested = [extent for extent in compress(found, ~trains) if extent.kind == kind]
        ranges = _Ranges.of(training or tested)
        low, high = ranges.inner_lows.min(), ranges.inner_highs.max()
        if kind == "8-bit" and (scales or not stated):
            two_tone = not in_file and _usual(ranges.lows, ranges.highs)[1] == 1
            ends = (0.0, 1.0 if two_tone else 255.0)
        elif stated:
            ends = stated
            if ranges.highs.max() <= stated[0] or ranges.lows.min() >= stated[1]:
                raise InputError(
                    f"its pixels run from {ranges.lows.min():.6g} to {ranges.highs.max():.6g}, "
                    f"outside the scale [{stated[0]:g}, {stated[1]:g}]"
                )
        elif scales and scales[0].holds(low, high) and high * _DARK > scales[0].white:
            ends = scales[0][:2]  # These images fit the scale of the commonest type.
        else:
            ends = _ends(ranges)
            test_high = max((extent.inner_high for extent in tested), default=high)
            if 0 < (test_high - ends[0]) * _DARK < high - ends[0]:
                raise InputError(
                    f"its training images run to {ends[1]:g}, and its test images only to "
                    f"{test_high:g}; save them alike, or state scale: [black, white]"
                )
        fractions = any(extent.step < 1 for extent in training + tested)
        scales.append(Scale(*ends, kind, given=ends == stated, fractions=fractions))
    return scales[0]._replace(others=[list(scale) for scale in scales[1:]] or None)


class _Ranges(NamedTuple):
    """The numbers of several images' extents, as an array for each."""

    lows: np.ndarray
    highs: np.ndarray
    inner_lows: np.ndarray
    inner_highs: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Extent]) -> "_Ranges":
        rows = [(e.low, e.high, e.inner_low, e.inner_high, e.step) for e in found]
        return cls(*np.array(rows).T)


def _usual(lows: np.ndarray, highs: np.ndarray) -> tuple[float, float]:
    """Return the range within which nine images in ten lie."""
    return np.quantile(lows, 0.1, method="higher"), np.quantile(highs, 0.9, method="lower")


def _ends(ranges: _Ranges) -> tuple[float, float]:
    """Return black and white: the customary ones that fit, or else the images' own extremes."""
    lows, highs, inner_lows, inner_highs, steps = ranges
    low, high = _usual(lows, highs)
    low, high = min(low, inner_lows.min()), max(high, inner_highs.max())
    bottom, top = _usual(np.minimum(inner_lows, 0), np.maximum(inner_highs, 0))
    shaded = np.median(inner_highs - inner_lows) > 0  # Images of a few tones have no usual range.
    if shaded and not (UNIT.holds(low, high) or Scale(bottom, top).holds(low, high, 1)):
        raise InputError(
            f"nearly all of its pixels lie within {bottom:.6g} to {top:.6g}, yet some run from "
            f"{low:.6g} to {high:.6g}; state which count with scale: [black, white]"
        )
    reach = (high - low) / 4  # A value that lies further out than this is a stray pixel.
    least, greatest = float(lows[lows >= low - reach].min()), highs[highs <= high + reach].max()
    if low < -_SLACK * abs(high):  # There are negative values.
        signed = Scale(-1, 1).holds(low, high) and least < -1 / 2 < 1 / 2 < greatest
        return (-1, 1) if signed or low == high else (least, float(greatest))
    if high > 256 and high > low > high * 3 / 4:  # A narrow band, on top of an offset.
        return least, float(greatest)
    for white in WHITES:
        # The images must reach this share of white. Ordinary dark pictures may reach less.
        share = 1 / 4 if white <= 255 and np.median(steps) > 0 else 1 / 2
        if share * white <= greatest and high <= white * (1 + _SLACK):
            return 0, white
    return 0, float(greatest) or 255


def implied(scale: Scale, prepared: np.ndarray) -> Scale:
    """Work out a scale from its `prepared` images, as format 1 always stored 0 to 255."""
    if scale != EIGHT_BITS:
        return scale
    if prepared.max() <= 1 / 4 and np.abs(prepared * 255 - np.rint(prepared * 255)).max() > _SLACK:
        return SIXTEEN_BITS
    two_tone = all(((image == 0) | (image == 1)).all() for image in prepared)
    return Scale(0, 1) if two_tone else scale


def of_new_image(extent: Extent, trained: Scale, in_file: bool = False) -> Scale:
    """Return the scale on which one image is read, both in a study and by its model.

    This is the dataset's scale for that type of number, if the image fits it. Otherwise it is
    0 to 1, 255 or 65535. The other new images play no part.
    """
    kind, inner = extent.kind, (extent.inner_low, extent.inner_high)
    if trained.kind == "features":
        return trained
    others = (Scale(*other) for other in trained.others or ())
    own = trained if kind == trained.kind else next((s for s in others if s.kind == kind), None)
    ordinary = trained[:2] in (UNIT[:2], EIGHT_BITS[:2]) or trained.kind == "text"
    unit = UNIT.holds(extent.low, extent.high) or (extent.step < 1 and UNIT.holds(*inner))
    if kind == "8-bit":
        return own if own and (own.given or own.holds(*inner)) else EIGHT_BITS
    if kind == "1-bit" or (kind == "float" and unit):
        # Values up to 1 are either on a scale of 0 to 1, or a very dark image on the dataset's.
        is_dark = own and (own.fractions or extent.step == 1 or own.white < _DARK or in_file)
        return own if own and is_dark else UNIT
    if own:
        # An image can be brighter than any that the scale was decided from.
        if own.given or own.holds(*inner, margin=1 / 2 if ordinary else 1):
            return own
    elif kind == "integer" and unit and ordinary:
        return UNIT
    elif kind == "16-bit" and in_file and ordinary:
        return SIXTEEN_BITS
    elif trained[:2] == SIXTEEN_BITS[:2] and EIGHT_BITS.holds(*inner):
        return EIGHT_BITS
    elif trained.holds(*inner, margin=0 if ordinary else 1):
        return trained
    if EIGHT_BITS.holds(*inner):
        return EIGHT_BITS
    if kind != "float" and SIXTEEN_BITS.holds(*inner) and (ordinary or not own):
        return SIXTEEN_BITS
    raise InputError(
        f"pixels run from {extent.low:.6g} to {extent.high:.6g}, and the model's scale is {trained}"
    )
