"""Keep a list, in each folder that we write to, of the files that are our own output.

A file that is not on the list is never overwritten or deleted. A file that is on it is never read
as a user's image, even if the study's folder lies inside the dataset.
"""

import json
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from tasks.errors import InputError
from tasks.system import replacing

MANIFEST = ".report.json"
TABLE, PAGE = "results.csv", "report.html"
_TABLE_START = b"trial,status,stage,dataset,algorithm,"


def written(folder: Path) -> set[str]:
    """Return the files that we wrote under `folder`, as relative paths with forward slashes."""
    try:
        record = json.loads((folder / MANIFEST).read_bytes())
        paths = [PurePosixPath(name) for name in record["files"]]
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    names = {str(path) for path in paths if not path.is_absolute() and ".." not in path.parts}
    # Format 1 kept a digest here, and listed only the figures and the tables.
    return names | {TABLE, PAGE} if "digest" in record else names


def check(folder: Path, names: Iterable[str]) -> None:
    """Raise InputError if writing these files would replace one that is not ours."""
    for name in sorted(set(names) - written(folder)):
        path = folder / name
        if (path.exists() or path.is_symlink()) and not _is_our_table(path):
            raise InputError(
                f"{path} is not nmf-study's, and would be overwritten; move it, or write elsewhere"
            )


def claim(folder: Path, names: Iterable[str]) -> None:
    """Note that these files are about to be written, having checked that they may be."""
    names = set(names)
    check(folder, names)
    if not names <= (ours := written(folder)):
        _store(folder, ours | names)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Delete those of these files that are ours."""
    ours = written(folder)
    if gone := ours & set(names):
        for name in gone:
            (folder / name).unlink(missing_ok=True)
        _store(folder, ours - gone)


def _store(folder: Path, names: set[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / MANIFEST) as draft:
        draft.write_text(json.dumps({"files": sorted(names)}))


def _is_our_table(path: Path) -> bool:
    """Recognise our table by its header, as release 0.1.0 could leave one that is not listed."""
    if path.name != TABLE or not path.is_file():
        return False
    with path.open("rb") as file:
        return _TABLE_START in file.read(100)
