"""Expand a config into the points of its grid and the cells of its searches.

A point gives each axis one value, and becomes one trial. A cell leaves some axes to a search.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from study.config.axes import AS_MANY_AS_CLASSES, is_searched
from study.config.blocks import GridBlock
from study.config.loading import Config
from study.config.schema import Choose, Range
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.methods.parameters import Number
from tasks.pipeline import AXES
from tasks.trial.steps import step_key
from tasks.trial.warming import Uses

MAX_TRIALS = 1_000_000

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """One search: a point of the grid in which at least one axis is a range or a choice.

    Attributes
    ----------
    whole
        The axes of whole numbers.
    budget
        How many points the search may try.
    scoring
        The axis of each parameter of each method, as in `GridBlock`.
    """

    axes: Point
    whole: frozenset[str]
    budget: int
    scoring: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def ranges(self) -> dict[str, Range | Choose]:
        """The axes that are searched."""
        return {name: value for name, value in self.axes.items() if is_searched(value)}

    @property
    def steps(self) -> dict[str, Choose]:
        """The steps of the pipeline whose method the search chooses."""
        return {kind: self.axes[kind] for kind in self.ranges if kind in AXES}

    def with_methods(self, chosen: Mapping[str, Any]) -> "Cell":
        """Return the cell that is left once a method is `chosen` for each of its `steps`.

        It lacks the parameters of the methods that were passed over.
        """
        axes = {**self.axes, **chosen}
        passed_over = {
            step_key(kind, method)
            for kind, choice in self.steps.items()
            for method in choice.choose
            if method != chosen[kind]
        }
        of_steps = {step_key(kind, axes[kind]) for kind in AXES if kind in axes}
        distances = {key for key in self.scoring if "=" not in key}
        unused = self._axes_of(passed_over) - self._axes_of(of_steps | distances)
        return replace(self, axes={name: axes[name] for name in axes if name not in unused})

    @property
    def variants(self) -> list["Cell"]:
        """The cell `with_methods`, for each combination of methods that it may choose."""
        combinations = itertools.product(*(choice.choose for choice in self.steps.values()))
        return [self.with_methods(dict(zip(self.steps, c, strict=True))) for c in combinations]

    @property
    def size(self) -> float:
        """How many different points it has."""
        return sum(math.prod(map(cell._count, cell.ranges)) for cell in self.variants)

    @property
    def points(self) -> int:
        """How many points its search tries, since it tries none twice."""
        return int(min(self.budget, self.size))

    def _count(self, axis: str) -> float:
        searched = self.axes[axis]
        if isinstance(searched, Choose):
            return len(searched.choose)
        return searched.high - searched.low + 1 if axis in self.whole else math.inf

    def _axes_of(self, methods: set[str]) -> set[str]:
        return {axis for key in methods for axis in self.scoring.get(key, {}).values()}


@dataclass(frozen=True)
class Plan:
    """All that a study will run. `counts` has the number of trials in each block of the config."""

    config: Config
    grid: tuple[Point, ...]
    cells: tuple[Cell, ...]
    counts: tuple[int, ...]

    @property
    def width(self) -> int:
        """How many trials can run at once."""
        batch = self.config.settings.search.batch
        return len(self.grid) + sum(min(batch, cell.points) for cell in self.cells)

    def seeds(self, dataset: str) -> tuple[int, ...]:
        """Return the seeds under which a dataset is used, in the config's order."""
        blocks = (block for block in self.config.blocks if dataset in block.values["dataset"])
        return tuple(dict.fromkeys(seed for block in blocks for seed in block.values["seed"]))

    def values(self, axis: str) -> tuple[Any, ...]:
        """Return the values that an axis may take, in the config's order."""
        return self.config.values(axis)

    @property
    def uses(self) -> Uses:
        """The methods that decide which compiled kernels its trials call."""
        algorithms, losses, projections = map(self.values, ("algorithm", "loss", "projection"))
        return Uses(algorithms, losses, projections, self.config.distances)

    def __len__(self) -> int:
        return sum(self.counts)


def expand(config: Config, datasets: Mapping[str, Dataset] | None = None) -> Plan:
    """Return the plan, in the config's order and without duplicates.

    The loaded `datasets` decide what `r: classes` is, and how many seeds one round of folds takes.
    """
    parts = (part for block in config.blocks for part in _by_dataset(block, config, datasets or {}))
    config = replace(config, blocks=tuple(parts))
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
        is_new = distinct.pop(tuple(block.values.items()), None) is not None
        count = 0
        for point in _points(block) if is_new else ():
            key = tuple(point.items())
            if key in grid or key in cells:
                continue
            if any(map(is_searched, point.values())):
                cells[key] = Cell(point, whole, budget, block.scoring)
                count += cells[key].points + 1  # The best point is fitted again.
            else:
                grid[key] = point
                count += 1
        counts.append(count)
    return Plan(config, tuple(grid.values()), tuple(cells.values()), tuple(counts))


def _by_dataset(block: GridBlock, config: Config, loaded: Mapping[str, Dataset]) -> list[GridBlock]:
    """Split a block by dataset, if its datasets decide the values of some axes."""
    decided: dict[str, dict[str, tuple[Any, ...]]] = {}
    for name in block.values["dataset"]:
        values = decided[name] = {}
        dataset, ranks = loaded.get(name), block.values.get("r", ())
        if drawn := config.sources[name].classes:
            values["classes"] = drawn
        elif dataset and AS_MANY_AS_CLASSES in ranks:
            count = len(dataset.classes)
            values["r"] = tuple(dict.fromkeys(count if isinstance(r, str) else r for r in ranks))
        if dataset and dataset.folds and not block.seeded:
            values["seed"] = tuple(range(dataset.folds))
    if not any(decided.values()):
        return [block]
    return [
        replace(block, values={**block.values, "dataset": (name,), **values})
        for name, values in decided.items()
    ]


def _points(block: GridBlock) -> Iterator[Point]:
    for values in itertools.product(*block.values.values()):
        point = dict(zip(block.values, values, strict=True))
        if point.get("r") == AS_MANY_AS_CLASSES and "classes" in point:
            point["r"] = point["classes"]
        yield point


def _most_trials(block: GridBlock, budget: int) -> int:
    """Bound a block's trials without listing them."""
    points = math.prod(len(values) for values in block.values.values())
    fixed = math.prod(sum(not is_searched(v) for v in values) for values in block.values.values())
    return fixed + (points - fixed) * (budget + 1)
