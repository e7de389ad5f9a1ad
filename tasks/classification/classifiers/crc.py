"""Collaborative representation classification (Zhang, Yang and Feng, ICCV 2011)."""

from collections.abc import Callable

import numpy as np

from tasks.classification.batch import Batch
from tasks.classification.dictionary import RIDGE, Dictionary, ridge_inverse, unit_rows
from tasks.methods.declarations import classifier
from tasks.projection.basis import product

_RIDGE_PER_IMAGE = 0.001 / 700  # The paper's own rule.
_LEAST_NORM = 1e-12  # A class that takes no part gets a very low score, but a finite one.


@classifier("crc", ridge=RIDGE)
def crc(
    train: Batch, rng: np.random.Generator, *, ridge: float | None
) -> Callable[[Batch], np.ndarray]:
    """Code an image over all classes by ridge regression. The least ‖y − Aδ(x)‖ / ‖δ(x)‖ wins.

    Unset, `ridge` is 0.001 for every 700 training images.
    """
    dictionary = train.once(Dictionary)
    A = dictionary.atoms
    few = len(A) <= A.shape[1]  # Whichever Gram matrix is the smaller is inverted.
    inverse = ridge_inverse(A if few else A.T, ridge or _RIDGE_PER_IMAGE * len(A))
    starts = [rows.start for rows in dictionary.classes]

    def scores(test: Batch) -> np.ndarray:
        Y = unit_rows(test.codes)
        overlaps = dictionary.overlaps(Y)
        X = product(overlaps, inverse) if few else dictionary.overlaps(product(Y, inverse))
        norms = np.sqrt(np.add.reduceat(X**2, starts, axis=1))
        return -dictionary.residuals(Y, overlaps, X) / np.maximum(norms, _LEAST_NORM)

    return scores
