"""The training codes as a dictionary, for classifiers that code a test image over them."""

import numpy as np

from tasks.classification.batch import Batch
from tasks.errors import InputError
from tasks.methods.parameters import Number
from tasks.projection.basis import product

RIDGE = Number(1e-9, 1e6)
LIMIT = 2**27
"""The most numbers in a dictionary: 1 GB."""


class Dictionary:
    """The training codes at unit length, sorted by class. Each of them is called an atom.

    Attributes
    ----------
    atoms
        One code in each row, in float64.
    classes
        The rows of each class, in the order of the sorted labels.
    spectra
        For each class, U and s of the thin singular value decomposition of its atoms.
    """

    def __init__(self, train: Batch) -> None:
        assert train.labels is not None
        if train.codes.size > LIMIT:
            raise InputError(
                f"lrc, crc and src take at most {LIMIT:,} numbers of training codes, not "
                f"{len(train):,} of length {train.codes.shape[1]:,}; use smaller images or a basis"
            )
        _, counts = np.unique(train.labels, return_counts=True)
        self.atoms = unit_rows(train.codes[np.argsort(train.labels, kind="stable")])
        self.classes = [slice(end - n, end) for n, end in zip(counts, counts.cumsum(), strict=True)]
        self.spectra = [
            np.linalg.svd(self.atoms[rows], full_matrices=False)[:2] for rows in self.classes
        ]

    def overlaps(self, Y: np.ndarray) -> np.ndarray:
        """Return the inner product of each row of Y with each atom."""
        return product(Y, self.atoms.T)

    def residuals(self, Y: np.ndarray, overlaps: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Return ‖y − Aδ(x)‖ for each row and class, where δ keeps that class's coefficients."""
        squares = np.empty((len(Y), len(self.classes)))
        for k, (rows, (U, s)) in enumerate(zip(self.classes, self.spectra, strict=True)):
            fitted = product(X[:, rows], U * s)
            agreement = (X[:, rows] * overlaps[:, rows]).sum(axis=1)
            squares[:, k] = (fitted**2).sum(axis=1) - 2 * agreement
        return np.sqrt(np.maximum(squares + (Y**2).sum(axis=1, keepdims=True), 0))


def unit_rows(codes: np.ndarray) -> np.ndarray:
    """Return each row at unit length, in float64. A zero row stays zero."""
    rows = np.array(codes, np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.divide(rows, lengths, out=rows, where=lengths > 0)


def ridge_inverse(A: np.ndarray, ridge: float) -> np.ndarray:
    """Return (AAᵀ + ridge I)⁻¹."""
    return np.linalg.inv(A @ A.T + ridge * np.eye(len(A)))
