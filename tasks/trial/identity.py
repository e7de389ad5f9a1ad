"""The pieces of an identity, which is a hash of all that decides a fit or a score.

Images are identified by their pixels, so the code that loads and splits them plays no part.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from tasks.data.dataset import Dataset
from tasks.methods import catalogue
from tasks.methods.hashing import method_digest
from tasks.methods.plugins import Plugin
from tasks.trial.samples import Sample

ROOT = Path(__file__).parents[1]
Plugins = tuple[Plugin, ...]


def digest(*parts: object) -> str:
    """Hash JSON values and dataclasses."""
    text = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def of_sample(sample: Sample, dataset: Dataset, plugins: Plugins) -> str:
    """Identify the images that a sample shows, and their labels."""
    changes = [each and each.digest(plugins) for each in (sample.damage, sample.occlusion)]
    stream = sample.stream if any(changes) else None  # Unchanged images don't depend on the seed.
    return digest(dataset.digest_of(sample.indices), sample.repeats, changes, stream)


def of_method(kind: str, name: object, plugins: Plugins) -> str:
    """Identify a method's code."""
    return method_digest(catalogue.find(kind, name, plugins), plugins)


def read_sources() -> dict[str, str]:
    """Hash each file of this package, to tell whether a worker's copy is the driver's."""
    return {
        path.relative_to(ROOT).as_posix(): digest(path.read_text(encoding="utf-8"))
        for path in ROOT.rglob("[a-z_]*.py")
    }


@cache
def sources() -> Mapping[str, str]:
    """Return `read_sources` as it was when this process first asked."""
    return read_sources()
