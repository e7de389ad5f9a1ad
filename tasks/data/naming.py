"""What an image's name says: whether a pattern takes it, and its class."""

import fnmatch
import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from tasks.data.listing import as_text
from tasks.errors import InputError


def matching(names: Sequence[str], patterns: Sequence[str], wrapper: str = "") -> np.ndarray:
    """Return which names any of the patterns takes."""
    taken = np.zeros(len(names), bool)
    for indices in matches(names, patterns, wrapper):
        taken[indices] = True
    return taken


def matches(names: Sequence[str], patterns: Sequence[str], wrapper: str = "") -> list[list[int]]:
    """Return the names that each shell pattern takes: whole, from a folder on, or by a folder.

    Args:
        wrapper: The folders that were dropped from every name, which a pattern may still spell.
    """
    spelled = (as_text(pattern).replace("\\", "/").removeprefix("./") for pattern in patterns)
    globs = [pattern.removeprefix(wrapper).strip("/") for pattern in spelled]
    # Those that are plain names are looked up, as a protocol may list thousands.
    found: dict[str, list[int]] = {glob: [] for glob in globs}
    for index, name in enumerate(names if globs else ()):
        parts = name.split("/")
        for start, end in combinations(range(len(parts) + 1), 2):
            if (run := "/".join(parts[start:end])) in found:
                found[run].append(index)
    for glob in found:
        if not found[glob] and re.search(r"[*?[]", glob):
            fits = re.compile("|".join(map(fnmatch.translate, [f"*/{glob}", f"*/{glob}/*"]))).match
            # The second slash is for a pattern like */ada/*, where ada is at the top.
            found[glob] = [index for index, name in enumerate(names) if fits(f"//{name}")]
    return [found[glob] for glob in globs]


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
