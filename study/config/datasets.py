"""Read a config's dataset entry: a name, a path, or the long form."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from study.config.reading import dataset_name, typed_path
from study.config.schema import Schema, Words, listed, metric_word
from tasks.data.description import LEAVE_ONE_OUT
from tasks.data.sources import BUILT_IN, Source
from tasks.errors import InputError, unknown


def _named_sets(given: Any) -> Any:
    """Read `tests`. Patterns that are given without a name are one test set, named ""."""
    if not isinstance(given, dict):
        return {"": given}
    return {metric_word(name): patterns for name, patterns in given.items()}


def _from_black(given: Any) -> Any:
    """Read `scale`. A single value is that of white, and black is then 0."""
    return given if isinstance(given, list | tuple) else (0, given)


def _rising(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] >= scale[1]:
        raise InputError(f"[black, white] must rise, and not be [{scale[0]:g}, {scale[1]:g}]")
    return scale


def _expression(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{text!r} is not a regular expression ({error})") from None
    return text


def _folds(given: Any) -> int | str:
    if re.sub("[- ]", "_", str(given).lower()) == LEAVE_ONE_OUT:
        return LEAVE_ONE_OUT
    if not str(given).isdecimal() or int(given) < 2:
        raise InputError(f"give a whole number from 2 on, or {LEAVE_ONE_OUT}, not {given!r:.80}")
    return int(given)


ClassCounts = Annotated[
    tuple[Annotated[int, Field(ge=2)], ...],
    BeforeValidator(listed),
    AfterValidator(lambda counts: tuple(dict.fromkeys(counts))),
]
BlackAndWhite = Annotated[
    tuple[float, float], BeforeValidator(_from_black), AfterValidator(_rising)
]
Patterns = Annotated[Words, Field(min_length=1)]


class ArrayNames(Schema):
    """Which array of a file is which."""

    images: str
    labels: str
    split: str | None = None
    val_images: str | None = None
    val_labels: str | None = None
    test_images: str | None = None
    test_labels: str | None = None

    @model_validator(mode="after")
    def _in_pairs(self) -> Self:
        pairs = (self.val_images, self.val_labels), (self.test_images, self.test_labels)
        if any(pair.count(None) == 1 for pair in pairs):
            raise InputError("name both the images and the labels of each set")
        return self


class Columns(Schema):
    """Which column of a table is which."""

    file: str | None = None
    label: str | None = None
    split: str | None = None
    ignore: Words | None = None


class DatasetEntry(Schema):
    """The long form of a dataset. `Source` says what each key means."""

    path: str | None = None
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    stored_size: tuple[PositiveInt, PositiveInt] | None = None
    scale: BlackAndWhite | None = None
    arrays: ArrayNames | None = None
    columns: Columns | None = None
    page: PositiveInt | None = None
    exact_labels: bool | None = None
    label: Annotated[str, Field(min_length=1), AfterValidator(_expression)] | None = None
    exclude: Words | None = None
    train: Patterns | None = None
    val: Patterns | None = None
    tests: Annotated[dict[str, Patterns], BeforeValidator(_named_sets)] | None = None
    train_per_class: PositiveInt | None = None
    test_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    folds: Annotated[int | str, BeforeValidator(_folds)] | None = None
    group: Annotated[str, Field(min_length=1)] | None = None
    classes: ClassCounts | None = None


def source(
    entry: Any, folder: Path, in_memory: Mapping[str, tuple[Any, ...]] | None = None
) -> Source:
    """Return the dataset that an entry names.

    Parameters
    ----------
    entry
        A built-in name, a path, or a mapping with the keys of `DatasetEntry`.
    folder
        What a path is relative to.
    in_memory
        Images and their labels, under names that an entry may give as its path.
    """
    in_memory = in_memory or {}
    long = DatasetEntry.check(entry if isinstance(entry, dict) else {"path": entry}, "dataset")
    settings = long.model_dump(exclude={"path", "name"}, exclude_none=True)
    settings["ignored_columns"] = settings.get("columns", {}).pop("ignore", ())
    for key, field in ("tests", "tests"), ("columns", "columns"), ("arrays", "array_names"):
        settings[field] = tuple(settings.pop(key, {}).items())

    given = (long.name or "") if long.path is None else long.path
    if given in in_memory:
        return Source(long.name or given, arrays=in_memory[given], **settings)
    if (built_in := given.lower()) in BUILT_IN:
        name = long.name if long.path and long.name else built_in
        return Source(name, built_in=None if name == built_in else built_in, **settings)
    if long.path is None:
        raise InputError(
            f"dataset.path is missing; say where your copy of {long.name or 'the images'} is, "
            "in the config or by adding dataset.path=FILE_OR_FOLDER to the command"
        )
    path = (folder / typed_path(long.path)).resolve()
    if long.path and path.exists():
        return Source(long.name or dataset_name(path), path, **settings)
    if long.name:  # As in a config that another user's launch wrote.
        raise InputError(
            f"there is no file or folder {path}; say where your copy is by adding "
            f"{shlex.quote(f'dataset.{long.name}.path=FILE_OR_FOLDER')} to the command"
        )
    hint = unknown("dataset", long.path, [*BUILT_IN, *in_memory])
    raise InputError(f"{hint} (and there is no file or folder {path})".replace("? (", " ("))
