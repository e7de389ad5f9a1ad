"""Lay a figure out, and save it as PDF and PNG.

It is drawn once. Sizes are worked out from the text beforehand, as a layout engine would draw it
again, and the PNG is a picture of the PDF.
"""

import io
import warnings
from collections.abc import Mapping
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pypdfium2
from matplotlib import style
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.lines import Line2D

from dashboards.drawing import panels
from dashboards.drawing.figures import DPI, Figure, Grid, Mosaic, Panel, Plot, Space
from dashboards.drawing.lettering import FAMILY, LINE, SIZE, SMALL, height, width
from dashboards.drawing.looks import Look
from dashboards.drawing.sheet import EDGE, Sheet
from tasks.system import replacing

_PAGE, _COLUMN = 7.0, 3.5  # a journal's text, and one of its two columns
_TILE, _CAPTIONED_TILE = 0.7, 1.0  # the widest that an image of a mosaic gets
_GAP, _Y_AXIS, _X_AXIS = 0.16, 0.64, 0.36  # beside a panel: nothing, or ticks and a label
_KEY = 0.65  # a legend's line, and the space around an entry
STYLE = {
    "font.family": FAMILY,
    "font.size": SIZE,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "image.composite_image": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1,  # spares measuring every tick label
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.pad": 2 for axis in "xy"},
}


def save(figure: Figure, folder: Path) -> None:
    """Write the figure's PDF and PNG files into `folder`, whatever the user's Matplotlib style."""
    pdf = io.BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
        FigureCanvasPdf(draw(figure)).print_pdf(pdf, metadata={"CreationDate": None})
    with replacing(folder / f"{figure.name}.pdf") as draft:
        draft.write_bytes(pdf.getvalue())
    with pypdfium2.PdfDocument(pdf) as document, replacing(folder / f"{figure.name}.png") as draft:
        bitmap = document[0].render(scale=DPI / 72, rev_byteorder=True, no_smoothimage=True)
        bitmap.to_pil().save(draft, "png", compress_level=1, dpi=(DPI, DPI))


def draw(figure: Figure) -> matplotlib.figure.Figure:
    """Lay out the heading, the body and the notes."""
    body = figure.body() if callable(figure.body) else figure.body
    if isinstance(body, Grid):
        sheet = Sheet(_COLUMN if body.columns == 1 else _PAGE)
    else:
        tiles = _tile(body) * max(len(images) for _, images in body.rows)
        sheet = Sheet(min(_PAGE, max(_COLUMN, 1.5 + tiles)))
    if figure.heading:
        sheet.paragraph(figure.heading, SIZE + 1, 2)
    if isinstance(body, Grid):
        _legend(sheet, body.legend)
        _grid(sheet, body)
    else:
        _mosaic(sheet, body)
    for note in figure.notes.values():
        sheet.paragraph(note, SMALL, 12)
    return sheet.finish()


def _legend(sheet: Sheet, looks: Mapping[str, Look]) -> None:
    if not looks:
        return
    labels = [sheet.lettering.line(name, 2.7) for name in looks]
    fitting = max(1, int(sheet.breadth / (_KEY + max(map(width, labels)))))
    rows = ceil(len(labels) / fitting)
    sheet.figure.legend(
        [Line2D([], [], **panels.line_style(look)) for look in looks.values()],
        labels,
        ncols=ceil(len(labels) / rows),
        loc="upper left",
        bbox_to_anchor=(EDGE, sheet.top),
        bbox_transform=sheet.inches,
        prop={"family": sheet.family},
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        handlelength=2.8,
        columnspacing=1.4,
        labelspacing=0.3,
    )
    sheet.top += rows * (LINE + 0.01) + EDGE


def _grid(sheet: Sheet, grid: Grid) -> None:
    """Place the panels. An axis that is shared is labelled only at the left, or at the bottom."""
    every, columns = grid.panels, grid.columns
    xs = [_x_axis(panel, i) for i, panel in enumerate(every)]
    ys = [_y_axis(panel, i, grid.shared) for i, panel in enumerate(every)]
    x_labelled = [i + columns >= len(xs) or x != xs[i + columns] for i, x in enumerate(xs)]
    y_labelled = [i % columns == 0 or y != ys[i - 1] for i, y in enumerate(ys)]
    margins = [_GAP] * columns
    for i, panel in enumerate(every):
        if y_labelled[i] and not isinstance(panel, Space):
            margins[i % columns] = _Y_AXIS
    w = (sheet.breadth - sum(margins) - _GAP) / columns
    h = min(max(0.72 * w, 1.15), 1.9 if len(every) <= 4 else 1.55)

    drawn: list[Any] = []
    for start in range(0, len(every), columns):
        row = every[start : start + columns]
        titles = [sheet.lettering.wrap(panel.title, w + 0.1, SMALL + 0.5, 4) for panel in row]
        sheet.top += max(map(height, titles)) + 0.04
        for place, (panel, title) in enumerate(zip(row, titles, strict=True)):
            i, left = start + place, sum(margins[: place + 1]) + place * w
            box = (left, sheet.top, w, h)
            if isinstance(panel, Space):
                axes = sheet.axes(box, projection="3d")
            else:
                sharex, sharey = (_first_alike(drawn, keys, i) for keys in (xs, ys))
                axes = sheet.axes(box, sharex=sharex, sharey=sharey)
                axes.tick_params(labelbottom=x_labelled[i], labelleft=y_labelled[i])
                if x_labelled[i]:
                    axes.set_xlabel(sheet.lettering.line(panel.x_label, w), family=sheet.family)
                if y_labelled[i]:
                    label = sheet.lettering.line(panel.y_label, h + 0.1)
                    axes.set_ylabel(label, family=sheet.family)
                axes.xaxis.set_label_coords(left + w / 2, sheet.top + h + 0.2, sheet.inches)
                axes.yaxis.set_label_coords(left - 0.42, sheet.top + h / 2, sheet.inches)
            axes.set_title(title, size=SMALL + 0.5, family=sheet.family, va="bottom", pad=2)
            panels.fill(axes, panel, w, grid.shared)
            drawn.append(axes)
        sheet.top += h + (_X_AXIS if any(x_labelled[start : start + columns]) else 0.05) + 0.06


def _x_axis(panel: Panel, place: int) -> object:
    """Return what is equal for panels that share their x axis."""
    return panel.x_label if isinstance(panel, Plot) else place


def _y_axis(panel: Panel, place: int, shared: str | None) -> object:
    if isinstance(panel, Plot):
        return shared if panel.y_label == shared else place
    return place if isinstance(panel, Space) else tuple(panel.y_values)


def _first_alike(drawn: list[Any], keys: list[object], place: int) -> Any:
    first = keys.index(keys[place])
    return drawn[first] if first < place else None


def _tile(mosaic: Mosaic) -> float:
    return _CAPTIONED_TILE if mosaic.captions else _TILE


def _mosaic(sheet: Sheet, mosaic: Mosaic) -> None:
    """Join each row's images into one, with their labels to the left, above and below."""
    tall, wide = mosaic.rows[0][1][0].shape
    count = max(len(images) for _, images in mosaic.rows)
    gap = max(1, min(tall, wide) // 14)
    labels = [sheet.lettering.wrap(label, 1.3, SMALL, 3) for label, _ in mosaic.rows]
    left = EDGE + max(width(label, SMALL) for label in labels) + 0.08
    w = min((sheet.breadth - left - EDGE) / count, _tile(mosaic), 1.2 * (wide + gap) / tall)
    w = max(w, 0.3)
    h = min(w * tall / (wide + gap), 1.2)
    centres = left + (np.arange(count) + wide / (wide + gap) / 2) * w

    def lettered(texts: Any) -> list[str]:
        return [sheet.lettering.wrap(text, w - 0.06, SMALL - 1, 2) for text in texts]

    heads = lettered(mosaic.column_labels)
    sheet.top += max(map(height, heads), default=0)
    for x, head in zip(centres, heads, strict=False):
        sheet.text(x, sheet.top - 0.03, head, size=SMALL - 1, ha="center", va="bottom")

    first, strips = sheet.top, []
    for row, ((_, images), label) in enumerate(zip(mosaic.rows, labels, strict=True)):
        room = max(h, height(label))
        top = sheet.top + (room - h) / 2
        sheet.text(left - 0.08, top + h / 2, label, size=SMALL, ha="right", va="center")
        strips.append((_joined(images, gap), (left, left + len(images) * w, top + h, top)))
        captions = lettered(mosaic.captions[row] if mosaic.captions else [])
        for x, caption in zip(centres, captions, strict=False):
            sheet.text(x, top + h + 0.03, caption, size=SMALL - 1, ha="center", va="top")
        sheet.top += room + max(map(height, captions), default=0) + 0.04

    axes = sheet.axes((left, first, count * w, sheet.top - first))
    axes.set_axis_off()
    for strip, extent in strips:
        axes.imshow(strip, extent=extent, interpolation="none", aspect="auto")
    axes.set(xlim=(left, left + count * w), ylim=(sheet.top, first))


def _joined(images: Any, gap: int) -> np.ndarray:
    """Return the images side by side in 8-bit RGB, each with a white margin to its right."""
    shades = np.nan_to_num(np.asarray(images, float)).clip(0, 1)
    grey = np.hstack(list(np.pad(shades, ((0, 0), (0, 0), (0, gap)), constant_values=1)))
    return np.dstack([np.rint(255 * grey).astype(np.uint8)] * 3)
