"""Match a config's patterns and regular expressions against the names of images."""

import fnmatch
import re
from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np

from tasks.data.listing import as_text

_MOST_ADVISED = 5  # A longer list of patterns would not fit in a message.


def matches(names: Sequence[str], patterns: Sequence[str], wrapper: str = "") -> list[list[int]]:
    """Return for each shell pattern the indices of the names that it takes.

    A pattern takes a name if it fits the whole of it, its end from some folder on, or a folder
    above it. It may start with `wrapper`, the folders that were dropped from every name.
    """
    spelled = (as_text(pattern).replace("\\", "/").removeprefix("./") for pattern in patterns)
    globs = [pattern.removeprefix(wrapper).strip("/") for pattern in spelled]
    # Plain names are looked up, and not matched one by one, as a protocol may list thousands.
    found: dict[str, list[int]] = {glob: [] for glob in globs}
    for index, name in enumerate(names if globs else ()):
        parts = name.split("/")
        for start, end in combinations(range(len(parts) + 1), 2):
            if (piece := "/".join(parts[start:end])) in found:
                found[piece].append(index)
    for glob in found:
        if not found[glob] and re.search(r"[*?[]", glob):
            fits = re.compile("|".join(map(fnmatch.translate, [f"*/{glob}", f"*/{glob}/*"]))).match
            # The second slash is for a pattern like */ada/*, where ada is at the top.
            found[glob] = [index for index, name in enumerate(names) if fits(f"//{name}")]
    return [found[glob] for glob in globs]


def kept(names: Sequence[str], excluded: Sequence[str], wrapper: str = "") -> np.ndarray:
    """Return which names none of the `excluded` patterns takes."""
    left = np.ones(len(names), bool)
    for indices in matches(names, excluded, wrapper):
        left[indices] = False
    return left


def how_to_exclude(names: Sequence[str], unwanted: Sequence[bool] | np.ndarray) -> str:
    """Return the `exclude` key that leaves out just these images, or the bare word if none does."""
    wanted = np.logical_not(unwanted)
    needed = {folder for name in compress(names, wanted) for folder in _paths_down_to(name)}
    outermost = (
        next((path for path in _paths_down_to(name) if path not in needed), name)
        for name in compress(names, unwanted)
    )
    patterns = sorted(set(outermost))
    if len(patterns) <= _MOST_ADVISED and np.array_equal(kept(names, patterns), wanted):
        return f"exclude: {patterns}"
    return "exclude"


def find_in_names(expression: str, names: Sequence[str], wrapper: str = "") -> list[str]:
    """Return what a regular expression finds in each name: its groups, or else its whole match."""
    search = re.compile(as_text(expression)).search
    found = [search(name) for name in names]
    if not any(found):
        found = [search(wrapper + name) for name in names]
    return ["_".join(filter(None, m.groups() or [m.group()])) if m else "" for m in found]


def _paths_down_to(name: str) -> list[str]:
    return [name[: slash.start()] for slash in re.finditer("/", name)] + [name]
