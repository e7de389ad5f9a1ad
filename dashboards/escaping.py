"""Keep a user's names as text in spreadsheets, LaTeX and file names."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

_STEM_LENGTH, _HASH_LENGTH = 40, 8
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    # After a row's \\, a bare [ or * would be read as its argument.
    **{char: f"{{{char}}}" for char in "[]*`"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "–": r"\textendash{}", "—": r"\textemdash{}", "…": r"\ldots{}", "’": "'",
    "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "‖": r"$\|$",
    "²": "$^2$", "₁": "$_1$", "₂": "$_2$", "ℓ": r"$\ell$",
    "↑": r"$\uparrow$", "↓": r"$\downarrow$", "†": r"$\dagger$",
    "ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}",
    "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}",
}  # fmt: skip
# Methods are often named with Greek letters. LaTeX has no command for those that look Latin.
_GREEK = {
    char: "$\\" + unicodedata.name(char).split()[-1].replace("LAMDA", "LAMBDA").lower() + "$"
    for char in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {char: _GREEK[char.lower()].title() for char in "ΓΔΘΛΞΠΣΥΦΨΩ"}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def spreadsheet_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if runs and not _PLAIN_NUMBER.fullmatch(text) else text


def one_line(text: str) -> str:
    """Return `text` with single spaces for its line breaks and control characters."""
    composed = unicodedata.normalize("NFC", text)
    return " ".join("".join(c if c.isprintable() else " " for c in composed).split())


def code_point(char: str) -> str:
    """Spell a character that cannot be shown, so that different names still look different."""
    return f"[U+{ord(char):04X}]"


def latex(text: str, room: float) -> str:
    """Return LaTeX that prints `text` and needs no package.

    XeLaTeX and LuaLaTeX get other scripts as they are. pdfLaTeX, which has no fonts for them,
    gets their code points. A word that is longer than the `room` of a line may break anywhere.
    """
    words = []
    for word in one_line(text).split():
        joint = r"\allowbreak{}" if printed_length(word) > room else ""
        words.append(joint.join(map(_latex_character, word)))
    return re.sub("-(?=-)", "-{}", " ".join(words))


@lru_cache(4096)
def printed_length(text: str) -> float:
    """Return about how many digits wide pdfLaTeX prints `text`."""
    return sum(map(_printed_width, text))


def _printed_width(char: str) -> float:
    if _latex_character(char).startswith(r"{\ifdefined"):
        return 10  # It is printed as its code point.
    if char in "mwMW@%":
        return 2.5 if char.isupper() else 2
    if char.isupper() or char in "±−=+<>":
        return 1.5
    return 0.6 if char in " .,:il" else 1


@cache
def _latex_character(char: str) -> str:
    if char in _LATEX or char.isascii():
        return _LATEX.get(char, char)
    if char in _GREEK:
        return _GREEK[char]
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return rf"{{\ifdefined\Umathcode {char}\else{code_point(char)}\fi}}"


def file_stem(name: str, among: Iterable[str] = ()) -> str:
    """Return a short, portable part of a file name.

    It ends in a hash only if another of the names that it is `among` would get the same stem.
    """
    stem = _portable(name)
    if stem == name or all(other == name or _portable(other) != stem for other in among):
        return stem
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{stem}-{digest[:_HASH_LENGTH]}"


def _portable(name: str) -> str:
    """Keep what every file system takes. Some ignore case, so it is all in lower case."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:_STEM_LENGTH] or "unnamed"
