"""Label blocks of images on all cores, with the same results on any number of them."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from tasks.classification.batch import Batch
from tasks.images.stacks import blocks
from tasks.methods.catalogue import is_built_in
from tasks.pipeline import Pipeline
from tasks.pipeline.steps import PREDICTING_STEPS
from tasks.system import cores

Result = TypeVar("Result")


def in_threads(
    pipeline: Pipeline, function: Callable[[Any], Result], items: Iterable[Any]
) -> Iterator[Result]:
    """Yield `function` of each item in order, computed by one thread for each core.

    Only a few items are read ahead. BLAS gets one thread, so the number of cores changes no result.
    A plugin may not be safe to run twice at once, so it stays in the caller's thread.
    """
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
        if plugin_methods(pipeline):
            yield from map(function, items)
            return
        running: deque[Future[Result]] = deque()
        pool = ThreadPoolExecutor(workers := cores())
        try:
            for item in items:
                running.append(pool.submit(function, item))
                if len(running) > 2 * workers:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
        finally:
            pool.shutdown(cancel_futures=True)


def by_block(
    pipeline: Pipeline, function: Callable[[Batch], Iterable[np.ndarray]], images: np.ndarray
) -> list[np.ndarray]:
    """Call `function` on each batch of the images, and join each of the arrays that it returns."""
    parts = in_threads(
        pipeline, lambda rows: function(pipeline.batch(images[rows])), blocks(len(images))
    )
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def plugin_methods(pipeline: Pipeline) -> list[str]:
    """Return the names of the methods that a new image passes through, if they are not built in."""
    methods = (pipeline.step(step.name).method for step in PREDICTING_STEPS)
    return [method.name for method in methods if not is_built_in(method)]


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """Find the BLAS libraries. That is slow, so it is done again only after an import."""
    return ThreadpoolController()
