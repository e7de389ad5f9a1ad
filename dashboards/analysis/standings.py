"""The methods of each problem, in the order that `study.results.winner` gives them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from dashboards.analysis.settings import DAMAGE, Trials, column
from dashboards.escaping import file_stem
from study.results.winner import Standing
from tasks import names

Item = TypeVar("Item")


class Problem:
    """A dataset, with its training images in one state. Methods compete only within a problem.

    Attributes:
        rows: Its trials, without the steps of searches.
        focus: The condition that its winner is judged under.
        measure: What ranks its recognisers: the objective's measure, unless that clusters codes.
    """

    def __init__(self, trials: Trials, dataset: str, damage: str, rows: pd.DataFrame) -> None:
        self.trials, self.dataset, self.damage, self.rows = trials, dataset, damage, rows
        self.results = results = trials.results
        self.facts, self.focus = results.datasets[dataset], results.focus(dataset)
        self.conditions = list(self.facts.test)
        self.notes = trials.notes([dataset])
        wanted = results.objective.measure
        self.measure = names.RATE if results.launch.measures[wanted] else wanted
        self.name, self.stem = dataset, file_stem(dataset)
        if damage != names.CLEAN:
            self.name += f", trained under {damage}"
            self.stem += f"--{file_stem(damage)}"
        self._ranking = cache(self._rank)

    def ranking(self, condition: str | None = None, measure: str | None = None) -> list["Method"]:
        """Return every setting with every distance, best first."""
        return self._ranking(condition or self.focus, measure or self.measure)

    def _rank(self, condition: str, measure: str) -> list["Method"]:
        standings = self.results.ranking(
            self.dataset, condition, measure=measure, trials=self.rows.index
        )
        # Settings that differ only in another distance's parameter are one method.
        methods = (Method(self, standing) for standing in standings)
        return best_of_each(methods, lambda method: (method.name, method.standing.chosen_on))

    def groups(self, rows: pd.DataFrame, labels: pd.Series) -> list[tuple[str, pd.DataFrame]]:
        """Group `rows` by label: each algorithm's best group first, then each one's second best.

        A group is as good as its best method. Of groups that tie, the one with the higher mean
        rate over all the distances comes first.
        """
        rates = rows[[column(self.focus, name) for name in self.results.distances]].mean(axis=1)
        keys = pd.DataFrame({"place": rows.index.map(self._places), "rate": -rates})
        order = keys.groupby(labels, sort=False).min().sort_values(["place", "rate"]).index
        members = labels.groupby(labels).indices
        groups = [(label, rows.iloc[members[label]]) for label in order]
        return in_turns(groups, lambda group: group[1]["algorithm"].iloc[0])

    def ties(self, labels: pd.Series, label: str) -> list[str]:
        """Return the other labels whose best method is exactly as good as this one's."""
        places = labels.index.map(self._places).to_series(index=labels.index)
        best = places.groupby(labels, sort=False).min()
        return [other for other in best.index[best == best[label]] if other != label]

    @cached_property
    def _places(self) -> dict[str, int]:
        """The place of each trial's best method. Methods that tie share a place."""
        shared: dict[Hashable, int] = {}
        places: dict[str, int] = {}
        for place, method in enumerate(self.ranking()):
            for trial in method.standing.trials:
                places.setdefault(trial, shared.setdefault(method.merit, place))
        return places


@dataclass(frozen=True, eq=False)
class Method:
    """A setting with one distance or classifier, as it stands in a problem."""

    problem: Problem
    standing: Standing

    @property
    def distance(self) -> str:
        return self.standing.distance

    @property
    def is_control(self) -> bool:
        """Whether it is there for others to be compared with. Where all are, none is."""
        return self.standing.control and not self.problem.ranking()[0].standing.control

    @cached_property
    def setting(self) -> str:
        """The axes that bear on it, but for those that all of the problem's methods share."""
        return self.label()

    @property
    def name(self) -> str:
        return f"{self.setting} with {self.distance}"

    @cached_property
    def family(self) -> str:
        """Its algorithm and other choices, without the numbers that can be tuned."""
        return self.label(self.problem.trials.numeric)

    def label(self, without: Iterable[str] = ()) -> str:
        """Return its `setting` without some axes."""
        trials = self.problem.trials
        foreign = trials.scoring_axes(but=self.distance)
        return trials.label(self.standing.trial, {DAMAGE, *foreign, *without})

    @property
    def merit(self) -> Hashable:
        """What is equal for methods that tie."""
        own = self.standing
        mean = round(float(np.mean(own.validation or own.values)), 12)
        return own.control, own.chosen_on, len(own.trials), mean

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Its trial for each seed."""
        return self.problem.rows.iloc[self._positions]

    @cached_property
    def _positions(self) -> list[int]:
        return [self.problem.rows.index.get_loc(trial) for trial in self.standing.trials]

    def values(self, condition: str, measure: str = names.RATE) -> np.ndarray:
        """Return each seed's value on the test images."""
        values = self.problem.rows[column(condition, self.distance, measure)]
        return values.to_numpy(float)[self._positions]

    def correct(self, condition: str) -> dict[int, np.ndarray]:
        """Return, by seed, which test images it recognised."""
        read, seeds = self.problem.trials.correct, self.problem.rows["seed"]
        return {
            int(seeds[trial]): read(trial)[condition, self.distance]
            for trial in self.standing.trials
        }


def problems(trials: Trials) -> list[Problem]:
    """Return a study's problems. A dataset's first is the one that its winner comes from."""
    groups = trials.scored.groupby(["dataset", DAMAGE], sort=False)
    found = [Problem(trials, str(name), str(damage), rows) for (name, damage), rows in groups]
    order = list(trials.results.datasets)
    return sorted(found, key=lambda problem: order.index(problem.dataset))


def best_of_each(items: Iterable[Item], kind: Callable[[Item], Hashable]) -> list[Item]:
    """Keep the first item of each kind."""
    first: dict[Hashable, Item] = {}
    for item in items:
        first.setdefault(kind(item), item)
    return list(first.values())


def in_turns(items: Sequence[Item], kind: Callable[[Item], Hashable]) -> list[Item]:
    """Return the first item of each kind, then the second of each, and so on."""
    seen = Counter[Hashable]()
    turns = []
    for item in items:
        turns.append(seen[kind(item)])
        seen[kind(item)] += 1
    return [items[place] for place in np.argsort(turns, kind="stable")]


def tuned(ranking: Iterable[Method]) -> list[Method]:
    """Keep the best setting of each family with each distance."""
    return best_of_each(ranking, lambda method: (method.problem, method.family, method.distance))
