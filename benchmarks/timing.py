"""Time a call."""

import statistics
import timeit
from collections.abc import Callable


def seconds(run: Callable[[], object], repeats: int) -> float:
    """Return the median of `repeats` calls, after one that is not timed."""
    run()
    return statistics.median(timeit.repeat(run, repeat=repeats, number=1))
