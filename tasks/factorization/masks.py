"""Which entries of V are unknown: `mask=`, a masked array's mask, and under some losses NaN."""

import numpy as np
from numpy.typing import ArrayLike

from tasks.errors import InputError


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
        found.append(_checked(mask, (len(V), V.shape[1] if columns is None else len(columns))))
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


def _checked(mask: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    try:
        given = np.asarray(mask)
    except ValueError:
        raise InputError("mask must be a matrix, but its rows differ in length") from None
    if given.dtype != bool:
        raise InputError(f"mask must be boolean, True where V is unknown, not {given.dtype}")
    if given.shape != shape:
        raise InputError(f"mask must be pixels by images, {shape}, not {given.shape}")
    return given
