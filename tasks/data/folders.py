"""Read a folder or zip that has a subfolder for each class."""

from itertools import islice
from pathlib import Path

from tasks.data import limits
from tasks.data.collection import Collection
from tasks.data.decoding import decode_all, measure
from tasks.data.listing import as_text, list_images
from tasks.data.sources import Source
from tasks.errors import InputError

_TRAIN = {"train", "training"}
_TEST = {"test", "testing"}
_VALIDATION = {"val", "valid", "validation"}


def read_folder(path: Path, source: Source) -> Collection:
    """Read every image, after all that the names and the headers can tell has been checked."""
    if source.stored_size:
        raise InputError("stored_size is for arrays of flat rows; use size")
    with list_images(path) as listing:
        files = list(islice(listing, limits.MAX_IMAGES + 1))
        limits.check_count(len(files))
        names = _unwrapped([as_text(file.name) for file in files])
        is_test = _sides(names)
        if is_test and source.test_share is not None:
            raise InputError("it has its own test folder, so leave test_share out")
        classes = [_class_of(name, depth=1 if is_test else 0) for name in names]
        size = source.size or limits.default_size(measure(files))
        limits.check_size(len(files), size)
        return Collection(decode_all(files, size), classes, names, is_test)


def _unwrapped(names: list[str]) -> list[str]:
    """Drop the folders that merely wrap everything, as in most zips."""
    while len({_top(name) for name in names}) == 1 and any(name.count("/") > 1 for name in names):
        names = [name.partition("/")[2] for name in names]
    return names


def _sides(names: list[str]) -> list[bool] | None:
    """Return which images are for testing, if the top folders say so."""
    tops = {_top(name).lower() for name in names}
    testing = tops & _TEST or tops & _VALIDATION
    if not (testing and tops & _TRAIN):
        return None
    for name in names:
        if _top(name).lower() not in _TRAIN | _TEST | _VALIDATION:
            raise InputError(f"{name} is outside the train and test folders; move or remove it")
    return [_top(name).lower() in testing for name in names]


def _top(name: str) -> str:
    return name.partition("/")[0]


def _class_of(name: str, depth: int) -> str:
    folders = name.split("/")[depth:-1]
    if not folders:
        raise InputError(f"{name} has no class; put each image in a subfolder named for its class")
    return folders[0]
