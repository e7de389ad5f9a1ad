"""What a report holds: chapters, their headlines, and sections of figures and tables."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from dashboards.drawing.figures import Figure
from dashboards.page.tables import Table
from study.tracking.records import Unavailable

MAX_DATASETS = 4

Item = TypeVar("Item")


@dataclass
class Section:
    """Figures and tables under one title.

    Attributes:
        left_out: What there was no room for.
        missing: Why some pictures could not be read.
        needs_items: Whether it is left off the page when it has only its text.
    """

    title: str
    text: str = ""
    items: list[Figure | Table] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    needs_items: bool = True

    @property
    def applies(self) -> bool:
        """Whether it has anything to say."""
        return bool(self.items or self.missing) or not self.needs_items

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

    @contextmanager
    def pictures(self) -> Iterator[None]:
        """Leave the block if its images are not on this machine, and record why."""
        try:
            yield
        except Unavailable as error:
            if str(error) not in self.missing:
                self.missing.append(str(error))


@dataclass(frozen=True)
class Headline:
    """One method's rate on one task, what that number is, and what else a reader must know."""

    task: str
    rate: float
    beside: str
    method: str
    meaning: str
    remarks: Sequence[str]
    note: str


@dataclass(frozen=True)
class Chapter:
    """A study, or several side by side. `prefix` starts the names of its files and anchors."""

    title: str
    prefix: str
    status: str
    warning: str
    headlines: Sequence[Headline]
    sections: Sequence[Section]

    def items(self, kind: type[Item]) -> list[Item]:
        """Return the figures, or the tables."""
        return [item for part in self.sections for item in part.items if isinstance(item, kind)]
