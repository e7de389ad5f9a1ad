"""Fit users' names into the room that a figure has for them, in fonts that have their letters."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile

from matplotlib import font_manager, rcParams

from dashboards.escaping import code_point, one_line

FONTS = ("STIXGeneral", "DejaVu Sans")  # Both come with Matplotlib; the first is a Times.
LINE = 0.145  # inches, for a line of text
LETTERS = 16  # to the inch
_FEWEST_LETTERS = 6
_CONTEXT = 3  # letters that are kept before the place where two names start to differ


def wrap(text: str, inches: float, lines: int) -> str:
    """Break each paragraph of a text into about so many lines."""
    return fit([text], inches, lines)[0]


def fit(texts: Iterable[str], inches: float, lines: int) -> list[str]:
    """Wrap texts that are shown together. What is too long keeps the part in which it differs."""
    letters = max(_FEWEST_LETTERS, int(inches * LETTERS))
    split = [["".join(map(_legible, one_line(part))) for part in t.split("\n")] for t in texts]
    wrapped = []
    for parts in split:
        own = []
        for place, part in enumerate(parts):
            others = [each[place] for each in split if place < len(each) and each[place] != part]
            own += textwrap.wrap(shorten(part, others, letters * lines), letters)
        wrapped.append("\n".join(own))
    return wrapped


def shorten(text: str, others: Sequence[str], room: int) -> str:
    """Cut a text down to `room` letters, and keep what tells it from the others."""
    if len(text) <= room:
        return text
    # First go the words that all of them have. The first word is the method's name.
    shared = set.intersection(*(set(each.split()) for each in [text, *others])) if others else set()
    text, *others = (_without(each, shared) for each in [text, *others])
    if len(text) <= room:
        return text
    start = max((_agreeing(text, other) for other in others), default=0) - _CONTEXT
    head = room // 3
    if start <= head:
        return f"{text[: room // 2]}…{text[1 - room // 2 :]}"
    rest = text[min(start, len(text) - (room - head - 1)) :]
    if len(rest) > room - head - 1:
        rest = rest[: room - head - 2] + "…"
    return f"{text[:head]}…{rest}"


def height(texts: Iterable[str]) -> float:
    """Return the height of the tallest text, in inches."""
    return LINE * max((len(text.splitlines()) for text in texts), default=0)


def width(texts: Iterable[str]) -> float:
    """Return about how wide the widest text is, in inches."""
    return max((len(line) for text in texts for line in text.splitlines()), default=0) / LETTERS


def _agreeing(first: str, second: str) -> int:
    """Count the letters with which two texts start alike."""
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _without(text: str, shared: set[str]) -> str:
    first, *words = text.split(" ")
    kept = " ".join([first, *("…" if word in shared else word for word in words)])
    return re.sub("…( …)+", "…", kept)


def _legible(char: str) -> str:
    """Add a font that has a character to the style's fallbacks, or else spell the character out."""
    if char.isascii():
        return char
    font = _font(char)
    if font and font not in rcParams["font.family"]:
        rcParams["font.family"] = [*rcParams["font.family"], font]
    return char if font else code_point(char)


@cache
def _font(char: str) -> str | None:
    """Return the first installed font that has a character."""
    installed = font_manager.fontManager.ttflist
    regular = (font for font in installed if (font.weight, font.style) == (400, "normal"))
    for font in sorted(regular, key=lambda f: (f.name != FONTS[0], f.name != FONTS[1], f.name)):
        letters = not any(word in font.name for word in ("Emoji", "Last Resort", "cm"))
        if letters and font_manager.get_font(font.fname).get_char_index(ord(char)):
            return font.name
    return None
