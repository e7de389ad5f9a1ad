"""Choose an axis's limits and its few ticks."""

from dataclasses import dataclass
from itertools import count
from math import ceil, floor, log10

import numpy as np

_LOGARITHMIC = 100  # the ratio of the largest value to the smallest, from which a scale is so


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


def scale_of(values: np.ndarray, most: int, *, linear: bool) -> Scale:
    """Return a scale that holds `values`, with at most `most` ticks."""
    values = np.unique(values[np.isfinite(values)])
    if not values.size:
        return Scale((0, 1), (), ())
    logarithmic = not linear and values[0] > 0 and values[-1] / values[0] >= _LOGARITHMIC
    places = np.log10(values) if logarithmic else values
    margin = max(0.06 * (places[-1] - places[0]), 0.005 * abs(places[-1])) or 0.05
    low, high = float(places[0] - margin), float(places[-1] + margin)
    apart = (np.diff(places) > (high - low) / (most + 2)).all()
    if apart and all(float(f"{value:.3g}") == value for value in values):
        return Scale((low, high), tuple(places), _labels(values), logarithmic)
    whole = logarithmic or (values[-1] > 1 and (values == values.round()).all())
    ticks = _round_numbers(low, high, most, 0 if whole else floor(log10((high - low) / most)))
    return Scale(
        (low, high), tuple(ticks), _labels(10**ticks if logarithmic else ticks), logarithmic
    )


def _round_numbers(low: float, high: float, most: int, power: int) -> np.ndarray:
    """Return the multiples of the finest step, from 10^power up, that has few enough in range."""
    steps = (digit * 10.0**exponent for exponent in count(power) for digit in (1, 2, 5))
    step = next(step for step in steps if floor(high / step) - ceil(low / step) < most)
    return step * np.arange(ceil(low / step), floor(high / step) + 1)


def _labels(values: np.ndarray) -> tuple[str, ...]:
    return tuple(f"{value:g}".replace("-", "−") for value in values)


def categories(names: list[str]) -> Scale:
    """Return a scale with a cell for each name."""
    return Scale((-0.5, len(names) - 0.5), tuple(range(len(names))), tuple(names))
