"""The fit: factorize the training images, as they are after any damage."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tasks.factorization.fit import Fit
from tasks.factorization.fitting import factorize
from tasks.factorization.sparseness import sparseness
from tasks.methods.declarations import Algorithm
from tasks.methods.parameters import Value

CURVE_POINTS = 30
_TRUST_LEVELS = 255
_PIXELS_AT_A_TIME = 2**22


@dataclass(frozen=True, eq=False)
class Training:
    """The training images: the `rows` of `images`, which may be shared and are never copied whole.

    `hidden` marks their damaged pixels, where there are any. `labels` has an entry for each row.
    """

    images: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    hidden: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Factors:
    """What is kept of a fit. Raw pixels have none of it.

    Attributes:
        W: The basis, pixels by components.
        H: The codes, components by training images.
        trust: Pixels by training images, from 0 to 255, where the loss weighs them.
    """

    W: np.ndarray | None = None
    H: np.ndarray | None = None
    trust: np.ndarray | None = None

    def as_fit(self, errors: np.ndarray, converged: bool | None) -> Fit:
        trust = None if self.trust is None else self.trust / np.float32(_TRUST_LEVELS)
        return Fit(self.W, self.H, errors, converged, trust)  # type: ignore[arg-type]


def fit(
    training: Training, algorithm: Algorithm, r: int | None, seed: int, values: Mapping[str, Value]
) -> tuple[Factors, dict[str, float], dict[int, float]]:
    """Return the factors, what was measured of them, and the error at some of the iterations."""
    count, height, width = training.images.shape
    mask = None
    if values.get("loss") == "masked":
        shape = len(training.rows), height * width
        mask = (
            (np.zeros(shape, bool) if training.hidden is None else training.hidden).reshape(shape).T
        )
    started = time.perf_counter()
    found = factorize(
        training.images.reshape(count, -1).T,
        algorithm,
        r,
        seed=seed,
        columns=training.rows,
        labels=training.labels,
        image_shape=(height, width),
        mask=mask,
        **values,
    )
    errors = np.asarray(found.errors)
    metrics = {
        "fit_seconds": time.perf_counter() - started,
        "error": float(errors[-1]),
        "iterations": len(errors),
    }
    if found.converged is not None:
        metrics["converged"] = float(found.converged)
    steps = np.geomspace(1, len(errors), CURVE_POINTS).round().astype(int)
    curve = {int(step): float(errors[step - 1]) for step in steps}
    if algorithm.name == "pixels":
        return Factors(), metrics, curve

    W = found.W.toarray() if hasattr(found.W, "toarray") else found.W
    metrics["sparseness_w"] = float(sparseness(W, axis=0).mean())
    metrics["sparseness_h"] = float(sparseness(found.H, axis=1).mean())
    trust = None if found.trust is None else np.rint(found.trust * _TRUST_LEVELS).astype(np.uint8)
    return Factors(W, found.H, trust), metrics, curve


def rebuilt(training: Training, factors: Factors, rows: slice) -> np.ndarray:
    """Return WH for some of the training images, as images."""
    if factors.W is None or factors.H is None:
        return training.images[training.rows[rows]]
    return (factors.H[:, rows].T @ factors.W.T).reshape(-1, *training.images.shape[1:])


def repaired(training: Training, factors: Factors) -> Training:
    """Return the images that recognisers get: T ⊙ V + (1 − T) ⊙ WH, where there is a trust T."""
    if factors.trust is None:
        return training
    images = training.images[training.rows]
    for rows in _blocks(training):
        doubt = 1 - factors.trust.T[rows].reshape(images[rows].shape) / np.float32(_TRUST_LEVELS)
        images[rows] += doubt * (rebuilt(training, factors, rows).clip(0, 1) - images[rows])
    return Training(images, np.arange(len(images)), training.labels)


def recovery_error(undamaged: Training, damaged: Training, factors: Factors) -> float:
    """Return ‖V − WH‖ / ‖V‖, where V holds the `undamaged` images."""
    squares = total = 0.0
    for rows in _blocks(undamaged):
        truth = undamaged.images[undamaged.rows[rows]]
        squares += np.square(truth - rebuilt(damaged, factors, rows)).sum(dtype=float)
        total += np.square(truth).sum(dtype=float)
    return math.sqrt(squares / total)


def _blocks(training: Training) -> list[slice]:
    size = max(_PIXELS_AT_A_TIME // training.images[0].size, 1)
    return [slice(first, first + size) for first in range(0, len(training.rows), size)]
