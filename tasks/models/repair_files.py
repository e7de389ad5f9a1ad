"""Write repaired images, and the maps of what was hidden, as PNG files."""

import os
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path, PurePath

import numpy as np
from PIL import Image

from tasks import manifest
from tasks.system import replacing

KINDS = ("repaired", "hidden")


class RepairFolder:
    """A folder with `repaired/NAME.png` and `hidden/NAME.png` for each of some image files.

    NAME is a file's path below the folder that they all share.
    """

    def __init__(self, folder: str | Path, sources: Sequence[str]) -> None:
        self._folder, self._names = Path(folder), _names(sources)

    def claim(self) -> None:
        """Record the files as ours. Raise `InputError` if one exists that we did not write."""
        manifest.claim(self._folder, (f"{kind}/{name}" for name in self._names for kind in KINDS))

    def paths(self, index: int) -> list[Path]:
        """Return where the repaired image and the map of this source go."""
        return [self._folder / f"{kind}/{self._names[index]}" for kind in KINDS]

    def write(self, indices: Sequence[int], repaired: np.ndarray, hidden: np.ndarray) -> None:
        """Write the pictures of the sources at `indices`. In a map, what was hidden is white."""
        for index, *pictures in zip(indices, repaired, hidden, strict=True):
            for path, picture in zip(self.paths(index), pictures, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                levels = np.rint(255 * picture.clip(0, 1)).astype(np.uint8)
                with replacing(path) as draft:
                    Image.fromarray(levels).save(draft, "PNG", compress_level=1)


def _names(sources: Sequence[str]) -> list[str]:
    """Return a relative path for each source. No two are alike, even if case is ignored."""
    # Not resolved, so that links keep their names. No `..` is left to lead out of the folder.
    paths = [PurePath(os.path.abspath(source)).parts[1:] for source in sources]  # noqa: PTH100
    depths = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, depths)))
    names, taken = [], set()
    numbers: dict[str, count[int]] = {}
    for parts in paths:
        stem = PurePath(*parts[shared:]).with_suffix("").as_posix()
        name, repeats = stem, numbers.setdefault(stem.lower(), count(2))
        while name.lower() in taken:
            name = f"{stem}-{next(repeats)}"
        taken.add(name.lower())
        names.append(f"{name}.png")
    return names
