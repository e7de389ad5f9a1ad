"""The few operations that NumPy arrays and PyTorch tensors spell differently.

The coordinate solver uses these, and otherwise only what both libraries spell alike. So the same
code runs on every device, and its annotations say ``np.ndarray`` for either kind of array.
"""

import sys
from typing import Any

import numpy as np


def is_numpy(X: object) -> bool:
    """Return True for a NumPy array, and False for a PyTorch tensor."""
    return isinstance(X, np.ndarray)


def namespace(X: object) -> Any:
    """Return the module `numpy` or `torch`, whichever X belongs to."""
    return np if is_numpy(X) else sys.modules["torch"]


def to_numpy(X: Any) -> np.ndarray:
    """Return X as a NumPy array. For a tensor on a GPU, this waits for the GPU."""
    return X if is_numpy(X) else X.cpu().numpy()


def copy(X: Any) -> np.ndarray:
    """Return a copy of X, on the same device."""
    return X.copy() if is_numpy(X) else X.clone()


def astype(X: Any, dtype: Any) -> np.ndarray:
    """Return a copy of X with another type, on the same device."""
    return X.astype(dtype) if is_numpy(X) else X.to(dtype, copy=True)


def inverse(A: Any) -> np.ndarray:
    """Return A⁻¹. PyTorch's plain `inv` would wait for the GPU, to check that A is not singular."""
    return np.linalg.inv(A) if is_numpy(A) else namespace(A).linalg.inv_ex(A).inverse
