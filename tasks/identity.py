"""The identities of fits and scores: hashes of their inputs, and of the source that computes them.

Images count by their pixels, so the code that loads and splits them plays no part.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from tasks.data.dataset import Dataset
from tasks.methods.declarations import Algorithm, Classifier, Distance
from tasks.methods.hashing import method_digest, source_digest
from tasks.methods.plugins import Plugin
from tasks.samples import Sample

ROOT = Path(__file__).parent
Plugins = tuple[Plugin, ...]


def digest(*parts: object) -> str:
    """Hash JSON values and dataclasses."""
    text = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def of_sample(sample: Sample, dataset: Dataset, plugins: Plugins) -> str:
    """Identify the images that a sample shows, and their labels."""
    images = dataset.digest_of(sample.indices), dataset.shape, sample.repeats
    painted = [paint and paint.digest(plugins) for paint in (sample.damage, sample.occlusion)]
    if not any(painted):
        return digest(images)
    return digest(images, painted, sample.stream, source_digest("tasks.samples"))


def of_fit(
    sample: str,
    algorithm: Algorithm,
    r: object,
    seed: int,
    values: Mapping[str, object],
    plugins: Plugins,
) -> str:
    """Identify a fit to the sample with this identity."""
    code = source_digest("tasks.fit_step"), method_digest(algorithm, plugins)
    return digest(sample, algorithm.name, r, seed, values, code)


def of_score(
    sample: str,
    projection: str,
    method: Distance | Classifier | None,
    values: Mapping[str, object],
    plugins: Plugins,
) -> str:
    """Identify a score among those of one fit. No `method` stands for the clustering of codes."""
    own = method and (method.name, method_digest(method, plugins))
    return digest(sample, projection, own, values, source_digest("tasks.score_step"))


def read_sources() -> dict[str, str]:
    """Hash each file of this package, to tell whether a worker's copy is the driver's."""
    return {
        path.relative_to(ROOT).as_posix(): digest(path.read_text(encoding="utf-8"))
        for path in ROOT.rglob("[a-z_]*.py")
    }


@cache
def sources() -> Mapping[str, str]:
    """The files as this process first saw them."""
    return read_sources()
