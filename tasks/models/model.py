"""A trained recogniser as one file: the basis, the training images, and how to compare them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tasks.data import storage
from tasks.data.dataset import Dataset
from tasks.data.decoding import decode_all
from tasks.data.listing import ImageFile
from tasks.data.preparation import Size, as_stack, prepare
from tasks.errors import InputError
from tasks.methods import catalogue
from tasks.methods.declarations import Distance
from tasks.methods.parameters import Value
from tasks.recognition.projection import BLOCK, blocks
from tasks.recognition.recognizer import Recognizer

FORMAT_VERSION = 1
FILES_AT_ONCE = 4 * BLOCK

_HEADER = "classes", "names", "distance", "projection", "parameters", "about"


class Prediction(NamedTuple):
    """An image's class, and the distance to and the name of the training image that it matched."""

    label: str
    distance: float
    match: str


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that is needed to label new images.

    Attributes:
        images: The prepared training images, whose size new images are brought to.
        labels: Each training image's index into `classes`.
        names: Each training image's file name or row.
        W: The basis, pixels by components, or None for raw pixels.
        H: The training images' codes, where the projection is "nnls".
        parameters: Values for the distance's parameters.
        about: Where the model came from. It has no effect on predictions.
        plugins: Where to look for the distance, beside the built-in ones. They are never saved.
    """

    images: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    names: tuple[str, ...]
    W: np.ndarray | None
    H: np.ndarray | None
    distance: str
    projection: str
    parameters: Mapping[str, Value] = field(default_factory=dict)
    about: Mapping[str, Any] = field(default_factory=dict)
    plugins: tuple[catalogue.Plugin, ...] = ()

    @classmethod
    def from_training(
        cls,
        dataset: Dataset,
        train: np.ndarray,
        W: np.ndarray | None,
        *,
        distance: str,
        projection: str = "orthogonal",
        H: np.ndarray | None = None,
        parameters: Mapping[str, Value] | None = None,
        about: Mapping[str, Any] | None = None,
        plugins: tuple[catalogue.Plugin, ...] = (),
    ) -> "Model":
        """Return the model that matches with the images of `dataset` at the indices `train`."""
        return cls(
            dataset.images[train],
            dataset.labels[train],
            dataset.classes,
            tuple(dataset.names[index] for index in train),
            W,
            H if W is not None and projection == "nnls" else None,
            distance,
            projection,
            dict(parameters or {}),
            dict(about or {}),
            plugins,
        )

    @classmethod
    def load(
        cls, path: str | Path, plugins: Iterable[catalogue.Plugin | str | Path] = ()
    ) -> "Model":
        """Open a file that `save` wrote. A plugin's distance needs that plugin, or its path."""
        files = tuple(
            plugin if isinstance(plugin, catalogue.Plugin) else catalogue.Plugin.read(plugin)
            for plugin in plugins
        )

        def build(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
            fields = {name: header[name] for name in _HEADER}
            fields |= {name: tuple(header[name]) for name in ("classes", "names")}
            fields |= {"W": arrays.get("W"), "H": arrays.get("H")}
            model = cls(arrays["images"], arrays["labels"], **fields, plugins=files)
            model._check()
            return model

        return storage.read(path, "model", FORMAT_VERSION, build)

    def save(self, path: str | Path) -> None:
        """Write one .npz file, with no pickle and no code. It appears whole or not at all."""
        header = {name: getattr(self, name) for name in _HEADER}
        arrays = {"images": self.images, "labels": self.labels, "W": self.W, "H": self.H}
        storage.write(path, "model", FORMAT_VERSION, header, arrays)

    @property
    def size(self) -> Size:
        """The width and height that images are brought to."""
        return self.images.shape[2], self.images.shape[1]

    def predict(self, images: ArrayLike) -> list[Prediction]:
        """Label an array of count by height by width, grey or in colour, in 0-1 or 0-255.

        The images may have any size, and in a list each its own. Flat rows are taken as images of
        the model's own size.
        """
        if isinstance(images, list | tuple) and len({np.shape(image) for image in images}) != 1:
            prepared = [self._prepare([image])[0] for image in images]
            return self.match(np.reshape(prepared, (-1, *self.images.shape[1:])))
        return self.match(self._prepare(images))

    def predict_files(self, paths: Iterable[str | Path]) -> list[Prediction]:
        """Label image files. One that cannot be read raises an `InputError` that names it."""
        if isinstance(paths, str | Path):
            paths = [paths]
        files = [ImageFile.at(Path(path), str(path)) for path in paths]
        return [
            prediction
            for block in blocks(len(files), FILES_AT_ONCE)
            for prediction in self.match(decode_all(files[block], self.size))
        ]

    def match(self, prepared: np.ndarray) -> list[Prediction]:
        """Label images that are already prepared, like those of a `Dataset`."""
        own = {name: self.parameters.get(name) for name in self._distance.parameters}
        found = self._recognizer.match(prepared, [self._distance], {self.distance: own})[
            self.distance
        ]
        return [
            Prediction(self.classes[self.labels[index]], float(distance), self.names[index])
            for index, distance in zip(found.index, found.distance, strict=True)
        ]

    def _prepare(self, images: Any) -> np.ndarray:
        stack = np.asarray(images)
        if stack.ndim == 2 and stack.shape[1] == self.images[0].size:
            stack = stack.reshape(-1, *self.images.shape[1:])
        if stack.ndim == 2 or (stack.ndim == 3 and stack.shape[2] <= 4 < self.size[0]):
            raise InputError(
                f"images must be count by height by width, not of shape {stack.shape}; "
                "for a single image, pass [image]"
            )
        return prepare(as_stack(stack), self.size)

    @cached_property
    def _recognizer(self) -> Recognizer:
        return Recognizer(self.W, self.images, self.labels, projection=self.projection, H=self.H)

    @cached_property
    def _distance(self) -> Distance:
        known = catalogue.distances(self.plugins)
        if self.distance not in known:
            raise InputError(
                f"the model's distance {self.distance!r} is not built in; "
                "give the file that defines it, with --plugin FILE.py or plugins=[FILE]"
            )
        return known[self.distance]

    def _check(self) -> None:
        """Raise ValueError if the parts don't fit together, and InputError for a lost distance."""
        try:
            _ = self._recognizer
        except InputError as error:
            raise ValueError(str(error)) from None
        named = np.isin(self.labels, np.arange(len(self.classes))).all()
        if not named or self.labels.dtype.kind not in "iu" or len(self.names) != len(self.images):
            raise ValueError("its images, labels and names do not agree")
        _ = self._distance
