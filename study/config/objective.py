"""Read which measures a study takes, and which of them it maximises."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from study.config import axes
from study.config.schema import Settings, metric_word
from tasks import names
from tasks.methods import catalogue
from tasks.methods.parameters import Choice
from tasks.methods.plugins import Plugin
from tasks.names import Metric


class Objective(NamedTuple):
    """Searches maximise `metric`. `test_set`, if one was named, is where the winner is judged."""

    metric: Metric
    test_set: str


def read_objective(
    settings: Settings,
    plugins: tuple[Plugin, ...],
    occlusions: Iterable[str],
    distances: Sequence[str],
    named_sets: bool,
) -> tuple[Objective, tuple[str, ...]]:
    """Return the objective, and the measures with its own among them.

    By default it is the rate of the first distance, under the first occlusion. With `named_sets`,
    a test set may be named, which is checked once the data is loaded.
    """
    known = catalogue.measures(plugins)
    scored = {names.RATE: distances} | {
        name: [names.CLUSTERS] if measure.clusters else distances for name, measure in known.items()
    }
    spellings: dict[str, Objective] = {}
    given = settings.search.objective
    for test_set in ["", *(_possible_sets(given or "") if named_sets else [])]:
        for occlusion in [*occlusions, names.CLEAN]:
            for measure, among in scored.items():
                for distance in among:
                    metric = Metric(names.VALIDATION, measure, occlusion, distance)
                    spelled = metric._replace(condition=names.condition(test_set, occlusion))
                    spellings.setdefault(spelled.objective, Objective(metric, test_set))
    if given and f"{given}/{names.CLUSTERS}" in spellings:
        given += f"/{names.CLUSTERS}"
    elif given:  # It may be spelled like its column.
        given = given if given in spellings else given.removeprefix(f"{names.RATE}/")
    objective = spellings[str(Choice(tuple(spellings)).check("search.objective", given))]

    measures = axes.pick("measure", [*settings.measures, objective.metric.measure], scored)
    return objective, tuple(metric_word(name) for name in measures if name != names.RATE)


def _possible_sets(given: str) -> list[str]:
    """Return each part of `given`, and each of its starts up to a dash, the shortest first."""
    starts = (
        part[: dash.start()] for part in given.split("/") for dash in re.finditer("-|$", part)
    )
    return [start for start in starts if start]
