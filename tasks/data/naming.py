"""What an image's name says: whether a pattern takes it, and its class."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tasks.data.listing import as_text
from tasks.errors import InputError


def matching(names: Sequence[str], patterns: Iterable[str], wrapper: str = "") -> np.ndarray:
    """Return which names a shell pattern takes. It may leave out leading folders, or name a folder.

    Args:
        wrapper: The folders that were dropped from every name, which a pattern may still spell.
    """
    spelled = (as_text(pattern).replace("\\", "/").removeprefix("./") for pattern in patterns)
    globs = [pattern.removeprefix(wrapper).strip("/") for pattern in spelled]
    forms = [form for glob in globs for form in (f"*/{glob}", f"*/{glob}/*")]
    expression = re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)")
    # The second slash is for a pattern like */ada/*, where ada is at the top.
    return np.fromiter((bool(expression.match(f"//{name}")) for name in names), bool, len(names))


def labels_by(expression: str, names: Sequence[str], wrapper: str = "") -> list[str]:
    """Return what a regular expression finds in each name: its groups, or else its whole match."""
    compiled = re.compile(as_text(expression))
    found = [compiled.search(name) or compiled.search(wrapper + name) for name in names]
    labels = ["_".join(filter(None, m.groups() or [m.group()])) if m else "" for m in found]
    if missed := [name for name, label in zip(names, labels, strict=True) if not label]:
        raise InputError(
            f"label '{expression}' finds no class in {some(missed)}; "
            "change it, or leave such files out with exclude"
        )
    return labels


def wrapper_of(names: Sequence[str]) -> str:
    """Return the folders that hold all of the names, with the closing slash."""
    first, last = (name.split("/")[:-1] for name in (min(names), max(names)))
    while first != last[: len(first)]:
        first.pop()
    return "".join(f"{folder}/" for folder in first)


def some(names: Sequence[str]) -> str:
    """Name the first, and count the others."""
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
