"""Lay a figure out, and save it as PDF and PNG.

Sizes are worked out from the text beforehand, as Matplotlib's layout engines would draw
everything several times over.
"""

import warnings
from collections.abc import Mapping
from pathlib import Path

import matplotlib.figure
import numpy as np
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from dashboards.drawing import panels
from dashboards.drawing.lettering import FAMILY, LINE, SIZE, SMALL, height, width
from dashboards.drawing.scales import Scale, categories, scale_of
from dashboards.drawing.sheet import DPI, EDGE, Box, Sheet
from dashboards.figures import Figure, Grid, Heatmap, Mosaic, Panel, Plot, Space
from dashboards.looks import Look

_PAGE, _COLUMN = 7.0, 3.5  # a journal's text, and one of its two columns
_TILE = 0.7  # the widest that an image of a mosaic gets
STYLE = {
    "font.family": FAMILY,
    "font.size": SIZE,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "axes.linewidth": 0.6,
}


def save(figure: Figure, folder: Path) -> None:
    """Write the figure's PNG and PDF files into `folder`, whatever the user's Matplotlib style."""
    with style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
        drawn = draw(figure)
        canvas = FigureCanvasAgg(drawn)
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        picture.save(folder / f"{figure.name}.png", compress_level=1, dpi=(DPI, DPI))
        drawn.savefig(folder / f"{figure.name}.pdf", metadata={"CreationDate": None})


def draw(figure: Figure) -> matplotlib.figure.Figure:
    """Lay out the heading, the body and the notes."""
    body = figure.body
    if isinstance(body, Grid):
        sheet = Sheet(_COLUMN if body.columns == 1 else _PAGE)
    else:
        sheet = Sheet(min(_PAGE, max(_COLUMN, 1.5 + _TILE * max(len(row) for _, row in body.rows))))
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
    x, key = EDGE, 0.36
    for name, look in looks.items():
        label = sheet.lettering.line(name, 2.8)
        if x + key + 0.06 + width(label) > sheet.breadth - EDGE:
            x, sheet.top = EDGE, sheet.top + LINE + 0.02
        y = sheet.top + LINE / 2
        sheet.line([x, x + key / 2, x + key], [y] * 3, markevery=[1], **panels.line_style(look))
        sheet.text(x + key + 0.06, y, label, va="center")
        x += key + width(label) + 0.24
    sheet.top += LINE + 2 * EDGE if looks else 0


def _scales(grid: Grid, panel: Panel) -> tuple[Scale, Scale]:
    if isinstance(panel, Heatmap):
        return categories(list(panel.x_values)), categories(list(panel.y_values))
    if isinstance(panel, Space):
        return categories([]), categories([])
    plots = [other for other in grid.panels if isinstance(other, Plot)]
    shared = panel.y_label == grid.shared
    beside = [other for other in plots if other.y_label == grid.shared] if shared else [panel]
    above = [other for other in plots if other.x_label == panel.x_label]
    x = [series.x for other in above for series in other.series]
    y = [v for other in beside for s in other.series for v in s.band or (s.y,)]
    across = scale_of(np.concatenate([[], *x]), 8 - grid.columns, linear=panel.linear)
    return across, scale_of(np.concatenate([[], *y]), 6, linear=panel.linear or shared)


def _grid(sheet: Sheet, grid: Grid) -> None:
    """Place the panels. A y axis is labelled only where it differs from the one to its left."""
    scales = [_scales(grid, panel) for panel in grid.panels]
    y_axes = [
        None if isinstance(panel, Space) else (panel.y_label, up)
        for panel, (_, up) in zip(grid.panels, scales, strict=True)
    ]
    margins = [0.16] * grid.columns
    labelled = [i % grid.columns == 0 or y != y_axes[i - 1] for i, y in enumerate(y_axes)]
    for i, (_, up) in enumerate(scales):
        if labelled[i] and y_axes[i]:
            needed = LINE + 0.2 + width("\n".join(up.labels), SMALL) + 0.06 * (i % grid.columns > 0)
            margins[i % grid.columns] = max(margins[i % grid.columns], needed)
    w = (sheet.breadth - sum(margins) - 0.16) / grid.columns
    h = min(max(0.72 * w, 1.15), 1.9 if len(grid.panels) <= 4 else 1.55)
    for start in range(0, len(grid.panels), grid.columns):
        row = grid.panels[start : start + grid.columns]
        titles = [sheet.lettering.wrap(panel.title, w + 0.1, SMALL + 0.5, 4) for panel in row]
        sheet.top += max(map(height, titles)) + 0.04
        for place, (panel, title) in enumerate(zip(row, titles, strict=True)):
            left, i = sum(margins[: place + 1]) + place * w, start + place
            sheet.text(
                left + w / 2, sheet.top - 0.04, title, size=SMALL + 0.5, ha="center", va="bottom"
            )
            _panel(sheet, panel, (left, sheet.top, w, h), *scales[i], labelled[i])
        sheet.top += h + 2 * LINE + 0.17


def _panel(
    sheet: Sheet,
    panel: Panel,
    box: Box,
    across: Scale,
    up: Scale,
    labelled: bool,
) -> None:
    if isinstance(panel, Space):
        panels.draw_space(sheet.axes(box, "3d"), panel)
        return
    axes = sheet.axes(box)
    axes.set(xlim=across.limits, ylim=up.limits)
    axes.set_axis_off()  # Matplotlib's own ticks and spines would cost more than all the rest
    if isinstance(panel, Plot):
        panels.draw_plot(axes, panel, across, up)
    else:
        panels.draw_heatmap(axes, panel)
    left, top, w, h = box
    bottom, tick = top + h, 0.035
    xs = np.interp(across.ticks, across.limits, (left, left + w))
    ys = np.interp(up.ticks, up.limits, (bottom, top))
    frame = [(left, top), (left, bottom), (left + w, bottom)]
    frame += [point for x in xs for point in ((np.nan,) * 2, (x, bottom), (x, bottom + tick))]
    frame += [point for y in ys for point in ((np.nan,) * 2, (left, y), (left - tick, y))]
    sheet.line(*np.transpose(frame), color="black", linewidth=0.6)
    step = 1 + int(width("\n".join(across.labels), SMALL) / np.diff(xs).min(initial=w))
    for x, label in zip(xs[::step], across.labels[::step], strict=True):
        sheet.text(x, bottom + 0.06, label, size=SMALL, ha="center", va="top")
    label = sheet.lettering.line(panel.x_label, w)
    sheet.text(left + w / 2, bottom + 0.06 + LINE, label, ha="center", va="top")
    if labelled:
        for y, label in zip(ys, up.labels, strict=True):
            sheet.text(left - 0.06, y, label, size=SMALL, ha="right", va="center_baseline")
        x = left - 0.11 - width("\n".join(up.labels), SMALL)
        label = sheet.lettering.line(panel.y_label, h + 0.1)
        sheet.text(x, top + h / 2, label, rotation=90, ha="right", va="center")


def _mosaic(sheet: Sheet, mosaic: Mosaic) -> None:
    """Join the images into one, with their labels to the left and above."""
    tall, wide = mosaic.rows[0][1][0].shape
    count = max(len(images) for _, images in mosaic.rows)
    gap = max(1, min(tall, wide) // 14)
    joined = np.full((len(mosaic.rows), tall + gap, count, wide + gap), 255, np.uint8)
    for row, (_, images) in enumerate(mosaic.rows):
        for place, image in enumerate(images):
            joined[row, :tall, place, :wide] = np.rint(255 * np.nan_to_num(image).clip(0, 1))
    labels = [sheet.lettering.wrap(label, 1.3, SMALL, 3) for label, _ in mosaic.rows]
    left = EDGE + max(width(label, SMALL) for label in labels) + 0.08
    w = min((sheet.breadth - left - EDGE) / count, _TILE, 1.2 * (wide + gap) / (tall + gap))
    w = max(w, 0.3)
    h = min(w * (tall + gap) / (wide + gap), 1.2)
    h = max(h, *map(height, labels))
    heads = [sheet.lettering.wrap(label, w - 0.04, SMALL, 2) for label in mosaic.column_labels]
    sheet.top += max(map(height, heads), default=0)
    for place, head in enumerate(heads):
        x = left + (place + wide / (wide + gap) / 2) * w
        sheet.text(x, sheet.top - 0.03, head, size=SMALL, ha="center", va="bottom")
    for row, label in enumerate(labels):
        y = sheet.top + (row + tall / (tall + gap) / 2) * h
        sheet.text(left - 0.08, y, label, size=SMALL, ha="right", va="center")
    axes = sheet.axes((left, sheet.top, count * w, len(labels) * h))
    axes.set_axis_off()
    grey = joined.reshape(len(labels) * (tall + gap), -1)
    axes.imshow(np.dstack([grey] * 3), interpolation="none", aspect="auto")
    sheet.top += len(labels) * h + EDGE
