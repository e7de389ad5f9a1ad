"""Choose an axis's limits and its few ticks."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

_LOGARITHMIC = 40  # the ratio of the largest value to the smallest, from which a scale is so


@dataclass(frozen=True)
class Scale:
    """An axis. A logarithmic one is drawn as a linear axis of the values' logarithms."""

    limits: tuple[float, float]
    ticks: tuple[float, ...]
    labels: tuple[str, ...]
    logarithmic: bool = False

    def place(self, values: np.ndarray) -> np.ndarray:
        """Return where `values` lie on this axis."""
        return np.log10(values) if self.logarithmic else values


def scale_of(values: np.ndarray, intervals: int, *, may_be_logarithmic: bool) -> Scale:
    """Return a scale that holds `values`, with at most `intervals` between its ticks."""
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    logarithmic = may_be_logarithmic and low > 0 and high / low >= _LOGARITHMIC
    whole = bool(high > 1 and (values == values.round()).all())
    if logarithmic:
        low, high = np.log10(low), np.log10(high)
    margin = max(0.06 * (high - low), 0.005 * abs(high)) or 0.05
    low, high = low - margin, high + margin
    locator = MaxNLocator(
        intervals, steps=[1, 2, 5, 10], integer=logarithmic or whole, min_n_ticks=1
    )
    ticks = tuple(float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high)
    shown = (10**tick if logarithmic else round(tick, 14) + 0.0 for tick in ticks)
    labels = tuple(f"{value:g}".replace("-", "−") for value in shown)
    return Scale((low, high), ticks, labels, logarithmic)


def categories(names: list[str]) -> Scale:
    """Return a scale with a cell for each name."""
    return Scale((-0.5, len(names) - 0.5), tuple(range(len(names))), tuple(names))
