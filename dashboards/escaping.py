"""Keep a user's names as text in spreadsheets, LaTeX and file names."""

import hashlib
import re
import unicodedata

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_LONG_WORD = 20

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    # After a row's \\, a bare [ or * would be read as its argument.
    **{char: f"{{{char}}}" for char in "[]*`"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "–": r"\textendash{}", "—": r"\textemdash{}", "…": r"\ldots{}", "’": "'",
    "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "‖": r"$\|$",
    "ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}",
    "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}",
}  # fmt: skip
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


def latex(text: str) -> str:
    """Return LaTeX that prints `text` and needs no package.

    XeLaTeX and LuaLaTeX get other scripts as they are. pdfLaTeX, which has no fonts for them,
    gets their code points.
    """
    return " ".join(map(_latex_word, one_line(text).split()))


def _latex_word(word: str) -> str:
    """A long word, such as a path, may break after an underscore or a slash."""
    spelled = re.sub("-(?=-)", "-{}", "".join(map(_latex_character, word)))
    return re.sub("([_/])", r"\1\\allowbreak{}", spelled) if len(word) > _LONG_WORD else spelled


def _latex_character(char: str) -> str:
    if char in _LATEX or char.isascii():
        return _LATEX.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return rf"{{\ifdefined\Umathcode {char}\else{code_point(char)}\allowbreak\fi}}"


def file_stem(name: str) -> str:
    """Return a short, portable part of a file name. Different names give different ones."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    if safe == name:
        return safe
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{safe}-{digest}".lstrip("-")
