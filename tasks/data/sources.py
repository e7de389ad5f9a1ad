"""Say where a dataset comes from, and load it. Nothing here is slow to import."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tasks.errors import InputError, unknown

if TYPE_CHECKING:
    from tasks.data.dataset import Dataset

BUILT_IN = ("orl", "usps", "cbcl", "digits")


@dataclass(frozen=True)
class Source:
    """A built-in dataset, the user's images at `path`, or `arrays` in memory.

    Patterns are a shell's, over an image's name.

    Attributes:
        size: The width and height that the images are brought to.
        test_share: The share drawn for testing, where the images don't come divided.
        stored_size: The width and height of images that an array holds as flat rows.
        scale: The stored values of black and of white.
        array_names: The array of a file for each part: images, labels, test_images and so on.
        label: A regular expression that finds the class in an image's name.
        exclude: Patterns of the images to leave out.
        train: Patterns of the training images.
        val: Patterns of the images that a search validates on.
        tests: Each test set's name and patterns.
        train_per_class: How many training images a split draws from each class.
        built_in: Which built-in dataset it is, where `name` is another.
        arrays: The images and their labels.
    """

    name: str
    path: Path | None = None
    size: tuple[int, int] | None = None
    test_share: float | None = None
    stored_size: tuple[int, int] | None = None
    scale: tuple[float, float] | None = None
    array_names: tuple[tuple[str, str], ...] = ()
    label: str | None = None
    exclude: tuple[str, ...] = ()
    train: tuple[str, ...] = ()
    val: tuple[str, ...] = ()
    tests: tuple[tuple[str, tuple[str, ...]], ...] = ()
    train_per_class: int | None = None
    built_in: str | None = None
    arrays: tuple[Any, Any] | None = field(default=None, compare=False, repr=False)


def from_arrays(images: Any, labels: Any) -> "Dataset":
    """Return the dataset of an array of images and their labels, as an .npz of them gives it."""
    return load(Source("images", arrays=(images, labels)))


def load(
    source: Source, data_dir: Path | None = None, announce: Callable[[str], None] = lambda _: None
) -> "Dataset":
    """Return the images of `source`, ready to split.

    Args:
        data_dir: Where the databases' files are, or go. The default is the user's cache folder.
        announce: Is told of each download as it starts.
    """
    if source.arrays is not None:
        from tasks.data.arrays import read_memory
        from tasks.data.collection import assemble

        return assemble(read_memory(*source.arrays, source), source.test_share)
    if source.path is None:
        return _built_in(source, data_dir, announce)
    try:
        return _own(source, Path(source.path))
    except InputError as error:
        raise InputError(f"dataset {source.path}: {error}") from None
    except OSError as error:
        raise InputError(f"dataset {source.path}: {error.strerror}") from None


def _built_in(source: Source, data_dir: Path | None, announce: Callable[[str], None]) -> "Dataset":
    if source.name not in BUILT_IN:
        raise unknown("dataset", source.name, BUILT_IN)
    if source != Source(source.name):
        raise InputError(f"{source.name} has a fixed size and split; only a path takes settings")

    from platformdirs import user_cache_path

    from tasks.data import databases
    from tasks.data.download import fetch

    folder = Path(data_dir or user_cache_path("nmf-study"))
    return getattr(databases, source.name)(lambda file: fetch(file, folder, announce))


def _own(source: Source, path: Path) -> "Dataset":
    from tasks.data.arrays import read_mat, read_npz
    from tasks.data.collection import assemble
    from tasks.data.folders import read_folder
    from tasks.data.listing import is_container

    if source.test_share is not None and not 0 < source.test_share < 1:
        raise InputError(f"test_share must lie between 0 and 1, not {source.test_share}")
    if not path.exists():
        raise InputError("there is no such file or folder")
    readers = {".npz": read_npz, ".mat": read_mat}
    read = read_folder if is_container(path) else readers.get(path.suffix.lower())
    if read is None:
        raise InputError("it must be a folder, or a .zip, .npz or .mat file")
    return assemble(read(path, source), source.test_share)
