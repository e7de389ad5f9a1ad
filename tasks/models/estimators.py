"""scikit-learn estimators over the study's own pipeline.

As always in scikit-learn, X has an image in each row, so it is the transpose of V.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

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
from tasks.factorization.fitting import unknown_entries
from tasks.feature_extraction.unit_length import unit_length
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.declarations import (
    Algorithm,
    Alignment,
    Classifier,
    Distance,
    Features,
    Loss,
    Method,
    Recogniser,
)
from tasks.methods.parameters import Value
from tasks.models import weighing
from tasks.models.threads import by_block
from tasks.pipeline import Pipeline
from tasks.pipeline.steps import PREDICTING_STEPS, Factorize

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
    align: bool | str | Alignment = False
    projection: str = "orthogonal"
    parameters: Mapping[str, Value] | None = None
    device: str | None = None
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

    def _fit(self, rows: np.ndarray, labels: np.ndarray | None, **classifier: Any) -> Pipeline:
        """Train the pipeline on the rows, and set the attributes that describe its fit."""
        check_non_negative(np.asarray(rows), f"{type(self).__name__}.fit")
        images, methods = self._unfold(rows), self._methods(classifier)
        pipeline = Pipeline.fit(
            np.asarray(images),
            np.zeros(len(rows), int) if labels is None else labels,
            methods,
            hidden=np.ma.getmaskarray(images) if np.ma.is_masked(images) else None,
            labels_seen={Factorize.name: labels},
            seed=self._seed(),
        )
        fit = cast(Factorize, pipeline.steps[Factorize.name]).result
        self.components_ = None if fit.W is None else fit.W.T.astype(rows.dtype)
        self.trust_ = None if fit.trust is None else fit.trust.T
        self.error_, self.n_iter_ = float(fit.errors[-1]), fit.iterations
        self._n_features_out = pipeline.train.features.length if fit.H is None else len(fit.H)
        return pipeline.replace()  # This lets go of what only the training needed.

    def _methods(self, classifier: Mapping[str, Any]) -> dict[str, Step]:
        """Return each step's method. The algorithm gets the `parameters` that no other takes."""
        align = self.align if isinstance(self.align, str | Method) else bool(self.align)
        given = {"align": align, "features": self.features, "projection": self.projection}
        given |= classifier
        remaining, methods = dict(self.parameters or {}), {}
        for step in PREDICTING_STEPS:
            if step.name not in given:
                continue
            name = given[step.name]
            method = name if isinstance(name, Method) else catalogue.find(step.kind, name)
            own = {key: remaining.pop(key, None) for key in method.parameters}
            methods[step.name] = Step(name, catalogue.step(step.kind, method, own).values)
            if self.image_shape is None and _looks_at_neighbours(method):
                raise InputError(f"{method.title} needs image_shape=(height, width)")

        values: dict[str, Any] = {"r": self.n_components, "s_w": self.s_w, "s_h": self.s_h}
        values["loss"] = None if self.loss == "squared" else self.loss  # Most have no other.
        values["device"] = self.device
        if self.image_shape is None:
            values["image_shape"] = None
        return methods | {Factorize.name: Step(self.algorithm, values | remaining)}

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.allow_nan = self._takes_nan
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # Pickle finds a function by its name, but a decorator has bound that name to the method.
        # So the function is renamed to say where it now is.
        for method in (value for value in vars(self).values() if isinstance(value, Method)):
            module = sys.modules.get(method.function.__module__)
            if getattr(module, getattr(method.function, "__qualname__", ""), None) == method:
                method.function.__qualname__ += ".function"
        return dict(super().__getstate__())


class NMFTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Factorizer):
    """Learn a basis W from non-negative rows, and give each row's code h in it.

    Parameters
    ----------
    n_components : int, default 25
        r, the number of basis vectors.
    algorithm : str or algorithm, default "nmfsc"
        The name of a built-in algorithm, or one that you declared with `tasks.algorithm`.
    s_w : float, optional
        The sparseness of each basis vector, from 0 to 1, if the algorithm has that constraint.
    s_h : float, optional
        The sparseness of each component's use across the training images, likewise.
    loss : str or loss, default "squared"
        With "masked", NaN is an unknown entry. "robust" also finds damaged entries by itself.
    image_shape : tuple of int, optional
        The height and width that a row of X unfolds to, followed by 3 if it is in colour.
    features : str or features, default "grey"
        What is factorized: "grey", "colour", "gradients", "unit_length", or your own.
    align : bool or aligner, default False
        Whether to bring the training images into line with each other, and new images with them.
    projection : str, default "orthogonal"
        "orthogonal" gives h = W⁺y, which may be negative. "nnls" gives the best h ≥ 0. "robust"
        first fills in what looks damaged in each row.
    parameters : dict, optional
        The methods' other parameters, such as ``{"solver": "gradient"}``.
    device : {"cpu", "cuda", "torch"}, optional
        Where nmf, nmfsc and modnmf are fitted. Everything after the fit runs on the CPU.
    random_state : int, RandomState or None, default 0
        The seed of the factorization.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features), or None
        Wᵀ. It is None for raw pixels.
    trust_ : ndarray of shape (n_samples, n_features), or None
        How far the fit relied on each entry, from 0 to 1. It is None if it relied on all alike.
    error_ : float
        The relative error ‖V − WH‖ / ‖V‖ of the fit.
    n_iter_ : int
        The number of iterations that the fit took.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tasks import NMFTransformer
    >>> X = load_digits().data[:100]
    >>> NMFTransformer(5, s_w=0.7).fit_transform(X).shape
    (100, 5)
    """

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, mask: ArrayLike | None = None) -> Self:
        """Factorize the rows of X.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        y : array of shape (n_samples,), optional
            The classes. Only a step that learns from labels reads them.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[1, 2, 3], [2, 4, 6]]
        >>> NMFTransformer(1).fit(X).components_.shape
        (1, 3)
        """
        rows, labels, algorithm = self._rows(X, mask, reset=True), None, self.algorithm
        if isinstance(algorithm, str):
            algorithm = catalogue.find("algorithm", algorithm)
        learns = self.align or getattr(self.features, "learn", None)
        if y is not None and (learns or "labels" in getattr(algorithm, "asks", ())):
            _, labels = np.unique(column_or_1d(y), return_inverse=True)
        self._pipeline = self._fit(rows, labels)
        # Only aligning and filling in need the training rows. Otherwise one blank row stands in
        # for them, so that a pickled transformer is small and holds no private images.
        self._fills_in = self.trust_ is not None or self.projection == "robust"
        if not (self._fills_in or self.align):
            blank, none = np.zeros_like(self._pipeline.train.colour[:1]), np.zeros(1, int)
            self._pipeline = self._pipeline.replace(
                images=blank, labels=none, H=None, extracted=None
            )
        return self

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return the code of each row. Unknown entries are first filled in from W.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        ndarray of shape (n_samples, n_components)

        Examples
        --------
        >>> X = [[1, 2, 3], [2, 4, 6]]
        >>> NMFTransformer(1).fit(X).transform([[3, 6, 9]]).round(2)
        array([[1.34]])
        """
        check_is_fitted(self)
        rows = self._rows(X, mask)
        if np.ma.isMaskedArray(rows) and not self._fills_in:
            raise InputError("to transform rows with unknown entries, fit with loss='masked'")
        (codes,) = by_block(self._pipeline, lambda test: [test.codes], self._unfold(rows))
        return codes.astype(rows.dtype) if self.components_ is None else codes

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        """Factorize the rows of X, and return their codes.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        y : array of shape (n_samples,), optional
            The classes. Only a step that learns from labels reads them.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        ndarray of shape (n_samples, n_components)

        Examples
        --------
        >>> X = [[1, 2, 3], [2, 4, 6]]
        >>> NMFTransformer(1).fit_transform(X).round(2)
        array([[0.45],
               [0.89]])
        """
        return self.fit(X, y, mask).transform(X, mask)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the features Wh that each code stands for.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            One code in each row.

        Returns
        -------
        ndarray of shape (n_samples, n_features)

        Examples
        --------
        >>> X = [[1, 2, 3], [2, 4, 6]]
        >>> transformer = NMFTransformer(1).fit(X)
        >>> transformer.inverse_transform(transformer.transform([[3, 6, 9]])).round(2)
        array([[3., 6., 9.]])
        """
        check_is_fitted(self)
        codes = check_array(X, dtype=_FLOATS, copy=True)
        return codes if self.components_ is None else codes @ self.components_


@dataclass(eq=False, repr=False, kw_only=True)
class NMFClassifier(ClassifierMixin, _Factorizer):
    """Label each image by the training image that is nearest in a learnt basis, or by a classifier.

    It has all the parameters and attributes of `NMFTransformer` too. Training images that were
    masked or looked damaged are kept as the fit repaired them.

    Parameters
    ----------
    distance : str, distance or classifier, default "riemannian"
        The name of a built-in distance or classifier, or one that you declared with
        `tasks.distance` or `tasks.classifier`. "robust" needs `image_shape`.

    Attributes
    ----------
    classes_ : ndarray
        The distinct labels, in order.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tasks import NMFClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> NMFClassifier(16, s_w=0.6).fit(X[20:300], y[20:300]).predict(X[:4])
    array([0, 1, 2, 3])
    """

    distance: str | Distance | Classifier = "riemannian"

    def fit(self, X: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Factorize the rows of X, and keep them to compare new images with.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        y : array of shape (n_samples,)
            The class of each image.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        self

        Examples
        --------
        >>> NMFClassifier(2).fit([[0, 1], [1, 0]], [7, 3]).classes_
        array([3, 7])
        """
        rows, targets = self._labelled(X, y, mask, reset=True)
        classes, labels = np.unique(targets, return_inverse=True)
        return self._keep(self._fit(rows, labels, classifier=self.distance), classes)

    def add(self, X: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Add training images, of new classes or known ones. The basis stays as it is.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        y : array of shape (n_samples,)
            The class of each image.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        self

        Examples
        --------
        >>> nearest = NMFClassifier(algorithm="pixels").fit([[0, 1], [1, 0]], ["right", "left"])
        >>> nearest.add([[1, 1]], ["both"]).predict([[0.9, 0.8]]).tolist()
        ['both']
        """
        check_is_fitted(self)
        rows, targets = self._labelled(X, y, mask, reset=False)
        unique_labels(self.classes_, targets)  # Refuses a mix of text and numbers.
        images, pipeline = self._unfold(rows), self._pipeline
        if self.loss == "robust":
            repairing = weighing.repairing(pipeline)
            images, _ = by_block(repairing, partial(weighing.repair, repairing), images)
        known = self.classes_[pipeline.labels]
        classes, labels = np.unique(np.concatenate([known, targets]), return_inverse=True)
        pipeline = pipeline.replace(labels=labels[: len(known)])
        return self._keep(pipeline.add(images, labels[len(known) :]), classes)

    def predict(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return the class of each image.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> nearest = NMFClassifier(algorithm="pixels").fit([[0, 1], [1, 0]], ["right", "left"])
        >>> nearest.predict([[0.9, 0.2]]).tolist()
        ['left']
        """
        check_is_fitted(self)
        images, pipeline = self._unfold(self._rows(X, mask)), self._pipeline
        labels, _, _ = by_block(pipeline, lambda test: pipeline.classify(test)[0], images)
        return self.classes_[labels]

    def decision_function(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return a score for each image and class. The predicted class has the greatest.

        That greatest score is the log odds of the confidence, so a row with no score above 0 is
        doubtful. The first call calibrates the confidence.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            One non-negative image in each row. It may be a masked array.
        mask : boolean array of X's shape, optional
            True at the entries that are unknown.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,)
            With two classes there is one score, which is the second class's lead.

        Examples
        --------
        >>> nearest = NMFClassifier(algorithm="pixels").fit([[0, 1], [1, 0]], ["right", "left"])
        >>> nearest.decision_function([[0.9, 0.2], [0.2, 0.9]]) > 0
        array([False,  True])
        """
        check_is_fitted(self)
        images, pipeline = self._unfold(self._rows(X, mask)), self._pipeline

        def weigh(test: Batch) -> tuple[np.ndarray, ...]:
            matches, costs, evidence = weighing.weigh(pipeline, test)
            return matches.label[:, None] == pipeline.classes, shortfalls(costs), evidence

        chosen, behind, evidence = by_block(pipeline, weigh, images)
        odds = np.zeros((len(images), 1))
        if len(self.classes_) != 2:
            if not self._calibrations:
                self._calibrations.append(weighing.calibrate(pipeline))
            if calibration := self._calibrations[0]:
                odds[:, 0] = calibration.log_odds(evidence)
        # Every other class gets odds below even, and strictly below those of the chosen class.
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
        # scikit-learn forbids setting an attribute while predicting, so a list is filled in later.
        self._calibrations: list[Any] = []
        return self


def _looks_at_neighbours(method: Method) -> bool:
    """Return whether a method must know which pixels of a row lie next to each other."""
    if isinstance(method, Alignment):
        return bool(method.value)
    if isinstance(method, Features):
        return not method.pictorial and method is not unit_length
    return isinstance(method, Recogniser) and method.align is not None
