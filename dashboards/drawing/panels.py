"""Draw what is inside a panel."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from dashboards.drawing.figures import Heatmap, Panel, Plot, Space
from dashboards.drawing.looks import Look

_MAX_MARKERS = 15  # along a line
_LOGARITHMIC = 100  # the ratio of the largest value to the smallest, from which a scale is so
_TICK_ROOM = 0.42  # inches along the x axis


def line_style(look: Look) -> dict[str, Any]:
    """Return the properties of a `Line2D`. Markers are hollow, so that equal curves both show."""
    solid = look.marker in (".", "*")
    return {
        "color": look.colour,
        "linestyle": "none" if look.dashes is None else (0, look.dashes) if look.dashes else "-",
        "linewidth": 1.1,
        "marker": look.marker or "none",
        "markersize": {".": 3, "*": 7}.get(look.marker, 4),
        "markeredgewidth": 0.3 if solid else 0.8,
        "markerfacecolor": look.colour if solid else "none",
    }


def fill(axes: Axes, panel: Panel, inches: float, shared: str | None) -> None:
    """Draw a panel that is so many `inches` wide. A y axis labelled `shared` stays linear."""
    if isinstance(panel, Space):
        _space(axes, panel)
    elif isinstance(panel, Heatmap):
        _heatmap(axes, panel)
    elif panel.series:
        _plot(axes, panel)
        x = np.concatenate([series.x for series in panel.series])
        y = np.concatenate([series.y for series in panel.series])
        if not panel.linear and _spans_decades(x):
            axes.set_xscale("log")
        if not panel.linear and panel.y_label != shared and _spans_decades(y):
            axes.set_yscale("log")
        _few_ticks(axes.xaxis, max(3, int(inches / _TICK_ROOM)), whole=_are_counts(x))
        _few_ticks(axes.yaxis, 6, whole=_are_counts(y))
    else:
        axes.text(0.5, 0.5, "not run", ha="center", va="center", transform=axes.transAxes)


def _spans_decades(values: np.ndarray) -> bool:
    return bool(values.min() > 0 and values.max() >= _LOGARITHMIC * values.min())


def _are_counts(values: np.ndarray) -> bool:
    return bool(values.max() > 1 and (values == values.round()).all())


def _few_ticks(axis: Axis, most: int, *, whole: bool) -> None:
    """Each tick costs as much to draw as a curve."""
    if axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(numticks=most))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3))


def _plot(axes: Axes, plot: Plot) -> None:
    axes.grid(axis="y")
    opacity = min(0.15, 0.6 / len(plot.series))  # Many bands would run together.
    for series in plot.series:
        x, y, look = series.x, series.y, series.look
        if series.band is not None:
            axes.fill_between(x, *series.band, color=look.colour, alpha=opacity, linewidth=0)
        if series.weights is None:
            every = 1 if look.dashes is None else 1 + len(x) // _MAX_MARKERS
            axes.plot(x, y, markevery=every, **line_style(look))
        else:
            shades = colormaps["Blues"](0.25 + 0.75 * series.weights)
            axes.scatter(x, y, 4 + 26 * series.weights**2, shades, linewidths=0)


def _heatmap(axes: Axes, heatmap: Heatmap) -> None:
    """Shade each cell, and print its rate."""
    low, high = heatmap.span
    shades = (heatmap.rates - low) / (high - low or 1)
    edges = (np.arange(count + 1) - 0.5 for count in shades.shape[::-1])
    axes.pcolormesh(*edges, shades, cmap="Blues", vmin=-0.15, vmax=1.1)
    axes.set_xticks(range(len(heatmap.x_values)), heatmap.x_values)
    axes.set_yticks(range(len(heatmap.y_values)), heatmap.y_values)
    for y, x in np.argwhere(np.isfinite(shades)):
        colour = "white" if shades[y, x] > 0.6 else "black"
        axes.text(x, y, f"{heatmap.rates[y, x]:.2f}", ha="center", va="center", c=colour, size=7.5)


def _space(axes: Any, space: Space) -> None:
    """Draw the clouds, the basis vectors and the parallelogram between them, on 3D axes."""
    reach = max(np.linalg.norm(points, axis=0).max() for points, _ in space.clouds)
    a, b = (reach * space.vectors / np.linalg.norm(space.vectors, axis=0)).T
    corners = np.array([[0 * a, a], [b, 0.75 * (a + b)]])
    axes.plot_surface(*np.moveaxis(corners, 2, 0), color="0.5", alpha=0.25, shade=False)
    axes.plot(*np.transpose([a, 0 * a, b]), color="black", linewidth=1.1)
    for points, look in space.clouds:
        axes.plot(*points, **line_style(look))
    axes.set(xticks=[], yticks=[], zticks=[])
    axes.view_init(elev=22, azim=20)
    axes.set_box_aspect((1, 1, 1), zoom=1.15)
