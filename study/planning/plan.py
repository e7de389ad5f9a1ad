"""Expand a config into grid points and search cells."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from study.config.blocks import Block
from study.config.loading import Config
from study.config.schema import Range
from tasks import names
from tasks.errors import InputError
from tasks.methods.parameters import Number
from tasks.trial.warming import Uses

MAX_TRIALS = 1_000_000

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """A point of the grid with at least one range.

    Attributes:
        whole: The axes of whole numbers.
        budget: How many points a search may try.
    """

    axes: Point
    whole: frozenset[str]
    budget: int

    @property
    def ranges(self) -> dict[str, Range]:
        return {name: value for name, value in self.axes.items() if isinstance(value, Range)}

    @property
    def size(self) -> float:
        """How many different points it has."""
        return math.prod(
            span.high - span.low + 1 if name in self.whole else math.inf
            for name, span in self.ranges.items()
        )

    @property
    def points(self) -> int:
        """How many its search tries, since it tries none twice."""
        return int(min(self.budget, self.size))


@dataclass(frozen=True)
class Plan:
    """`counts` has the trials that each of the config's blocks adds."""

    config: Config
    grid: tuple[Point, ...]
    cells: tuple[Cell, ...]
    counts: tuple[int, ...]

    @property
    def width(self) -> int:
        """How many trials can run at once."""
        batch = self.config.settings.search.batch
        return len(self.grid) + sum(min(batch, cell.points) for cell in self.cells)

    @property
    def first_seed(self) -> int:
        return self.config.blocks[0].values["seed"][0]

    def values(self, axis: str) -> tuple[Any, ...]:
        """Return the values that an axis takes, in the config's order."""
        usual = (names.USUAL.get(axis),)
        taken = (value for block in self.config.blocks for value in block.values.get(axis, usual))
        return tuple(dict.fromkeys(taken))

    @property
    def uses(self) -> Uses:
        """What decides which kernels its trials call."""
        algorithms, losses, projections = map(self.values, ("algorithm", "loss", "projection"))
        return Uses(algorithms, losses, projections, self.config.distances)

    def __len__(self) -> int:
        return sum(self.counts)


def expand(config: Config) -> Plan:
    """Return the plan, in the config's order and without duplicates."""
    budget = config.settings.search.trials
    distinct = {tuple(block.values.items()): block for block in config.blocks}
    size = sum(_most_trials(block, budget) for block in distinct.values())
    if size > MAX_TRIALS:
        raise InputError(f"the plan has {size:,} trials, and the limit is {MAX_TRIALS:,}")
    grid: dict[tuple, Point] = {}
    cells: dict[tuple, Cell] = {}
    counts = []
    for block in config.blocks:
        whole = frozenset(
            name for name, p in block.parameters.items() if isinstance(p, Number) and p.integer
        )
        count = 0
        if distinct.pop(tuple(block.values.items()), None):
            for values in itertools.product(*block.values.values()):
                if values in grid or values in cells:
                    continue
                point = dict(zip(block.values, values, strict=True))
                if Range in map(type, values):
                    cells[values] = cell = Cell(point, whole, budget)
                    count += cell.points + 1  # The best point is fitted again.
                else:
                    grid[values] = point
                    count += 1
        counts.append(count)
    return Plan(config, tuple(grid.values()), tuple(cells.values()), tuple(counts))


def _most_trials(block: Block, budget: int) -> int:
    """Bound a block's trials without listing them."""
    points = math.prod(len(values) for values in block.values.values())
    fixed = math.prod(sum(not isinstance(v, Range) for v in vs) for vs in block.values.values())
    return fixed + (points - fixed) * (budget + 1)
