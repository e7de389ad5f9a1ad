"""`factorize`: the one place that checks what goes into an algorithm and what comes out."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tasks.errors import InputError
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

    Args:
        V: Finite, non-negative values, pixels by images. It is not changed. Entries that are
            masked may hold anything, and under `loss` "masked" or "robust" NaN counts as masked.
        algorithm: A built-in algorithm's name, or one declared with `tasks.algorithm`.
        r: The number of components.
        seed: Fixes the start. The same arguments give the same result.
        columns: Indices that choose the images to fit, as `V[:, columns]` does. nmf, nmfsc and
            modnmf read them in place, where they are many.
        labels: The class of each image that is fitted, for algorithms that ask for them.
        image_shape: An image's height and width, and any channels, for algorithms that ask for it.
        mask: True for each unknown entry of the images that are fitted. A masked array's own mask
            counts too. nmf, nmfsc and modnmf leave these entries out.
        **parameters: The algorithm's own, such as `s_w`, and those of its `loss`, which is a name
            or one declared with `tasks.loss`. None leaves one unset or at its default.

    Returns:
        The fit, in V's own scale: in float32 if V is, and otherwise in float64.

    Raises:
        InputError: If an argument is invalid, or the algorithm returns something that is no fit.
    """
    method = algorithm if isinstance(algorithm, Algorithm) else step("algorithm", algorithm).method
    values = _values(method, parameters)
    rank = RANK.check("r", r) if method.ranked else None
    if method.ranked and rank is None:
        raise InputError(f"{method.name} needs r, the number of components")
    rng = np.random.default_rng(int(SEED.check("seed", seed) or 0))
    matrix = _matrix(V)
    chosen = _columns(columns, matrix.shape[1])
    loss = values.get("loss")
    weighs = "mask" in method.asks and (
        getattr(loss.method, "gives_trust", False)
        if isinstance(loss, Step)
        else loss in ("masked", "robust")  # A plugin's own parameter may offer these words.
    )
    hidden = unknown_entries(matrix, chosen, mask, nan=weighs)
    matrix = np.asarray(matrix)
    if hidden is not None:
        if "mask" not in method.asks:
            raise InputError(
                f"{method.name} cannot leave masked entries out; use nmf, nmfsc or modnmf"
            )
        matrix, chosen = np.where(hidden, 0, matrix if chosen is None else matrix[:, chosen]), None
    exponent = _exponent(matrix, chosen)
    scaled = Matrix(matrix, chosen, exponent)
    n, m = scaled.shape
    shape = _image_shape(image_shape, n)
    if shape and not isinstance(loss, Step):  # Plugins are promised two sides.
        shape = plane(shape)
    asked = _asked(method, labels=_labels(labels, m), image_shape=shape, mask=hidden)

    fit = method(scaled if method.blockwise else scaled.whole(), rank, rng, **asked, **values)

    W, H = _factors(method, fit, scaled.shape, rank)
    trust = _trust(method, fit, scaled.shape, hidden, weighs)
    errors, objective = _curves(method, fit, scaled.error(W, H, hidden))
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    W = _restored(W, exponent if method.scale_in == "W" else 0, dtype)
    H = _restored(H, exponent if method.scale_in == "H" else 0, dtype)
    converged = None if fit.converged is None else bool(fit.converged)
    return Fit(W, H, errors, converged, trust, objective, bool(fit.declined))


def unknown_entries(
    V: np.ndarray, columns: np.ndarray | None, mask: ArrayLike | None, *, nan: bool
) -> np.ndarray | None:
    """Return True for each unknown entry of V[:, columns], or None if there is none.

    Args:
        V: It may be a masked array.
        nan: Whether NaN stands for an unknown entry.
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


def _values(method: Algorithm, given: dict[str, Any]) -> dict[str, Any]:
    """Return the algorithm's checked values. Its loss, if it takes one, has its own."""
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
    """Return what `method` asks for. It can do without whatever its signature has a default for."""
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


def _exponent(V: np.ndarray, columns: np.ndarray | None) -> int:
    """Return the e that puts the largest entry of V[:, columns] / 2ᵉ in (1/2, 1]."""
    blocks: Iterable[np.ndarray] = [V]
    if columns is not None:
        blocks = (V.T[columns[which]] for which in image_blocks((len(V), len(columns))))
    extremes = np.array([(block.min(), block.max()) for block in blocks], dtype=float)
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
    W = fit.W if hasattr(fit.W, "toarray") and not method.ranked else np.asarray(fit.W)
    H = np.asarray(fit.H)
    inner = r if method.ranked or H.ndim != 2 else len(H)
    if W.shape != (shape[0], inner) or H.shape != (inner, shape[1]):
        raise InputError(
            f"{method.name} returned W of shape {W.shape} and H of shape {H.shape}; "
            f"they must be {(shape[0], inner)} and {(inner, shape[1])}"
        )
    for name, factor in ("W", W), ("H", H):
        if factor.dtype.kind not in "biuf" or not _finite(factor):
            raise InputError(f"{method.name} returned a {name} that is not all finite real numbers")
    return W, H


def _curves(method: Algorithm, fit: Fit, error: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors, which end in the exact `error`, and the objective.

    A plugin's curve that does not end in that error is of another quantity, so it is its objective.
    """
    try:
        errors, objective = (np.fromiter(curve, float) for curve in (fit.errors, fit.objective))
    except (TypeError, ValueError):
        raise InputError(f"{method.name} must return its curves as lists of numbers") from None
    if not is_built_in(method) and not np.allclose(errors[-1:], error, rtol=1e-4, atol=1e-6):
        return np.array([error]), objective if len(objective) else errors
    return np.append(errors[:-1], error), objective


def _trust(
    method: Algorithm, fit: Fit, shape: tuple[int, int], hidden: np.ndarray | None, weighs: bool
) -> np.ndarray | None:
    """Return the fit's own trust, having checked it, or else the one that the mask implies."""
    if fit.trust is None:
        if hidden is not None:
            return (~hidden).astype(np.float32)
        return np.ones(shape, np.float32) if weighs else None
    trust = np.asarray(fit.trust)
    if (
        trust.shape != shape
        or trust.dtype.kind not in "biuf"
        or not 0 <= trust.min() <= trust.max() <= 1
    ):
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
