"""The decorator for Numba kernels, which are compiled on first use and then kept on disk.

Numba stores the machine code beside the source, or in the user's cache folder where the
installation is read-only. It compiles again when a kernel's own file changes, and only then. So
**a kernel may use kernels and constants of its own file only**; a test holds every kernel to that.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba

# These flags let the compiler vectorise a sum. Unlike full `fastmath`, they keep NaN and infinity.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any] | None = None, /, *, reorder: bool = False) -> Any:
    """Compile the decorated function on its first call: `@kernel` or `@kernel(reorder=True)`.

    Division follows NumPy's rules. With `reorder`, the compiler may change the order of a sum. On
    one processor, the same input still always gives the same result.
    """
    if function is None:
        return partial(kernel, reorder=reorder)
    fastmath = _REORDER if reorder else False
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        compiled.enable_caching()
    return compiled
