"""The decorators that declare methods. Built-in methods and plugins use the same ones."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

from tasks import names
from tasks.errors import InputError
from tasks.methods.parameters import Choice, Number, Parameter, Span, Value

OFFERED = frozenset({"labels", "image_shape", "mask"})
"""What an algorithm is given if its signature names it."""

LOSS = Choice(("squared",))
"""As an algorithm's parameter, this stands for any loss. The algorithm gets it as a `Step`."""

Function: TypeAlias = Callable[..., Any]

ever_declared: set[tuple[str, str]] = set()
"""The kind and name of all that this process has declared, even where no study can find it."""


@dataclass(frozen=True)
class Method:
    """A named function with declared parameters. Calling the method calls its function."""

    kind: ClassVar[str]

    name: str
    function: Function
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, *arguments: Any, **values: Any) -> Any:
        return self.function(*arguments, **values)

    @property
    def value(self) -> Value:
        """How a config and a table of results spell it."""
        return self.name

    @property
    def title(self) -> str:
        """How an error message names it."""
        return f"the {self.kind} {self.name!r}"


Declared = TypeVar("Declared", bound=Method)


@dataclass(frozen=True)
class Alignment(Method):
    """A way to bring images into line. See `aligner`."""

    kind = "align"

    learn: Function | None = None

    @property
    def value(self) -> Value:
        return {"true": True, "false": False}.get(self.name, self.name)

    @property
    def title(self) -> str:
        return f"the aligner {self.name!r}"


def aligner(
    name: str, /, *, learn: Function | None = None, **parameters: Parameter
) -> Callable[[Function], Alignment]:
    """Declare ``find_poses(images, **parameters)`` as a value of the axis `align`.

    The function gets images of count by height by width by channels, and returns a pose for each,
    as an array of count by 2. A pose is two complex numbers (a, b). A point is written x + iy, from
    the image's centre, in units of the square root of its area. The aligned image shows at the
    point z what the given image has at az + b. So (1, 0) leaves an image as it is.

    If its signature names them, the function also gets `train`, the aligned training images, and
    `labels`. Those are None for test images.

    Parameters
    ----------
    name : str
        Its name in a config.
    learn : callable, optional
        ``learn(images, labels, **parameters)`` is called once for each training set. It returns a
        dict of arrays, which a model keeps, and which the function gets as keyword arguments. Two
        keys are special. "poses" has the poses of the training images, which otherwise come from
        the function too. "declined" is True if the method can do nothing with such images.
    **parameters : Number or Choice
        Each becomes an axis of a study.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> import numpy as np
    >>> from tasks import NMFTransformer, aligner
    >>> @aligner("upside_down")
    ... def upside_down(images):
    ...     return np.tile([-1, 0], (len(images), 1))
    >>> X = np.array([[1.0, 2.0, 3.0, 4.0]])
    >>> NMFTransformer(algorithm="pixels", align=upside_down, image_shape=(2, 2)).fit_transform(X)
    array([[4., 3., 2., 1.]])
    """
    return _declare(Alignment, name, parameters, {"images", "train", "labels"}, learn=learn)


@dataclass(frozen=True)
class Features(Method):
    """What is factorized of an image. See `features`.

    `pictorial` features are the image itself, so that repairing them repairs the image.
    """

    kind = "features"

    pictorial: bool = False
    learn: Function | None = None


def features(
    name: str, /, *, learn: Function | None = None, **parameters: Parameter
) -> Callable[[Function], Features]:
    """Declare ``extract(images, **parameters)`` as features to factorize.

    The function gets images of count by height by width by channels, from 0 to 1. It returns a
    non-negative array with the count first, and must treat each image by itself.

    Parameters
    ----------
    name : str
        Its name in a config, as a value of the axis `features`.
    learn : callable, optional
        ``learn(images, labels, **parameters)`` is called once for each training set. It returns a
        dict of arrays, which a model keeps, and which the function gets as keyword arguments.
    **parameters : Number or Choice
        Each becomes an axis of a study.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> import numpy as np
    >>> from tasks import NMFTransformer, features
    >>> @features("deviation", learn=lambda images, labels: {"mean": images.mean(axis=0)})
    ... def deviation(images, mean):
    ...     return abs(images - mean)
    >>> transformer = NMFTransformer(algorithm="pixels", features=deviation, image_shape=(1, 2))
    >>> transformer.fit([[0.0, 1.0], [1.0, 1.0]]).transform([[0.25, 0.0]])
    array([[0.25, 1.  ]])
    """
    taken = {"images", "labels"} if learn else {"images"}
    return _declare(Features, name, parameters, taken, learn=learn)


@dataclass(frozen=True)
class Algorithm(Method):
    """A way to factorize. See `algorithm`."""

    kind = "algorithm"

    ranked: bool = True
    scale_in: Literal["W", "H"] = "W"
    blockwise: bool = False
    supervised_if: tuple[str, Value] | None = None

    @property
    def asks(self) -> frozenset[str]:
        """Which of `labels`, `image_shape` and `mask` it takes."""
        return OFFERED.intersection(inspect.signature(self.function).parameters)

    def sees_labels(self, values: Mapping[str, Any]) -> bool:
        """Return whether a study gives it the labels, at these values of its parameters."""
        name, value = self.supervised_if or ("", None)
        return "labels" in self.asks and values.get(name) == value


def algorithm(
    name: str,
    /,
    *,
    ranked: bool = True,
    scale_in: Literal["W", "H"] = "W",
    blockwise: bool = False,
    supervised_if: tuple[str, Value] | None = None,
    **parameters: Parameter,
) -> Callable[[Function], Algorithm]:
    """Declare ``fit(V, r, rng, **parameters)`` as an algorithm, which returns a `Fit`.

    V is pixels by images, float32 and read-only. It has been multiplied by the power of two that
    puts its largest entry above 1/2 and at most 1. Take all randomness from `rng`.

    If its signature names them, the function also gets `labels`, the class of each column of V, or
    -1 where a study hides it; `image_shape`; and `mask`, which is True where V is unknown.

    Parameters
    ----------
    name : str
        Its name in a config.
    ranked : bool, default True
        Whether it has a number of components. If not, `r` is None.
    scale_in : {"W", "H"}, default "W"
        The factor that is scaled back afterwards, so that WH approximates the V that was given.
    blockwise : bool, default False
        Whether V comes as an object that is read block by block, so that no large V is copied.
    supervised_if : tuple, optional
        A parameter's name and a value. A study then gives it the labels only at that value.
    **parameters : Number or Choice
        Each becomes an axis of a study.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> import numpy as np
    >>> from tasks import Fit, Number, algorithm, factorize
    >>> @algorithm("lee_seung", sweeps=Number(1, default=50, integer=True))
    ... def lee_seung(V, r, rng, sweeps):
    ...     W, H = rng.random((len(V), r)), rng.random((r, V.shape[1]))
    ...     for _ in range(sweeps):
    ...         H *= (W.T @ V) / (W.T @ W @ H)
    ...         W *= (V @ H.T) / (W @ H @ H.T)
    ...     return Fit(W, H)
    >>> fit = factorize([[1, 2], [2, 4]], lee_seung, r=1)
    >>> (fit.W @ fit.H).round(3)
    array([[1., 2.],
           [2., 4.]])
    """
    return _declare(
        Algorithm,
        name,
        parameters,
        {"V", "r", "rng", *OFFERED},
        ranked=ranked,
        scale_in=scale_in,
        blockwise=blockwise,
        supervised_if=supervised_if,
    )


@dataclass(frozen=True)
class Loss(Method):
    """What a factorization minimises. See `loss`."""

    kind = "loss"


def loss(name: str, /, **parameters: Parameter) -> Callable[[Function], Loss]:
    """Declare ``weigh(residuals, **parameters)`` as a loss for nmf, nmfsc and modnmf.

    The function gets V − WH, pixels by images. It returns each entry's weight in the next round of
    a weighted fit, or else a pair of those weights and the value of the loss.

    Parameters
    ----------
    name : str
        Its name in a config, as a value of the axis `loss`.
    **parameters : Number or Choice
        Each becomes an axis of a study.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> import numpy as np
    >>> from tasks import Number, factorize, loss
    >>> @loss("welsch", width=Number(0.01, 1, default=0.2))
    ... def welsch(residuals, width):
    ...     return np.exp(-((residuals / width) ** 2))
    >>> V = np.random.default_rng(0).random((6, 10))
    >>> factorize(V, "nmf", r=2, loss=welsch, width=0.5).W.shape
    (6, 2)
    """
    return _declare(Loss, name, parameters, {"residuals"})


@dataclass(frozen=True)
class Projection(Method):
    """Called as ``encode(basis, Y)``, it returns a code for each row of Y.

    Attributes
    ----------
    keeps_h
        Whether the training images' codes are the fit's own H.
    repairs
        Whether what looks damaged in a test image is first filled in from W.
    """

    kind = "projection"

    keeps_h: bool = False
    repairs: bool = False


@dataclass(frozen=True)
class Recogniser(Method):
    """A distance or a classifier: the last step of the pipeline.

    Attributes
    ----------
    reads_fit
        False if it reads only the images, and so is computed once for all fits.
    align
        An aligner that brings the training images into line, for this method alone.
    poses
        If it tries several poses: ``poses(test, train)`` gives the one in which each image matched.
    trust
        If it discounts pixels: ``trust(test, train)`` gives how far it relied on each, from 0 to 1.
    """

    reads_fit: bool = True
    align: Alignment | None = None
    poses: Function | None = None
    trust: Function | None = None


@dataclass(frozen=True)
class Distance(Recogniser):
    """The nearest-neighbour classifier under a distance. See `distance`."""

    kind = "distance"


def distance(
    name: str, /, *, reads_fit: bool = True, **parameters: Parameter
) -> Callable[[Function], Distance]:
    """Declare ``compare(test, train, **parameters)`` as a distance.

    The function gets a block of test images and all the training images. Each has `.codes`, which
    is count by r, and `.images`. It returns an array of ``len(test)`` by ``len(train)``, whose
    least entry in each row is the match. A pair that it has ruled out may hold a lower bound, or
    infinity.

    Parameters
    ----------
    name : str
        Its name in a config's list of `distances`.
    reads_fit : bool, default True
        Pass False if it reads only the images. A study then computes it once for all fits.
    **parameters : Number or Choice
        Each becomes an axis of a study.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> from scipy.spatial.distance import cdist
    >>> from tasks import NMFClassifier, distance
    >>> @distance("chebyshev")
    ... def chebyshev(test, train):
    ...     return cdist(test.codes, train.codes, "chebyshev")
    >>> nearest = NMFClassifier(algorithm="pixels", distance=chebyshev)
    >>> nearest.fit([[0, 1], [1, 0]], ["right", "left"]).predict([[0.2, 0.9]]).tolist()
    ['right']
    """
    return _declare(Distance, name, parameters, {"test", "train"}, reads_fit=reads_fit)


@dataclass(frozen=True)
class Classifier(Recogniser):
    """A method that is fitted to the training codes or images. See `classifier`."""

    kind = "classifier"


def classifier(
    name: str, /, *, reads_fit: bool = True, **parameters: Parameter
) -> Callable[[Function], Classifier]:
    """Declare ``fit(train, rng, **parameters)`` as a classifier.

    The function gets the training images, with their `.codes`, `.images` and `.labels`. It returns
    a function of a block of test images. That one gives a label for each image, or else scores of
    images by classes, in the order of ``np.unique(train.labels)``, where the greatest wins.

    Parameters
    ----------
    name : str
        Its name in a config's list of `distances`.
    reads_fit : bool, default True
        Pass False if it reads only the images. A study then computes it once for all fits.
    **parameters : Number or Choice
        Each becomes an axis of a study.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from tasks import NMFClassifier, classifier
    >>> @classifier("ridge")
    ... def ridge(train, rng):
    ...     model = RidgeClassifier().fit(train.codes, train.labels)
    ...     return lambda test: model.decision_function(test.codes)
    >>> linear = NMFClassifier(algorithm="pixels", distance=ridge)
    >>> linear.fit([[0, 1], [1, 0]], ["right", "left"]).predict([[0.2, 0.9]]).tolist()
    ['right']
    """
    return _declare(Classifier, name, parameters, {"train", "rng"}, reads_fit=reads_fit)


@dataclass(frozen=True)
class Change(Method):
    """A change to each image, such as an occlusion. A condition is a list of them.

    One that `hides` no pixels, such as noise or a move, takes no fill.
    """

    kind = "occlusion"

    caption: Callable[..., str] | None = None
    hides: bool = True

    def describe(self, values: Mapping[str, Any]) -> str:
        """Put the change with these values into words."""
        if self.caption:
            return self.caption(**values)
        return ", ".join([self.name, *(f"{name}={value}" for name, value in values.items())])


def occlusion(
    name: str, /, *, caption: Callable[..., str] | None = None, **parameters: Parameter | Span
) -> Callable[[Function], Change]:
    """Declare ``hide(images, rng, **parameters)`` as an occlusion.

    The function gets grey images of count by height by width. It returns a boolean mask of the
    pixels to fill, either for each image or one for all. It may instead return the changed images.

    Parameters
    ----------
    name : str
        Its key in a config's condition. That key takes the value of its first parameter.
    caption : callable, optional
        ``caption(**parameters)`` puts the occlusion into words, for the report.
    **parameters : Number, Choice or Span
        Each further one is a key of the condition too.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    A config would ask for this one as ``{left: 0.5, fill: gray}``.

    >>> import numpy as np
    >>> from tasks import Number, occlusion
    >>> @occlusion("left", share=Number(0, 1))
    ... def left(images, rng, share):
    ...     _, columns = np.indices(images.shape[1:])
    ...     return columns < share * images.shape[2]
    >>> left(np.zeros((5, 1, 4)), np.random.default_rng(0), share=0.5)
    array([[ True,  True, False, False]])
    """
    return _declare(Change, name, parameters, {"images", "rng", "fill"}, caption=caption)


@dataclass(frozen=True)
class Measure(Method):
    """A number that says how good some labels are. See `measure`."""

    kind = "measure"

    clusters: bool = False


def measure(name: str, /, *, clusters: bool = False) -> Callable[[Function], Measure]:
    """Declare ``compute(truth, labels)`` as a measure, of which more is better.

    The function gets each image's true class and the class that it was given, as integers.

    Parameters
    ----------
    name : str
        Its name in a config's list of `measures`.
    clusters : bool, default False
        If True, `labels` are instead the k-means clusters of the images' codes.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> import numpy as np
    >>> from tasks import measure
    >>> @measure("worst_class")
    ... def worst_class(truth, labels):
    ...     return float(min(np.mean(labels[truth == k] == k) for k in np.unique(truth)))
    >>> worst_class(np.array([0, 0, 1]), np.array([0, 1, 1]))
    0.5
    """
    declare = _declare(Measure, name, {}, set(), clusters=clusters)
    taken = names.RATE, names.VALIDATION, names.HOLDOUT
    if name.lower() in taken or name.lower().startswith(f"{names.VALIDATION}_"):
        raise InputError(f"the measure name {name!r} is taken by the names of rates")
    return declare


def _declare(
    kind: type[Declared],
    name: object,
    parameters: Mapping[str, object],
    taken: set[str],
    **traits: Any,
) -> Callable[[Function], Declared]:
    """Check a declaration, and return its decorator. No parameter may have a `taken` name."""
    if not isinstance(name, str) or not name:
        decorator = "aligner" if kind is Alignment else kind.kind
        raise InputError(f"each {decorator} needs a name, as in @{decorator}('mine')")
    allowed = (Number, Choice, Span) if kind is Change else (Number, Choice)
    for key, parameter in parameters.items():
        if key in taken:
            raise InputError(f"{name} can't call a parameter {key!r}; that name is taken")
        if not isinstance(parameter, allowed):
            raise InputError(f"declare {key} as Number(low, high) or Choice(options)")
    ever_declared.add((kind.kind, name.lower()))
    return lambda function: kind(name, function, parameters, **traits)
