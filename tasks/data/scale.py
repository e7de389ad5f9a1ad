"""Which stored values stand for black and for white."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

import numpy as np

from tasks.errors import InputError

Kind = Literal["8-bit", "16-bit", "integer", "float", "text"]

_KINDS: dict[str, Kind] = {"u1": "8-bit", "u2": "16-bit", "b1": "float"}
_WHITES = 1, 255, 1023, 4095, 16383, 65535
_SLACK = 1e-3  # Arithmetic leaves values a little beyond black and white.
_LEAST_LEVELS = 16  # On a scale this long, an image that stays within 0 to 1 would be black.


class Extent(NamedTuple):
    """What the values of some images tell about their scale.

    Attributes:
        in_steps: Whether they are whole numbers or, up to 1, whole 255ths.
    """

    low: float
    high: float
    kind: Kind
    in_steps: bool

    @classmethod
    def of(cls, values: np.ndarray) -> "Extent":
        if values.dtype.kind not in "buif":
            raise InputError(f"pixels must be real numbers, not {values.dtype}")
        low, high = float(values.min()), float(values.max())
        if values.dtype.kind != "f":
            return cls(low, high, _KINDS.get(values.dtype.str[1:], "integer"), True)
        if not np.isfinite([low, high]).all():
            raise InputError("some pixels are NaN or infinite")
        sample = values[:: max(len(values) // 16, 1)].astype(np.float64)
        steps = sample * 255 if high <= 1 else sample
        return cls(low, high, "float", bool(np.abs(steps - steps.round()).max() < _SLACK))

    @classmethod
    def joined(cls, extents: Iterable["Extent"]) -> "Extent":
        lows, highs, kinds, in_steps = zip(*extents, strict=True)
        widest = max(kinds, key=get_args(Kind).index)
        return cls(min(lows), max(highs), widest, all(in_steps))


class Scale(NamedTuple):
    """The values of black and white in a dataset.

    Attributes:
        kind: The kind of number that its images were stored as.
        given: Whether the user stated it.
    """

    black: float = 0
    white: float = 255
    kind: Kind = "8-bit"
    given: bool = False

    def __str__(self) -> str:
        return f"{self.black:.6g} to {self.white:.6g}"

    def holds(self, extent: Extent, margin: float = 0) -> bool:
        """Return whether the values lie on this scale, give or take a `margin` of its length."""
        room = (margin + _SLACK) * (self.white - self.black)
        return self.black - room <= extent.low and extent.high <= self.white + room


UNIT, EIGHT_BITS, SIXTEEN_BITS = Scale(0, 1, "float"), Scale(), Scale(0, 65535, "16-bit")


def decide(extent: Extent, stated: tuple[float, float] | None = None) -> Scale:
    """Return the one scale of a dataset, from the extent of all its images."""
    low, high, kind, in_steps = extent
    if stated:
        if high <= stated[0] or low >= stated[1]:
            raise InputError(
                f"its pixels run from {low:.6g} to {high:.6g}, "
                f"outside the scale [{stated[0]:g}, {stated[1]:g}]"
            )
        return Scale(*stated, kind, given=True)
    if low < -_SLACK * abs(high):
        signed = Scale(-1, 1, kind)
        if low == high or (signed.holds(extent) and low < -1 / 2 < 1 / 2 < high):
            return signed
        return Scale(low, high, kind)
    if high == 0 or (kind == "8-bit" and high > 1):
        return Scale(0, 255, kind)
    if high > 256 and high > low > high * 3 / 4:  # A narrow band, on top of an offset.
        return Scale(low, high, kind)
    for white in _WHITES:
        least = white / 4 if in_steps and white <= 255 else white / 2
        if least <= high <= white * (1 + _SLACK):
            return Scale(0, white, kind)
    return Scale(0, high, kind)


def implied(scale: Scale, prepared: np.ndarray) -> Scale:
    """Refine the ordinary scale by its images, as format 1 gave no other whatever the data."""
    if scale != EIGHT_BITS:
        return scale
    extent = Extent.of(prepared)
    if extent.high <= 1 / 4 and not extent.in_steps:
        return SIXTEEN_BITS
    two_tone = all(((image == 0) | (image == 1)).all() for image in prepared)
    return Scale(0, 1) if two_tone else scale


def of_new_image(extent: Extent, trained: Scale, in_file: bool = False) -> Scale:
    """Return the scale of one image that a model is to label, which no other image affects.

    It is that of the training images where it can be, or else 0 to 1, 0 to 255 or 0 to 65535.
    """
    same_kind = extent.kind == trained.kind
    ordinary = trained[:2] in (UNIT[:2], EIGHT_BITS[:2]) or trained.kind == "text"
    if extent.kind == "8-bit":
        return trained if same_kind and (trained.given or trained.holds(extent)) else EIGHT_BITS
    if extent.kind == "float" and UNIT.holds(extent):
        return trained if same_kind and (in_file or trained.white < _LEAST_LEVELS) else UNIT
    if extent.kind == "integer" and UNIT.holds(extent) and ordinary and not same_kind:
        return UNIT
    if same_kind and trained.given:
        return trained
    if not same_kind and extent.kind == "16-bit" and in_file and ordinary:
        return SIXTEEN_BITS
    if not same_kind and trained[:2] == SIXTEEN_BITS[:2] and EIGHT_BITS.holds(extent):
        return EIGHT_BITS
    # A new image can be brighter than any that the scale was decided from.
    if trained.holds(extent, margin=0 if ordinary else 1):
        return trained
    if EIGHT_BITS.holds(extent):
        return EIGHT_BITS
    if extent.kind != "float" and SIXTEEN_BITS.holds(extent) and (ordinary or not same_kind):
        return SIXTEEN_BITS
    raise InputError(
        f"pixels run from {extent.low:.6g} to {extent.high:.6g}, and the model's scale is {trained}"
    )
