"""The colour, marker and dashes of a series. Markers and dashes keep series apart in grey."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Look:
    """`dashes` are lengths on and off: empty for a solid line, and None for no line."""

    colour: str
    marker: str = ""
    dashes: tuple[float, ...] | None = ()


# The colours begin with Okabe and Ito's, which colour-blind readers can tell apart.
PALETTE = (
    Look("#0072b2", "o"),
    Look("#d55e00", "s", (4, 1.5)),
    Look("#009e73", "^", (1, 1.2)),
    Look("#cc79a7", "x", (5, 1.2, 1, 1.2)),
    Look("#000000", "D", (8, 1.5)),
    Look("#e69f00", "v", (2, 2)),
    Look("#56b4e9", "+", (4, 1, 1, 1, 1, 1)),
    Look("#882255", "P", (3, 1)),
    Look("#332288", "<", (6, 2, 2, 2)),
    Look("#999933", ">", (1, 2.5)),
    Look("#8c564b", "*", (6, 3)),
    Look("#666666", "p", (2, 1, 1, 1)),
    Look("#117733", "X", (10, 1, 1, 1)),
    Look("#aa4499", "d", (3, 3)),
)
_BUILT_IN = ("euclidean", "diffusion", "riemannian", "arc", "robust", "l1", "cosine")


def distance_looks(distances: Iterable[str]) -> dict[str, Look]:
    """Give each distance its look, the same in every study.

    A plugin's follows from its name, and moves on only if another plugin has taken that one.
    """
    names = list(distances)
    looks = dict(zip(_BUILT_IN, PALETTE, strict=False))
    spare = PALETTE[len(_BUILT_IN) :]
    # Every spare colour comes with every spare marker; the first few share neither.
    choices = [
        Look(spare[(i + shift) % len(spare)].colour, look.marker, look.dashes)
        for shift in range(len(spare))
        for i, look in enumerate(spare)
    ]
    for name in sorted(set(names) - set(looks)):
        start = zlib.crc32(name.encode(errors="replace")) % len(spare)
        taken = set(looks.values())
        order = choices[start : len(spare)] + choices
        looks[name] = next((look for look in order if look not in taken), order[0])
    return {name: looks[name] for name in names}
