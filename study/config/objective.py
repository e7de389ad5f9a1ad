"""Read which measures a study takes, and which of them it optimises."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from study.config import axes
from study.config.schema import Settings, metric_word
from tasks import names
from tasks.errors import InputError
from tasks.methods import catalogue
from tasks.methods.parameters import Choice
from tasks.methods.plugins import Plugin
from tasks.names import Metric

_OF_CLUSTERS = "nmi", "cluster_accuracy", "purity"
"""What a study with no test images measures, unless it names measures of the fit."""


class Objective(NamedTuple):
    """Searches optimise `metric`. `test_set`, if one was named, is where the winner is judged."""

    metric: Metric
    test_set: str


def read_objective(
    settings: Settings,
    plugins: tuple[Plugin, ...],
    occlusions: Iterable[str],
    distances: Sequence[str],
    named_sets: bool,
    tested: bool = True,
) -> tuple[Objective, tuple[str, ...]]:
    """Return the objective, and the measures with its own among them.

    The default objective is the rate of the first distance under the first occlusion.

    Parameters
    ----------
    named_sets
        Whether the objective may name a test set. That name is checked once the data is loaded.
    tested
        Whether every dataset has test images. If not, the default objective is the first measure
        of the fit itself, such as the NMI of its codes.
    """
    for name in settings.measures:
        catalogue.check_declared("measure", name, plugins)
    known = catalogue.measures(plugins)
    scored = {names.RATE: distances} | {
        name: [names.CLUSTERS] if measure.clusters else distances for name, measure in known.items()
    }
    of_fit = {name: names.CLUSTERS for name in known if known[name].clusters}
    of_fit[names.HOLDOUT] = names.FIT
    measures = axes.pick("measure", [*settings.measures, names.RATE], [*scored, names.HOLDOUT])
    given = settings.search.objective

    spellings: dict[str, Objective] = {}
    for test_set in ["", *(_possible_sets(given or "") if named_sets else [])]:
        for occlusion in [*occlusions, names.CLEAN]:
            for measure, among in scored.items():
                for distance in among:
                    metric = Metric(names.VALIDATION, measure, occlusion, distance)
                    spelled = metric._replace(condition=names.condition(test_set, occlusion))
                    spellings.setdefault(spelled.objective, Objective(metric, test_set))
    for measure, distance in of_fit.items():
        metric = Metric(names.VALIDATION, measure, names.TRAIN, distance)
        for spelling in (metric.objective, f"{measure}/{names.TRAIN}", measure):
            spellings[spelling] = Objective(metric, "")

    if not (tested or given):
        if not of_fit.keys() & measures:
            measures += _OF_CLUSTERS
        given = next(name for name in measures if name in of_fit)
    if given and f"{given}/{names.CLUSTERS}" in spellings:
        given += f"/{names.CLUSTERS}"
    elif given:  # It may be spelled like its column.
        given = given if given in spellings else given.removeprefix(f"{names.RATE}/")
    objective = spellings[str(Choice(tuple(spellings)).check("search.objective", given))]
    if not tested and objective.metric.condition != names.TRAIN:
        raise InputError(
            f"search.objective: with test_share 0 no image is tested, so there is no {given}; "
            f"use a measure of the fit, such as nmi/train/kmeans or {names.HOLDOUT}"
        )
    taken = dict.fromkeys([*measures, objective.metric.measure])
    return objective, tuple(metric_word(name) for name in taken if name != names.RATE)


def _possible_sets(given: str) -> list[str]:
    """Return the words in an objective that could name a test set: `a-b/c` gives a, a-b and c."""
    starts = (
        part[: dash.start()] for part in given.split("/") for dash in re.finditer("-|$", part)
    )
    return [start for start in starts if start]
