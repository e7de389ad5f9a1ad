"""The page: chapters of sections. It holds its pictures and downloads, to be mailed alone."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import jinja2
from PIL import Image

from dashboards.figures import DPI, Figure
from dashboards.tables import Column, Table
from dashboards.wording import some
from study.tracking.addresses import shareable
from tasks.errors import InputError

MAX_DATASETS = 4
"""How many datasets get figures of their own."""
EXPLANATION = "what it is"
"""The column of a table that explains each method in a line."""

_TYPES = {".png": "image/png", ".pdf": "application/pdf", ".csv": "text/csv;charset=utf-8"}
_PHONE = 46  # characters, of a table's columns and the gaps between them
_BRIEF, _LONG = 15, 18  # characters: brief text never breaks, and long text breaks anywhere

Item = TypeVar("Item")


class BigNumber(NamedTuple):
    """A value that is printed large, with a few words under it."""

    value: float
    about: str


class WinningValue(NamedTuple):
    """The value that won on one axis, and what it means."""

    axis: str
    value: str
    meaning: str


class Statement(NamedTuple):
    """A sentence, with a short `tag` before it. Its `outcome`, if any, gives the tag a colour."""

    tag: str
    outcome: str
    text: str


@dataclass
class Answer:
    """What a study found on one dataset.

    Attributes
    ----------
    problem
        Which images it is about.
    headline
        The answer in a sentence or two.
    meaning
        What the numbers are, and how the method was chosen.
    winner
        The line with which the terminal names the model that `export` saves.
    data
        What the loader understood, and what was done to the images.
    caveats
        What a reader must know before trusting the numbers.
    """

    problem: str
    headline: str
    numbers: Sequence[BigNumber]
    choices: Sequence[WinningValue] = ()
    meaning: str = ""
    findings: Sequence[Statement] = ()
    winner: str = ""
    data: Sequence[str] = ()
    caveats: Sequence[str] = ()
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)


@dataclass
class Section:
    """Figures and tables under one title. One that holds nothing is left off the page.

    Attributes
    ----------
    terms
        The meaning of each of some names and symbols.
    code
        Text that is shown as it is, by its title.
    files
        What the section offers to download, by name.
    left_out
        What there was no room for.
    missing
        Why something could not be shown.
    """

    title: str
    text: str = ""
    items: list[Figure | Table] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.items or self.answers or self.terms or self.files or self.missing)

    @property
    def anchor(self) -> str:
        """The section's name in a link."""
        return self.title.lower().replace("'", "").replace(" ", "-")

    def first(
        self, items: Iterable[Item], limit: int, what: str, name: Callable[[Item], str] = str
    ) -> list[Item]:
        """Return the first `limit` items, and name the others for the reader."""
        every = list(items)
        self._leave_out([name(item) for item in every[limit:]], len(every), what)
        return every[:limit]

    def spread(
        self, items: Iterable[Item], limit: int, what: str, name: Callable[[Item], str] = str
    ) -> list[Item]:
        """Like `first`, but take the items evenly from the first to the last."""
        every = list(items)
        kept = evenly(range(len(every)), limit)
        others = [name(item) for place, item in enumerate(every) if place not in kept]
        self._leave_out(others, len(every), what)
        return [every[place] for place in kept]

    @contextmanager
    def pictures(self) -> Iterator[None]:
        """Leave the block if its images or plugins are not at hand, and record why."""
        try:
            yield
        except InputError as error:
            remark = f"Pictures are missing here: {shareable(str(error))}"
            if remark not in self.missing:
                self.missing.append(remark)

    def _leave_out(self, others: list[str], total: int, what: str) -> None:
        if (
            others
            and (remark := f"{len(others)} of {total} {what}: {some(others)}") not in self.left_out
        ):
            self.left_out.append(remark)


class Chapter(NamedTuple):
    """A study, or several side by side. `prefix` starts the names of its files and anchors."""

    title: str
    prefix: str
    status: str
    warning: str
    sections: Sequence[Section]

    def items(self, kind: type[Item]) -> list[Item]:
        """Return the figures, or the tables."""
        every: list[object] = []
        for section in self.sections:
            every += section.items
            every += [item for each in section.answers for item in (*each.tables, *each.figures)]
        return [item for item in every if isinstance(item, kind)]


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """Return at most `most` items, from the first to the last."""
    count = min(len(items), most)
    return [items[round(k * (len(items) - 1) / max(1, count - 1))] for k in range(count)]


def html(chapters: Sequence[Chapter], folder: Path, narrow: Mapping[str, bytes | None]) -> bytes:
    """Return the page.

    Parameters
    ----------
    folder
        Where the figures and tables have been saved.
    narrow
        For each wide figure, by its name, the PNG that a phone shows in its place.
    """

    def embedded(name: str, content: bytes | None = None) -> str:
        text = base64.b64encode((folder / name).read_bytes() if content is None else content)
        kind = _TYPES.get(Path(name).suffix, "text/plain;charset=utf-8")
        return f"data:{kind};base64,{text.decode()}"

    def inches(name: str) -> float:
        with Image.open(folder / name) as picture:
            return round(picture.width / DPI, 2)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["figure"] = lambda item: isinstance(item, Figure)
    environment.filters["unbroken"] = lambda text: re.sub(r"\bp ([<=]) ", "p\xa0\\1\xa0", text)
    template = environment.get_template("report.html.jinja")
    helpers = {"embedded": embedded, "inches": inches, "is_wide": _is_wide, "classes": _classes}
    page = template.render(chapters=chapters, narrow=narrow, EXPLANATION=EXPLANATION, **helpers)
    return page.encode(errors="backslashreplace")


def _is_wide(columns: list[Column]) -> bool:
    """Say whether a table is too wide for a phone, even with its longer texts broken."""
    texts = ((*column.name.split(), *column.texts) for column in columns)
    return sum(min(max(map(len, own)), _BRIEF) + 1 for own in texts) > _PHONE


def _classes(column: Column, text: str) -> str:
    """Return the CSS classes of a cell."""
    if column.is_number:
        return "number"
    if column.name == "verdict":
        return f"verdict {text.split()[0]}"
    if len(text) <= _BRIEF:
        return "brief"
    return "long" if len(text) > _LONG else ""
