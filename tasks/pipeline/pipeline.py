"""`Pipeline`: train the steps in turn, and then label new images with them."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from tasks.classification import answers
from tasks.classification.batch import Batch, moved_back
from tasks.errors import InputError
from tasks.images.stacks import Selection, blocks, read_only, with_channels
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Distance
from tasks.methods.parameters import Value
from tasks.methods.plugins import Plugin
from tasks.pipeline.steps import (
    PREDICTING_STEPS,
    STEPS,
    Classify,
    Extract,
    Factorize,
    Given,
    Memory,
    Preparation,
    Project,
    State,
    no_memory,
)
from tasks.projection.basis import Basis


class Matches(NamedTuple):
    """For each image: its label, the training image that it matched, and the distance to that.

    A classifier matches no image, so its indices are -1 and its distances are NaN.
    """

    label: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    distance: np.ndarray


class Pipeline:
    """Labelled training images in a basis, with the steps that a new image goes through.

    `Pipeline.fit` trains one. The constructor takes the parts of one that is trained already, as a
    model file holds them. Images are count by height by width by channels, and grey ones may leave
    the channels out.

    Parameters
    ----------
    W
        The basis, features by r. With None, the features are their own codes.
    images, labels
        The training images, aligned and repaired, and their classes as integers.
    H
        The fit's codes, r by count. Without them, every projection codes the training images.
    extracted
        The training images' features, if they were repaired or are known already.
    learned
        The saved state of each step, by the step's name.
    seed
        With a classifier's name, this fixes its `rng`.
    plugins
        Where names are looked up before the built-in methods.
    **methods
        The method of each step, such as ``projection="nnls"`` or ``classifier="arc"``.
    """

    def __init__(
        self,
        W: np.ndarray | None,
        images: np.ndarray | Selection,
        labels: np.ndarray,
        *,
        H: np.ndarray | None = None,
        extracted: np.ndarray | None = None,
        learned: Mapping[str, State] = {},
        seed: int = 0,
        plugins: tuple[Plugin, ...] = (),
        **methods: Given,
    ) -> None:
        self.W, self.images, self.labels, self.H, self.extracted = W, images, labels, H, extracted
        self.seed, self.plugins, self.methods = seed, plugins, methods
        self.steps = {s.name: s(methods, learned.get(s.name), seed, plugins) for s in STEPS}
        if strange := methods.keys() - self.steps.keys():
            raise TypeError(f"a pipeline has no step {min(strange)!r}")
        self._other_classifiers: dict[object, Classify] = {}

    @classmethod
    def fit(
        cls,
        images: np.ndarray | Selection,
        labels: np.ndarray,
        methods: Mapping[str, Given],
        *,
        hidden: np.ndarray | None = None,
        labels_seen: Mapping[str, np.ndarray | None] = {},
        learned: Mapping[str, State] = {},
        memory: Memory = no_memory,
        seed: int = 0,
        plugins: tuple[Plugin, ...] = (),
    ) -> Self:
        """Fit each step in turn, on the training images as the steps before it left them.

        Parameters
        ----------
        methods
            The method on each axis, and the "classifier". The algorithm's values include `r`.
        hidden
            True at each pixel that is unknown, which the factorization then leaves out.
        labels_seen
            For a step that must not see all the labels, what it gets in their place.
        learned
            The states of any steps that are fitted already, such as those of a stored trial.
        memory
            A cache for these training images, so that several fits can share their preparation.

        Examples
        --------
        >>> from sklearn.datasets import load_digits
        >>> from tasks.methods.catalogue import Step
        >>> digits = load_digits()
        >>> methods = {"algorithm": Step("pca", {"r": 20}), "classifier": "cosine"}
        >>> pipeline = Pipeline.fit(digits.images[3:] / 16, digits.target[3:], methods)
        >>> pipeline.match(digits.images[:3] / 16).label
        array([0, 1, 2])
        """
        steps = {s.name: s(methods, learned.get(s.name), seed, plugins, memory) for s in STEPS}
        train = untouched(_training_images(images, labels), labels, hidden)
        for name, step in steps.items():
            train = replace(train, labels=_frozen(labels_seen.get(name, labels)))
            if step.state is None:
                step.state = step.fit(train)
            train = step.transform_training(train)

        factors = steps[Factorize.name].state or {}
        chosen: dict[str, Any] = {s.name: steps[s.name].given for s in PREDICTING_STEPS}
        pipeline = cls(
            factors.get("W"),
            train.pixels,
            labels,
            H=factors.get("H"),
            extracted=None if train.feature_method.pictorial else train.features[:],
            seed=seed,
            plugins=plugins,
            **chosen,
        )
        pipeline.steps = steps
        pipeline.train = replace(train, hidden=None, unrepaired=None)
        return pipeline

    @cached_property
    def train(self) -> Batch:
        """The training images, after all the steps."""
        train = untouched(_training_images(self.images, self.labels), self.labels)
        if self.extracted is None:
            train = self.steps[Extract.name].transform_training(train)
        else:
            method = self.step(Extract.name).method
            train = replace(train, features=Selection(self.extracted), feature_method=method)
        train = replace(train, basis=Basis(self.W), H=None if self.W is None else self.H)
        train = self.steps[Project.name].transform_training(train)
        if (W := train.basis.W) is not None:
            if len(W) != (length := train.features.length):
                raise InputError(f"W has {len(W)} rows, but an image has {length} values")
            if train.H is not None and train.H.shape != (shape := (W.shape[1], len(train))):
                raise InputError(f"H must be components by images, {shape}, not {train.H.shape}")
        return train

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, in order."""
        return np.unique(self.labels)

    @property
    def learned(self) -> dict[str, State]:
        """What a model must keep of each step that has been fitted."""
        return {name: step.saved() for name, step in self.steps.items() if step.state is not None}

    def step(self, name: str) -> Step:
        """Return the method of the step with this name, and its values."""
        return self.steps[name].chosen

    def replace(self, **changes: Any) -> Self:
        """Return a pipeline with some arguments changed. A new method starts with no state."""
        arguments = self.__getstate__()
        arguments["learned"] = {k: state for k, state in self.learned.items() if k not in changes}
        return type(self)(**arguments | changes)

    def subset(self, rows: np.ndarray, labels: np.ndarray) -> Self:
        """Return a pipeline with only some of the training images, under new `labels`."""
        self.gallery()  # Its poses are learned once, from all the images.
        train = self.train
        return self.replace(
            images=train.pixels[rows],
            labels=labels,
            H=None if self.H is None else self.H[:, rows],
            extracted=None if train.feature_method.pictorial else train.features[rows],
            learned=self.learned | {Classify.name: self._classifier().for_rows(rows)},
        )

    def add(self, images: np.ndarray, labels: np.ndarray) -> Self:
        """Return a pipeline that knows these images too, in the same basis.

        They are aligned, and any masked pixels are filled in from W.
        """
        self.gallery()
        train, new = self.train, self.prepare(images, labels)
        if new.hidden is not None:
            new = self.project(new)
        H = extracted = None
        if train.H is not None:
            H = np.hstack([train.H, train.basis.encode(new.features.flat(slice(None))).T])
        if self.extracted is not None:
            extracted = np.concatenate([self.extracted, new.features[:]])
        return self.replace(
            images=np.concatenate([train.pixels[:], new.pixels[:]]),
            labels=np.append(self.labels, labels),
            H=H,
            extracted=extracted,
            learned=self.learned | {Classify.name: self._classifier().with_added(new, train)},
        )

    def prepare(self, images: np.ndarray, labels: np.ndarray | None = None) -> Batch:
        """Take new images, which may be a masked array, through the steps that don't need W."""
        pixels, shape = with_channels(np.ma.filled(images, 0)), self.train.pixels.shape[1:]
        if pixels.shape[1:] != shape:
            raise InputError(
                "images must have the training images' height and width, and channels, "
                f"{shape}, not {pixels.shape[1:]}"
            )
        hidden = None
        if np.ma.is_masked(images):
            hidden = np.ma.getmaskarray(images).reshape(*images.shape[:3], -1).max(axis=3)
        test = untouched(Selection(pixels), labels, hidden)
        for step in self.steps.values():
            if isinstance(step, Preparation):
                test = step.transform(test, self.train)
        return test

    def project(self, test: Batch) -> Batch:
        """Take prepared images through the remaining steps."""
        for step in self.steps.values():
            if not isinstance(step, Preparation):
                test = step.transform(test, self.train)
        return test

    def batch(self, images: np.ndarray) -> Batch:
        """Return a block of new images as a classifier sees them."""
        return self.project(self.prepare(images))

    def batches(self, images: np.ndarray) -> Iterator[tuple[slice, Batch]]:
        """Yield any number of images block by block, each block with its place."""
        for rows in blocks(len(images)):
            yield rows, self.batch(images[rows])

    def gallery(self, classifier: Given = None) -> Batch:
        """Return the training images as a classifier sees them.

        Here and below, `classifier` is one to use in place of the pipeline's own.
        """
        return self._classifier(classifier).gallery(self.train)

    def classify(self, test: Batch, classifier: Given = None) -> tuple[Matches, np.ndarray]:
        """Return the matches, and a table with a column for each training image or class."""
        step = self._classifier(classifier).chosen
        name, title = step.method.name, step.method.title
        if isinstance(step.method, Distance):
            found = step(test, self.gallery(classifier))
            table = answers.distance_table(found, name, (len(test), len(self.train)))
            index, distance = answers.least(table, title)
            return Matches(np.asarray(self.labels)[index], index, distance), table
        table = answers.class_costs(self.fitted(step)(test), name, len(test), self.classes)
        index, _ = answers.least(table, title)
        return self._no_matches(len(test))._replace(label=self.classes[index]), table

    def weigh(self, test: Batch, classifier: Given = None) -> tuple[Matches, np.ndarray]:
        """Return the matches, and the cost of each class for each image. The least cost wins.

        A class costs the least distance to an image of it, or minus the classifier's score.
        """
        matches, table = self.classify(test, classifier)
        if isinstance(self._classifier(classifier).chosen.method, Distance):
            order, starts = self.train.once(_by_class)
            table = np.minimum.reduceat(table[:, order].astype(float), starts, axis=1)
        return matches, table

    def as_matched(self, test: Batch) -> np.ndarray:
        """Return the test images in grey, each in the pose in which it was matched."""
        poses = self._matched_poses(test)
        return test.raw if poses is None else test.moved(poses).images

    def matched_images(self, test: Batch, distance: Given = None) -> np.ndarray:
        """Return the training image that each test image matched, moved to lie over it."""
        matches, _ = self.classify(test, distance)
        nearest = self.gallery(distance).pixels[matches.index]
        return moved_back(nearest, self._matched_poses(test, distance))

    def trust(self, test: Batch, classifier: Given = None) -> np.ndarray:
        """Return how far a distance such as `robust` relied on each pixel, from 0 to 1."""
        method = self._classifier(classifier).chosen.method
        trust = method.trust(test, self.gallery(classifier))
        return trust if test.trust is None else trust * test.trust

    def fitted(self, classifier: Given = None) -> Callable[[Batch], Any]:
        """Fit a classifier, unless that has been done, and return its function of a test batch."""
        method, values = self._classifier(classifier).chosen
        arguments = method.function, method.name, self.seed, *values.items()
        function = self.gallery(classifier).once(_fit_classifier, *arguments)
        if not callable(function):
            raise InputError(
                f"{method.title} must return a function of the test images, such as "
                f"`lambda test: model.predict(test.codes)`, not {type(function).__name__}"
            )
        return function

    def encode(self, images: np.ndarray) -> np.ndarray:
        """Return the codes of any number of images, count by r."""
        codes = [test.codes for _, test in self.batches(images)]
        return np.concatenate(codes or [self.train.codes[:0]])

    def match(self, images: np.ndarray, classifier: Given = None) -> Matches:
        """Return the matches of any number of images."""
        found = self._no_matches(len(images))
        for rows, test in self.batches(images):
            matches, _ = self.classify(test, classifier)
            for whole, part in zip(found, matches, strict=True):
                whole[rows] = part
        return found

    def costs(self, images: np.ndarray, classifier: Given = None) -> np.ndarray:
        """Return the costs of `weigh` for any number of images."""
        costs = np.empty((len(images), len(self.classes)))
        for rows, test in self.batches(images):
            _, costs[rows] = self.weigh(test, classifier)
        return costs

    def check(self) -> None:
        """Raise InputError if the arrays don't fit together, or if a method's values are wrong."""
        count = len(self.train)
        for step in PREDICTING_STEPS:
            self.step(step.name)
        poses = self._classifier().saved().get("poses")
        if poses is not None and poses.shape != (count, 2):
            raise InputError(f"{count} images need as many poses, not {poses.shape}")

    def _matched_poses(self, test: Batch, classifier: Given = None) -> np.ndarray | None:
        method = self._classifier(classifier).chosen.method
        return method.poses(test, self.gallery(classifier)) if method.poses else None

    def _no_matches(self, count: int) -> Matches:
        labels = np.empty(count, self.classes.dtype)
        return Matches(labels, np.full(count, -1, np.intp), np.full(count, np.nan))

    def _classifier(self, given: Given = None) -> Classify:
        """Return the last step, or one with another method. Each keeps what it learns."""
        own = cast(Classify, self.steps[Classify.name])
        if given is None:
            return own
        other = Classify({**self.methods, Classify.name: given}, None, self.seed, self.plugins)
        if other.chosen == own.chosen:
            return own
        method, values = other.chosen
        key = method.name, method.function, method.align is None, *values.items()
        return self._other_classifiers.setdefault(key, other)

    def __getstate__(self) -> dict[str, Any]:
        """Return the constructor's arguments, and so leave out all that is cached."""
        names = "W", "images", "labels", "H", "extracted", "learned", "seed", "plugins"
        return {name: getattr(self, name) for name in names} | self.methods

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Pipeline.__init__(self, **arguments)


def untouched(
    images: Selection, labels: np.ndarray | None, hidden: np.ndarray | None = None
) -> Batch:
    """Return images as a batch that no step has changed yet. Its features are its pixels."""
    if hidden is not None and hidden.ndim == 3:
        hidden = hidden[..., None]
    return Batch(images, images, Basis(None), _frozen(labels), hidden=hidden)


def _frozen(labels: np.ndarray | None) -> np.ndarray | None:
    return None if labels is None else read_only(np.array(labels))


def _training_images(images: np.ndarray | Selection, labels: np.ndarray) -> Selection:
    if not isinstance(images, Selection):
        if np.ma.is_masked(images):
            raise InputError("training images must not be masked; pass them as they were repaired")
        images = Selection(with_channels(images))
    if not len(images) or not images.length:
        raise InputError("there are no training images to match with")
    if np.shape(labels) != (len(images),):
        raise InputError(f"{len(images)} images need as many labels, not {np.shape(labels)}")
    return images


def _fit_classifier(
    train: Batch, fit: Callable, name: str, seed: int, *values: tuple[str, Value]
) -> Any:
    return fit(train, np.random.default_rng([seed, zlib.crc32(name.encode())]), **dict(values))


def _by_class(train: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts the images by class, and where each class starts in it."""
    labels = np.asarray(train.labels)
    order = np.argsort(labels, kind="stable")
    _, starts = np.unique(labels[order], return_index=True)
    return order, starts
