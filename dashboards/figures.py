"""What a figure shows, as plain data. `dashboards.drawing` draws it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

DPI = 200  # of the PNG files

# The colours begin with Okabe and Ito's, which colour-blind readers can tell apart. The lengths of
# the two lists share no factor, so every colour meets every marker.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9"),
    *("#882255", "#332288", "#999933", "#8c564b", "#666666", "#117733"),
)
_MARKERS = "os^xDv+P<>pX"
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 1.5))


class Look(NamedTuple):
    """How a series is drawn.

    `dashes` are lengths on and off: empty for a solid line, and None for no line. Markers are
    hollow unless they have a `fill`, so that two equal curves both show.
    """

    colour: str
    marker: str = ""
    dashes: tuple[float, ...] | None = ()
    size: float = 4
    fill: str = "none"
    width: float = 1.1


BEST = Look("black", "*", None, size=11, fill="#ffd21f")
TRIED = Look("0.62", ".", None, size=3.5, fill="0.62")


def look(number: int) -> Look:
    """Return one of a long series of looks. Markers and dashes keep them apart in grey."""
    colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
    return Look(colour, marker, _DASHES[number % len(_DASHES)])


class Looks:
    """Gives each name one look, and each look one name, throughout a report."""

    def __init__(self) -> None:
        self._given: dict[str, Look] = {}

    def of(self, names: Iterable[str]) -> dict[str, Look]:
        """Return a figure's legend. A new name gets a colour that the figure lacks, if any."""
        names = list(dict.fromkeys(names))
        for name in (name for name in names if name not in self._given):
            used = {self._given[other].colour for other in names if other in self._given}
            free = (each for each in map(look, count()) if each not in self._given.values())
            choices = [next(free) for _ in _COLOURS]
            self._given[name] = min(choices, key=lambda each: each.colour in used)
        return {name: self._given[name] for name in names}


class Series(NamedTuple):
    """A curve or a cloud of points. `band` has the lower and the upper edge of a shaded band."""

    x: np.ndarray
    y: np.ndarray
    look: Look
    band: tuple[np.ndarray, np.ndarray] | None = None


class Surface(NamedTuple):
    """The colours of a heat map: `values` has a row for each y and a column for each x.

    `best` is the value that is darkest. An `estimated` surface gets a colour bar, and a measured
    one has its values written in its cells.
    """

    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    label: str
    best: float
    estimated: bool


class Plot(NamedTuple):
    """Series on two axes, which are hidden if they have no labels.

    Attributes
    ----------
    logarithmic
        The axes, "x" or "y", that are logarithmic if their values span powers of ten.
    x_words, y_words
        For an axis of words, the word at 0, 1, 2 and so on.
    surface
        A heat map to draw behind the series.
    """

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    logarithmic: str = ""
    x_words: Sequence[str] = ()
    y_words: Sequence[str] = ()
    surface: Surface | None = None


class Bars(NamedTuple):
    """A bar for each name, whose length is a share from 0 to 1."""

    x_label: str
    shares: Mapping[str, float]


@dataclass(frozen=True)
class Grid:
    """Panels in reading order. Plots share a scale where it has the same label."""

    panels: Sequence[Plot]
    columns: int = 0
    legend: Mapping[str, Look] = field(default_factory=dict)


class Mosaic(NamedTuple):
    """Labelled rows of grey or colour images in [0, 1].

    Each column may have a text `above` and `below` it, and the colour of a frame around it.
    """

    rows: Sequence[tuple[str, Sequence[np.ndarray]]]
    above: Sequence[str] = ()
    below: Sequence[str] = ()
    frames: Sequence[str] = ()


@dataclass(frozen=True)
class Figure:
    """A figure. Its `heading` and `notes` are drawn in it; its `caption` is only on the page."""

    name: str
    heading: str
    caption: str
    body: Grid | Mosaic | Bars
    notes: Mapping[str, str] = field(default_factory=dict)
