"""Describe a test condition: which part of each image is hidden, and by what."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, cast

from tasks.errors import InputError, unknown
from tasks.methods.parameters import Choice, Number

FILLS = ("black", "white", "gray", "noise", "texture")
MAX_RECTANGLES = 100

_SHARE = Number(0, 1)


@dataclass(frozen=True)
class Occlusion:
    """Random rectangles, one random square or a fixed band. The default is two black rectangles.

    The fields of the two shapes that are not in use are None.

    Attributes:
        rectangles: How many rectangles each image gets.
        side: The least and the greatest length of their sides, as shares of the image's.
        square: The share of the image that the square covers.
        band: Where the band starts and ends, as shares of the height from the top.
        fill: What the hidden pixels show, one of `FILLS`.
    """

    rectangles: int | None = None
    side: tuple[float, float] | None = None
    square: float | None = None
    band: tuple[float, float] | None = None
    fill: str = "black"

    def __post_init__(self) -> None:
        # Each condition gets one spelling, since it is part of a trial's identity.
        has_rectangles = self.rectangles is not None or self.side is not None
        if has_rectangles + (self.square is not None) + (self.band is not None) > 1:
            raise InputError(
                "an occlusion has one shape: give rectangles and side, square, or band"
            )
        fill = "gray" if str(self.fill).lower() == "grey" else self.fill
        checked: dict[str, object] = {"fill": Choice(FILLS).check("fill", fill)}
        if self.square is not None:
            checked["square"] = _SHARE.check("square", self.square)
        elif self.band is not None:
            checked["band"] = start, end = _span("band", self.band)
            if start == end:
                raise InputError(f"band must end below its start, as in [0.6, 1], not at {end:g}")
        else:
            count = Number(1, MAX_RECTANGLES, default=2, integer=True)
            checked["rectangles"] = count.check("rectangles", self.rectangles)
            checked["side"] = _span("side", (0.1, 0.5) if self.side is None else self.side)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def parse(cls, mapping: Mapping[str, Any]) -> "Occlusion":
        """Return the occlusion that a config, or `dataclasses.asdict`, describes."""
        if not isinstance(mapping, Mapping):
            raise InputError(
                f"an occlusion is a mapping such as {{square: 0.3, fill: noise}}, not {mapping!r}"
            )
        known = [field.name for field in fields(cls)]
        for key in mapping:
            if key not in known:
                raise unknown("occlusion key", key, known)
        return cls(**mapping)

    def describe(self) -> str:
        """Return the condition in words, for a caption."""
        if self.square is not None:
            return f"a {self.fill} square over {_percent(self.square)} of the image"
        start, end = map(_percent, self.band or self.side or ())
        if self.band is not None:
            return f"a {self.fill} band from {start} to {end} of the height"
        noun = "rectangle" if self.rectangles == 1 else "rectangles"
        return f"{self.rectangles} {self.fill} {noun} with sides {start} to {end} of the image's"


def _span(name: str, value: object) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2 or None in value:
        raise InputError(f"{name} must be two shares, such as [0.1, 0.5], not {value!r}")
    start, end = (cast(float, _SHARE.check(f"each end of {name}", end)) for end in value)
    if start > end:
        raise InputError(f"{name} must give the smaller share first, not {list(value)}")
    return start, end


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
