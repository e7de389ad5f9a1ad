"""A section of the report, which keeps count of what it has no room for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import pandas as pd

from dashboards.drawing.figures import Figure
from dashboards.tables import Table

MAX_DATASETS = 4

Item = TypeVar("Item")


@dataclass
class Section:
    """Figures and tables under one title. A section without any is left off the page."""

    title: str
    text: str = ""
    items: list[Figure | Table] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def anchor(self) -> str:
        """The section's name in a link."""
        return self.title.lower().replace("'", "").replace(" ", "-")

    def first(self, items: Iterable[Item], limit: int, what: str) -> list[Item]:
        """Return the first `limit` items, and record for the reader how many more there are."""
        every = list(items)
        remark = f"{len(every) - limit} of {len(every)} {what}"
        if len(every) > limit and remark not in self.left_out:
            self.left_out.append(remark)
        return every[:limit]

    def spread(self, items: Iterable[Item], limit: int, what: str) -> list[Item]:
        """Like `first`, but take the items evenly from the first to the last."""
        every = list(items)
        count = len(self.first(every, limit, what))
        return [every[round(i * (len(every) - 1) / max(1, count - 1))] for i in range(count)]

    def datasets(self, rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        """Split `rows` by dataset, for as many datasets as get figures."""
        groups = [(str(name), group) for name, group in rows.groupby("dataset", sort=False)]
        return self.first(groups, MAX_DATASETS, "datasets")
