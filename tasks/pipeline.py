"""The one route from an image to its label: align, features, factorize, project, classify."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from tasks.classification import answers
from tasks.classification.batch import Batch
from tasks.errors import InputError
from tasks.factorization.fit import Fit, blend
from tasks.feature_extraction.extraction import extract, repaint, spread
from tasks.images.stacks import Selection, blocks, read_only, with_channels
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Distance, Method
from tasks.methods.parameters import Value
from tasks.methods.plugins import Plugin
from tasks.projection.basis import Basis

Given: TypeAlias = Step | Method | Value
"""A method or its name, with or without values for its parameters."""


class Matches(NamedTuple):
    """For each image, its label, the training image that it matched, and the distance to that.

    A classifier matches no image, so its indices are -1 and its distances NaN.
    """

    label: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    distance: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """Labelled training images in a basis, with the steps that a test image goes through.

    A name is looked up when its step first runs, and what methods derive from the training images
    is computed once. Images are count by height by width by channels. Grey ones need no channels.

    Attributes:
        W: The basis, features by r, or None where features are their own codes.
        images: The training images, as the fit repaired them.
        labels: Their classes, as integers.
        H: The fit's codes, r by count. Without them, every projection codes the training images.
        extracted: The training images' features, where they were repaired or are known already.
        seed: With its name, this fixes each classifier's `rng`.
        plugins: Where names are looked up before the built-in methods.
    """

    W: np.ndarray | None
    images: np.ndarray | Selection
    labels: np.ndarray
    align: Given = False
    features: Given = "grey"
    projection: Given = "orthogonal"
    classifier: Given = "riemannian"
    H: np.ndarray | None = None
    extracted: np.ndarray | None = None
    seed: int = 0
    plugins: tuple[Plugin, ...] = ()

    @classmethod
    def from_fit(
        cls,
        fit: Fit,
        images: Selection,
        labels: np.ndarray,
        steps: Mapping[str, Given],
        **more: Any,
    ) -> Self:
        """Return the pipeline of a fit to these images, which repairs them where it has a trust.

        `steps` may hold those of the fit too. The other keywords are attributes.
        """
        more |= {f.name: steps[f.name] for f in fields(cls) if f.name in steps}
        plain = cls(fit.W, images, labels, H=fit.H, **more)
        if fit.trust is None:
            return plain
        features, pictorial = plain.train.features, plain.step("features").method.pictorial
        repaired = np.empty(images.shape if pictorial else features.shape, np.float32)
        white = max(1, images.array.max()) if pictorial else None
        for rows in blocks(len(images)):
            given = features[rows]
            trust = fit.trust.T[rows].reshape(given.shape)
            fill = (fit.H[:, rows].T @ fit.W.T).reshape(given.shape)
            mixed = blend(given, trust, fill.clip(0, white))
            repaired[rows] = repaint(images[rows], given, mixed, trust) if pictorial else mixed
        if pictorial:
            return replace(plain, images=repaired, extracted=None)
        return replace(plain, extracted=repaired)

    def add(self, images: np.ndarray, labels: np.ndarray) -> Self:
        """Return a pipeline that has these sound images too, in the same basis."""
        images = with_channels(images)
        features = extract(self.step("features"), Selection(images))
        H = extracted = None
        if self.H is not None and self.step("projection").method.keeps_h:
            H = np.hstack([self.H, self.train.basis.encode(features.flat(slice(None))).T])
        if self.extracted is not None:
            extracted = np.concatenate([self.extracted, features[:]])
        images = np.concatenate([self._images[:], images])
        return replace(
            self, images=images, labels=np.append(self.labels, labels), H=H, extracted=extracted
        )

    def step(self, name: str, given: Given = None) -> Step:
        """Return the step of this name, or the one `given` in its place, with its method."""
        given = getattr(self, name) if given is None else given
        method, values = given if isinstance(given, Step) else (given, {})
        kind = Distance.kind if name == "classifier" else name
        return catalogue.step(kind, method, values, self.plugins)

    @cached_property
    def train(self) -> Batch:
        """The training images, as methods see them."""
        images, labels = self._images, read_only(np.array(self.labels))
        if not len(images) or not images.length:
            raise InputError("there are no training images to match with")
        if labels.shape != (len(images),):
            raise InputError(f"{len(images)} images need as many labels, not {labels.shape}")
        if self.extracted is None:
            features = extract(self.step("features"), images)
        else:
            features = Selection(self.extracted)
        basis = Basis(self.W, self.step("projection").method, features)
        if basis.W is None:
            return Batch(images, features, basis, labels)
        if len(basis.W) != features.length:
            raise InputError(
                f"W has {len(basis.W)} rows, but an image has {features.length} values"
            )
        H = self.H if basis.projection.keeps_h else None
        if H is not None and H.shape != (shape := (basis.W.shape[1], len(images))):
            raise InputError(f"H must be components by images, {shape}, not {H.shape}")
        return Batch(images, features, basis, labels, H)

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, in order."""
        return np.unique(self.labels)

    def prepare(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a block of test images aligned, and their features. Neither depends on W."""
        images = with_channels(np.ma.filled(images, 0))
        if images.shape[1:] != self._images.shape[1:]:
            raise InputError(
                "images must have the training images' height and width, and channels, "
                f"{self._images.shape[1:]}, not {images.shape[1:]}"
            )
        aligned = Selection(self._register(read_only(images)))
        return aligned[:], extract(self.step("features"), aligned)[:]

    def project(
        self, images: np.ndarray, features: np.ndarray, hidden: np.ndarray | None = None
    ) -> Batch:
        """Return prepared images, with what is `hidden` or looks damaged filled in from W."""
        basis, step = self.train.basis, self.step("features")
        if hidden is None and (basis.W is None or not basis.projection.repairs):
            return Batch(Selection(images), Selection(features), basis)
        if hidden is not None and self.step("align").method.value:
            raise InputError("images with masked pixels can't be aligned; use align: false")
        unknown = None if hidden is None else spread(hidden, step, features.shape)
        repaired, trust = basis.repair(features, unknown)
        codes = basis.encode(Selection(repaired).flat(slice(None)))
        if not step.method.pictorial:
            return Batch(Selection(images), Selection(repaired), basis, H=codes.T)
        whole = repaint(images, features, repaired, trust)
        given = images if hidden is None else np.where(hidden[..., None], whole, images)
        by_pixel = read_only(trust.reshape(*images.shape[:3], -1).mean(axis=3))
        return Batch(Selection(whole), Selection(repaired), basis, None, codes.T, given, by_pixel)

    def classify(self, test: Batch, classifier: Given = None) -> tuple[Matches, np.ndarray]:
        """Return the matches, and a table with a column for each training image or class."""
        step = self.step("classifier", classifier)
        name, title = step.method.name, step.method.title
        if isinstance(step.method, Distance):
            shape = len(test), len(self.train)
            table = answers.distance_table(step(test, self.train), name, shape)
            index, distance = answers.least(table, title)
            return Matches(np.asarray(self.labels)[index], index, distance), table
        table = answers.class_costs(self.fitted(step)(test), name, len(test), self.classes)
        index, _ = answers.least(table, title)
        return self.blank(len(test))._replace(label=self.classes[index]), table

    def weigh(self, test: Batch, classifier: Given = None) -> tuple[Matches, np.ndarray]:
        """Return a batch's matches, and its costs: images by `classes`, least at the label.

        A class costs the least distance to an image of it, or minus the classifier's score.
        """
        matches, table = self.classify(test, classifier)
        if isinstance(self.step("classifier", classifier).method, Distance):
            order, starts = self.train.once(_by_class)
            table = np.minimum.reduceat(table[:, order].astype(float), starts, axis=1)
        return matches, table

    def fitted(self, classifier: Given = None) -> Callable[[Batch], Any]:
        """Fit a classifier, unless that has been done, and return its function of a test batch."""
        method, values = self.step("classifier", classifier)
        function = self.train.once(_fit, method.function, method.name, self.seed, *values.items())
        if not callable(function):
            raise InputError(
                f"{method.title} must return a function of the test images, such as "
                f"`lambda test: model.predict(test.codes)`, not {type(function).__name__}"
            )
        return function

    def batch(self, images: np.ndarray) -> Batch:
        """Return a block of test images as methods see them. Masked pixels are filled in from W."""
        hidden = None
        if np.ma.is_masked(images):
            hidden = np.ma.getmaskarray(images).reshape(*images.shape[:3], -1).max(axis=3)
        return self.project(*self.prepare(images), hidden)

    def batches(self, images: np.ndarray) -> Iterator[tuple[slice, Batch]]:
        """Yield any number of images block by block, each with its place."""
        for rows in blocks(len(images)):
            yield rows, self.batch(images[rows])

    def encode(self, images: np.ndarray) -> np.ndarray:
        """Return the codes of `images`, count by r."""
        codes = [test.codes for _, test in self.batches(images)]
        return np.concatenate(codes or [self.train.codes[:0]])

    def match(self, images: np.ndarray, classifier: Given = None) -> Matches:
        """Return the images' matches, by the pipeline's own classifier or by another."""
        found = self.blank(len(images))
        for rows, test in self.batches(images):
            for whole, part in zip(found, self.classify(test, classifier)[0], strict=True):
                whole[rows] = part
        return found

    def costs(self, images: np.ndarray, classifier: Given = None) -> np.ndarray:
        """Return the costs of `weigh` for any number of images."""
        costs = np.empty((len(images), len(self.classes)))
        for rows, test in self.batches(images):
            _, costs[rows] = self.weigh(test, classifier)
        return costs

    def blank(self, count: int) -> Matches:
        """Return room for the matches of `count` images."""
        labels = np.empty(count, self.classes.dtype)
        return Matches(labels, np.full(count, -1, np.intp), np.full(count, np.nan))

    @cached_property
    def _images(self) -> Selection:
        if isinstance(self.images, Selection):
            return self.images
        if np.ma.is_masked(self.images):
            raise InputError("training images must not be masked; pass them as they were repaired")
        return Selection(with_channels(self.images))

    @cached_property
    def _register(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.step("align")(self._images, np.asarray(self.labels))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out whatever the methods have fitted or cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _fit(train: Batch, fit: Callable, name: str, seed: int, *values: tuple[str, Value]) -> Any:
    return fit(train, np.random.default_rng([seed, zlib.crc32(name.encode())]), **dict(values))


def _by_class(train: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts the images by class, and where each class starts in it."""
    order = np.argsort(np.asarray(train.labels), kind="stable")
    return order, np.unique(np.asarray(train.labels)[order], return_index=True)[1]
