"""Count cores and threads, and write a file safely."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_THREADS: ContextVar[Callable[[], int] | None] = ContextVar("threads", default=None)


def cores() -> int:
    """Return the cores that this process may use, within a container's quota too."""
    from joblib import cpu_count  # Slow to import, and most commands never count.

    return cpu_count()


@contextmanager
def use_threads(count: int | Callable[[], int]) -> Iterator[None]:
    """Let each large fit inside this block use `count` threads.

    The setting belongs to the calling thread. It changes the time of a fit, and never its result.

    Parameters
    ----------
    count : int or callable
        The number of threads, or a function that returns it. A fit calls the function before each
        matrix product, so the number may change while the fit runs. The function must be quick.

    Examples
    --------
    >>> with use_threads(3):
    ...     threads()
    3
    """
    token = _THREADS.set(count if callable(count) else lambda: count)
    try:
        yield
    finally:
        _THREADS.reset(token)


def threads() -> int:
    """Return how many threads a large fit may use now."""
    return thread_allowance()()


def thread_allowance() -> Callable[[], int]:
    """Return a function that says how many threads a large fit may use.

    Outside `use_threads`, that is one for each core. A lower limit on the threads of BLAS counts
    too, whether it comes from threadpoolctl, from joblib or from ``OMP_NUM_THREADS``.
    """
    if allowance := _THREADS.get():
        return allowance
    from threadpoolctl import threadpool_info

    limits = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    count = min([cores(), *limits])
    return lambda: count


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, that file replaces `path`.

    So a reader never sees half a file. A `durable` file is flushed to the disk before it is
    renamed, so that it survives a power cut.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        if durable:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
