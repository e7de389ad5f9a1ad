"""A set of labelled images, with the rules by which it is split and scored."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tasks.data import storage
from tasks.data.splitting import Split, divide, divide_sequence
from tasks.errors import InputError

FORMAT_VERSION = 1
TEST_SHARE = 1 / 3

# Streams of one seed, apart from each other and from the seed's other uses.
_SPLIT, _HOLD_OUT = 7001, 7002


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled images of one size.

    Attributes:
        images: Count by height by width, float32, from 0 (black) to 1 (white).
        labels: Each image's index into `classes`.
        names: Each image's file name or row.
        is_test: Which images are set aside for testing, if the data comes divided.
        test_share: The share that a split draws for testing otherwise.
        sample: How many training and test images a split keeps, if not all.
        tolerance: How far a label may be from the true one and still count as right.
        credit: Who made the data.
        note: What a reader of its rates must know.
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

    def __repr__(self) -> str:
        count, height, width = self.images.shape
        return f"<Dataset: {count} images, {width} by {height}, in {len(self.classes)} classes>"

    @property
    def shape(self) -> tuple[int, int]:
        """An image's height and width."""
        return self.images.shape[1], self.images.shape[2]

    @cached_property
    def digest(self) -> str:
        """A hash of all that affects a rate. Names, of files or of classes, do not."""
        rules = json.dumps([self.images.shape, self.test_share, self.sample, self.tolerance])
        digest = hashlib.sha256(rules.encode())
        digest.update(self._fingerprints.tobytes())
        digest.update(self.labels.astype("<i8").tobytes())
        digest.update(b"" if self.is_test is None else self.is_test.tobytes())
        return digest.hexdigest()

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the index of the first one with the same pixels."""
        _, first, inverse = np.unique(self._fingerprints, return_index=True, return_inverse=True)
        return first[inverse]

    @cached_property
    def _fingerprints(self) -> np.ndarray:
        return fingerprints(self.images)

    def split(self, seed: int) -> Split:
        """Return the training and test images for a seed."""
        rng = np.random.default_rng([seed, _SPLIT])
        if self.is_test is None:
            every = np.arange(len(self.labels))
            count = self._count(every, self.test_share)
            sides = divide(every, self.labels, self.originals, count, rng, least=1)
        else:
            sides = Split(np.flatnonzero(~self.is_test), np.flatnonzero(self.is_test))
        if self.sample is None:
            return sides
        train, test = (
            divide(side, self.labels, self.originals, len(side) - kept, rng).train
            for side, kept in zip(sides, self.sample, strict=True)
        )
        return Split(train, test)

    def hold_out(self, train: np.ndarray, share: float, seed: int) -> Split:
        """Divide a training set into images to fit on and a `share` of images to validate on.

        Every validation image can still be recognised: its class, or its neighbours, stay behind.
        """
        rng = np.random.default_rng([seed, _HOLD_OUT])
        arguments = train, self.labels, self.originals, self._count(train, share), rng
        if self.tolerance:
            sides = divide_sequence(*arguments, reach=self.tolerance)
        else:
            sides = divide(*arguments)
        if not len(sides.test):
            raise InputError(
                "a search needs validation images, but no class has two different training "
                "images; add images, or give fixed values in place of ranges"
            )
        return sides

    def correct(self, predicted_labels: np.ndarray, true_labels: np.ndarray) -> np.ndarray:
        """Return which predictions count as right."""
        return np.abs(np.subtract(predicted_labels, true_labels, dtype=np.int64)) <= self.tolerance

    def save(self, path: str | Path) -> None:
        """Write one .npz file that `Dataset.read` opens."""
        fields = "classes", "names", "test_share", "sample", "tolerance", "credit", "note"
        header = {name: getattr(self, name) for name in fields}
        arrays = {"images": self.images, "labels": self.labels, "is_test": self.is_test}
        storage.write(path, "dataset", FORMAT_VERSION, header, arrays)

    @classmethod
    def read(cls, path: str | Path) -> "Dataset":
        """Open a file that `save` wrote, in this release or an earlier one."""

        def build(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Dataset:
            fields: dict[str, Any] = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in header.items()
            }
            return cls(arrays["images"], arrays["labels"], is_test=arrays.get("is_test"), **fields)

        return storage.read(path, "dataset", FORMAT_VERSION, build)

    def _count(self, pool: np.ndarray, share: float) -> int:
        return max(round(share * len(np.unique(self.originals[pool]))), 1)


def fingerprints(images: np.ndarray) -> np.ndarray:
    """Return a hash of each image's pixels, as an array of byte strings."""
    return np.array([hashlib.sha256(image.tobytes()).digest() for image in images], "S32")
