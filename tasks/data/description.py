"""Where a dataset comes from, and how it is to be read and split."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LEAVE_ONE_OUT = "leave_one_out"


@dataclass(frozen=True)
class Source:
    """A built-in dataset, the user's images at `path`, or `arrays` in memory.

    A pattern is written as in a shell, and is matched against an image's name.

    Attributes
    ----------
    name
        What the results call the dataset.
    path
        The user's file or folder.
    size
        The width and height that the images are stretched to.
    test_share
        The share that is drawn for testing, if the images come without a split.
    stored_size
        The width and height of images that are stored as flat rows.
    scale
        The stored values of black and of white.
    array_names
        Which array of a file holds each part: images, labels, test_images and so on.
    label
        A regular expression that finds the class in an image's name.
    exclude, train, val
        Patterns of the images to leave out, to train on, and for a search to validate on.
    tests
        Each test set's name and patterns.
    train_per_class
        How many training images each seed draws from each class.
    columns
        The heading of a table's file, label or split column.
    ignored_columns
        The headings of a table's columns that are not to be read.
    page
        Which picture to read of an image file that holds several, counted from 1.
    exact_labels
        Whether to take the labels as they stand, even if they look mistyped, made up or leaked.
    folds
        A number of folds, or `LEAVE_ONE_OUT` for as many as there are groups or images.
    group
        The column or the array that gives each image's group, or else a regular expression that
        finds the group in its name.
    classes
        The numbers of classes that each seed draws. If it is empty, all classes are used.
    built_in
        Which built-in dataset it is, if `name` is not that dataset's own.
    arrays
        The images, their labels, and optionally their groups.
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
    columns: tuple[tuple[str, str], ...] = ()
    ignored_columns: tuple[str, ...] = ()
    page: int | None = None
    exact_labels: bool = False
    folds: int | str | None = None
    group: str | None = None
    classes: tuple[int, ...] = ()
    built_in: str | None = None
    arrays: tuple[Any, ...] | None = field(default=None, compare=False, repr=False)

    @property
    def asks_for_a_draw(self) -> bool:
        """Whether the config says that the split is to be drawn, so that no other is looked for."""
        return self.test_share is not None or bool(self.train_per_class or self.folds)
