"""`factorize`: the one place that checks what goes into an algorithm and what comes out."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tasks.errors import InputError
from tasks.factorization import devices, parallel
from tasks.factorization.algebra import image_blocks
from tasks.factorization.fit import Fit
from tasks.factorization.targets import Matrix
from tasks.images.stacks import plane
from tasks.methods.catalogue import Step, is_built_in, step
from tasks.methods.declarations import LOSS, Algorithm, Loss
from tasks.methods.parameters import Number, resolve

RANK = Number(1, 10_000, integer=True)
SEED = Number(0, default=0, integer=True)


def factorize(
    V: ArrayLike,
    algorithm: str | Algorithm = "nmfsc",
    r: int | None = None,
    *,
    seed: int = 0,
    columns: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    image_shape: tuple[int, ...] | None = None,
    mask: ArrayLike | None = None,
    **parameters: object,
) -> Fit:
    """Factorize V into a basis W and codes H, so that `W @ H ≈ V`.

    Parameters
    ----------
    V : array-like of shape (pixels, images)
        Finite, non-negative values at any scale, with an image in each column. V is not changed.
        A masked entry may hold anything. Under the losses "masked" and "robust", NaN counts as
        masked.
    algorithm : str or algorithm, default "nmfsc"
        The name of a built-in algorithm, or a function that is declared with `tasks.algorithm`.
    r : int
        The number of components.
    seed : int, default 0
        Fixes the random start. On one machine, the same arguments give the same result.
    columns : array-like of int, optional
        The images to fit, as in ``V[:, columns]``. If V is large, nmf, nmfsc and modnmf read them
        without making a copy.
    labels : array-like of shape (images,), optional
        The class of each image that is fitted, for an algorithm that asks for labels.
    image_shape : tuple of int, optional
        An image's height, width and any channels, for an algorithm or a loss that uses them.
    mask : array-like of bool, of shape (pixels, images), optional
        True for each unknown entry of the images that are fitted. The mask of a masked array counts
        too. nmf, nmfsc and modnmf leave these entries out.
    **parameters
        The algorithm's own parameters, and those of its loss. None stands for the default. For nmf,
        nmfsc and modnmf they are:

        - ``s_w`` (nmfsc and modnmf) and ``s_h`` (nmfsc): the sparseness, from 0 to 1, of each
          column of W and each row of H;
        - ``loss``: a name such as "squared", "kl" or "robust", or a function that is declared with
          `tasks.loss`;
        - ``solver``: "coordinate", or "gradient" for the published updates;
        - ``max_iter`` and ``tol``: when to stop;
        - ``device``: "cpu", "cuda" for a GPU, or "torch" to run the GPU's code on the CPU.

    Returns
    -------
    Fit
        W, H and the error after each iteration. The factors are NumPy arrays in V's own scale. They
        are float32 if V is, and otherwise float64.

    Raises
    ------
    InputError
        If an argument is invalid, or the algorithm returns something that is not a fit.

    Notes
    -----
    A large fit of nmf, nmfsc or modnmf uses all of the machine's cores, and gives the same result
    on any number of them. ``threadpoolctl.threadpool_limits`` lowers that number.

    Examples
    --------
    Find 16 sparse parts of scikit-learn's handwritten digits:

    >>> from sklearn.datasets import load_digits
    >>> from tasks import factorize
    >>> V = load_digits().data.T
    >>> fit = factorize(V, "nmfsc", r=16, s_w=0.7)
    >>> fit.W.shape, fit.H.shape
    ((64, 16), (16, 1797))
    >>> print(f"relative error {fit.errors[-1]:.1f}, converged: {fit.converged}")
    relative error 0.3, converged: True
    """
    method = algorithm if isinstance(algorithm, Algorithm) else step("algorithm", algorithm).method
    device = _device(method, parameters)
    values = _values(method, parameters)
    rank = RANK.check("r", r) if method.ranked else None
    if method.ranked and rank is None:
        raise InputError(f"{method.name} needs r, the number of components")
    rng = np.random.default_rng(int(SEED.check("seed", seed) or 0))

    matrix = _matrix(V)
    chosen = _columns(columns, matrix.shape[1])
    loss = values.get("loss")
    gives_trust = _gives_trust(method, loss)
    hidden = unknown_entries(matrix, chosen, mask, nan=gives_trust)
    check_settings(method, values, masked=hidden is not None)
    scaled = _scaled(np.asarray(matrix), chosen, hidden)

    n, m = scaled.shape
    shape = _image_shape(image_shape, n)
    if shape and not isinstance(loss, Step):  # A plugin is promised a height and a width only.
        shape = plane(shape)
    asked = _asked(method, labels=_labels(labels, m), image_shape=shape, mask=hidden)

    with devices.placed(scaled, device, int(rank or 0)) as placed:
        fit = method(placed if method.blockwise else placed.whole(), rank, rng, **asked, **values)
        W, H = _factors(method, fit, scaled.shape, rank)
        errors, objective = _curves(method, fit, placed.error(W, H, hidden))

    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    return Fit(
        W=_restored(W, scaled.exponent if method.scale_in == "W" else 0, dtype),
        H=_restored(H, scaled.exponent if method.scale_in == "H" else 0, dtype),
        errors=errors,
        converged=None if fit.converged is None else bool(fit.converged),
        trust=_trust(method, fit, scaled.shape, hidden, gives_trust),
        objective=objective,
        declined=bool(fit.declined),
    )


def check_settings(method: Algorithm, values: Mapping[str, Any], masked: bool) -> None:
    """Raise an `InputError` if values that are valid one by one cannot be used together.

    Parameters
    ----------
    method : Algorithm
        The algorithm.
    values : mapping
        Its parameters. Those that are missing or None have their defaults. "loss" may be a name, a
        `Loss` or a `Step`.
    masked : bool
        Whether some entries of V are unknown.
    """
    if masked and "mask" not in method.asks:
        raise InputError(f"{method.name} cannot leave masked entries out; use nmf, nmfsc or modnmf")
    if method.name not in devices.ALGORITHMS or not is_built_in(method):
        return
    loss, solver = values.get("loss") or "squared", values.get("solver")
    loss = loss.method if isinstance(loss, Step) else loss
    if isinstance(loss, Loss):  # A plugin's loss may have the name of one of ours.
        loss = loss.name if is_built_in(loss) else f"{loss.name!r}"
    devices.check(values.get("device"), method.name, loss, solver, masked=masked)

    if solver in ("gradient", "published") and (loss != "squared" or masked):
        cause = "a mask" if loss == "squared" else f"loss {loss}"
        raise InputError(
            f"{cause} needs solver coordinate, because solver {solver} gives every entry the "
            "same weight"
        )
    if loss == "kl" and method.name == "modnmf":
        raise InputError("loss kl needs WH ≥ 0, but modnmf's codes are signed; use nmf")
    if loss == "kl" and (values.get("s_w") is not None or values.get("s_h") is not None):
        raise InputError(
            "loss kl cannot keep an exact sparseness, whose zeros can make it infinite; "
            "leave s_w and s_h unset"
        )


def unknown_entries(
    V: np.ndarray, columns: np.ndarray | None, mask: ArrayLike | None, *, nan: bool
) -> np.ndarray | None:
    """Return True for each unknown entry of V[:, columns], or None if there is none.

    An entry is unknown if `mask` says so, or if V is a masked array that masks it. With `nan`, an
    entry that is NaN is unknown too.
    """
    chosen = slice(None) if columns is None else columns
    found = []
    if mask is not None:
        found.append(_mask(mask, (len(V), V.shape[1] if columns is None else len(columns))))
    if np.ma.is_masked(V):
        found.append(np.ma.getmaskarray(V)[:, chosen])
    if nan:
        found.append(np.isnan(np.asarray(V)[:, chosen]))
    if not any(part.any() for part in found):
        return None
    hidden = np.logical_or.reduce(found)
    if hidden.all():
        raise InputError("every entry of V is masked; a mask is True where V is unknown")
    hidden.flags.writeable = False
    return hidden


def _mask(mask: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    try:
        given = np.asarray(mask)
    except ValueError:
        raise InputError("mask must be a matrix, but its rows differ in length") from None
    if given.dtype != bool:
        raise InputError(f"mask must be boolean, True where V is unknown, not {given.dtype}")
    if given.shape != shape:
        raise InputError(f"mask must be pixels by images, {shape}, not {given.shape}")
    return given


def _device(method: Algorithm, given: dict[str, Any]) -> object:
    """Return the device that is asked for, and drop it from `given` if the algorithm takes none."""
    declared = method.parameters.get("device")
    if declared not in (None, devices.DEVICE):  # A plugin's own parameter of that name.
        return None
    device = devices.DEVICE.check("device", given.get("device"))
    if declared is None and not devices.uses_torch(device):
        given.pop("device", None)  # Every algorithm runs on the CPU.
    devices.check(device, method.name)
    return device


def _gives_trust(method: Algorithm, loss: object) -> bool:
    """Return whether the fit takes NaN for an unknown entry, and always has a trust."""
    if "mask" not in method.asks:
        return False
    if isinstance(loss, Step):
        return getattr(loss.method, "gives_trust", False)
    return loss in ("masked", "robust")  # A plugin's own parameter may offer these words.


def _values(method: Algorithm, given: dict[str, Any]) -> dict[str, Any]:
    """Check the algorithm's parameters. Its loss, if it takes one, is returned with its own."""
    if method.parameters.get("loss") != LOSS:
        return resolve(method.name, method.parameters, given)
    loss = given.pop("loss", None)
    if not isinstance(loss, Loss):
        loss = step("loss", "squared" if loss is None else str(loss).lower()).method
    if shared := sorted(loss.parameters.keys() & method.parameters.keys()):
        raise InputError(f"{loss.title} can't call a parameter {shared[0]!r}; that name is taken")
    values: dict[str, Any] = resolve(method.name, {**method.parameters, **loss.parameters}, given)
    own = {name: values.pop(name) for name in loss.parameters}
    return values | {"loss": Step(loss, own)}


def _asked(method: Algorithm, **known: object) -> dict[str, object]:
    """Return the arguments that `method` asks for. One that has a default may be missing."""
    signature = inspect.signature(method.function).parameters
    for name in sorted(method.asks):
        if known[name] is None and signature[name].default is inspect.Parameter.empty:
            raise InputError(f"{method.name} asks for {name}; pass {name}= with the images")
    return {name: known[name] for name in method.asks if known[name] is not None}


def _labels(labels: ArrayLike | None, m: int) -> np.ndarray | None:
    if labels is None:
        return None
    own = np.array(labels)
    if own.shape != (m,):
        raise InputError(f"{m} images need as many labels, not an array of shape {own.shape}")
    return own


def _image_shape(shape: Any, n: int) -> tuple[int, ...] | None:
    if shape is None:
        return None
    sides = np.asarray(shape)
    if sides.ndim != 1 or sides.dtype.kind not in "iu" or sides.prod() != n or sides.min() < 1:
        raise InputError(f"image_shape must be a height and width of {n} pixels, not {shape!r}")
    return tuple(sides.tolist())


def _matrix(V: Any) -> np.ndarray:
    """Return V as a two-dimensional array of real numbers, with any mask that it has."""
    if hasattr(V, "toarray"):
        raise InputError("V must be dense; pass V.toarray()")
    try:
        matrix = np.ma.array(V, subok=False)
    except ValueError:
        raise InputError("V must be a matrix, but its rows differ in length") from None
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"V must hold real numbers, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"V must be a matrix of pixels by images, not of shape {matrix.shape}")
    return matrix


def _columns(columns: ArrayLike | None, m: int) -> np.ndarray | None:
    if columns is None:
        return None
    try:
        chosen = np.arange(m)[np.asarray(columns)]
    except (IndexError, ValueError):
        chosen = np.empty(0)
    if chosen.ndim != 1 or chosen.size == 0:
        raise InputError(f"columns must be one or more indices of V's {m} columns")
    return chosen


def _scaled(V: np.ndarray, columns: np.ndarray | None, hidden: np.ndarray | None) -> Matrix:
    """Return V[:, columns] as algorithms get it: 0 where it is unknown, and at most 1."""
    if hidden is not None:
        V = np.where(hidden, 0, V if columns is None else V[:, columns])
        columns = None
    return Matrix(V, columns, _exponent(V, columns))


def _exponent(V: np.ndarray, columns: np.ndarray | None) -> int:
    """Check V[:, columns], and return the e that puts its largest entry / 2ᵉ in (1/2, 1]."""
    shape = len(V), V.shape[1] if columns is None else len(columns)

    def least_and_most(which: slice) -> tuple[float, float]:
        images = V.T[which if columns is None else columns[which]]
        return images.min(), images.max()

    with parallel.threaded(shape):
        extremes = np.array(list(parallel.each(least_and_most, image_blocks(shape))), dtype=float)
    lowest, highest = extremes.min(), extremes.max()
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise InputError('V holds NaN or infinite values; mask them, or pass loss="masked" for NaN')
    if lowest < 0:
        raise InputError(f"V must be non-negative, but holds {lowest:g}; shift or clip it")
    if highest == 0:
        raise InputError("V is all zero, so there is nothing to factorize")
    fraction, exponent = math.frexp(highest)
    return exponent - 1 if fraction == 0.5 else exponent


def _factors(method: Algorithm, fit: Fit, shape: tuple[int, ...], r: object) -> tuple[Any, Any]:
    """Return the fit's W and H, having checked them: a plugin may return anything."""
    if not isinstance(fit, Fit):
        raise InputError(f"{method.name} must return a Fit(W, H), not {type(fit).__name__}")
    stays_sparse = hasattr(fit.W, "toarray") and not method.ranked  # As the identity of `pixels`.
    W = fit.W if stays_sparse else np.asarray(fit.W)
    H = np.asarray(fit.H)
    if not method.ranked and H.ndim == 2:
        r = len(H)
    if W.shape != (shape[0], r) or H.shape != (r, shape[1]):
        raise InputError(
            f"{method.name} returned W of shape {W.shape} and H of shape {H.shape}; "
            f"they must be {(shape[0], r)} and {(r, shape[1])}"
        )
    for name, factor in ("W", W), ("H", H):
        if factor.dtype.kind not in "biuf" or not _finite(factor):
            raise InputError(f"{method.name} returned a {name} that is not all finite real numbers")
    return W, H


def _curves(method: Algorithm, fit: Fit, error: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors, which end in the exact `error`, and the objective.

    If a plugin's `errors` do not end in that error, they measure something else. They are then
    returned as its objective.
    """
    try:
        errors, objective = (np.fromiter(curve, float) for curve in (fit.errors, fit.objective))
    except (TypeError, ValueError):
        raise InputError(f"{method.name} must return its curves as lists of numbers") from None
    if not is_built_in(method) and not np.allclose(errors[-1:], error, rtol=1e-4, atol=1e-6):
        return np.array([error]), objective if len(objective) else errors
    return np.append(errors[:-1], error), objective


def _trust(
    method: Algorithm, fit: Fit, shape: tuple[int, int], hidden: np.ndarray | None, needed: bool
) -> np.ndarray | None:
    """Return the fit's own trust, having checked it, or else the one that the mask implies."""
    if fit.trust is None:
        if hidden is not None:
            return (~hidden).astype(np.float32)
        return np.ones(shape, np.float32) if needed else None
    trust = np.asarray(fit.trust)
    is_numbers = trust.shape == shape and trust.dtype.kind in "biuf"
    if not is_numbers or not 0 <= trust.min() <= trust.max() <= 1:
        raise InputError(f"{method.name} must return a trust of shape {shape}, from 0 to 1")
    return trust.astype(np.float32, copy=False)


def _restored(factor: Any, exponent: int, dtype: type) -> Any:
    """Return `factor` times 2ᵉ."""
    factor = factor.astype(dtype, copy=False)
    if exponent:
        with np.errstate(over="ignore"):  # In two steps, as 2ᵉ itself may overflow.
            factor = factor * 2.0 ** (exponent // 2) * 2.0 ** (exponent - exponent // 2)
        if not _finite(factor):
            raise InputError(
                f"V is so large that its factors overflow {factor.dtype}; scale it down"
            )
    return factor


def _finite(factor: Any) -> bool:
    return bool(np.isfinite(factor.min()) and np.isfinite(factor.max()))
