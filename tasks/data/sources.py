"""Say where a dataset comes from, and load it. Nothing here is slow to import."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tasks.errors import InputError, unknown

if TYPE_CHECKING:
    from tasks.data.dataset import Dataset

BUILT_IN = ("orl", "usps", "cbcl", "digits")


@dataclass(frozen=True)
class Source:
    """A built-in dataset, or the user's images at `path`.

    Attributes:
        size: The width and height that the images are brought to.
        test_share: The share drawn for testing, where the images don't come divided.
        stored_size: The width and height of images that an array holds as flat rows.
    """

    name: str
    path: Path | None = None
    size: tuple[int, int] | None = None
    test_share: float | None = None
    stored_size: tuple[int, int] | None = None


def load(
    source: Source, data_dir: Path | None = None, announce: Callable[[str], None] = lambda _: None
) -> "Dataset":
    """Return the images of `source`, ready to split.

    Args:
        data_dir: Where the databases' files are, or go. The default is the user's cache folder.
        announce: Is told of each download as it starts.
    """
    if source.name not in BUILT_IN:
        raise unknown("dataset", source.name, BUILT_IN)
    if source != Source(source.name):
        raise InputError(f"{source.name} has a fixed size and split; only a path takes settings")

    from platformdirs import user_cache_path

    from tasks.data import databases
    from tasks.data.download import fetch

    folder = Path(data_dir or user_cache_path("nmf-study"))
    return getattr(databases, source.name)(lambda file: fetch(file, folder, announce))
