"""What a figure shows, as plain data that can be sent to another process to be drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dashboards.drawing.looks import Look

DPI = 200  # of the PNG files


@dataclass(frozen=True)
class Series:
    """A curve or a cloud of points.

    Attributes:
        band: The lower and the upper edge of a shaded band.
        weights: From 0 to 1; heavier points are drawn larger and darker.
    """

    x: np.ndarray
    y: np.ndarray
    look: Look
    band: tuple[np.ndarray, np.ndarray] | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Plot:
    """Series on two axes. Unless `linear`, an axis that spans powers of ten is logarithmic."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    linear: bool = False


@dataclass(frozen=True)
class Heatmap:
    """Rates, y by x, that are printed in their cells and shaded from `span[0]` to `span[1]`."""

    title: str
    x_label: str
    y_label: str
    x_values: Sequence[str]
    y_values: Sequence[str]
    rates: np.ndarray
    span: tuple[float, float]


@dataclass(frozen=True)
class Space:
    """Clouds of points (3 by count) in three dimensions, and the plane of two `vectors`."""

    title: str
    clouds: Sequence[tuple[np.ndarray, Look]]
    vectors: np.ndarray


Panel = Plot | Heatmap | Space


@dataclass(frozen=True)
class Grid:
    """Panels in reading order. Plots whose y axis is labelled `shared` have one scale."""

    panels: Sequence[Panel]
    columns: int
    legend: Mapping[str, Look] = field(default_factory=dict)
    shared: str | None = None


@dataclass(frozen=True)
class Mosaic:
    """Labelled rows of images in [0, 1], all of one shape.

    Attributes:
        captions: For each row, the text under each of its images.
    """

    rows: Sequence[tuple[str, Sequence[np.ndarray]]]
    column_labels: Sequence[str] = ()
    captions: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Figure:
    """A figure. Its `heading` and `notes` are drawn in it; its `caption` is only on the page.

    A body that is slow to make and never changes is given as a function, which is called to draw.
    """

    name: str
    heading: str
    caption: str
    body: Grid | Mosaic | Callable[[], Grid]
    notes: Mapping[str, str] = field(default_factory=dict)


def columns_for(panels: int) -> int:
    """Return how many columns suit this many panels."""
    return {4: 2, 5: 3, 6: 3, 9: 3}.get(panels, min(panels, 4))
