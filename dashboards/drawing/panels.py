"""Draw what is inside a panel."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from dashboards.drawing.scales import Scale
from dashboards.figures import Heatmap, Plot, Space
from dashboards.looks import Look

_MAX_MARKERS = 15  # along a line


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


def draw_plot(axes: Axes, plot: Plot, across: Scale, up: Scale) -> None:
    """Draw the series over faint horizontal lines."""
    rules = np.array([(end, y) for y in up.ticks for end in (*across.limits, np.nan)])
    axes.add_artist(Line2D(*rules.reshape(-1, 2).T, color="0.9", linewidth=0.5, zorder=0))
    for series in plot.series:
        x, y = across.place(series.x), up.place(series.y)
        if series.band is not None:
            edge = np.r_[x, x[::-1]], up.place(np.r_[series.band[0], series.band[1][::-1]])
            shade = series.look.colour
            axes.add_artist(Polygon(np.transpose(edge), color=shade, alpha=0.15, linewidth=0))
        if series.weights is None:
            every = 1 if series.look.dashes is None else 1 + len(x) // _MAX_MARKERS
            axes.add_artist(Line2D(x, y, markevery=every, **line_style(series.look)))
        else:
            shades = colormaps["Blues"](0.25 + 0.75 * series.weights)
            axes.scatter(x, y, 4 + 26 * series.weights**2, shades, linewidths=0)
    if not plot.series:
        axes.text(0.5, 0.5, "not run", ha="center", va="center", transform=axes.transAxes)


def draw_heatmap(axes: Axes, heatmap: Heatmap) -> None:
    """Shade each cell, and print its rate."""
    low, high = heatmap.span
    shades = (heatmap.rates - low) / (high - low or 1)
    edges = (np.arange(count + 1) - 0.5 for count in shades.shape[::-1])
    axes.pcolormesh(*edges, shades, cmap="Blues", vmin=-0.15, vmax=1.1)
    for y, x in np.argwhere(np.isfinite(shades)):
        colour = "white" if shades[y, x] > 0.6 else "black"
        axes.text(x, y, f"{heatmap.rates[y, x]:.2f}", ha="center", va="center", c=colour, size=7.5)


def draw_space(axes: Any, space: Space) -> None:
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
