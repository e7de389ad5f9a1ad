"""scikit-learn estimators over the study's own factorization and recognition.

As always in scikit-learn, X has an image in each row, so it is the transpose of V.
"""

import math
import sys
from collections.abc import Mapping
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
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from tasks.errors import InputError, unknown
from tasks.factorization.fit import Fit
from tasks.factorization.fitting import factorize
from tasks.methods import catalogue
from tasks.methods.declarations import Algorithm, Distance
from tasks.methods.parameters import Value, resolve
from tasks.recognition.projection import Basis
from tasks.recognition.recognizer import Recognizer

_FLOATS = [np.float64, np.float32]


class _Factorizer(BaseEstimator):
    def __init__(
        self,
        n_components: int = 25,
        *,
        algorithm: str | Algorithm = "nmfsc",
        s_w: float | None = None,
        s_h: float | None = None,
        projection: str = "orthogonal",
        parameters: Mapping[str, Value] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.s_w = s_w
        self.s_h = s_h
        self.projection = projection
        self.parameters = parameters
        self.random_state = random_state

    def _factorize(self, X: np.ndarray, parameters: Mapping[str, Value]) -> Fit:
        check_non_negative(X, f"{type(self).__name__}.fit")
        seed: Any = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        given = {"s_w": self.s_w, "s_h": self.s_h, **parameters}
        fit = factorize(X.T, self.algorithm, self.n_components, seed=int(seed), **given)
        self.components_ = fit.W.T if isinstance(fit.W, np.ndarray) else None
        self.error_ = float(fit.errors[-1])
        self.n_iter_ = len(fit.errors)
        return fit

    @property
    def _W(self) -> np.ndarray | None:
        return None if self.components_ is None else self.components_.T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        for value in vars(self).values():
            if isinstance(value, Algorithm | Distance):
                _make_picklable(value)
        return dict(super().__getstate__())


class NMFTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Factorizer):
    """Learn a basis W from non-negative rows, and give each row's code h in it.

    Args:
        n_components: r, the number of basis vectors.
        algorithm: A built-in algorithm's name, or one declared with `tasks.algorithm`.
        s_w: The sparseness of each basis vector, where the algorithm has that constraint.
        s_h: The sparseness of each component's use across the training images, likewise.
        projection: "orthogonal" for h = W⁺y, which may be negative, or "nnls" for the best h ≥ 0.
        parameters: The algorithm's other parameters, such as `{"solver": "gradient"}`.
        random_state: The seed of the factorization.

    Attributes:
        components_: Wᵀ, components by pixels. It is None for raw pixels.
        error_: The relative error ‖V − WH‖ / ‖V‖ of the fit.
        n_iter_: The iterations that it took.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Factorize the rows of X."""
        fit = self._factorize(validate_data(self, X, dtype=_FLOATS), self.parameters or {})
        self._basis = Basis(self._W, self.projection)
        self._n_features_out = len(fit.H)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the codes, images by components."""
        check_is_fitted(self)
        return np.array(self._basis.encode(validate_data(self, X, dtype=_FLOATS, reset=False)))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the reconstruction Wh of each code."""
        check_is_fitted(self)
        codes = check_array(X, dtype=_FLOATS, copy=True)
        return codes if self.components_ is None else codes @ self.components_


class NMFClassifier(ClassifierMixin, _Factorizer):
    """Give each image the class of the training image that is nearest in a learnt basis.

    It has the arguments and attributes of `NMFTransformer`, and these.

    Args:
        distance: A built-in distance's name, or one declared with `tasks.distance`.
        image_shape: The height and width that a row of X unfolds to, for `robust` and any other
            distance that looks at neighbouring pixels.
        parameters: The other parameters of the algorithm, and those of the distance.
    """

    def __init__(
        self,
        n_components: int = 25,
        *,
        algorithm: str | Algorithm = "nmfsc",
        s_w: float | None = None,
        s_h: float | None = None,
        distance: str | Distance = "riemannian",
        image_shape: tuple[int, int] | None = None,
        projection: str = "orthogonal",
        parameters: Mapping[str, Value] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            n_components,
            algorithm=algorithm,
            s_w=s_w,
            s_h=s_h,
            projection=projection,
            parameters=parameters,
            random_state=random_state,
        )
        self.distance = distance
        self.image_shape = image_shape

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Factorize the rows of X, and keep them to match with."""
        rows, targets = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(targets)
        distance, own, others = self._distance()
        if self.image_shape is None and distance.name == "robust":
            raise InputError("the robust distance needs image_shape=(height, width)")
        resolve(distance.name, distance.parameters, own)
        images = self._unfold(rows)
        fit = self._factorize(rows, others)
        self._H = fit.H if self.projection == "nnls" and self._W is not None else None
        return self._keep(images, targets)

    def add(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add images to match with, of new classes or known ones. The basis stays as it is."""
        check_is_fitted(self)
        rows, targets = validate_data(self, X, y, dtype=_FLOATS, reset=False)
        unique_labels(self.classes_, targets)  # Refuses a mix of text and numbers.
        images = self._unfold(rows)
        if self._H is not None:
            self._H = np.hstack([self._H, self._recognizer.encode(images).T])
        known = self.classes_[self._labels]
        return self._keep(np.concatenate([self._images, images]), np.concatenate([known, targets]))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each image's class."""
        check_is_fitted(self)
        images = self._unfold(validate_data(self, X, dtype=_FLOATS, reset=False))
        distance, own, _ = self._distance()
        matches = self._recognizer.match(images, [distance], {distance.name: own})[distance.name]
        return self.classes_[self._labels[matches.index]]

    def _distance(self) -> tuple[Distance, dict[str, Value], dict[str, Value]]:
        """Return the distance, the parameters that are its own, and the others."""
        distance = self.distance
        if not isinstance(distance, Distance):
            if distance not in (known := catalogue.distances()):
                raise unknown("distance", distance, known)
            distance = known[distance]
        others = dict(self.parameters or {})
        own = {name: others.pop(name, None) for name in distance.parameters}
        return distance, own, others

    def _unfold(self, rows: np.ndarray) -> np.ndarray:
        count, pixels = rows.shape
        shape = (1, pixels) if self.image_shape is None else tuple(self.image_shape)
        if len(shape) != 2 or math.prod(shape) != pixels:
            raise InputError(f"image_shape {shape} is not a height and width of {pixels} pixels")
        return np.array(rows, np.float32, order="C").reshape(count, *shape)

    def _keep(self, images: np.ndarray, targets: np.ndarray) -> Self:
        self._images = images
        self.classes_, self._labels = np.unique(targets, return_inverse=True)
        self._recognizer = self._new_recognizer()
        return self

    def _new_recognizer(self) -> Recognizer:
        return Recognizer(
            self._W, self._images, self._labels, projection=self.projection, H=self._H
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_recognizer", None)  # It holds whatever the distance has cached.
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_images" in state:
            self._recognizer = self._new_recognizer()


def _make_picklable(method: Algorithm | Distance) -> None:
    """Tell pickle where a decorated function is, now that `method` has taken its name."""
    field = "fit" if isinstance(method, Algorithm) else "compare"
    function = getattr(method, field)
    module = sys.modules.get(function.__module__)
    if getattr(module, getattr(function, "__qualname__", ""), None) == method:
        function.__qualname__ += f".{field}"
