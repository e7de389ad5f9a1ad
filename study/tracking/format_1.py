"""Read a study that was stored in format 1. Nothing of it is changed.

Such a study has only the plan of its last launch. Each trial kept W, but it kept H only for the
projection `nnls`. Of each test image it kept whether it was recognised, and not its label.
"""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from study.tracking.facts import describe_conditions, describe_dataset
from study.tracking.records import UNKNOWN_RANGE, Launch, Record
from tasks import names
from tasks.conditions.conditions import Occlusion
from tasks.data.dataset import Dataset
from tasks.factorization.fit import Fit
from tasks.trial import artifacts
from tasks.trial.artifacts import Details, FitSummary, Labelled

LAUNCH, MANIFEST = "format-1", "study/manifest.json"
_BUILT_IN = "euclidean", "diffusion", "riemannian", "arc", "l1", "cosine", "robust"
UNKNOWN = -1000
"""Stands for a wrong label, since format 1 did not keep them."""


class Reader(Protocol):
    """What this file needs of a `Store`."""

    def own_file(self, name: str, reader: Callable[[Path], bytes], what: str) -> bytes: ...
    def dataset(self, key: str) -> Dataset: ...
    def artifact(self, record: Record, name: str) -> bytes: ...
    def history(self, record: Record, metric: str) -> dict[int, float]: ...


def launch(store: Reader) -> Launch:
    """Return the study's plan, in today's form."""
    plan = json.loads(store.own_file(MANIFEST, Path.read_bytes, "the study's plan"))
    occlusions = {
        name: Occlusion.restore(spec, {}, ()) for name, spec in plan["occlusions"].items()
    }
    tested = {name: ("", name) for name in (names.CLEAN, *occlusions)}
    first = next(iter(occlusions), names.CLEAN), plan["distances"][0]
    condition, distance = plan["objective"].split("/") if plan["objective"] else first
    datasets = {}
    for name, key in plan["datasets"].items():
        dataset = store.dataset(key)
        held_out = round(len(dataset.split(0).train) / 4)  # The default; its share was not kept.
        datasets[name] = describe_dataset(dataset, key, 0, tested, held_out)
    steps = (plan["planned"] - len(plan["grid"])) // max(len(plan["cells"]), 1) - 1
    return Launch(
        id=LAUNCH,
        planned=plan["planned"],
        grid=plan["grid"],
        cells={cell: dict.fromkeys(axes, UNKNOWN_RANGE) for cell, axes in plan["cells"].items()},
        points=dict.fromkeys(plan["cells"], steps),
        datasets=datasets,
        distances=plan["distances"],
        scoring={name: {} for name in plan["distances"] if name in _BUILT_IN},
        measures={names.RATE: False},
        conditions=describe_conditions(tested, occlusions),
        occlusions={name: occlusion.spec() for name, occlusion in occlusions.items()},
        objective=names.Metric(names.VALIDATION, names.RATE, condition, distance),
        test_set="",
        report=plan["report"],
        own=[f"distance {name}" for name in plan["distances"] if name not in _BUILT_IN],
        labelled={},
    )


def details(store: Reader, record: Record) -> Details:
    """Return a trial's labels. A wrong one is `UNKNOWN`."""
    dataset = store.dataset(record.data)
    test = dataset.split(record.axes["seed"]).test
    truth, none = dataset.labels[test], np.full(len(test), -1)
    with np.load(io.BytesIO(store.artifact(record, artifacts.DETAILS))) as stored:
        train, hits = stored["train"], zip(stored["rates"].tolist(), stored["hits"], strict=True)
    scores = []
    for name, hit in hits:
        _, condition, distance = name.split("/")
        labels = np.where(hit, truth, UNKNOWN)
        scores.append(Labelled("", names.TEST, condition, distance, test, truth, labels, none))
    summary = FitSummary(dict(record.metrics), store.history(record, names.CURVE))
    return Details(summary, train, scores)


def factors(store: Reader, record: Record) -> Fit:
    """Return a trial's W, and its H if that was kept."""
    if not record.has(artifacts.BASIS):
        return artifacts.unpack_fit({})
    with np.load(io.BytesIO(store.artifact(record, artifacts.DETAILS))) as stored:
        H = stored.get("H")
    return Fit(np.load(io.BytesIO(store.artifact(record, artifacts.BASIS))), H)
