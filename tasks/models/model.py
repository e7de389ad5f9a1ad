"""A trained pipeline as one file, which labels images as users have them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tasks.classification.batch import Batch
from tasks.classification.confidence import THRESHOLD, Calibration
from tasks.data import storage
from tasks.data.decoding import Decoded, decode, refuse
from tasks.data.listing import ImageFile
from tasks.data.preparation import Size
from tasks.data.scale import EIGHT_BITS, Scale, implied, of_new_image
from tasks.data.selection import as_label
from tasks.errors import InputError
from tasks.images.stacks import blocks, with_channels
from tasks.methods import catalogue
from tasks.methods.catalogue import Plugin, Step
from tasks.methods.declarations import Method
from tasks.models import weighing
from tasks.models.inputs import prepare_each
from tasks.models.repair_files import RepairFolder
from tasks.pipeline import Pipeline

FORMAT_VERSION = 3
UNKNOWN = "unknown"
"""The label of an image that was rejected."""

Paths: TypeAlias = Iterable[str | Path | ImageFile]
Range: TypeAlias = tuple[float, float] | None

_STEPS = "align", "features", "projection", "classifier"
_PLUGGABLE = {"features": "features", "classifier": "distance"}  # With their kinds of method.
# Formats 1 and 2 don't say what came from a plugin, but no plugin could take one of these names.
_BUILT_IN_1 = {"arc", "cosine", "diffusion", "euclidean", "l1", "riemannian", "robust"}
_BUILT_IN_2 = _BUILT_IN_1 | {"crc", "emd", "lrc", "src"}


class _Triple(NamedTuple):
    label: str
    distance: float | None
    match: str | None


class Prediction(_Triple):
    """It unpacks as `label, distance, match`. A classifier gives None for the last two.

    Attributes:
        match: The name of the nearest training image, which `distance` is to.
        confidence: How sure the label is, from 0 to 1. NaN if the model cannot tell.
    """

    confidence: float = math.nan

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, confidence={self.confidence:.3f})"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that is needed to label new images.

    Attributes:
        pipeline: The steps from an image to its label, and the prepared training images, whose
            size new images are brought to. Its labels are indices into `classes`. Its plugins
            are never saved.
        names: Each training image's file name or row.
        scale: The values of black and white in the training images as they were stored.
        about: Where the model came from. It has no effect on predictions.
        own: The "KIND NAME" of methods that must come from a plugin, though it may be missing.
    """

    pipeline: Pipeline
    classes: tuple[str, ...]
    names: tuple[str, ...]
    scale: Scale = EIGHT_BITS
    about: Mapping[str, Any] = field(default_factory=dict)
    own: Sequence[str] = ()

    @classmethod
    def load(cls, path: str | Path, plugins: Iterable[Plugin | str | Path] = ()) -> "Model":
        """Open a file that `save` wrote. A plugin's method needs that plugin, or its path."""
        files = tuple(file if isinstance(file, Plugin) else Plugin.read(file) for file in plugins)

        def build(header: dict[str, Any], arrays: dict[str, Any]) -> Model:
            header = header if "steps" in header else _upgraded(header, files)
            steps: dict[str, Any] = {name: Step(*step) for name, step in header["steps"].items()}
            for name, kind in _PLUGGABLE.items():
                if files and name not in header["from_plugins"]:  # No namesake takes its place.
                    steps[name] = catalogue.step(kind, *steps[name])
            pipeline = Pipeline(
                arrays.pop("W", None), **arrays, **steps, seed=header["seed"], plugins=files
            )
            own = [f"{_PLUGGABLE[name]} {steps[name].method}" for name in header["from_plugins"]]
            names = tuple(header["classes"]), tuple(header["names"])
            model = cls(pipeline, *names, Scale(*header["scale"]), header["about"], own)
            model._check()
            if stored := header["calibration"]:
                vars(model)["calibration"] = Calibration.restore(stored)
            return model

        return storage.read(path, "model", FORMAT_VERSION, build)

    def save(self, path: str | Path) -> None:
        """Write one .npz file, with no pickle and no code, whole or not at all.

        An earlier model is replaced. Any other file raises an `InputError`.
        """
        check_target(Path(path))
        pipeline = self.pipeline
        header = {name: getattr(self, name) for name in ("classes", "names", "about", "scale")}
        header |= {"seed": int(pipeline.seed), "from_plugins": self.from_plugins}
        header["steps"] = {name: self._step(name) for name in _STEPS}
        # Without its plugin, a model is calibrated when it first predicts.
        calibration = None if self._lost else self.calibration
        header["calibration"] = calibration and calibration._asdict()
        arrays = {"images": self.images, "labels": pipeline.labels, "W": pipeline.W}
        arrays["H"] = pipeline.H if pipeline.step("projection").method.keeps_h else None
        arrays["extracted"] = pipeline.extracted
        storage.write(path, "model", FORMAT_VERSION, header, arrays)

    @property
    def W(self) -> np.ndarray | None:
        """The basis, features by components, or None for raw pixels."""
        return self.pipeline.W

    @property
    def distance(self) -> str:
        """The name of its distance or classifier."""
        return self._step("classifier").method

    @cached_property
    def images(self) -> np.ndarray:
        """The training images. Grey ones have no axis for channels."""
        images = np.asarray(self.pipeline.images)
        return images[..., 0] if images.shape[3:] == (1,) else images

    @property
    def size(self) -> Size:
        """The width and height that images are brought to."""
        return self.images.shape[2], self.images.shape[1]

    @property
    def from_plugins(self) -> list[str]:
        """Which of the steps "features" and "classifier" are a plugin's."""
        found = {name: self._method(name) for name in _PLUGGABLE}
        return [name for name, m in found.items() if m is None or not catalogue.is_built_in(m)]

    @cached_property
    def calibration(self) -> Calibration | None:
        """What gives the confidence: read from the file, or learnt from the training images."""
        return weighing.calibrate(self._running)

    def predict(
        self, images: ArrayLike, scale: Range = None, *, reject: bool = False
    ) -> list[Prediction]:
        """Label an array of count by height by width, grey or in colour, or a list of images.

        The images may have any size, and in a list each its own; there they may be Pillow's. Flat
        rows are taken as images of the model's own size. Masked pixels are filled in from W.

        Args:
            scale: The values of black and white. By default each image is judged alone: it is on
                the training images' scale, or else runs from 0 to 1, to 255 or to 65535.
            reject: Whether to give the label "unknown" where the confidence is below one half.
        """
        prepared, pipeline = self._prepare(images, scale), self._calibrated(reject)

        def label(rows: slice) -> list[Prediction]:
            return self._label(pipeline.batch(prepared[rows]), reject)

        parts = weighing.in_threads(pipeline, label, blocks(len(prepared)))
        return [found for part in parts for found in part]

    def predict_files(self, paths: Paths, *, reject: bool = False) -> list[Prediction]:
        """Label image files. One that cannot be read raises an `InputError` that names it."""
        return _sound(self.each_file(_files(paths), reject=reject))

    def repair_files(self, paths: Paths, folder: str | Path) -> list[list[Path]]:
        """Write each file's repaired image and its map under `folder`, and return their paths."""
        files = _files(paths)
        repairs = RepairFolder(folder, [file.name for file in files])
        _sound(self.each_file(files, repairs=repairs))
        return [repairs.paths(index) for index in range(len(files))]

    def each_file(
        self,
        files: Sequence[ImageFile],
        *,
        reject: bool = False,
        repairs: RepairFolder | None = None,
    ) -> Iterator[Prediction | InputError]:
        """Yield each file's prediction, or why it cannot be read. Others are read meanwhile."""
        pipeline = self._calibrated(reject)
        repairing = weighing.repairing(pipeline)

        def label(block: tuple[range, Decoded]) -> list[Prediction | InputError]:
            indices, (images, faults, _) = block
            found: dict[int, Prediction | InputError] = dict(faults)
            if sound := [place for place in range(len(images)) if place not in faults]:
                test = pipeline.batch(images[sound])
                found |= zip(sound, self._label(test, reject), strict=True)
                if repairs:
                    test = test if repairing is pipeline else repairing.batch(images[sound])
                    repairs.write([indices[k] for k in sound], *weighing.repair(repairing, test))
            return [found[place] for place in range(len(images))]

        if repairs:
            repairs.claim()
        read = ((range(len(files))[rows], self._decode(files[rows])) for rows in blocks(len(files)))
        for part in weighing.in_threads(pipeline, label, read):
            yield from part

    def repair(self, images: ArrayLike, scale: Range = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the images with what looks hidden filled in, and the map of that.

        Both are at the model's `size`, from 0 to 1. The arguments are those of `predict`.
        """
        return self._repair(self._prepare(images, scale))

    def occlusion_map(self, images: ArrayLike, scale: Range = None) -> np.ndarray:
        """Return how surely each pixel is hidden: what `robust` discounted, or `repair`'s map."""
        prepared = self._prepare(images, scale)
        if len(prepared) and self._running.step("classifier").method is weighing.robust:
            return 1 - weighing.explain(self.pipeline, prepared)[1]
        return self._repair(prepared)[1]

    def add(self, images: ArrayLike, labels: Any, scale: Range = None) -> Self:
        """Return a new model that knows these images too, in the same basis.

        `labels` has a class for each, new or known, or is one text for all. The others are as for
        `predict`. An image that its class has already is left out.
        """
        prepared = self._prepare(images, scale)
        names = [f"added/{len(self.names) + index}" for index in range(len(prepared))]
        return self._with(prepared, labels, names)

    def add_files(self, paths: Paths, labels: Any) -> Self:
        """Return the same as `add`, for image files. Their names are what a match reports."""
        files = _files(paths)
        images, faults, _ = self._decode(files)
        refuse(list(faults.values()))
        return self._with(images, labels, [as_label(file.name) for file in files])

    def _repair(self, prepared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pipeline = self._repairing
        parts = weighing.by_block(pipeline, partial(weighing.repair, pipeline), prepared)
        repaired, hidden = parts or (self.images[:0], prepared[..., 0])
        return repaired, hidden

    def _with(self, images: np.ndarray, labels: Any, names: list[str]) -> Self:
        labels = [labels] * len(images) if isinstance(labels, str) else labels
        if np.ndim(labels) == 0 or len(labels) != len(images):
            raise InputError(f"{len(images)} images need a list of as many labels, or one text")
        classes = _joined(self.classes, texts := [as_label(label) for label in labels])
        number = {name: index for index, name in enumerate(classes)}
        numbers, pipeline = np.array([number[text] for text in texts], int), self._running
        seen = set(zip(pipeline.labels, map(np.ndarray.tobytes, self.images), strict=True))
        keys = zip(numbers, map(np.ndarray.tobytes, np.asarray(images)), strict=True)
        new = [index for index, key in enumerate(keys) if key not in seen]
        if not new:
            return self
        return replace(
            self,
            pipeline=weighing.enrol(pipeline, images[new], numbers[new]),
            classes=classes,
            names=(*self.names, *(names[index] for index in new)),
            scale=self._scale,
            # The rates that were measured, such as rr/clean/arc, are not this model's.
            about={key: value for key, value in self.about.items() if "/" not in key},
        )

    def _label(self, test: Batch, reject: bool) -> list[Prediction]:
        matches, _, evidence = weighing.weigh(self.pipeline, test)
        sure = self.calibration.confidence(evidence) if self.calibration else [np.nan] * len(test)
        predictions = []
        for label, index, distance, confidence in zip(*matches, sure, strict=True):
            name = UNKNOWN if reject and confidence < THRESHOLD else self.classes[label]
            match = (float(distance), self.names[index]) if index >= 0 else (None, None)
            predictions.append(Prediction(name, *match))
            predictions[-1].confidence = float(confidence)
        return predictions

    def _calibrated(self, reject: bool) -> Pipeline:
        """Return the pipeline, having calibrated it before any threads start."""
        if not self.calibration and reject:
            raise InputError("this model's plugin gives no confidence to reject by")
        return self.pipeline

    def _prepare(self, images: ArrayLike, scale: Range) -> np.ndarray:
        return prepare_each(images, self._shape, self._scale, scale)

    def _decode(self, files: Sequence[ImageFile]) -> Decoded:
        return decode(files, self._shape, partial(of_new_image, trained=self._scale, in_file=True))

    @property
    def _shape(self) -> tuple[int, ...]:
        return with_channels(self.images[:1]).shape[1:]

    @cached_property
    def _scale(self) -> Scale:
        return implied(self.scale, self.images)

    @cached_property
    def _repairing(self) -> Pipeline:
        return weighing.repairing(self._running)

    def _step(self, name: str) -> Step:
        """Return a step with its method's name, as it is stored."""
        given = getattr(self.pipeline, name)
        method, values = given if isinstance(given, Step) else (given, {})
        return Step(getattr(method, "value", method), dict(values))

    def _method(self, name: str) -> Method | None:
        """Return a step's method, or None if its plugin is missing."""
        given = getattr(self.pipeline, name)
        if isinstance(given := given.method if isinstance(given, Step) else given, Method):
            return given
        method = catalogue.of_kind(_PLUGGABLE[name], self.pipeline.plugins).get(given)
        own = any(f"{kind} {given}" in self.own for kind in (name, _PLUGGABLE[name]))
        return None if method and own and catalogue.is_built_in(method) else method

    @property
    def _lost(self) -> list[str]:
        return [self._step(name).method for name in _PLUGGABLE if self._method(name) is None]

    @property
    def _running(self) -> Pipeline:
        if self._lost:
            raise InputError(
                f"the model's method {self._lost[0]!r} came from a plugin; "
                "give the file that defines it, with --plugin FILE.py or plugins=[FILE]"
            )
        return self.pipeline

    def _check(self) -> None:
        """Raise ValueError if the parts don't fit together, and InputError for a lost method."""
        pipeline = self._running
        try:
            _ = pipeline.train, [pipeline.step(name) for name in _STEPS]
        except InputError as error:
            raise ValueError(str(error)) from None
        labels = pipeline.labels
        named = np.isin(labels, np.arange(len(self.classes))).all()
        if not named or labels.dtype.kind not in "iu" or len(self.names) != len(labels):
            raise ValueError("its images, labels and names do not agree")
        if not -np.inf < self.scale.black < self.scale.white < np.inf:
            raise ValueError("its scale does not rise from black to white")
        if not isinstance(pipeline.seed, int) or pipeline.seed < 0:
            raise ValueError("its seed is not a whole number")


def check_target(path: Path) -> None:
    """Raise InputError unless a model may be written here: an .npz may be the user's images."""
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        try:
            storage.read(path, "model", FORMAT_VERSION, lambda header, arrays: None)
        except InputError:
            raise InputError(
                f"{path} is there already; remove it, or choose another name"
            ) from None


def _upgraded(header: dict[str, Any], plugins: tuple[Plugin, ...]) -> dict[str, Any]:
    """Return a header of format 1 or 2 in format 3. Format 2's calibration let blanks pass."""
    name, values = header["distance"], header["parameters"]
    built_in = name in (_BUILT_IN_2 if "seed" in header else _BUILT_IN_1)
    method = catalogue.recognisers(() if built_in else plugins).get(name)
    # Format 1 kept every axis among the parameters.
    values = {key: values.get(key) for key in (method.parameters if method else ())}
    steps = {"features": ["grey"], "projection": [header["projection"]]}
    return {"scale": EIGHT_BITS, "seed": 0, **header} | {
        "steps": steps | {"classifier": [name, values]},
        "from_plugins": [] if built_in else ["classifier"],
        "calibration": None,
    }


def _joined(classes: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """Return the classes and then the new labels, refusing what may be a slip for a known one."""
    spellings = {name.casefold(): name for name in classes}
    for label in (new := sorted(set(labels) - set(classes))):
        if not label:
            raise InputError(f"image {labels.index(label)} has no label")
        other = spellings.setdefault(label.strip().casefold(), label)
        if other != label and len(label) > 1:  # The letters A and a are two classes.
            raise InputError(f"the label {label!r} is much like {other!r}; spell them alike")
    return *classes, *new


def _files(paths: Paths) -> list[ImageFile]:
    paths = [paths] if isinstance(paths, str | Path) else paths
    return [p if isinstance(p, ImageFile) else ImageFile.at(Path(p), str(p)) for p in paths]


def _sound(results: Iterable[Prediction | InputError]) -> list[Prediction]:
    results = list(results)
    refuse([result for result in results if isinstance(result, InputError)])
    return [result for result in results if isinstance(result, Prediction)]
