"""Numba kernels, compiled once a machine and kept on disk.

Numba stores the machine code beside the source, or in the user's cache folder where the
installation is read-only. It compiles again when a kernel's own file changes, and only then. So
**a kernel may use kernels and constants of its own file only**; a test holds every kernel to that.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
import numpy as np

# Enough freedom to vectorise a sum, without assuming that no value is infinite or NaN.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any] | None = None, /, *, reorder: bool = False) -> Any:
    """Compile the decorated function on its first call: `@kernel` or `@kernel(reorder=True)`.

    Division follows NumPy's rules. With `reorder`, sums may be taken in any order, which is fixed
    for a given processor and length.
    """
    if function is None:
        return partial(kernel, reorder=reorder)
    fastmath = _REORDER if reorder else False
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        compiled.enable_caching()
    return compiled


def warm_up() -> None:
    """Compile every built-in kernel, by fitting and matching a few tiny images.

    Call it before starting workers, so that they load the kernels instead of each compiling them.
    """
    from tasks.factorization.fitting import factorize
    from tasks.methods.catalogue import distances
    from tasks.recognition.batch import PROJECTIONS
    from tasks.recognition.recognizer import Recognizer

    images = np.random.default_rng(0).random((6, 8, 8), dtype=np.float32)
    V = images.reshape(len(images), -1).T
    W = factorize(V, "nmfsc", r=2, s_w=0.5, max_iter=1).W
    for projection in PROJECTIONS:
        recognizer = Recognizer(W, images, np.arange(len(images)), projection=projection)
        recognizer.match(images, list(distances().values()))
