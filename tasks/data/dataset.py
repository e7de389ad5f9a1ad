"""A set of labelled images, with the rules by which it is split and scored."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tasks.data import splitting, storage
from tasks.data.scale import EIGHT_BITS, Scale
from tasks.data.split_words import split_of
from tasks.data.wording import natural_order, several
from tasks.errors import InputError

FORMAT_VERSION = 4
TEST_SHARE = 1 / 3

# Each use of a seed has its own stream of random numbers, so that no draw follows another.
_SPLIT, _HOLD_OUT, _PER_CLASS, _FOLDS, _CLASSES = range(7001, 7006)

_ARRAYS = "images", "labels", "is_test", "is_val", "hidden", "groups"
_CLASSES_SHOWN = 20  # The summary names so many, which fill two or three lines.


class Split(NamedTuple):
    """The indices of a dataset's training images and of its test images, each in rising order."""

    train: np.ndarray
    test: np.ndarray


class Repeats(NamedTuple):
    """How many images of a set are identical to a training image, and the names of such a pair."""

    images: int
    example: str
    original: str


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled images of one size, and the rules that split them for each seed.

    Attributes
    ----------
    images
        Count by height by width by channels (1 for grey, 3 for colour), in float32, from 0 (black)
        to 1 (white). Feature vectors are one pixel high, and may be greater than 1.
    labels
        Each image's index into `classes`.
    classes
        The names of the classes.
    names
        Each image's file name or row.
    is_test
        Which images are set aside for testing, if the data comes with a split.
    test_share
        The share that each seed draws for testing otherwise. With 0, every image is fitted.
    sample
        How many training and test images a split keeps, if not all.
    tolerance
        How far a label may be from the true one and still count as right.
    credit
        Who made the data.
    note
        What a reader of its rates must know.
    scale
        The values of black and white in the images as they were stored.
    is_val
        Which of the training images a search validates on, if the data says so.
    tests
        Which images each test set has, if the test sets have names.
    train_per_class
        How many training images each seed draws from each class, if not all.
    remarks
        What was noticed while the data was read.
    hidden
        Count by height by width: the pixels that the user masked, if any. They hold 0.
    folds
        The number of folds, if seed ``k`` tests fold ``k % folds``.
    groups
        A number for each image's group, if there are groups. No split divides a group.
    columns
        The headings of the columns that held the features or pixels, if the data was a table.
    labels_from, split_from, groups_from
        Where the labels, a given split and the groups were found, in words such as "the folders
        at depth 2". Each is empty if there is no such thing, or if it was not recorded.

    Examples
    --------
    >>> from tasks.data.sources import Source, load
    >>> digits = load(Source("digits", folds=5))
    >>> digits
    <Dataset: 1797 images, 8 by 8, in 10 classes>
    >>> train, test = digits.split(seed=0)
    >>> len(train), len(test)
    (1438, 359)
    """

    images: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    names: tuple[str, ...]
    is_test: np.ndarray | None = None
    test_share: float = TEST_SHARE
    sample: tuple[int, int] | None = None
    tolerance: int = 0
    credit: str = ""
    note: str = ""
    scale: Scale = EIGHT_BITS
    is_val: np.ndarray | None = None
    tests: Mapping[str, np.ndarray] = field(default_factory=dict)
    train_per_class: int | None = None
    remarks: tuple[str, ...] = ()
    hidden: np.ndarray | None = None
    folds: int | None = None
    groups: np.ndarray | None = None
    columns: tuple[str, ...] = ()
    labels_from: str = ""
    split_from: str = ""
    groups_from: str = ""

    def __repr__(self) -> str:
        count, height, width = self.images.shape[:3]
        return f"<Dataset: {count} images, {width} by {height}, in {len(self.classes)} classes>"

    @property
    def shape(self) -> tuple[int, int]:
        """An image's height and width."""
        return self.images.shape[1], self.images.shape[2]

    @property
    def redrawn(self) -> bool:
        """Whether the split changes with the seed."""
        drawn = self.is_test is None and self.test_share > 0
        return drawn or bool(self.sample or self.train_per_class)

    @cached_property
    def digest(self) -> str:
        """A hash of all that affects a rate. The names of files and of classes do not."""
        rules = json.dumps([self.images.shape[:3], self.test_share, self.sample, self.tolerance])
        digest = hashlib.sha256(rules.encode())
        digest.update(self.fingerprints.tobytes())
        digest.update(self.labels.astype("<i8").tobytes())
        digest.update(b"" if self.is_test is None else self.is_test.tobytes())
        optional = {
            "val": self.is_val,
            "per class": self.train_per_class,
            "folds": self.folds,
            "groups": self.groups,
        }
        for key, rule in optional.items():
            if rule is not None:
                digest.update(key.encode() + np.asarray(rule, "<i8").tobytes())
        for name, members in self.tests.items():
            digest.update(json.dumps(name).encode() + members.tobytes())
        return digest.hexdigest()

    def digest_of(self, indices: np.ndarray) -> str:
        """Return a hash of these images and their labels, in this order."""
        digest = hashlib.sha256(json.dumps(self.shape).encode())
        digest.update(self.fingerprints[indices].tobytes())
        digest.update(self.labels[indices].astype("<i8").tobytes())
        return digest.hexdigest()

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the index of the first one with the same pixels."""
        _, first, inverse = np.unique(self.fingerprints, return_index=True, return_inverse=True)
        return first[inverse]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each image's pixels, and of its mask."""
        return fingerprints(self.images, self.hidden)

    @cached_property
    def given_order(self) -> np.ndarray:
        """Each image's place in the order in which the user gave them.

        Files go by their paths. The rows of arrays and tables go by their numbers, and those that
        are named for training come first. `images` has another order, in which names play no part.
        """
        if self.credit:  # A built-in dataset keeps its published order.
            return np.arange(len(self.names))

        def place(index: int) -> tuple[bool, list[str], int]:
            if not (row := re.fullmatch(r"(.*)\[(\d+)\]", self.names[index], re.DOTALL)):
                return False, self.names[index].split("/"), 0
            return split_of(row[1].rpartition("/")[2])[0] in ("val", "test"), [row[1]], int(row[2])

        return np.argsort(sorted(range(len(self.names)), key=place))

    @property
    def most_folds(self) -> int:
        """The number of folds that leaves one out: one for each group, or each different image."""
        return len(np.unique(self._units[self._drawable]))

    @cached_property
    def fold_of(self) -> np.ndarray:
        """Each image's fold, which is the same under every seed, or -1 if it is in none."""
        found, pool = np.full(len(self.labels), -1), self._drawable
        if self.folds:
            rng = np.random.default_rng(_FOLDS)
            found[pool] = splitting.deal_folds(
                self._units[pool], self.labels[pool], self.folds, rng
            )
        return found

    def split(self, seed: int, classes: int | None = None) -> Split:
        """Return the training images and the test images of a seed.

        Parameters
        ----------
        seed
            Decides what is drawn at random, and which fold is tested.
        classes
            Keep the images of only so many classes, drawn by the seed. A larger number adds to
            the same draw. The labels keep their values, so they may have gaps.

        Returns
        -------
        Split
            Indices into `images`. The training images include any that are given for validation.

        Examples
        --------
        >>> from tasks.data.sources import Source, load
        >>> digits = load(Source("digits", train_per_class=5))
        >>> len(digits.split(seed=0, classes=3).train)
        15
        """
        train, test = self._split_all_classes(seed)
        return Split(self._of_classes(train, seed, classes), self._of_classes(test, seed, classes))

    def test_sets(self, seed: int, classes: int | None = None) -> dict[str, np.ndarray]:
        """Return the indices of each test set, by name. A single set with no name has the key "".

        Parameters
        ----------
        seed, classes
            As for `split`.
        """
        if not self.tests:
            return {"": self.split(seed, classes).test} if self.test_share else {}
        return {
            name: self._of_classes(np.flatnonzero(members), seed, classes)
            for name, members in self.tests.items()
        }

    def hold_out(self, train: np.ndarray, share: float, seed: int) -> Split:
        """Divide a training set into images to fit on, and a `share` of images to validate on.

        If the data has its own validation set, that is used. Otherwise groups stay whole, and
        every class keeps some images to fit on.

        Parameters
        ----------
        train
            The training images, as `split` returned them.
        share
            About how much of them to hold out, between 0 and 1.
        seed
            Decides which are held out.

        Returns
        -------
        Split
            Its `test` holds the validation images.
        """
        if self.is_val is not None:
            return Split(train[~self.is_val[train]], train[self.is_val[train]])
        held = self._draw(train, share, np.random.default_rng([seed, _HOLD_OUT]))
        if not held.any():
            needed = "two different training images" if self.groups is None else "two groups left"
            raise InputError(
                f"a search needs validation images, but no class has {needed}; "
                "give fixed values in place of ranges"
            )
        return Split(train[~held], train[held])

    def correct(self, predicted_labels: np.ndarray, true_labels: np.ndarray) -> np.ndarray:
        """Return which predictions count as right."""
        return np.abs(np.subtract(predicted_labels, true_labels, dtype=np.int64)) <= self.tolerance

    def counts(self, seed: int = 0) -> dict[str, dict[str, int]]:
        """Return how many images each class has in each set, under a seed.

        Returns
        -------
        dict
            By the name of a class, in reading order, the counts by the name of a set: "train",
            "validation" if the data gives one, and "test" or "test NAME" for each test set.

        Examples
        --------
        >>> from tasks.data.sources import Source, load
        >>> load(Source("digits")).counts()["7"]
        {'train': 119, 'test': 60}
        """
        sets = {"train": self.split(seed).train}
        if self.is_val is not None:
            sets["train"], sets["validation"] = self.hold_out(sets["train"], 0, seed)
        sets |= {f"test {name}".strip(): images for name, images in self.test_sets(seed).items()}
        size = len(self.classes)
        counts = {name: np.bincount(self.labels[sets[name]], minlength=size) for name in sets}
        return {
            self.classes[label]: {name: int(counts[name][label]) for name in sets}
            for label in sorted(range(size), key=lambda label: natural_order(self.classes[label]))
        }

    def repeats(self, seeds: Iterable[int], classes: int | None = None) -> dict[str, Repeats]:
        """Find the images that are scored although an identical image was trained on.

        Returns
        -------
        dict
            What repeats under any of the `seeds`, for "test" and "validation". A set that has no
            repeats is left out.
        """
        pictures = self.originals
        if len(np.unique(pictures)) == len(pictures):
            return {}
        pairs: dict[str, dict[int, int]] = {"test": {}, "validation": {}}
        for seed in seeds:
            splits = {"test": self.split(seed, classes)}
            if self.is_val is not None:
                splits["validation"] = self.hold_out(splits["test"].train, 0, seed)
            for name, (train, scored) in splits.items():
                trained_copy = dict(zip(pictures[train], train, strict=True))
                repeated = scored[np.isin(pictures[scored], pictures[train])]
                pairs[name] |= {image: trained_copy[pictures[image]] for image in repeated}
        return {
            name: Repeats(len(found), self.names[min(found)], self.names[found[min(found)]])
            for name, found in pairs.items()
            if found
        }

    def summary(self, *seeds: int, classes: Sequence[int] = ()) -> list[str]:
        """Say in a few lines what was read, how it is split, and what looks wrong.

        Parameters
        ----------
        *seeds
            The study's seeds. The counts are those of the first, and repeats are looked for in all.
        classes
            The numbers of classes that the study draws, if it draws any.
        """
        seeds = seeds or (0,)
        height, width = self.shape
        kind = "colour images" if self.images.shape[3:] == (3,) else "images"
        lines = [
            f"{len(self.labels):,} {kind} of {width} by {height} in {len(self.classes):,} classes, "
            f"on a scale of {self.scale}",
            self._describe_split(seeds[0]),
        ]
        origins = {"labels": self.labels_from, "split": self.split_from}
        if self.groups is not None:
            origins[f"{len(np.unique(self.groups)):,} groups"] = self.groups_from
        lines += [f"{what} from {where}" for what, where in origins.items() if where]
        if not self.tolerance:  # With a tolerance, each image is a class of its own.
            lines.append(self._describe_classes(seeds[0]))
        if classes:
            lines.append(f"each seed draws {' or '.join(map(str, classes))} of these classes")
        for name, found in self.repeats(seeds, max(classes, default=None)).items():
            lines.append(
                f"{name} images that repeat a training image: {found.images:,} "
                f"({found.example} is the same as {found.original})"
            )
        if self.hidden is not None:
            masked = self.hidden.any(axis=(1, 2)).sum()
            lines.append(f"masked pixels: {self.hidden.sum():,}, in {masked:,} of the images")
        return [*lines, *self.remarks]

    def save(self, path: str | Path) -> None:
        """Write one .npz file that `Dataset.read` opens."""
        header = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _ARRAYS}
        header["tests"] = list(self.tests)
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["tests"] = np.stack(list(self.tests.values())) if self.tests else None
        storage.write(path, "dataset", FORMAT_VERSION, header, arrays)

    @classmethod
    def read(cls, path: str | Path) -> "Dataset":
        """Open a file that `save` wrote, in this release or an earlier one."""

        def build(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Dataset:
            parts: dict[str, Any] = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in (header | arrays).items()
            }
            if parts["images"].ndim == 3:  # Formats 1 and 2 were grey.
                parts["images"] = parts["images"][..., None]
            parts["scale"] = Scale(*header.get("scale", EIGHT_BITS))
            test_sets = zip(header.get("tests", ()), arrays.get("tests", ()), strict=True)
            parts["tests"] = dict(test_sets)
            return cls(**parts)

        return storage.read(path, "dataset", FORMAT_VERSION, build)

    @property
    def _units(self) -> np.ndarray:
        """Number what a fold takes whole: the groups, or else the copies of each picture."""
        return self.originals if self.groups is None else self.groups

    @property
    def _drawable(self) -> np.ndarray:
        """The images that a seed may test: all but those given for validation."""
        every = np.arange(len(self.labels))
        return every if self.is_val is None else every[~self.is_val]

    def _split_all_classes(self, seed: int) -> Split:
        rng = np.random.default_rng([seed, _SPLIT])
        every = np.arange(len(self.labels))
        if not self.test_share:
            return Split(every, every[:0])
        if self.is_test is not None:
            test = every[self.is_test]
        elif self.folds:
            test = every[self.fold_of == seed % self.folds]
        elif self.train_per_class and self.groups is None:
            return self._draw_per_class(every, self.train_per_class, seed)
        else:
            test = self._drawable[self._draw(self._drawable, self.test_share, rng, least=1)]
        train = whole_train = np.delete(every, test)
        if self.sample is not None:
            train = self._thin(train, self.sample[0], rng)
            test = self._thin(test, self.sample[1], rng)
        if self.train_per_class:
            train = self._draw_per_class(whole_train, self.train_per_class, seed).train
        return Split(train, test)

    def _draw(
        self, pool: np.ndarray, share: float, rng: np.random.Generator, least: int = 0
    ) -> np.ndarray:
        """Return which images of `pool` are drawn, to be tested or validated on."""
        pictures, labels = self.originals[pool], self.labels[pool]
        if self.groups is not None:
            return splitting.draw_groups(self.groups[pool], labels, share, rng)
        count = max(round(share * len(np.unique(pictures))), 1)
        if self.tolerance:
            return splitting.draw_from_sequence(pictures, labels, count, self.tolerance, rng)
        return splitting.draw_share(pictures, labels, count, rng, least)

    def _thin(self, pool: np.ndarray, kept: int, rng: np.random.Generator) -> np.ndarray:
        pictures, labels = self.originals[pool], self.labels[pool]
        return pool[~splitting.draw_share(pictures, labels, len(pool) - kept, rng)]

    def _draw_per_class(self, pool: np.ndarray, count: int, seed: int) -> Split:
        rng = np.random.default_rng([seed, _PER_CLASS])
        validation = np.setdiff1d(pool, self._drawable)
        pool = np.setdiff1d(pool, validation)
        train, test = splitting.draw_per_class(self.originals[pool], self.labels[pool], count, rng)
        return Split(np.union1d(pool[train], validation), pool[test])

    def _of_classes(self, images: np.ndarray, seed: int, count: int | None) -> np.ndarray:
        if count is None:
            return images
        drawn = np.random.default_rng([seed, _CLASSES]).permutation(len(self.classes))[:count]
        return images[np.isin(self.labels[images], drawn)]

    def _describe_split(self, seed: int) -> str:
        if not self.test_share:
            return "no split: every image is fitted, and none is tested"
        train, test = self.split(seed)
        trained, tested = f"{len(train):,} to train on", f"{len(test):,} to test"
        if self.train_per_class:
            trained += f" ({self.train_per_class} a class)"
        if self.is_val is not None:
            trained += f", of which a search validates on {self.is_val.sum():,}"
        if self.tests:
            sizes = (f"{members.sum():,} in {name}" for name, members in self.tests.items())
            tested += f" ({', '.join(sizes)})"
        how = "drawn by seed" if self.redrawn else "as given"
        if self.folds:
            how = f"into {self.folds:,} folds, and under seed {seed}"
        return f"split {how}: {trained}; {tested}"

    def _describe_classes(self, seed: int) -> str:
        counts = self.counts(seed)
        sets = "/".join(next(iter(counts.values())))
        each = [f"{name} ({'/'.join(map(str, own.values()))})" for name, own in counts.items()]
        return f"classes ({sets}): {several(each, _CLASSES_SHOWN)}"


def fingerprints(images: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
    """Return a hash of each image's pixels and of any mask, as an array of byte strings."""
    hashes = np.empty(len(images), "S32")
    for index, image in enumerate(images):
        digest = hashlib.sha256(np.ascontiguousarray(image).data)
        if hidden is not None and hidden[index].any():
            digest.update(hidden[index].tobytes())
        hashes[index] = digest.digest()
    return hashes
