"""`Model`: a trained pipeline as one file, which labels images in whatever form users have them."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tasks.classification.batch import Batch
from tasks.classification.confidence import THRESHOLD, Calibration
from tasks.data import storage
from tasks.data.decoding import Decoded, decode, refuse
from tasks.data.labels import as_label
from tasks.data.listing import ImageFile
from tasks.data.preparation import Size
from tasks.data.scale import EIGHT_BITS, Scale, implied, of_new_image
from tasks.errors import InputError
from tasks.images.stacks import blocks, with_channels
from tasks.methods import catalogue
from tasks.methods.declarations import Method
from tasks.methods.plugins import Plugin
from tasks.models import model_file, weighing
from tasks.models.inputs import UNKNOWN, by_heading, class_names, prepare_each, with_new_classes
from tasks.models.model_file import FORMAT_VERSION, check_target
from tasks.models.repair_files import RepairFolder
from tasks.models.threads import by_block, in_threads
from tasks.pipeline import Pipeline
from tasks.pipeline.steps import PREDICTING_STEPS

Paths: TypeAlias = Iterable[str | Path | ImageFile]
BlackAndWhite: TypeAlias = tuple[float, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What a `Model` says of one image. It unpacks as ``label, distance, match``.

    Attributes
    ----------
    label : str
        The class, or "unknown" if the image was rejected.
    distance : float or None
        The distance to the nearest training image. A classifier gives None.
    match : str or None
        The name of that training image. A classifier gives None.
    confidence : float
        How sure the label is, from 0 to 1. It is NaN if the model can't tell.

    Examples
    --------
    >>> import pandas as pd
    >>> model = results.model()
    >>> predictions = model.predict(model.images[:2])
    >>> label, distance, match = predictions[0]
    >>> list(pd.DataFrame(predictions).columns)
    ['label', 'distance', 'match', 'confidence']
    """

    label: str
    distance: float | None
    match: str | None
    confidence: float = math.nan

    # It unpacks through `__getitem__`. If it were a tuple or had `__iter__`, pandas would take it
    # for a row of three values, and drop the confidence.
    def __getitem__(self, index: int | slice) -> Any:
        return (self.label, self.distance, self.match)[index]

    def __len__(self) -> int:
        return 3

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prediction | tuple) and self[:] == other[:]

    def __hash__(self) -> int:
        return hash(self[:])

    def __repr__(self) -> str:
        fields = f"label={self.label!r}, distance={self.distance!r}, match={self.match!r}"
        return f"Prediction({fields}, confidence={self.confidence:.3f})"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained recogniser, with all that it needs to label new images.

    Get one from `Model.load`, or from ``results.model()`` after a study. In the examples, `results`
    is a finished study of scikit-learn's digits.

    Attributes
    ----------
    pipeline : Pipeline
        The steps from an image to its label, and the training images. Its labels are indices into
        `classes`. Its plugins are never saved.
    classes : tuple of str
        The names of the classes.
    names : tuple of str
        Each training image's file name or row.
    scale : tuple
        The values of black and white in the training images as they were stored.
    about : dict
        The study and the run that it came from, and the rates measured there.
    own : sequence of str
        "KIND NAME" for each method that must come from a plugin, even if that is missing.
    columns : tuple of str
        The headings of the features' columns, if it was trained on a table.
    enrolled : bool
        Whether images have been added since its study.
    originals : sequence of str
        Hashes of training images as they were given, before they were moved or repaired.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> model, images = results.model(), load_digits().images
    >>> [found.label for found in model.predict(images[10:14])]
    ['0', '1', '2', '3']
    """

    pipeline: Pipeline
    classes: tuple[str, ...]
    names: tuple[str, ...]
    scale: Scale = EIGHT_BITS
    about: Mapping[str, Any] = field(default_factory=dict)
    own: Sequence[str] = ()
    columns: tuple[str, ...] = ()
    enrolled: bool = False
    originals: Sequence[str] = ()

    @classmethod
    def load(cls, path: str | Path, plugins: Iterable[Plugin | str | Path] = ()) -> "Model":
        """Open a model that this release or an earlier one wrote.

        Parameters
        ----------
        path : str or Path
            The .npz file.
        plugins : list of str or Path
            The Python files that define its methods, if any came from a plugin.

        Returns
        -------
        Model

        Examples
        --------
        >>> from tasks import Model
        >>> results.model().save("digits.npz")
        >>> Model.load("digits.npz").size
        (8, 8)
        """
        files = tuple(file if isinstance(file, Plugin) else Plugin.read(file) for file in plugins)

        def build(header: dict[str, Any], arrays: dict[str, Any]) -> Model:
            header = model_file.upgraded(header, files)
            model = cls(
                model_file.unpack_pipeline(header, arrays, files),
                classes=tuple(header["classes"]),
                names=tuple(header["names"]),
                scale=Scale(*header["scale"]),
                about=header["about"],
                own=[f"{name} {header['steps'][name][0]}" for name in header["from_plugins"]],
                columns=tuple(header.get("columns", ())),
                enrolled=header["enrolled"],
                originals=header["originals"],
            )
            model._check()
            if stored := header["calibration"]:
                vars(model)["calibration"] = Calibration.restore(stored)
            return model

        return storage.read(path, "model", FORMAT_VERSION, build)

    def save(self, path: str | Path) -> None:
        """Write one .npz file, which holds no pickle and no code. It appears whole or not at all.

        Parameters
        ----------
        path : str or Path
            An earlier model there is replaced. Any other file raises an `InputError`.

        Examples
        --------
        >>> results.model().save("digits.npz")
        """
        check_target(Path(path))
        # Without its plugin, a model is calibrated later, when it first predicts.
        calibration = self.calibration if self.can_predict else None
        header, arrays = model_file.pack_pipeline(self.pipeline)
        kept = "classes", "names", "about", "scale", "columns", "enrolled", "originals"
        header |= {name: getattr(self, name) for name in (*kept, "from_plugins")}
        header["calibration"] = calibration and calibration._asdict()
        storage.write(path, "model", FORMAT_VERSION, header, {"images": self.images, **arrays})

    @property
    def W(self) -> np.ndarray | None:
        """The basis, features by components, or None for raw pixels."""
        return self.pipeline.W

    @property
    def distance(self) -> str:
        """The name of its distance or classifier."""
        return model_file.spelled(self.pipeline.steps["classifier"]).method

    @cached_property
    def images(self) -> np.ndarray:
        """The training images, aligned and repaired. Grey ones have no axis for channels."""
        images = np.asarray(self.pipeline.images)
        return images[..., 0] if images.shape[3:] == (1,) else images

    @property
    def size(self) -> Size:
        """The width and height that new images are resized to."""
        return self.images.shape[2], self.images.shape[1]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The height, width and channels of a training image."""
        return with_channels(self.images[:1]).shape[1:]

    @property
    def from_plugins(self) -> list[str]:
        """The steps whose methods come from a plugin, such as "features" or "classifier"."""
        methods = self._methods.items()
        return [name for name, method in methods if not (method and catalogue.is_built_in(method))]

    @property
    def can_predict(self) -> bool:
        """Whether all its methods are here. A study may give a model without its plugin."""
        return not self._missing

    @cached_property
    def calibration(self) -> Calibration | None:
        """What gives the confidence. It is read from the file, or else learned when first needed.

        Its attribute `admitted` is the share of images of unknown classes that it accepted.
        """
        return weighing.calibrate(self._running)

    def predict(
        self, images: ArrayLike, scale: BlackAndWhite = None, *, reject: bool = False
    ) -> list[Prediction]:
        """Label images that are in memory.

        Parameters
        ----------
        images : array of shape (count, height, width) or (count, height, width, channels), or list
            They may have any size. In a list each may have its own, and may be a Pillow image.
            Flat rows are taken as images of the model's size. Masked pixels are filled in from W.
            If the model was trained on a table, a DataFrame's columns are taken by their headings.
        scale : (black, white), optional
            By default each image is judged by itself: it is on the training images' scale, or else
            it runs from 0 to 1, to 255 or to 65535.
        reject : bool, default False
            Whether to give the label "unknown" where the confidence is below one half.

        Returns
        -------
        list of Prediction

        Examples
        --------
        >>> from sklearn.datasets import load_digits
        >>> model, images = results.model(), load_digits().images
        >>> [found.label for found in model.predict([images[0], 0 * images[0]], reject=True)]
        ['0', 'unknown']
        """
        prepared, pipeline = self._prepare(images, scale), self._calibrated(reject)

        def label(rows: slice) -> list[Prediction]:
            return self._label(pipeline.batch(prepared[rows]), reject)

        parts = in_threads(pipeline, label, blocks(len(prepared)))
        return [found for part in parts for found in part]

    def predict_files(self, paths: Paths, *, reject: bool = False) -> list[Prediction]:
        """Label image files. One that can't be read raises an `InputError` that names it.

        Parameters
        ----------
        paths : list of str or Path
            The files.
        reject : bool, default False
            As for `predict`.

        Returns
        -------
        list of Prediction

        Examples
        --------
        >>> model = results.model()
        >>> from PIL import Image
        >>> Image.fromarray((255 * model.images[0]).astype("uint8")).save("digit.png")
        >>> model.predict_files(["digit.png"])[0].match == model.names[0]
        True
        """
        return _all_read(self.each_file(_files(paths), reject=reject))

    def each_file(
        self, files: Paths, *, reject: bool = False, repairs: RepairFolder | None = None
    ) -> Iterator[Prediction | InputError]:
        """Label image files as they are read, and go on past those that can't be read.

        Parameters
        ----------
        files : list of str or Path
            The files.
        reject : bool, default False
            As for `predict`.
        repairs : optional
            Where `repair_files` has the repaired images written meanwhile.

        Yields
        ------
        Prediction or InputError
            For each file in turn, its prediction or why it has none.

        Examples
        --------
        >>> from pathlib import Path
        >>> Path("empty.png").touch()
        >>> [type(found).__name__ for found in results.model().each_file(["empty.png"])]
        ['InputError']
        """
        listed, pipeline = _files(files), self._calibrated(reject)
        repairing = self._repairing if repairs else pipeline

        def label(block: tuple[range, Decoded]) -> list[Prediction | InputError]:
            indices, (images, faults, _) = block
            found: dict[int, Prediction | InputError] = dict(faults)
            if readable := [place for place in range(len(images)) if place not in faults]:
                test = pipeline.batch(images[readable])
                found |= zip(readable, self._label(test, reject), strict=True)
                if repairs:
                    test = test if repairing is pipeline else repairing.batch(images[readable])
                    repairs.write([indices[k] for k in readable], *weighing.repair(repairing, test))
            return [found[place] for place in range(len(images))]

        if repairs:
            repairs.claim()
        every = range(len(listed))
        read = ((every[rows], self._decode(listed[rows])) for rows in blocks(len(listed)))
        for part in in_threads(pipeline, label, read):
            yield from part

    def repair(
        self, images: ArrayLike, scale: BlackAndWhite = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill in what is masked or looks hidden.

        Parameters
        ----------
        images, scale
            As for `predict`.

        Returns
        -------
        repaired : ndarray
            The images at the model's `size`, from 0 to 1. Each keeps its own pose.
        hidden : ndarray of shape (count, height, width)
            How much of each pixel was replaced, from 0 to 1.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.datasets import load_digits
        >>> model, images = results.model(), load_digits().images
        >>> masked = np.ma.masked_array(images[:1])
        >>> masked[0, :2] = np.ma.masked
        >>> repaired, hidden = model.repair(masked)
        >>> hidden[0, :2].mean().item()
        1.0
        """
        return self._repair(self._prepare(images, scale))

    def repair_files(self, paths: Paths, folder: str | Path) -> list[list[Path]]:
        """Write each file's repaired image, and the map of what was hidden, as PNG files.

        Parameters
        ----------
        paths : list of str or Path
            The image files.
        folder : str or Path
            It gets the subfolders `repaired` and `hidden`.

        Returns
        -------
        list
            For each file, the paths of its two pictures.

        Examples
        --------
        >>> model = results.model()
        >>> from PIL import Image
        >>> Image.fromarray((255 * model.images[0]).astype("uint8")).save("digit.png")
        >>> [path.as_posix() for path in model.repair_files(["digit.png"], "repairs")[0]]
        ['repairs/repaired/digit.png', 'repairs/hidden/digit.png']
        """
        files = _files(paths)
        repairs = RepairFolder(folder, [file.name for file in files])
        _all_read(self.each_file(files, repairs=repairs))
        return [repairs.paths(index) for index in range(len(files))]

    def occlusion_map(self, images: ArrayLike, scale: BlackAndWhite = None) -> np.ndarray:
        """Say how surely each pixel is hidden.

        With the distance `robust`, this is what the match discounted. Otherwise it is the map that
        `repair` gives.

        Parameters
        ----------
        images, scale
            As for `predict`.

        Returns
        -------
        ndarray of shape (count, height, width)
            From 0 to 1, at the model's `size`. A map lies over its image as that was given.

        Examples
        --------
        >>> model = results.model()
        >>> model.occlusion_map(model.images[:3]).shape
        (3, 8, 8)
        """
        prepared, pipeline = self._prepare(images, scale), self._running
        if not len(prepared) or not pipeline.step("classifier").method.trust:
            _, hidden = self._repair(prepared)
            return hidden
        (trust,) = by_block(pipeline, lambda test: [test.own_trust(pipeline.trust(test))], prepared)
        return 1 - trust

    def add(self, images: ArrayLike, labels: Any, scale: BlackAndWhite = None) -> Self:
        """Return a new model that knows these images too. The basis stays as it is.

        If the model aligns images, each new one is aligned with the others of its class, where that
        helps. An image that its class already has is left out.

        Parameters
        ----------
        images, scale
            As for `predict`.
        labels : list, or str
            The class of each image, new or known, or one class for all of them.

        Returns
        -------
        Model

        Examples
        --------
        >>> import numpy as np
        >>> larger = results.model().add([np.eye(8)], "backslash")
        >>> larger.predict([np.eye(8)])[0].label
        'backslash'
        """
        prepared = self._prepare(images, scale)
        names = [f"added/{len(self.names) + index}" for index in range(len(prepared))]
        return self._with(prepared, labels, names)

    def add_files(self, paths: Paths, labels: Any) -> Self:
        """Return a new model that knows these image files too, as `add` does.

        Parameters
        ----------
        paths : list of str or Path
            The files. A prediction's `match` reports their names.
        labels : list, or str
            As for `add`.

        Returns
        -------
        Model

        Examples
        --------
        >>> from PIL import Image
        >>> Image.linear_gradient("L").save("ramp.png")
        >>> results.model().add_files(["ramp.png"], "ramp").names[-1]
        'ramp.png'
        """
        files = _files(paths)
        images, faults, _ = self._decode(files)
        refuse(list(faults.values()))
        return self._with(images, labels, [as_label(file.name) for file in files])

    def _repair(self, prepared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pipeline = self._repairing
        parts = by_block(pipeline, partial(weighing.repair, pipeline), prepared)
        repaired, hidden = parts or (self.images[:0], prepared[..., 0])
        return repaired, hidden

    def _with(self, images: np.ndarray, labels: Any, names: list[str]) -> Self:
        """Return the model with those of the prepared images that it does not have yet."""
        texts = class_names(labels, len(images))
        classes = with_new_classes(self.classes, texts)
        number_of = {name: number for number, name in enumerate(classes)}
        numbers = np.array([number_of[text] for text in texts], int)

        known = {*self.originals, *image_hashes(self.images, self.pipeline.labels)}
        hashes = image_hashes(images, numbers)
        new = [index for index, key in enumerate(hashes) if key not in known]
        if not new:
            return self
        return replace(
            self,
            pipeline=self._running.add(images[new], numbers[new]),
            classes=classes,
            names=(*self.names, *(names[index] for index in new)),
            scale=self._scale,
            # The rates that were measured, such as rr/clean/arc, are not the new model's.
            about={key: value for key, value in self.about.items() if "/" not in key},
            enrolled=True,
            originals=(*self.originals, *(hashes[index] for index in new)),
        )

    def _label(self, test: Batch, reject: bool) -> list[Prediction]:
        matches, _, evidence = weighing.weigh(self.pipeline, test)
        calibration = self.calibration
        confidences = calibration.confidence(evidence) if calibration else [np.nan] * len(test)
        predictions = []
        for label, index, distance, confidence in zip(*matches, confidences, strict=True):
            name = UNKNOWN if reject and confidence < THRESHOLD else self.classes[label]
            distance, match = (float(distance), self.names[index]) if index >= 0 else (None, None)
            predictions.append(Prediction(name, distance, match, float(confidence)))
        return predictions

    def _calibrated(self, reject: bool) -> Pipeline:
        """Return the pipeline, having calibrated it before any threads start."""
        if not self.calibration and reject:
            raise InputError("this model's plugin gives no confidence to reject by")
        return self.pipeline

    def _prepare(self, images: ArrayLike, scale: BlackAndWhite) -> np.ndarray:
        return prepare_each(by_heading(images, self.columns), self.image_shape, self._scale, scale)

    def _decode(self, files: Sequence[ImageFile]) -> Decoded:
        return decode(
            files, self.image_shape, partial(of_new_image, trained=self._scale, in_file=True)
        )

    @cached_property
    def _scale(self) -> Scale:
        return implied(self.scale, self.images)

    @cached_property
    def _repairing(self) -> Pipeline:
        return weighing.repairing(self._running)

    @cached_property
    def _methods(self) -> dict[str, Method | None]:
        """The method of each step, or None where its plugin is missing."""
        steps = (self.pipeline.steps[step.name] for step in PREDICTING_STEPS)
        return {step.name: model_file.available(step, self.own) for step in steps}

    @property
    def _missing(self) -> list[str]:
        steps = self.pipeline.steps
        return [steps[name].given.method for name, method in self._methods.items() if not method]

    @property
    def _running(self) -> Pipeline:
        """The pipeline, once it is certain that all its methods are here."""
        if self._missing:
            raise InputError(
                f"the model's method {self._missing[0]!r} came from a plugin; "
                "give the file that defines it, with --plugin FILE.py or plugins=[FILE]"
            )
        return self.pipeline

    def _check(self) -> None:
        """Raise ValueError if the parts don't fit together, and InputError for a missing plugin."""
        from_plugin = {name.split()[0] for name in self.own}
        if any(not method and name not in from_plugin for name, method in self._methods.items()):
            raise ValueError(f"it names the unknown method {self._missing[0]!r}")
        pipeline = self._running
        try:
            pipeline.check()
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


def image_hashes(images: np.ndarray, labels: np.ndarray) -> list[str]:
    """Return a short text for each image, which is equal only for the same pixels in one class."""
    return [
        f"{label}-{hashlib.blake2b(image.tobytes(), digest_size=8).hexdigest()}"
        for image, label in zip(np.asarray(images, np.float32), labels, strict=True)
    ]


def _files(paths: Paths) -> list[ImageFile]:
    paths = [paths] if isinstance(paths, str | Path) else paths
    return [p if isinstance(p, ImageFile) else ImageFile.at(Path(p), str(p)) for p in paths]


def _all_read(results: Iterable[Prediction | InputError]) -> list[Prediction]:
    """Return the predictions, or raise an error that names the files that could not be read."""
    results = list(results)
    refuse([result for result in results if isinstance(result, InputError)])
    return [result for result in results if isinstance(result, Prediction)]
