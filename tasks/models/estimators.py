"""scikit-learn estimators over the study's own pipeline.

As always in scikit-learn, X has an image in each row, so it is the transpose of V. Wherever X is
taken, `mask` may be True at its unknown entries, or X may be a masked array.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, assert_all_finite, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from tasks.classification.batch import Batch
from tasks.classification.confidence import shortfalls
from tasks.errors import InputError
from tasks.factorization.fitting import factorize, unknown_entries
from tasks.feature_extraction.extraction import extract, spread
from tasks.images.stacks import Selection, plane
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Algorithm, Classifier, Distance, Features, Loss, Method
from tasks.methods.parameters import Value
from tasks.models import weighing
from tasks.pipeline import Pipeline

_FLOATS = [np.float64, np.float32]


@dataclass(eq=False, repr=False, kw_only=True)
class _Factorizer(BaseEstimator):
    """The arguments that both estimators take, how they read X, and the fit."""

    n_components: int = field(default=25, kw_only=False)
    algorithm: str | Algorithm = "nmfsc"
    s_w: float | None = None
    s_h: float | None = None
    loss: str | Loss = "squared"
    image_shape: tuple[int, ...] | None = None
    features: str | Features = "grey"
    align: bool = False
    projection: str = "orthogonal"
    parameters: Mapping[str, Value] | None = None
    random_state: int | np.random.RandomState | None = 0

    def _rows(self, X: Any, mask: ArrayLike | None, *, reset: bool = False) -> np.ndarray:
        """Return X checked. If any entry is unknown, it is a masked array with zeros there."""
        rows = validate_data(self, X, dtype=_FLOATS, reset=reset, ensure_all_finite=False)
        if mask is not None and np.shape(mask) != rows.shape:
            raise InputError(f"mask must have X's shape, {rows.shape}, not {np.shape(mask)}")
        own = np.ma.getmask(np.ma.asarray(X) if isinstance(X, list | tuple) else X)
        hidden = unknown_entries(np.ma.masked_array(rows, own), None, mask, nan=self._takes_nan)
        if hidden is not None:
            rows = np.where(hidden, 0, rows)
        assert_all_finite(rows, estimator_name=type(self).__name__, input_name="X")
        return rows if hidden is None else np.ma.masked_array(rows, hidden)

    @property
    def _takes_nan(self) -> bool:
        return self.loss in ("masked", "robust")

    def _unfold(self, rows: np.ndarray) -> np.ndarray:
        """Return a float32 copy of the rows as images, which are one pixel high by default."""
        count, pixels = rows.shape
        shape = (1, pixels) if self.image_shape is None else tuple(self.image_shape)
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or math.prod(shape) != pixels:
            raise InputError(f"image_shape {shape} is not a height and width of {pixels} pixels")
        return rows.astype(np.float32, order="C").reshape(count, *shape[:2], -1)

    def _fit(self, rows: np.ndarray, labels: np.ndarray | None, **given: Any) -> Pipeline:
        """Factorize the rows' features. `given` has the classifier, if there is one."""
        check_non_negative(np.asarray(rows), f"{type(self).__name__}.fit")
        others, steps = dict(self.parameters or {}), {}
        for name, method in {"features": self.features, **given}.items():
            kind = Distance.kind if name == "classifier" else name
            found = method if isinstance(method, Method) else catalogue.find(kind, method)
            own = {key: others.pop(key, None) for key in found.parameters}
            steps[name] = Step(method, catalogue.step(kind, found, own).values)
        step, images = catalogue.step("features", *steps["features"]), self._unfold(rows)
        spatial = self.align or not step.method.pictorial or given.get("classifier") == "robust"
        if spatial and self.image_shape is None:
            raise InputError("to look at neighbouring pixels, it needs image_shape=(height, width)")

        training = Selection(np.asarray(images))
        features = extract(step, training)
        V = rows  # They keep their precision where they are their own features.
        if not step.method.pictorial or features.length != rows.shape[1]:
            V = features.flat(slice(None))
            if np.ma.is_masked(images):
                hidden = np.ma.getmaskarray(images).max(axis=3)
                V = np.ma.masked_array(V, spread(hidden, step, features.shape))
        seed: Any = self.random_state
        seed = int(
            seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        )
        loss = None if self.loss == "squared" else self.loss  # Most algorithms have no choice.
        values: dict[str, Any] = {"s_w": self.s_w, "s_h": self.s_h, "loss": loss, **others}
        if self.image_shape is not None:
            values["image_shape"] = shape if len(shape := features.shape[1:]) == 3 else plane(shape)
        fit = factorize(V.T, self.algorithm, self.n_components, seed=seed, labels=labels, **values)

        self.components_ = fit.W.T if isinstance(fit.W, np.ndarray) else None
        self.trust_ = None if fit.trust is None else fit.trust.T
        self.error_, self.n_iter_ = float(fit.errors[-1]), fit.iterations
        if self.components_ is None:
            fit = replace(fit, W=None, H=None)
        steps |= {"align": Step(bool(self.align)), "projection": Step(self.projection)}
        labels = np.zeros(len(rows), int) if labels is None else labels
        extracted = None if step.method.pictorial else features[:]
        pipeline = Pipeline.from_fit(fit, training, labels, steps, seed=seed, extracted=extracted)
        self._n_features_out = pipeline.train.features.length if fit.H is None else len(fit.H)
        pipeline.step("projection")
        return pipeline

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.allow_nan = self._takes_nan
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # Pickle looks a function up by its name, which the method that holds it has taken.
        for method in (value for value in vars(self).values() if isinstance(value, Method)):
            module = sys.modules.get(method.function.__module__)
            if getattr(module, getattr(method.function, "__qualname__", ""), None) == method:
                method.function.__qualname__ += ".function"
        return dict(super().__getstate__())


class NMFTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Factorizer):
    """Learn a basis W from non-negative rows, and give each row's code h in it.

    Args:
        n_components: r, the number of basis vectors.
        algorithm: A built-in algorithm's name, or one declared with `tasks.algorithm`.
        s_w: The sparseness of each basis vector, where the algorithm has that constraint.
        s_h: The sparseness of each component's use across the training images, likewise.
        loss: "masked" takes NaN as unknown too. "robust" also finds damaged entries by itself.
        image_shape: The height and width that a row of X unfolds to, and then 3 if in colour.
        features: What is factorized: "grey", "colour", "gradients", or a `tasks.features`.
        align: Whether to register new images to the training images first.
        projection: "orthogonal" for h = W⁺y, which may be negative, "nnls" for the best h ≥ 0, or
            "robust" to discount what looks damaged in each row.
        parameters: Those of the methods, such as `{"solver": "gradient"}`.
        random_state: The seed of the factorization.

    Attributes:
        components_: Wᵀ, components by features. It is None for raw pixels.
        trust_: How far the fit relied on each feature, from 0 to 1. None if on all alike.
        error_: The relative error ‖V − WH‖ / ‖V‖ of the fit.
        n_iter_: The iterations that it took.
    """

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, mask: ArrayLike | None = None) -> Self:
        """Factorize the rows of X. Only `align`, and an algorithm that asks for labels, read y."""
        rows, labels, algorithm = self._rows(X, mask, reset=True), None, self.algorithm
        if isinstance(algorithm, str):
            algorithm = catalogue.find("algorithm", algorithm)
        if y is not None and (self.align or "labels" in getattr(algorithm, "asks", ())):
            _, labels = np.unique(column_or_1d(y), return_inverse=True)
        self._pipeline = self._fit(rows, labels)
        # Aligning or filling in needs the training rows. A transformer that won't keeps a blank.
        self._fills_in = self.trust_ is not None or self.projection == "robust"
        if not (self._fills_in or self.align):
            blank, none = np.zeros_like(self._pipeline.train.colour[:1]), np.zeros(1, int)
            self._pipeline = replace(
                self._pipeline, images=blank, labels=none, H=None, extracted=None
            )
        return self

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return the codes, images by components. Unknown entries are first filled in from W."""
        check_is_fitted(self)
        rows = self._rows(X, mask)
        if np.ma.isMaskedArray(rows) and not self._fills_in:
            raise InputError("to transform rows with unknown entries, fit with loss='masked'")
        (codes,) = weighing.by_block(self._pipeline, lambda test: [test.codes], self._unfold(rows))
        return codes.astype(rows.dtype) if self.components_ is None else codes

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        """Factorize the rows of X, and return their codes."""
        return self.fit(X, y, mask).transform(X, mask)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the features Wh that each code stands for."""
        check_is_fitted(self)
        codes = check_array(X, dtype=_FLOATS, copy=True)
        return codes if self.components_ is None else codes @ self.components_


@dataclass(eq=False, repr=False, kw_only=True)
class NMFClassifier(ClassifierMixin, _Factorizer):
    """Label each image by the training image that is nearest in a learnt basis, or by a classifier.

    It has the arguments and attributes of `NMFTransformer`, and one more. Training images that were
    masked or distrusted are kept as the fit repaired them.

    Args:
        distance: The name of a built-in distance or classifier, or one declared with
            `tasks.distance` or `tasks.classifier`. `robust` needs `image_shape`.
    """

    distance: str | Distance | Classifier = "riemannian"

    def fit(self, X: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Factorize the rows of X, and keep them to recognise by."""
        rows, targets = self._labelled(X, y, mask, reset=True)
        classes, labels = np.unique(targets, return_inverse=True)
        return self._keep(self._fit(rows, labels, classifier=self.distance), classes)

    def add(self, X: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Add images to recognise by, of new classes or known ones. The basis stays as it is."""
        check_is_fitted(self)
        rows, targets = self._labelled(X, y, mask, reset=False)
        unique_labels(self.classes_, targets)  # Refuses a mix of text and numbers.
        images, pipeline = self._unfold(rows), self._pipeline
        if self.loss == "robust":
            repairing = weighing.repairing(pipeline)
            images, _ = weighing.by_block(repairing, partial(weighing.repair, repairing), images)
        known = self.classes_[pipeline.labels]
        classes, labels = np.unique(np.concatenate([known, targets]), return_inverse=True)
        pipeline = replace(pipeline, labels=labels[: len(known)])
        return self._keep(weighing.enrol(pipeline, images, labels[len(known) :]), classes)

    def predict(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return each image's class."""
        check_is_fitted(self)
        images, pipeline = self._unfold(self._rows(X, mask)), self._pipeline
        labels, _, _ = weighing.by_block(pipeline, lambda test: pipeline.classify(test)[0], images)
        return self.classes_[labels]

    def decision_function(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return a score for each image and class, greatest at the class that is predicted.

        The greatest is the log odds of the confidence, so a row with none above 0 is doubtful. The
        first call calibrates that. With two classes there is one score, the second's lead.
        """
        check_is_fitted(self)
        images, pipeline = self._unfold(self._rows(X, mask)), self._pipeline

        def weigh(test: Batch) -> tuple[np.ndarray, ...]:
            matches, costs, evidence = weighing.weigh(pipeline, test)
            return matches.label[:, None] == pipeline.classes, shortfalls(costs), evidence

        chosen, behind, evidence = weighing.by_block(pipeline, weigh, images)
        odds = np.zeros((len(images), 1))
        if len(self.classes_) != 2:
            if not self._calibrations:
                self._calibrations.append(weighing.calibrate(pipeline))
            if calibration := self._calibrations[0]:
                odds[:, 0] = calibration.log_odds(evidence)
        # No other class is likelier than not, and ties go the way that `predict` goes.
        scores = np.where(chosen, odds, np.nextafter(-abs(odds) - behind, -np.inf))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _labelled(
        self, X: ArrayLike, y: ArrayLike, mask: ArrayLike | None, *, reset: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        _, targets = validate_data(self, X, y, reset=reset, ensure_all_finite=False)
        check_classification_targets(targets)
        return self._rows(X, mask), targets

    def _keep(self, pipeline: Pipeline, classes: np.ndarray) -> Self:
        if isinstance(pipeline.step("classifier").method, Classifier):
            pipeline.fitted()  # Now, and not at the first image.
        self._pipeline, self.classes_ = pipeline, classes
        self._calibrations: list[Any] = []  # It is filled in, as predicting may set no attribute.
        return self
