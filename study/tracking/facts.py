"""Describe a plan and its datasets, for the store to keep."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import metadata

import numpy as np

from study.planning.design import Design
from study.planning.plan import Plan
from study.planning.search import search_id
from study.tracking.records import Condition, DatasetFacts, Launch
from tasks import names
from tasks.conditions.conditions import Occlusion
from tasks.data.dataset import Dataset
from tasks.methods import catalogue
from tasks.methods.plugins import Plugin, pack
from tasks.trial.identity import digest

PACKAGES = ("nmf-study", "numpy", "scipy", "numba", "scikit-learn", "ray", "optuna", "mlflow")

Tested = Mapping[str, tuple[str, str]]
"""The test set and the occlusion of each condition."""


def describe_launch(plan: Plan, design: Design) -> Launch:
    config = plan.config
    searched = {cell.axes["dataset"] for cell in plan.cells}
    datasets: dict[str, DatasetFacts] = {}
    conditions: dict[str, Condition] = {}
    for name, dataset in design.datasets.items():
        seed = plan.seeds(name)[0]
        # Renaming files or classes changes no rate, but it does change a model's labels.
        key = digest(dataset.digest, dataset.classes, dataset.names, dataset.scale)
        tested = design.splits.conditions(name, seed)
        held_out = design.splits.sets(name, seed, name in searched).validation
        validation = 0 if held_out is None else len(held_out)
        facts = describe_dataset(dataset, key, seed, tested, validation)
        repeats = dataset.repeats(plan.seeds(name), max(config.sources[name].classes, default=None))
        facts = replace(facts, repeats={side: found.images for side, found in repeats.items()})
        if design.measures_fit:
            facts = replace(facts, test=facts.test | {names.TRAIN: facts.train})
        datasets[name] = facts
        conditions |= describe_conditions(tested, config.occlusions)
    if design.measures_fit:
        conditions[names.TRAIN] = Condition(
            "the training images, in the fit itself", "", names.TRAIN
        )
    cells = {search_id(cell, design): cell for cell in plan.cells}
    clustering = {name for name, m in catalogue.measures(config.plugins).items() if m.clusters}
    rate = [names.RATE] if conditions.keys() - {names.TRAIN} else []
    recognisers = catalogue.recognisers(config.plugins)
    algorithms = {
        name: catalogue.algorithms(config.plugins)[name] for name in plan.values("algorithm")
    }
    launch = Launch(
        id="",
        planned=len(plan),
        grid=[design.trial(point).id for point in plan.grid],
        cells={
            id: {axis: str(span) for axis, span in cell.ranges.items()}
            for id, cell in cells.items()
        },
        spaces={
            id: {axis: span.model_dump(mode="json") for axis, span in cell.ranges.items()}
            for id, cell in cells.items()
        },
        points={id: cell.points for id, cell in cells.items()},
        datasets=datasets,
        distances=list(config.distances),
        scoring={name: dict(axes) for name, axes in config.blocks[0].scoring.items()},
        measures={name: name in clustering for name in (*rate, *config.measures)},
        conditions=conditions,
        occlusions={name: occlusion.spec() for name, occlusion in config.occlusions.items()},
        objective=config.objective.metric,
        test_set=config.objective.test_set,
        report=config.settings.report,
        fills={name: list(o.files()) for name, o in config.occlusions.items() if o.files()},
        plugins=list(pack(config.plugins)),
        own=[f"{method.kind} {method.name}" for method in catalogue.declared(config.plugins)],
        fitless=[name for name in config.distances if not recognisers[name].reads_fit],
        labelled={
            name: dict([algorithm.supervised_if] if algorithm.supervised_if else [])
            for name, algorithm in algorithms.items()
            if "labels" in algorithm.asks
        },
        train_occlusions=list(plan.values("train_occlusion")),
        inputs=design.inputs(),
        compare=config.settings.compare,
    )
    id = digest(launch, list(conditions), plugins_digest(config.plugins))[:8]
    return replace(launch, id=id, config=config.text, versions=versions())


@cache
def versions() -> dict[str, str]:
    found = (d for name in PACKAGES for d in list(metadata.distributions(name=name))[:1])
    return {"python": platform.python_version()} | {d.name: d.version for d in found}


def plugins_digest(plugins: tuple[Plugin, ...]) -> str:
    return digest({name: source.hex() for name, source in pack(plugins).items()})


def describe_conditions(
    tested: Tested, occlusions: Mapping[str, Occlusion]
) -> dict[str, Condition]:
    conditions = {}
    for name, (test_set, occlusion) in tested.items():
        where = f"{test_set}, with " if test_set else ""
        if found := occlusions.get(occlusion):
            facts = found.fill, found.sweep, found.level, found.quantity
            conditions[name] = Condition(where + found.describe(), test_set, occlusion, *facts)
        else:
            conditions[name] = Condition(f"{where}no occlusion", test_set)
    return conditions


def describe_dataset(
    dataset: Dataset, key: str, seed: int, tested: Tested, validation: int
) -> DatasetFacts:
    train, tests = dataset.split(seed).train, dataset.test_sets(seed)
    shares = np.bincount(dataset.labels[train], minlength=len(dataset.classes)) / len(train)
    reach = dataset.tolerance
    luck = np.convolve(shares, np.ones(2 * reach + 1))[reach:]
    return DatasetFacts(
        key=key,
        digest=dataset.digest,
        shape=dataset.shape,
        classes=len(dataset.classes),
        train=len(train),
        test={name: len(tests[test_set]) for name, (test_set, _) in tested.items()},
        chance={
            name: round(float(luck[dataset.labels[tests[test_set]]].mean()), 9)
            for name, (test_set, _) in tested.items()
        },
        redrawn=not np.array_equal(train, dataset.split(seed + 1).train),
        validation=validation,
        tolerance=reach,
        credit=dataset.credit,
        note=dataset.note,
        masked=dataset.hidden is not None,
        folds=dataset.folds,
        groups=None if dataset.groups is None else dataset.groups.tolist(),
    )
