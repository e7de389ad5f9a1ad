"""What the algorithms that minimise the Kullback-Leibler divergence share."""

import numpy as np

from tasks.factorization.algebra import TINY, image_blocks, inner


def basis_numerator(V: np.ndarray, Wt: np.ndarray, H: np.ndarray) -> np.ndarray:
    """Return H (V/WH)ᵀ."""
    numerator = np.zeros_like(Wt)
    for images in image_blocks(V.shape):
        numerator += H[:, images] @ _quotient(V[:, images].T, H[:, images].T @ Wt)
    return numerator


def code_numerator(V: np.ndarray, Wt: np.ndarray, H: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return Wᵀ (V/WH), with ⟨V, WH⟩ and ‖WH‖², from which the error follows."""
    numerator = np.empty_like(H)
    overlap = squares = 0.0
    for images in image_blocks(V.shape):
        block, fitted = V[:, images].T, H[:, images].T @ Wt
        overlap, squares = overlap + inner(block, fitted), squares + inner(fitted, fitted)
        numerator[:, images] = Wt @ _quotient(block, fitted).T
    return numerator, overlap, squares


def _quotient(block: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    fitted += TINY
    return np.divide(block, fitted, out=fitted)
