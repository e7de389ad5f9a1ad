"""What a `Model` and an `NMFClassifier` say beside a label: its confidence, and what was hidden."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from tasks.classification import confidence
from tasks.classification.batch import Batch
from tasks.classification.distances.riemannian import riemannian
from tasks.classification.distances.robust import registered, robust, trusted
from tasks.factorization.fit import blend
from tasks.images.stacks import blocks
from tasks.methods.catalogue import is_built_in
from tasks.methods.declarations import Classifier
from tasks.pipeline import Matches, Pipeline
from tasks.system import cores

Result = TypeVar("Result")


def in_threads(
    pipeline: Pipeline, function: Callable[[Any], Result], items: Iterable[Any]
) -> Iterator[Result]:
    """Yield the results in order, from a thread for each core. Few items are drawn ahead.

    BLAS gets one thread, so the number of cores changes no result. A plugin may not be safe to run
    twice at once, so a pipeline with one stays in the caller's thread.
    """
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
        if _has_plugin(pipeline):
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
    """Return each of the arrays that `function` gives for a batch, joined over all the images."""
    parts = in_threads(
        pipeline, lambda rows: function(pipeline.batch(images[rows])), blocks(len(images))
    )
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def weigh(
    pipeline: Pipeline, test: Batch, class_count: int = 0
) -> tuple[Matches, np.ndarray, np.ndarray]:
    """Return the matches, the costs of the classes, and the evidence for the confidence.

    Args:
        class_count: That of the whole model, if the pipeline has only some of its classes.
    """
    matches, costs = pipeline.weigh(test)
    chosen, method = matches.label[:, None] == pipeline.classes, pipeline.step("classifier").method
    if isinstance(method, Classifier) and (bare := (costs == ~chosen).all(axis=1)).any():
        # A bare label has no margin, so it gets the one by which the nearest images agree.
        costs[bare] = pipeline.weigh(test, riemannian)[1][bare]
    costs = np.where(chosen, costs.min(axis=1, keepdims=True), costs)
    shown = registered(test, pipeline.train) if method is robust else test.raw
    likeness = pipeline.train.once(_likeness)(shown)
    return matches, costs, confidence.evidence(costs, likeness, class_count or costs.shape[1])


def calibrate(pipeline: Pipeline) -> confidence.Calibration | None:
    """Return what the evidence says about being right, or None if a plugin fails to give any."""
    images, labels = pipeline.train.colour, np.asarray(pipeline.labels)
    pictorial = pipeline.step("features").method.pictorial  # Others are not extracted again.

    def examine(kept: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes, numbers = np.unique(labels[kept], return_inverse=True)
        H = None if pipeline.H is None else pipeline.H[:, kept]
        features = None if pictorial else pipeline.train.features[kept]
        part = replace(pipeline, images=images[kept], labels=numbers, H=H, extracted=features)

        def of(test: Batch) -> tuple[np.ndarray, np.ndarray]:
            matches, _, evidence = weigh(part, test, len(pipeline.classes))
            return classes[matches.label], evidence

        found, evidence = by_block(part, of, shown)
        return found, evidence

    try:
        return confidence.calibrate(images, labels, examine)
    except Exception as error:
        if not _has_plugin(pipeline):
            raise
        # A plugin may need every class or image. It can still label, as it did in its study.
        warnings.warn(
            f"{pipeline.step('classifier').method.name} gives no confidence: it fails on blanks, "
            f"or when some classes are left out ({type(error).__name__}: {error})",
            stacklevel=1,
        )
        return None


def enrol(pipeline: Pipeline, images: np.ndarray, labels: np.ndarray) -> Pipeline:
    """Return a pipeline that has these images too, with their masked pixels filled in from W."""
    if np.ma.is_masked(images):
        (images,) = by_block(replace(pipeline, align=False), lambda test: [test.colour], images)
    return pipeline.add(np.asarray(images), labels)


def repairing(pipeline: Pipeline) -> Pipeline:
    """Return the pipeline that `repair` takes: this very one, if its batches will do."""
    projects = pipeline.W is not None and pipeline.step("features").method.pictorial
    if projects and not pipeline.step("projection").method.repairs:
        pipeline = replace(pipeline, projection="robust")
    return replace(pipeline, align=False) if pipeline.step("align").method.value else pipeline


def repair(pipeline: Pipeline, test: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the images filled in from W, or else from the `robust` match, and what was hidden."""
    if test.trust is not None:
        repaired, trust = test.colour, test.trust
    else:
        found, trust = pipeline.classify(test, robust)[0], trusted(test, pipeline.train)
        repaired = blend(test.colour, trust[..., None], pipeline.train.colour[found.index])
    return repaired[..., 0] if repaired.shape[3] == 1 else repaired, 1 - trust


def explain(pipeline: Pipeline, images: np.ndarray) -> tuple[Matches, np.ndarray]:
    """Return the matches of `robust`, and its trust in each pixel, from 0 (discounted) to 1."""

    def of(test: Batch) -> tuple[np.ndarray, ...]:
        return *pipeline.classify(test, robust)[0], trusted(test, pipeline.train)

    *matches, trust = by_block(pipeline, of, images)
    return Matches(*matches), trust


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """Finding them takes longer than labelling an image, and only an import adds one."""
    return ThreadpoolController()


def _has_plugin(pipeline: Pipeline) -> bool:
    return not all(is_built_in(pipeline.step(name).method) for name in ("features", "classifier"))


def _likeness(train: Batch) -> confidence.Likeness:
    return confidence.Likeness(train.images, np.asarray(train.labels))
