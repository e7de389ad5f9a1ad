"""`OUT/NAME/.launch.json`: which launch is this folder's, in a store that others may share."""

import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

from tasks.identity import digest
from tasks.system import replacing

FILE = ".launch.json"


@dataclass(frozen=True)
class Bookmark:
    """The last launch from an output folder.

    Attributes:
        store: Its tracking address with any password masked, or None for the store in the folder.
        writer: The `writer` that made it.
        plugins: A digest of its plugins' files.
    """

    launch: str
    store: str | None
    writer: str
    plugins: str


def writer(out: Path) -> str:
    """Identify this machine and output folder, whose launches of one study never overlap."""
    return digest(platform.node(), str(out.resolve()))


def read(out: Path, name: str) -> Bookmark | None:
    try:
        return Bookmark(**json.loads((out / name / FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def latest(out: Path) -> str | None:
    """Return the name of the study that was launched last from this folder."""
    marks = sorted(out.glob(f"*/{FILE}"), key=lambda path: path.stat().st_mtime)
    return marks[-1].parent.name if marks else None


def write(out: Path, name: str, bookmark: Bookmark) -> None:
    with replacing(out / name / FILE) as draft:
        draft.write_text(json.dumps(asdict(bookmark)))
