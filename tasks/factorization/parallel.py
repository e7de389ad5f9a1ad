"""Share a large fit among threads, so that its result does not depend on their number.

BLAS can use threads by itself, but it cuts a product differently for each number of threads, and
that changes the rounding. So here BLAS keeps one thread, and we cut the work into *parts* that
depend only on the sizes of the arrays. Any thread may compute any part, and sums over the parts are
always taken in the same order.

All of this happens inside ``with threaded(shape)``, and only if V is large. Anywhere else there is
one part, and each function here does the plain NumPy operation.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise
from typing import TypeAlias, TypeVar

import numpy as np

from tasks.system import thread_allowance

LARGE = 2**23
"""A V with more entries than this is worth several threads."""

_PARTS = 16  # Work is cut into a multiple of this many parts, which suits 2, 4, 8 and 16 cores.
_LEAST_WORK = 2**23  # Multiplications in a part. Less work would not pay for waking a thread.

Result = TypeVar("Result")

Helpers: TypeAlias = ThreadPoolExecutor | None
"""The threads that work beside the calling one, or None if it works alone."""

# Inside `threaded`, this holds a function that returns the helpers that are allowed right now.
# Helpers do not inherit it, so a part is never cut again.
_HELPERS: ContextVar[Callable[[], Helpers] | None] = ContextVar("helpers", default=None)
_BLAS_LOCK = threading.Lock()


def is_large(pixels: int, images: int) -> bool:
    """Return whether a fit to a V of this size uses the threads that `use_threads` allows."""
    return pixels * images > LARGE


def is_threaded() -> bool:
    """Return whether work is being cut into parts, be it for one thread or for many."""
    return _HELPERS.get() is not None


@contextmanager
def threaded(shape: tuple[int, int]) -> Iterator[None]:
    """Share the work inside this block among threads, if a V of this shape is large."""
    if is_threaded() or not is_large(*shape):
        yield
        return
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    limit_blas = partial(blas.limit, limits=1)
    with ExitStack() as stack:
        # OpenBLAS has one limit for the whole process, so fits that must lower it take turns.
        with ExitStack() as turn:
            turn.enter_context(_BLAS_LOCK)
            allowed = thread_allowance()
            if any(library["num_threads"] > 1 for library in blas.info()):
                turn.enter_context(limit_blas())
                stack.enter_context(turn.pop_all())

        @cache
        def helpers(count: int) -> Helpers:
            if count < 1:
                return None
            # MKL has a limit for each thread, so each new thread sets its own.
            return stack.enter_context(ThreadPoolExecutor(count, "fit", initializer=limit_blas))

        token = _HELPERS.set(lambda: helpers(allowed() - 1))
        stack.callback(_HELPERS.reset, token)
        yield


def parts(length: int, work: float, longest: int | None = None) -> list[slice]:
    """Cut ``range(length)`` into slices of nearly equal size.

    Parameters
    ----------
    length : int
        The number of rows or columns to share.
    work : float
        About how many multiplications all of them take. Little work is cut into few parts.
    longest : int, optional
        The greatest length of a part. It holds outside `threaded` too.
    """
    count = _PARTS if is_threaded() else 1
    while count > 1 and work < count * _LEAST_WORK:
        count //= 2
    if longest is not None and count * longest < length:
        count = _PARTS * -(-length // (_PARTS * longest))
    count = min(count, length)
    edges = [length * number // count for number in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def each(compute: Callable[[slice], Result], slices: Sequence[slice]) -> Iterator[Result]:
    """Yield ``compute(part)`` for each part in order, while other threads compute later ones."""
    current_helpers = _HELPERS.get()
    helpers = current_helpers() if current_helpers and len(slices) > 1 else None
    if helpers is None:
        yield from (_uncut(compute, part) for part in slices)
        return
    futures = {number: helpers.submit(compute, part) for number, part in enumerate(slices)}
    untried = iter(range(len(slices)))
    try:
        for number in range(len(slices)):
            # Rather than wait for this part, take over the next one that no helper has begun.
            while not futures[number].done() and (other := next(untried, None)) is not None:
                if other in futures and futures[other].cancel():
                    futures[other] = Future()
                    futures[other].set_result(_uncut(compute, slices[other]))
            yield futures.pop(number).result()
    finally:  # After an error or Ctrl-C, the remaining parts are not worth waiting for.
        for future in futures.values():
            future.cancel()


def _uncut(compute: Callable[[slice], Result], part: slice) -> Result:
    """Compute a part in the calling thread, exactly as a helper would."""
    token = _HELPERS.set(None)
    try:
        return compute(part)
    finally:
        _HELPERS.reset(token)


def run(compute: Callable[[slice], object], slices: Sequence[slice]) -> None:
    """Call ``compute(part)`` for each part, and wait for all of them."""
    for _ in each(compute, slices):
        pass


def total(compute: Callable[[slice], np.ndarray], slices: Sequence[slice]) -> np.ndarray:
    """Return the sum of the new arrays ``compute(part)``, which are added in order."""
    terms = each(compute, slices)
    result = next(terms)
    for term in terms:
        result += term
    return result


def product(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return ``A @ B``. The longer side of B is cut into parts."""
    if not is_threaded():
        return A @ B
    rows, columns = B.shape
    slices = parts(max(rows, columns, 1), work=len(A) * B.size)
    if rows > columns:
        return total(lambda part: A[:, part] @ B[part], slices)
    result = np.empty((len(A), columns), np.result_type(A, B))
    run(lambda part: np.matmul(A, B[:, part], out=result[:, part]), slices)
    return result
