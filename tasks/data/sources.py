"""Load a dataset from its source. Nothing here is slow to import."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tasks.data.description import Source as Source
from tasks.errors import InputError, unknown

if TYPE_CHECKING:
    from tasks.data.dataset import Dataset

BUILT_IN = ("orl", "usps", "cbcl", "digits")


def load(
    source: Source, data_dir: Path | None = None, announce: Callable[[str], None] = lambda _: None
) -> "Dataset":
    """Return the images of `source`, ready to split.

    Parameters
    ----------
    source
        What to read, and how to split it.
    data_dir
        Where the files of the built-in datasets are kept. The default is the user's cache folder.
    announce
        Is called with a message as each download starts.
    """
    from tasks.data import checks

    try:
        checks.check_keys(source)
        if source.path is None and source.arrays is None:
            dataset = _built_in(source, data_dir, announce)
        else:
            dataset = _own(source)
        checks.check(dataset, source.classes)
    except InputError as error:
        raise InputError(f"dataset {source.path or source.name}: {error}") from None
    except OSError as error:
        raise InputError(f"dataset {source.path}: {error.strerror or error}") from None
    return dataset


def _built_in(source: Source, data_dir: Path | None, announce: Callable[[str], None]) -> "Dataset":
    from platformdirs import user_cache_path

    from tasks.data import databases

    if (name := source.built_in or source.name) not in BUILT_IN:
        raise unknown("dataset", name, BUILT_IN)
    if source.scale or source.stored_size or source.array_names or source.columns:
        raise InputError("scale, stored_size, arrays and columns are not for what is built in")
    folder = Path(data_dir or user_cache_path("nmf-study"))
    fetch = partial(databases.fetch, folder=folder, announce=announce)
    return getattr(databases, name)(fetch, source)


def _own(source: Source) -> "Dataset":
    from tasks.data import arrays, folders, listing

    if source.arrays is not None:
        return arrays.read_memory(source.arrays, source)
    path = Path(source.path or "")
    if not path.exists():
        raise InputError("there is no such file or folder")
    if listing.is_container(path):
        return folders.read_folder(path, source)
    if listing.TABLE_NAME.search(path.name):
        from tasks.data.row_tables import read_tables

        return read_tables([listing.ImageFile.at(path, listing.as_text(path.name))], source)
    if read := {".npz": arrays.read_npz, ".mat": arrays.read_mat}.get(path.suffix.lower()):
        return read(path, source)
    raise InputError(
        "it must be a folder, or a zip, tar, .npz, .mat, .csv, .jsonl or .parquet file; "
        "for IDX files, give their folder"
    )
