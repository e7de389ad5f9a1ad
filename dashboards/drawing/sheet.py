"""A figure on which things are placed in inches from the top left corner."""

from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib.transforms import Affine2D

from dashboards.drawing.lettering import SIZE, Lettering, height

EDGE = 0.06

Box = tuple[float, float, float, float]  # left, top, width, height


class Sheet:
    """A Matplotlib figure that is filled from the top down, and gets its height at the end."""

    def __init__(self, breadth: float) -> None:
        self.breadth, self.top = breadth, EDGE
        self.lettering = Lettering()
        self.figure = matplotlib.figure.Figure(dpi=72)
        self._upwards = Affine2D().scale(1, -1)
        self.inches = self._upwards + self.figure.dpi_scale_trans
        self._boxes: list[tuple[Any, Box]] = []

    @property
    def family(self) -> list[str]:
        """The fonts for the text that `lettering` has prepared."""
        return list(self.lettering.families)

    def text(self, x: float, y: float, text: str, **properties: Any) -> None:
        """Place text that `lettering` has prepared."""
        self.figure.text(x, y, text, transform=self.inches, family=self.family, **properties)

    def paragraph(self, text: str, size: float, lines: int) -> None:
        """Add text across the sheet."""
        text = self.lettering.wrap(text, self.breadth - 2 * EDGE, size, lines)
        self.text(EDGE, self.top, text, size=size, va="top")
        self.top += height(text) * size / SIZE + EDGE

    def axes(self, box: Box, **options: Any) -> Any:
        """Add axes."""
        axes = self.figure.add_axes((0, 0, 1, 1), **options)
        self._boxes.append((axes, box))
        return axes

    def finish(self) -> matplotlib.figure.Figure:
        """Cut the sheet below what it holds."""
        size = np.array([self.breadth, round(self.top + EDGE, 2)])
        self.figure.set_size_inches(*size)
        self._upwards.translate(0, size[1])
        for axes, (x, y, w, h) in self._boxes:
            axes.set_position(np.array([x, size[1] - y - h, w, h]) / np.tile(size, 2))
        return self.figure
