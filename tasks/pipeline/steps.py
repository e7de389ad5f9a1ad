"""The steps of the pipeline, and `STEPS`, the list of them.

A study's axes, the identities of its fits and scores, and the content of a model file all follow
from that list. To add a step, write a class like these and put it in the list.
"""

import inspect
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tasks.classification.batch import Batch
from tasks.errors import InputError
from tasks.factorization.fit import Fit, blend
from tasks.feature_extraction.extraction import extract, repaint, unknown_features
from tasks.images.stacks import Selection, blocks, plane, read_only
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Method
from tasks.methods.parameters import Value
from tasks.methods.plugins import Plugin
from tasks.projection.basis import Basis

Given: TypeAlias = Step | Method | Value
"""A method or its name, with or without values for its parameters."""

State: TypeAlias = Mapping[str, np.ndarray]
"""What a step has learned from the training images: arrays by name, so that it can be saved."""

Memory: TypeAlias = Callable[[Hashable, Callable[[], Any]], Any]
"""A cache for one training set. `memory(key, compute)` calls `compute` only for a new key."""


def no_memory(key: Hashable, compute: Callable[[], Any]) -> Any:
    """Stand in for a cache, and keep nothing."""
    return compute()


@dataclass(eq=False, repr=False)
class PipelineStep:
    """What all steps have in common. As it stands, it learns nothing and changes nothing.

    Parameters
    ----------
    methods
        The method that was chosen for each step, by the step's name.
    state
        What the step has learned, or None if it has not been fitted yet.
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    """The kind of method that it runs, as the catalogue spells it."""
    default: ClassVar[Value]
    axes: ClassVar[tuple[str, ...]]
    """The axes of a study that choose its methods."""
    changes_images: ClassVar[bool] = False
    """Whether it matters even to a classifier that reads only the images, and not the fit."""

    methods: Mapping[str, Given]
    state: State | None = None
    seed: int = 0
    plugins: tuple[Plugin, ...] = ()
    memory: Memory = no_memory

    @property
    def given(self) -> Step:
        """Its method or that method's name, and the values that were given for it."""
        return _as_step(self.methods.get(self.name, self.default))

    @cached_property
    def chosen(self) -> Step:
        """Its method with checked values. The name is looked up only now, when it is needed."""
        return catalogue.step(self.kind, *self.given, self.plugins)

    @property
    def learns(self) -> bool:
        """Whether what it does to a new image depends on the training images."""
        return True

    def fit(self, train: Batch) -> State:
        """Return what the step learns from the training images."""
        return {}

    def transform_training(self, train: Batch) -> Batch:
        """Return the training images as the next step gets them."""
        return train

    def transform(self, test: Batch, train: Batch) -> Batch:
        """Return new images as the next step gets them. `train` has passed through all steps."""
        return test

    def saved(self) -> State:
        """Return the part of the state that a model needs."""
        return {key: array for key, array in (self.state or {}).items() if key != "declined"}


class Preparation(PipelineStep):
    """A step before the factorization. What it learns serves every fit of a training set."""

    @property
    def learns(self) -> bool:
        return self.chosen.method.learn is not None

    def fit(self, train: Batch) -> State:
        if not self.learns:
            return {}
        return self.memory((*self.history_after(train), "state"), lambda: self.learn(train))

    def learn(self, train: Batch) -> State:
        """Call the method's `learn` function, and check what it returns."""
        method, values = self.chosen
        # Built-in methods read the images where they lie. A plugin is promised a plain array.
        images = train.pixels if catalogue.is_built_in(method) else train.pixels[:]
        found = method.learn(images, train.labels, **values) if method.learn else {}
        if not isinstance(found, Mapping):
            raise InputError(f"{method.title} must learn a dict of arrays, not {found!r:.60}")
        state = {key: read_only(np.array(value)) for key, value in found.items()}
        for key, array in state.items():
            if not str(key).isidentifier() or array.dtype.kind not in "buifc":
                raise InputError(
                    f"{method.title} learned {key!r}, which a model file can't hold; "
                    "return arrays of numbers, named like Python variables"
                )
        return state

    def history_after(self, train: Batch) -> tuple[Hashable, ...]:
        """Return the key under which this step's results on these images are cached."""
        method, values = self.chosen
        if method.value == self.default and catalogue.is_built_in(method):
            return train.history
        labels = np.asarray(train.labels).tobytes() if self.learns else None
        return *train.history, (self.name, method.name, *values.items(), labels)


class Align(Preparation):
    """Move the training images into line with each other, and new images into line with them."""

    name = kind = "align"
    default = False
    axes = ("align",)
    changes_images = True

    @property
    def learns(self) -> bool:
        return bool(self.chosen.method.value)

    def learn(self, train: Batch) -> State:
        state = super().learn(train)
        if "poses" in state:
            return {**state, "poses": self._checked(state["poses"], len(train))}
        return {**state, "poses": replace(self, state=state).find_poses(train, train)}

    def transform_training(self, train: Batch) -> Batch:
        if not self.state or "poses" not in self.state:
            return train
        return replace(train.moved(self.state["poses"]), history=self.history_after(train))

    def transform(self, test: Batch, train: Batch) -> Batch:
        return test.moved(self.find_poses(test, train)) if self.learns else test

    def find_poses(self, new: Batch, train: Batch) -> np.ndarray:
        """Return the pose that brings each new image into line with the training images."""
        method, values = self.chosen
        wanted = inspect.signature(method.function).parameters
        offered = {"train": train, "labels": new.labels}
        extras = {name: value for name, value in offered.items() if name in wanted}
        return self._checked(method(new.colour, **extras, **values, **self.saved()), len(new))

    def saved(self) -> State:
        """A model holds its training images in line, so it does not need their poses."""
        return {key: array for key, array in super().saved().items() if key != "poses"}

    def _checked(self, result: object, count: int) -> np.ndarray:
        poses = np.asarray(result)
        numbers = poses.shape == (count, 2) and poses.dtype.kind in "uifc"
        if not (numbers and np.isfinite(poses).all() and poses[:, 0].all()):
            raise InputError(
                f"{self.chosen.method.title} must return a pose (a, b) for each of {count} images: "
                "two finite complex numbers, where a is not 0"
            )
        return poses.astype(complex)


class Extract(Preparation):
    """Compute the features of each image, which are what is factorized."""

    name = kind = "features"
    default = "grey"
    axes = ("features",)

    def transform_training(self, train: Batch) -> Batch:
        history = self.history_after(train)
        if self.chosen.method.pictorial:  # These are quick to compute, and not worth keeping.
            features = self._extract(train)
        else:
            features = self.memory((*history, "features"), lambda: self._extract(train))
        return replace(train, features=features, feature_method=self.chosen.method, history=history)

    def transform(self, test: Batch, train: Batch) -> Batch:
        return replace(test, features=self._extract(test), feature_method=self.chosen.method)

    def _extract(self, batch: Batch) -> Selection:
        method, values = self.chosen
        arguments: dict[str, Any] = {**values, **self.saved()}
        return extract(Step(method, arguments), batch.pixels)


class Factorize(PipelineStep):
    """Learn W and H from the training features, and repair what the fit does not trust.

    Attributes
    ----------
    factorized, result, seconds
        Once `fit` has run: the batch that it was given, the whole `Fit`, and the time it took.
    """

    name = kind = "algorithm"
    default = "pixels"
    axes = ("algorithm", "loss")

    def fit(self, train: Batch) -> State:
        started = time.perf_counter()
        self.result = self.factorize(train, unknown_features(train))
        self.factorized, self.seconds = train, time.perf_counter() - started
        return factors_of(self.result)

    def factorize(self, train: Batch, unknown: np.ndarray | None) -> Fit:
        """Fit the features but for the `unknown` ones. Raw pixels give no W and no H."""
        from tasks.factorization.fitting import factorize  # Prediction has no use for the solvers.

        algorithm = self._method("algorithm", self.given.method)
        features = train.features
        shape = features.shape[1:]
        values: dict[str, Any] = {"image_shape": shape if len(shape) == 3 else plane(shape)}
        values |= self.given.values
        if "loss" in self.methods:
            loss = _as_step(self.methods["loss"])
            values |= {"loss": self._method("loss", loss.method), **loss.values}
        fit = factorize(
            features.array.reshape(-1, features.length).T,
            algorithm,
            seed=self.seed,
            columns=features.rows,
            labels=train.labels,
            mask=None if unknown is None else unknown.reshape(len(train), -1).T,
            **values,
        )
        if algorithm is catalogue.algorithms()["pixels"]:
            return replace(fit, W=None, H=None)  # type: ignore[arg-type]
        return replace(fit, W=fit.W.toarray()) if hasattr(fit.W, "toarray") else fit

    def transform_training(self, train: Batch) -> Batch:
        state = self.state or {}
        if "trust" in state:
            train = _repaired(train, state["W"], state["H"], state["trust"])
        return replace(train, basis=Basis(state.get("W")), H=state.get("H"))

    def saved(self) -> State:
        """Nothing, since a pipeline holds W, H and the repaired images itself."""
        return {}

    def _method(self, kind: str, given: Method | Value) -> Any:
        return given if isinstance(given, Method) else catalogue.find(kind, given, self.plugins)


class Project(PipelineStep):
    """Turn features into codes in the basis. Masked or damaged pixels are filled in first."""

    name = kind = "projection"
    default = "orthogonal"
    axes = ("projection",)

    def transform_training(self, train: Batch) -> Batch:
        projection = self.chosen.method
        basis = Basis(train.basis.W, projection, train.features)
        return replace(train, basis=basis, H=train.H if projection.keeps_h else None)

    def transform(self, test: Batch, train: Batch) -> Batch:
        basis = train.basis
        test = replace(test, basis=basis)
        if test.hidden is None and (basis.W is None or not basis.projection.repairs):
            return test
        features = test.features[:]
        repaired, trust = basis.repair(features, unknown_features(test))
        codes = basis.encode(repaired.reshape(len(test), -1))
        test = replace(test, features=Selection(repaired), H=codes.T)
        if not test.feature_method.pictorial:
            return test
        images = test.pixels[:]
        whole = repaint(images, features, repaired, trust)
        unrepaired = images if test.hidden is None else np.where(test.hidden, whole, images)
        by_pixel = read_only(trust.reshape(*images.shape[:3], -1).mean(axis=3))
        return replace(
            test, pixels=Selection(whole), unrepaired=Selection(unrepaired), trust=by_pixel
        )


class Classify(PipelineStep):
    """Choose the distance or classifier, and learn the gallery that it compares images with.

    A distance such as `robust` wants its training images in line even where the factorization
    takes them as they are. Its state is then the pose of each training image.
    """

    name, kind = "classifier", "distance"
    default = "riemannian"
    axes = ()  # A trial takes every one of the study's distances.

    @cached_property
    def aligner(self) -> Align | None:
        """The step that brings its gallery into line, unless the pipeline has done that already."""
        method = self.chosen.method.align
        if method is None or method is Align(self.methods, plugins=self.plugins).chosen.method:
            return None
        return Align({"align": method}, memory=self.memory)

    def fit(self, train: Batch) -> State:
        if self.aligner is None:
            return {}
        # The poses come from the images before their repair, so that all fits can share them.
        return self.aligner.fit(replace(train, pixels=train.unrepaired or train.pixels))

    def gallery(self, train: Batch) -> Batch:
        """Return the training images as its method sees them."""
        if self.aligner is None:
            return train
        in_line = train.once(self._in_line)
        return train if in_line is None else in_line

    def for_rows(self, rows: np.ndarray) -> State:
        """Return the state for some of the training images."""
        state = self.saved()
        return {**state, "poses": state["poses"][rows]} if "poses" in state else state

    def with_added(self, new: Batch, train: Batch) -> State:
        """Return the state for the training images and then the `new` ones."""
        state = self.saved()
        if self.aligner is None or "poses" not in state:
            return state
        poses = replace(self.aligner, state=state).find_poses(new, self.gallery(train))
        return {**state, "poses": np.concatenate([state["poses"], poses])}

    def _in_line(self, train: Batch) -> Batch | None:
        """Return None if no image moves: a batch that cached itself would be freed late."""
        if self.state is None:
            self.state = self.fit(train)
        moved = train.moved(self.state["poses"]) if "poses" in self.state else train
        return None if moved is train else moved


STEPS: tuple[type[PipelineStep], ...] = (Align, Extract, Factorize, Project, Classify)
PREPARATIONS = tuple(step for step in STEPS if issubclass(step, Preparation))
FITTED_STEPS = STEPS[: STEPS.index(Factorize) + 1]
"""The steps that a trial's fit runs, and whose states it stores."""
PREDICTING_STEPS = tuple(step for step in STEPS if step is not Factorize)
"""The steps whose methods a model needs. Of the factorization it needs only the result."""


def axes_of(steps: Iterable[type[PipelineStep]]) -> tuple[str, ...]:
    """Return the axes that choose the methods of these steps, in alphabetical order."""
    return tuple(sorted(axis for step in steps for axis in step.axes))


AXES = axes_of(STEPS)
"""A trial takes one method on each of these axes."""


def factors_of(fit: Fit) -> State:
    """Return a fit as the state of `Factorize`."""
    arrays = {"W": fit.W, "H": fit.H, "trust": fit.trust}
    return {name: array for name, array in arrays.items() if array is not None}


def flattened(learned: Mapping[str, State]) -> dict[str, np.ndarray]:
    """Return the arrays of several steps' states for a file, each under the name STEP.NAME."""
    return {f"{step}.{key}": learned[step][key] for step in learned for key in learned[step]}


def state_in(arrays: Mapping[str, np.ndarray], step: str) -> State:
    """Return one step's state from what `flattened` gave."""
    prefix = f"{step}."
    return {k.removeprefix(prefix): read_only(arrays[k]) for k in arrays if k.startswith(prefix)}


def _as_step(given: Given) -> Step:
    return given if isinstance(given, Step) else Step(given)


def _repaired(train: Batch, W: np.ndarray, H: np.ndarray, trust: np.ndarray) -> Batch:
    """Blend the training features with WH, and the images too where the features are pixels."""
    images, features, pictorial = train.pixels, train.features, train.feature_method.pictorial
    parts = blocks(len(train))
    white = max(1, *(images[rows].max() for rows in parts)) if pictorial else None
    repaired = np.empty(images.shape if pictorial else features.shape, np.float32)
    for rows in parts:
        damaged = features[rows]
        weights = trust.T[rows].reshape(damaged.shape)
        fitted = (H[:, rows].T @ W.T).reshape(damaged.shape)
        mixed = blend(damaged, weights, fitted.clip(0, white))
        repaired[rows] = repaint(images[rows], damaged, mixed, weights) if pictorial else mixed
    if not pictorial:
        return replace(train, features=Selection(repaired))
    pixels = Selection(repaired)
    features = extract(Step(train.feature_method), pixels)
    return replace(train, pixels=pixels, features=features, unrepaired=images)
