"""Draw a figure with Matplotlib, and save it as PDF and PNG.

Drawing takes most of a report's time, and measuring text takes most of the drawing. So everything
is placed by arithmetic, in inches from the top left corner, and no layout engine runs.
"""

import io
import logging
import warnings
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib.colors
import matplotlib.figure
import matplotlib.transforms
import numpy as np
from matplotlib import rcParams, style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from PIL import Image

from dashboards import lettering
from dashboards.figures import DPI, Bars, Figure, Grid, Look, Mosaic, Plot, Surface, look
from dashboards.lettering import fit, wrap
from tasks.system import replacing

# All lengths are in inches.
_PAGE, _COLUMN = 7.0, 3.5  # a journal's text, and one of its two columns
_MOSAIC = 4.6  # the widest mosaic whose text can still be read on a phone
_TILE, _LABELLED_TILE = 0.56, 0.76
_LEFT, _RIGHT, _BOTTOM, _GAP = 0.6, 0.14, 0.48, 0.07  # margins around a plot
_COLOUR_BAR, _SLANTED = 0.72, 0.5  # the further room that each of these takes
_WORD = 0.85  # the most that a word along an axis may take
_KEY = 0.42  # a legend's line, and the space around it

_SPACING = 1.15  # of lines, in units of the font's size
_MAX_MARKERS = 15  # along a line
_MAX_WORDS = 14  # along an axis
_DECADES = 100  # the ratio of the largest value to the smallest, from which a scale is logarithmic
_STYLE = {
    "font.family": lettering.FONTS[0],
    "font.size": 8.5,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8.5,
    "axes.titley": 1,  # spares measuring every tick label
    "axes.titlepad": 4,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}

Box = tuple[float, float, float, float]
"""The left edge, the top edge, the width and the height."""


class Sheet:
    """A Matplotlib figure that is filled from the top down, and gets its height at the end.

    Attributes
    ----------
    used
        How far down it has been filled.
    pieces
        The parts that a phone shows under one another, if the whole is too wide for it.
    """

    def __init__(self, width: float, figure: Figure) -> None:
        self.figure = matplotlib.figure.Figure(dpi=DPI)
        FigureCanvasAgg(self.figure)
        self.width, self.used = width, _GAP
        self.pieces: list[Box] = []
        self._axes: list[tuple[Any, Box]] = []
        # Turns inches from the top into inches from the bottom. `finish` adds the height to it.
        self._top = matplotlib.transforms.Affine2D().scale(1, -1)
        self.inches = self._top + self.figure.dpi_scale_trans
        self.line(wrap(figure.heading, width - 0.4, 2), size=9.5)
        for note in figure.notes.values():
            self.line(wrap(note, width, 12), size=8, colour="0.25")
        self.used += _GAP

    def line(self, text: str, size: float, colour: str = "black") -> None:
        """Add a text across the sheet."""
        self.text(_GAP, self.used, text, size=size, color=colour)
        self.used += lettering.height([text]) * size / 8.5

    def text(self, x: float, y: float, text: str, **more: Any) -> None:
        if text:
            more.setdefault("va", "top")
            self.figure.text(x, y, text, transform=self.inches, linespacing=_SPACING, **more)

    def measure(self, texts: Sequence[str], size: float) -> float:
        """Return the width of the widest line of some texts."""
        canvas: Any = self.figure.canvas
        extent, font = (
            canvas.get_renderer().get_text_width_height_descent,
            FontProperties(size=size),
        )
        lines = "\n".join(texts).splitlines()
        return max((extent(line, font, False)[0] for line in lines), default=0) / DPI

    def axes(self, box: Box, **more: Any) -> Any:
        """Add a pair of axes, which `finish` moves into the box."""
        axes = self.figure.add_axes((0, 0, 1, 1), **more)
        self._axes.append((axes, box))
        return axes

    def finish(self) -> "Sheet":
        """Give the figure its height, and put the axes in their places."""
        total = self.used + _GAP
        self.figure.set_size_inches(self.width, total)
        self._top.translate(0, total)
        for axes, (left, top, width, height) in self._axes:
            bottom = 1 - (top + height) / total
            axes.set_position((left / self.width, bottom, width / self.width, height / total))
        return self


def save(figure: Figure, folder: Path) -> bytes | None:
    """Write the figure's PDF and PNG files into `folder`, whatever the user's Matplotlib style.

    Returns
    -------
    bytes or None
        If the figure is too wide for a phone, a PNG with its panels under one another.
    """
    for library in ("matplotlib", "fontTools"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        sheet = draw(figure)
        canvas: Any = sheet.figure.canvas
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        with replacing(folder / f"{figure.name}.png") as draft:
            picture.save(draft, "png", compress_level=1, dpi=(DPI, DPI))
        with replacing(folder / f"{figure.name}.pdf") as draft:
            sheet.figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
    return _stacked(picture, sheet.pieces) if sheet.width == _PAGE else None


def draw(figure: Figure) -> Sheet:
    """Lay a figure out, once for both of its files."""
    if isinstance(figure.body, Mosaic):
        return _mosaic(figure, figure.body).finish()
    if isinstance(figure.body, Bars):
        return _bars(figure, figure.body).finish()
    return _grid(figure, figure.body).finish()


def _stacked(picture: Image.Image, pieces: Sequence[Box]) -> bytes:
    """Cut pieces out of a picture, and return a PNG that has them under one another."""
    boxes = np.rint(DPI * np.array(pieces)).astype(int)
    stack = Image.new("RGB", (boxes[:, 2].max(), boxes[:, 3].sum()), "white")
    for (left, top, width, height), end in zip(boxes, boxes[:, 3].cumsum(), strict=True):
        right = min(left + width, picture.width)
        stack.paste(picture.crop((left, top, right, top + height)), (0, end - height))
    content = io.BytesIO()
    stack.save(content, "png", compress_level=1)
    return content.getvalue()


def _grid(figure: Figure, grid: Grid) -> Sheet:
    panels = grid.panels
    columns = grid.columns or {1: 1, 2: 2, 4: 2}.get(len(panels), 3)
    sheet = Sheet(_PAGE if columns > 1 else _COLUMN, figure)
    cell = sheet.width / columns
    tall = 1.9 if len(panels) < 3 else 1.35
    titles = fit((panel.title for panel in panels), cell - _LEFT - _RIGHT, 3)
    every = []
    for start in range(0, len(panels), columns):
        row = range(start, min(start + columns, len(panels)))
        above = _GAP + lettering.height(titles[place] for place in row)
        below = _BOTTOM + _SLANTED * any(_is_crowded(panels[place], cell) for place in row)
        for place in row:
            left = (place - start) * cell
            box = left, sheet.used + above, cell, tall
            every.append(_plot(sheet, panels[place], titles[place], box))
            sheet.pieces.append((left, sheet.used, cell, above + tall + below))
        sheet.used += above + tall + below
    for name in "xy":
        labels = [getattr(plot, f"{name}_label") for plot in panels]
        for label in set(labels):
            own = [place for place, each in enumerate(labels) if each == label]
            _scale(name, [every[place] for place in own], [panels[place] for place in own])
    _legend(sheet, grid)
    return sheet


def _legend(sheet: Sheet, grid: Grid) -> None:
    """Add the legend below the panels, in columns. No entry is wider than a phone."""
    entries = fit(grid.legend, _COLUMN - _KEY - _GAP, 2)
    wide = min(_KEY + _GAP + sheet.measure(entries, size=8), _COLUMN)
    columns = int(sheet.width / wide)
    rows, top = ceil(len(entries) / columns), sheet.used
    indent = (sheet.width - wide * min(columns, len(entries))) / 2
    looks = list(grid.legend.values())
    for row in range(rows):
        places = range(row * columns, min((row + 1) * columns, len(entries)))
        tall = lettering.height(entries[place] for place in places) + 0.02
        for column, place in enumerate(places):
            left, middle = indent + column * wide, top + tall / 2
            x = left + _KEY * np.array([0.12, 0.5, 0.88])
            key = Line2D(x, [middle] * 3, markevery=[1], **_line(looks[place]))
            sheet.figure.add_artist(key).set_transform(sheet.inches)
            sheet.text(left + _KEY, middle, entries[place], va="center_baseline", size=8)
            sheet.pieces.append((left, top, wide, tall))
        top += tall
    sheet.used = top


def _is_crowded(plot: Plot, cell: float) -> bool:
    """Whether the words along the x axis must slant, to fit."""
    words = min(len(plot.x_words), _MAX_WORDS)
    return words * (lettering.width(plot.x_words) + 0.03) > cell - sum(_margins(plot))


def _margins(plot: Plot) -> tuple[float, float]:
    """Return the room that a plot needs at its left and at its right."""
    has_bar = plot.surface and plot.surface.estimated
    words = min(lettering.width(plot.y_words), _WORD)
    return max(_LEFT, 0.32 + words), _COLOUR_BAR if has_bar else _RIGHT


def _plot(sheet: Sheet, plot: Plot, title: str, box: Box) -> Any:
    """Add a plot, with its labels, across the width of a box. Return its axes."""
    left, top, cell, tall = box
    y_words, x_words = fit(plot.y_words, _WORD, 1), fit(plot.x_words, _WORD, 1)
    margin, right = _margins(plot)
    wide = cell - margin - right
    axes = sheet.axes((left + margin, top, wide, tall), title=title)
    axes.title.set_linespacing(_SPACING)
    axes.set_xlabel(wrap(plot.x_label, wide + 0.2, 1), family=rcParams["font.family"], labelpad=3)
    axes.set_ylabel(wrap(plot.y_label, tall + 0.3, 1), family=rcParams["font.family"], labelpad=3)
    axes.axis(bool(plot.x_label))
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    _words(axes.xaxis, x_words, **slant if _is_crowded(plot, cell) else {})
    _words(axes.yaxis, y_words)
    if plot.surface:
        colours = _surface(axes, plot.surface, wide)
        if plot.surface.estimated:
            bar = sheet.axes((left + margin + wide + _GAP, top, 0.08, tall))
            sheet.figure.colorbar(colours, bar, label=plot.surface.label, ticks=MaxNLocator(4))
    elif not plot.series:
        axes.text(0.5, 0.5, "not run", ha="center", va="center", transform=axes.transAxes)
    else:
        axes.grid(axis="y")
    for x, y, drawn_as, band in plot.series:
        if band is not None:
            opacity = min(0.15, 0.6 / len(plot.series))  # Many bands would run together.
            axes.fill_between(x, *band, color=drawn_as.colour, alpha=opacity, linewidth=0)
        every = 1 if drawn_as.dashes is None else 1 + len(x) // _MAX_MARKERS
        axes.plot(x, y, markevery=every, clip_on=False, **_line(drawn_as))
    return axes


def _words(axis: Any, words: Sequence[str], **more: Any) -> None:
    if words:
        step = ceil(len(words) / _MAX_WORDS)
        axis.set_ticks(range(0, len(words), step), words[::step], **more)


def _scale(name: str, every: list[Any], plots: list[Plot]) -> None:
    """Give some plots one x or y scale, with few ticks, since each costs as much as a curve."""
    if words := getattr(plots[0], f"{name}_words"):
        for axes in every:
            axes.set(**{f"{name}lim": (-0.5, len(words) - 0.5)})
        return
    for axes in every[1:]:
        getattr(axes, f"share{name}")(every[0])
    parts = [getattr(series, name) for plot in plots for series in plot.series]
    values, axis = np.concatenate(parts or [[0]]), getattr(every[0], f"{name}axis")
    if name in plots[0].logarithmic and 0 < _DECADES * np.min(values) <= np.max(values):
        every[0].set(**{f"{name}scale": "log"})
        axis.set(major_locator=LogLocator(numticks=5), minor_locator=NullLocator())
        axis.set_major_formatter("{x:g}")
    else:
        whole = np.max(values) > 1 and not np.mod(values, 1).any()
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3))
    every[0].autoscale(axis=name, tight=True if plots[0].surface else None)


def _line(look: Look) -> dict[str, Any]:
    """Return the properties of a `Line2D`."""
    return {
        "color": look.colour,
        "linestyle": "none" if look.dashes is None else (0, look.dashes) if look.dashes else "-",
        "linewidth": look.width,
        "marker": look.marker or "none",
        "markersize": look.size,
        "markeredgewidth": 0.8,
        "markerfacecolor": look.fill,
    }


def _surface(axes: Any, surface: Surface, wide: float) -> Any:
    """Colour a plot, with the best value darkest, and return what a colour bar is made from."""
    x, y, values = surface[:3]
    low, high = np.nanmin(values), np.nanmax(values)
    more_is_better = high - surface.best <= surface.best - low
    shades = matplotlib.colormaps["Blues"](np.linspace(0.03, 0.85, 64))
    colours = matplotlib.colors.ListedColormap(shades if more_is_better else shades[::-1])
    mesh = axes.pcolormesh(x, y, values, cmap=colours, shading="nearest", rasterized=True)
    if not surface.estimated and max(len(x), len(y)) <= _MAX_WORDS:
        size = min(8, 26 * wide / len(x))  # in points; four figures must fit into a cell
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            colour = "white" if abs(value - surface.best) < 0.3 * (high - low) else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", c=colour, size=size)
    return mesh


def _bars(figure: Figure, bars: Bars) -> Sheet:
    sheet, names = Sheet(_COLUMN, figure), fit(bars.shares, 1.3, 2)
    left = 0.2 + sheet.measure(names, size=8)
    tall = len(names) * (lettering.height(names) + 0.14)
    axes = sheet.axes((left, sheet.used, _COLUMN - left - _RIGHT, tall), xlabel=bars.x_label)
    drawn = axes.barh(range(len(names)), [*bars.shares.values()], 0.62, color=look(0).colour)
    axes.bar_label(drawn, fmt="{:.0%}", padding=3, size=8)
    axes.set_yticks(range(len(names)), names, family=rcParams["font.family"])
    axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    axes.set(xlim=(0, 1.18), ylim=(len(names) - 0.5, -0.5))
    sheet.used += tall + _BOTTOM
    return sheet


def _mosaic(figure: Figure, mosaic: Mosaic) -> Sheet:
    """Draw each row of images as one picture, under its label."""
    count = max(len(images) for _, images in mosaic.rows)
    pixels = mosaic.rows[0][1][0].shape[:2]
    side = min((_MOSAIC - 2 * _GAP) / count, _LABELLED_TILE if mosaic.below else _TILE)
    tall = min(side * pixels[0] / pixels[1], 1.2)
    sheet = Sheet(max(_COLUMN, count * side + 2 * _GAP), figure)

    def across(texts: Sequence[str]) -> None:
        texts = fit(texts, 1.15 * side, 2)  # They are in small type.
        for column, text in enumerate(texts):
            colour = mosaic.frames[column] if mosaic.frames else "black"
            sheet.text(
                _GAP + (column + 0.46) * side, sheet.used, text, ha="center", size=7, c=colour
            )
        sheet.used += 0.87 * lettering.height(texts)

    labels = fit((label for label, _ in mosaic.rows), sheet.width, 2)
    for place, (label, (_, images)) in enumerate(zip(labels, mosaic.rows, strict=True)):
        sheet.line(label, size=8)
        across(() if place else mosaic.above)
        axes = sheet.axes((_GAP, sheet.used, count * side, tall))
        axes.set_axis_off()
        strip, share = _strip(images)
        axes.imshow(strip, interpolation="none", aspect="auto", extent=(0, len(images), 1, 0))
        for column, colour in enumerate(mosaic.frames):
            frame = Rectangle((column, 0), *share, fill=False, ec=colour, lw=1.6, clip_on=False)
            axes.add_artist(frame)
        axes.set(xlim=(0, count), ylim=(1, 0))
        sheet.used += tall + 0.02
    across(mosaic.below)
    return sheet


def _strip(images: Sequence[np.ndarray]) -> tuple[np.ndarray, tuple[float, float]]:
    """Join images with white gaps, and say how much of a tile's width and height each one fills."""
    tall, wide = images[0].shape[:2]
    below, beside = ceil(tall / 12), ceil(wide / 12)
    tiles = np.ones((tall + below, len(images), wide + beside, 3))
    for column, image in enumerate(images):
        tiles[:tall, column, :wide] = np.nan_to_num(np.atleast_3d(image)).clip(0, 1)
    strip = np.rint(255 * tiles).astype(np.uint8).reshape(tall + below, -1, 3)
    return strip, (wide / (wide + beside), tall / (tall + below))
