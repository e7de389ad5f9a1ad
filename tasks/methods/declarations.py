"""The decorators. Built-in methods and plugins are declared in the same way."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from tasks.errors import InputError
from tasks.factorization.fit import Fit
from tasks.methods.parameters import Choice, Number, Parameter, Span
from tasks.names import RATE, VALIDATION

OFFERED = frozenset({"labels", "image_shape", "mask"})
"""What an algorithm is given if its signature names it."""


@dataclass(frozen=True)
class Algorithm:
    """A named way to factorize, called as `fit(V, r, rng, **parameters)`.

    V is float32 and read-only. It has been multiplied by the power of two that puts its largest
    entry in (1/2, 1], and the factor named by `scale_in` is divided by the same afterwards. A
    `blockwise` algorithm gets a `targets.Matrix` in place of an array, so no large V is copied.
    """

    kind: ClassVar[str] = "algorithm"

    name: str
    fit: Callable[..., Fit]
    parameters: Mapping[str, Parameter]
    ranked: bool = True
    scale_in: Literal["W", "H"] = "W"
    blockwise: bool = False

    @property
    def asks(self) -> frozenset[str]:
        """Which of `labels`, `image_shape` and `mask` it takes."""
        return OFFERED.intersection(inspect.signature(self.fit).parameters)


def algorithm(
    name: str,
    /,
    *,
    ranked: bool = True,
    scale_in: Literal["W", "H"] = "W",
    blockwise: bool = False,
    **parameters: Parameter,
) -> Callable[[Callable[..., Fit]], Algorithm]:
    """Declare the decorated `fit(V, r, rng, **parameters)` as an algorithm.

    It may also take `labels`, the class of each column of V; `image_shape`; and `mask`, which is
    True where V is unknown and holds 0. Each other keyword declares a parameter. An algorithm that
    is not `ranked` has no axis r. `scale_in` names the factor that grows with V.
    """
    _check("algorithm", name, parameters, taken={"V", "r", "rng", *OFFERED})
    return lambda fit: Algorithm(name, fit, parameters, ranked, scale_in, blockwise)


@dataclass(frozen=True)
class Distance:
    """A named way to compare images, called as `compare(test, train, **parameters)`."""

    kind: ClassVar[str] = "distance"

    name: str
    compare: Callable[..., np.ndarray]
    parameters: Mapping[str, Parameter]


def distance(
    name: str, /, **parameters: Parameter
) -> Callable[[Callable[..., np.ndarray]], Distance]:
    """Declare the decorated `compare(test, train, **parameters)` as a distance.

    It takes two `Batch`es and returns an array of `len(test)` by `len(train)`, whose least entry
    in each row is the match. For pairs that it has ruled out it may leave a lower bound, or
    infinity. Each keyword declares a parameter.
    """
    _check("distance", name, parameters, taken={"test", "train"})
    return lambda compare: Distance(name, compare, parameters)


@dataclass(frozen=True)
class Classifier:
    """A named way to learn classes, called as `fit(train, rng, **parameters)`."""

    kind: ClassVar[str] = "classifier"

    name: str
    fit: Callable[..., Callable[..., Any]]
    parameters: Mapping[str, Parameter]


def classifier(
    name: str, /, **parameters: Parameter
) -> Callable[[Callable[..., Callable[..., Any]]], Classifier]:
    """Declare the decorated `fit(train, rng, **parameters)` as a classifier.

    It takes the training `Batch`, and returns a function of a test `Batch`. That gives a label for
    each image, or an array of images by classes, in the order of `np.unique(train.labels)`, whose
    greatest entry in each row is the class. Each keyword declares a parameter.
    """
    _check("classifier", name, parameters, taken={"train", "rng"})
    return lambda fit: Classifier(name, fit, parameters)


@dataclass(frozen=True)
class Shape:
    """A named way to hide part of each image, called as `hide(images, rng, **parameters)`."""

    kind: ClassVar[str] = "occlusion"

    name: str
    hide: Callable[..., np.ndarray]
    parameters: Mapping[str, Parameter | Span]
    caption: Callable[..., str] | None = None

    @property
    def level(self) -> str | None:
        """The name of the first parameter, if that is a share: a number within 0 to 1."""
        name, first = next(iter(self.parameters.items()), (None, None))
        is_share = isinstance(first, Number) and first.low >= 0 and first.high <= 1
        return name if is_share else None

    def describe(self, values: Mapping[str, Any]) -> str:
        """Return the shape with these values in words."""
        if self.caption:
            return self.caption(**values)
        return ", ".join([self.name, *(f"{name}={value}" for name, value in values.items())])


def occlusion(
    name: str, /, *, caption: Callable[..., str] | None = None, **parameters: Parameter | Span
) -> Callable[[Callable[..., np.ndarray]], Shape]:
    """Declare the decorated `hide(images, rng, **parameters)` as a shape of occlusion.

    It returns a boolean mask of the pixels to fill, for each image or for all alike, or else the
    changed images. Each keyword declares a parameter, and a config gives the first under `name`.
    `caption(**parameters)` puts the shape in words.
    """
    _check("occlusion", name, parameters, {"images", "rng", "fill"}, (Number, Choice, Span))
    return lambda hide: Shape(name, hide, parameters, caption)


@dataclass(frozen=True)
class Measure:
    """A named way to judge labels, called as `compute(truth, labels)`. Larger is better."""

    kind: ClassVar[str] = "measure"

    name: str
    compute: Callable[[np.ndarray, np.ndarray], float]
    clusters: bool = False


def measure(
    name: str, /, *, clusters: bool = False
) -> Callable[[Callable[[np.ndarray, np.ndarray], float]], Measure]:
    """Declare the decorated `compute(truth, labels)` as a measure, of which more is better.

    It takes each test image's true class and the one that it was given, as integers. With
    `clusters`, the labels are instead the k-means clusters of the test images' codes.
    """
    _check("measure", name, {}, taken=set())
    if name.lower() in (RATE, VALIDATION) or name.lower().startswith(f"{VALIDATION}_"):
        raise InputError(f"the measure name {name!r} is taken by the names of rates")
    return lambda compute: Measure(name, compute, clusters)


Method: TypeAlias = Algorithm | Distance | Classifier | Shape | Measure

FUNCTIONS = {
    Algorithm: "fit",
    Distance: "compare",
    Classifier: "fit",
    Shape: "hide",
    Measure: "compute",
}
"""The field in which each kind of method holds the decorated function."""


def function_of(method: Method) -> Any:
    """Return the function that was decorated."""
    return getattr(method, FUNCTIONS[type(method)])


def _check(
    kind: str,
    name: object,
    parameters: Mapping[str, object],
    taken: set[str],
    allowed: tuple[type, ...] = (Number, Choice),
) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"each {kind} needs a name, as in @{kind}('mine')")
    for key, parameter in parameters.items():
        if key in taken:
            raise InputError(f"{name} can't call a parameter {key!r}; that name is taken")
        if not isinstance(parameter, allowed):
            raise InputError(f"declare {key} as Number(low, high) or Choice(options)")
