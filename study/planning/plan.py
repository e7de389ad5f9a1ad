"""Expand a config into grid points and search cells."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from study.config.loading import Block, Config
from study.config.schema import Range
from tasks.errors import InputError
from tasks.methods.parameters import Number

MAX_TRIALS = 1_000_000

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """A point of the grid with at least one range. `whole` names the axes of whole numbers."""

    axes: Point
    whole: frozenset[str]

    @property
    def ranges(self) -> dict[str, Range]:
        return {name: value for name, value in self.axes.items() if isinstance(value, Range)}


@dataclass(frozen=True)
class Plan:
    config: Config
    blocks: tuple[Block, ...]
    grid: tuple[Point, ...]
    cells: tuple[Cell, ...]
    objective: str | None

    @property
    def trials_per_cell(self) -> int:
        """The search's trials, and the refit of the best of them."""
        return self.config.settings.search.trials + 1

    @property
    def width(self) -> int:
        """How many trials can run at once."""
        search = self.config.settings.search
        return len(self.grid) + len(self.cells) * min(search.batch, search.trials)

    def __len__(self) -> int:
        return len(self.grid) + len(self.cells) * self.trials_per_cell


def expand(config: Config) -> Plan:
    """Return the plan, in the config's order and without duplicates."""
    blocks = {tuple(block.values.items()): block for block in config.blocks}.values()
    size = sum(count(block, config) for block in blocks)
    if size > MAX_TRIALS:
        raise InputError(f"the plan has {size:,} trials, and the limit is {MAX_TRIALS:,}")
    grid: dict[tuple, Point] = {}
    cells: dict[tuple, Cell] = {}
    for block in blocks:
        whole = frozenset(
            name for name, p in block.parameters.items() if isinstance(p, Number) and p.integer
        )
        for values in itertools.product(*block.values.values()):
            point = dict(zip(block.values, values, strict=True))
            if Range in map(type, values):
                cells[values] = Cell(point, whole)
            else:
                grid[values] = point
    objective = config.objective() if cells else None
    return Plan(config, tuple(blocks), tuple(grid.values()), tuple(cells.values()), objective)


def count(block: Block, config: Config) -> int:
    """Count a block's trials without listing them."""
    points = math.prod(len(values) for values in block.values.values())
    fixed = math.prod(sum(not isinstance(v, Range) for v in vs) for vs in block.values.values())
    return fixed + (points - fixed) * (config.settings.search.trials + 1)
