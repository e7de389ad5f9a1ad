"""Fit text into a figure without a layout engine. Lengths are in inches, and sizes in points."""

from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font, LoadFlags

from dashboards.escaping import code_point, one_line

# A Times that comes with Matplotlib. It is several times quicker to embed than the default font.
FAMILY = "STIXGeneral"
SIZE = 9
SMALL = 8
LINE = 1.35 * SIZE / 72


class Lettering:
    """The text of one figure. `families` grows by the fonts that its characters need."""

    def __init__(self) -> None:
        self.families = [FAMILY]

    def wrap(self, text: str, room: float, size: float = SIZE, lines: int = 3) -> str:
        """Break `text` into lines that fit into `room`. Each paragraph is cut after `lines`."""
        broken = (_break(self._legible(part), room, size, lines) for part in text.split("\n"))
        return "\n".join(broken)

    def line(self, text: str, room: float, size: float = SIZE) -> str:
        """Shorten `text` to one line that fits into `room`."""
        return _shorten(self._legible(text), room, size)

    def _legible(self, text: str) -> str:
        """Spell out the characters that no installed font has."""
        shown = []
        for char in one_line(text):
            family, _ = _glyph(char)
            if family and family not in self.families:
                self.families.append(family)
            shown.append(char if family else code_point(char))
        return "".join(shown)


def width(text: str, size: float = SIZE) -> float:
    """Return the width of the longest line, with a little to spare for hinting."""
    ems = max(sum(_glyph(char)[1] for char in line) for line in text.split("\n"))
    return 1.03 * ems * size / 72


def height(text: str) -> float:
    """Return the height of the lines."""
    return LINE * len(text.splitlines())


def _break(text: str, room: float, size: float, lines: int) -> str:
    if lines == 1 or width(text, size) <= room:
        return _shorten(text, room, size)
    end = 1
    while width(text[: end + 1], size) <= room:
        end += 1
    end = _best_break(text, end)
    return f"{text[:end].rstrip()}\n{_break(text[end:].lstrip(), room, size, lines - 1)}"


def _best_break(text: str, limit: int) -> int:
    """Return where a line of at most `limit` characters should end."""
    if (comma := text.rfind(", ", 0, limit + 1)) > limit / 3:
        return comma + 1
    if (space := text.rfind(" ", 0, limit + 1)) > 0:
        return space
    return text.rfind("_", limit // 2, limit) + 1 or limit


def _shorten(text: str, room: float, size: float) -> str:
    """Leave out the middle, as long names tend to differ at their ends."""
    short, keep = text, min(len(text) // 2, 100)
    while keep > 0 and width(short, size) > room:
        keep -= 1
        short = f"{text[:keep]}…{text[len(text) - keep :]}"
    return short


@cache
def _glyph(char: str) -> tuple[str | None, float]:
    """Return the first font family that has `char`, and the character's width in ems."""
    installed = {
        entry.name
        for entry in font_manager.fontManager.ttflist
        if entry.fname.endswith(".ttf") and entry.weight == 400 and entry.style == "normal"
    }
    for family in [FAMILY, "DejaVu Sans", *sorted(installed)]:
        font = _font(family)
        if font and font.get_char_index(ord(char)):
            font.set_size(100, 72)
            return family, font.load_char(
                ord(char), LoadFlags.NO_HINTING
            ).linearHoriAdvance / 6553600
    return None, 1.0


@cache
def _font(family: str) -> FT2Font | None:
    """Open a family's regular face, unless it holds only symbols or placeholders."""
    if family != FAMILY and any(word in family for word in ("Emoji", "Last Resort", "STIX", "cm")):
        return None
    return font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )
