"""List names in a message or a summary."""

import re
from collections.abc import Iterable, Sequence


def several(names: Sequence[str], most: int = 1) -> str:
    """List up to `most` of the names, and count the others, as in "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def some_values(cells: Iterable[str]) -> str:
    """List the first few of a column's different values."""
    return several(sorted(set(cells) - {""}, key=natural_order), 4)


def natural_order(name: str) -> str:
    """Return a key that sorts names as people do, with s2 before s10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
