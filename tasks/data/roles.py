"""Tell which array of a file holds images and which labels, and for which side of a split."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from tasks.data.description import Source
from tasks.data.sides import SIDE_WORDS
from tasks.errors import InputError

Shapes = Mapping[str, tuple[int, ...]]

_SIDES = {**SIDE_WORDS, "tr": "train", "te": "test", "": ""}
_SIDE = "|".join(_SIDES)
_NAME = re.compile(
    rf"(?P<before>{_SIDE})(?:set)?"
    r"(?:(?P<images>x|images?|imgs?|fea|data|faces)|y|labels?|gnd|targets?)"
    rf"(?P<after>{_SIDE})"
)
_STANDARD = ("images", "labels"), ("fea", "gnd")


class Pair(NamedTuple):
    """The names of an array of images and of their labels."""

    images: str
    labels: str


def pairs(shapes: Shapes, source: Source, unread: str = "") -> dict[str, Pair]:
    """Return the arrays for "train" and for any of "val" and "test". Undivided data is "train".

    Args:
        unread: What else the file holds, for a message.
    """
    listed = ", ".join(f"{n} ({'×'.join(map(str, s))})" for n, s in list(shapes.items())[:12])
    holds = f"it holds {listed or 'no arrays'}{unread}"
    if named := dict(source.array_names):
        for name in set(named.values()) - set(shapes):
            raise InputError(f"there is no array {name!r}; {holds}")
        prefixes = {"train": "", "val": "val_", "test": "test_"}
        return {
            side: Pair(named[f"{prefix}images"], named[f"{prefix}labels"])
            for side, prefix in prefixes.items()
            if f"{prefix}images" in named
        }
    if found := _by_name(shapes) or _by_shape(shapes):
        return found
    raise InputError(
        f"{holds}; say which is which with arrays: {{images: NAME, labels: NAME}}, "
        "and test_images and test_labels for a given split"
    )


def _by_name(shapes: Shapes) -> dict[str, Pair] | None:
    candidates: dict[str, tuple[list[str], list[str]]] = {}
    for name in shapes:
        # In emnist-digits-train-images, only the last two words count.
        plain = re.sub(r"[\W_]", "", "".join(name.lower().split("-")[-2:]))
        if match := _NAME.fullmatch(plain):
            side = _SIDES[match["before"] or match["after"]]
            images, labels = candidates.setdefault(side, ([], []))
            (images if match["images"] else labels).append(name)
    for first, second in _STANDARD:
        if first in shapes and second in shapes:
            # They are the whole of the data, unless they are all that there is to train on.
            if "train" in candidates or not all(candidates.get("test", [None])):
                return {"train": Pair(first, second)}
            candidates[""] = [first], [second]
    if "" in candidates:
        whole = candidates.pop("")
        if "train" in candidates and all(whole):
            return None
        candidates.setdefault("train", whole)
    if "train" not in candidates or any(len(n) != 1 for both in candidates.values() for n in both):
        return None
    sides = [side for side in ("train", "val", "test") if side in candidates]
    return {side: Pair(candidates[side][0][0], candidates[side][1][0]) for side in sides}


def _by_shape(shapes: Shapes) -> dict[str, Pair] | None:
    """Two arrays alone, of which one is a vector, leave no doubt."""
    vectors = [name for name, shape in shapes.items() if math.prod(shape) in shape]
    if len(shapes) != 2 or len(vectors) != 1:
        return None
    [images] = set(shapes) - set(vectors)
    return {"train": Pair(images, vectors[0])}
