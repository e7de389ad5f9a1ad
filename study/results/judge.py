"""What competes with what in a launch. The report and the commands ask here; users need not."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from study.results import contest
from study.results.contest import Contest
from study.results.evidence import StoredLabels
from study.results.ranked import DAMAGE, Ranked, gather
from study.results.stored import StoredTrial
from study.results.verdict import Verdict, decide
from study.tracking.records import Record
from tasks import names
from tasks.errors import InputError, unknown

ProblemAxes = Mapping[str, Any]
"""A value for each of `names.PROBLEM_AXES` that a dataset's trials use."""

_LABELLED = "labelled"


class Judge:
    """Splits a launch into problems, and gives the verdict on each.

    A *problem* is a dataset with one kind of training damage, one number of classes and one share
    of labels. Methods compete only within a problem.

    Parameters
    ----------
    records
        The trials that have ended, in the plan's order.
    axes
        Each one's axes but for dataset and seed, with ranges where they are searched.
    missing
        How many trials have not ended.
    """

    def __init__(
        self,
        name: str,
        evidence: StoredLabels,
        records: Mapping[str, Record],
        axes: Mapping[str, Mapping[str, Any]],
        missing: int = 0,
    ) -> None:
        self.name, self.evidence, self.launch = name, evidence, evidence.launch
        self._records, self._axes, self._missing = records, axes, missing
        self._metrics = [metric for metric in self.launch.metrics() if metric.side == names.TEST]
        self.measures = tuple(dict.fromkeys(metric.measure for metric in self._metrics))
        self._problems, self._contest = cache(self._find_problems), cache(self._new_contest)
        self.decide = cache(decide)

    def dataset(self, name: str | None) -> str:
        """Check a dataset's name. It may be left out where there is only one."""
        known = self.launch.datasets
        if name is None and len(known) > 1:
            raise InputError(
                f"the study has several datasets ({', '.join(known)}); pick one with --dataset "
                "NAME, or in Python with dataset=NAME"
            )
        if name is not None and name not in known:
            raise unknown("dataset", name, known)
        return name or next(iter(known))

    def measured(self, dataset: str, measure: str) -> dict[str, list[str]]:
        """Return the conditions under which a measure was taken, each with its distances."""
        found: dict[str, list[str]] = {}
        for metric in self._metrics:
            if metric.measure == measure and metric.condition in self.launch.datasets[dataset].test:
                found.setdefault(metric.condition, []).append(metric.distance)
        return found

    def focus(self, dataset: str, measure: str | None = None) -> str:
        """Return the condition that a dataset's winner is judged under."""
        launch = self.launch
        own = self.measured(dataset, measure or launch.objective.measure)
        if not own:
            raise InputError(f"{dataset} has no test images to take that measure on")
        wanted = [launch.objective.condition, names.TRAIN, *launch.occlusions, names.CLEAN]
        if measure not in (None, launch.objective.measure):
            wanted.insert(0, names.TRAIN)

        def place(name: str) -> tuple[int, bool]:
            condition = launch.conditions[name]
            return wanted.index(condition.occlusion), condition.set != launch.test_set

        return min(own, key=place)

    def tuning_measure(self, dataset: str, measure: str) -> str:
        """Return the measure that picks the settings in a table of `measure`.

        It is the objective's, unless the two judge different things, such as a recogniser and a
        clustering.
        """
        objective = self.launch.objective
        alike = self.measured(dataset, measure).get(self.focus(dataset), [])
        return objective.measure if objective.distance in alike else measure

    def problems(self, dataset: str) -> list[ProblemAxes]:
        """Return a dataset's problems, in the config's order. The first names its winner."""
        return [dict(key) for key in self._problems(dataset)]

    def trials(self, dataset: str, problem: ProblemAxes | None = None) -> list[str]:
        """Return the trials of the first of a dataset's problems that has the given values."""
        return self._problems(dataset).get(self._key(dataset, problem or {}), [])

    def contest(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        measure: str | None = None,
        distance: str | None = None,
        problem: ProblemAxes | None = None,
    ) -> Contest:
        """Return the settings of a problem, by default under the objective's condition and measure.

        With a `distance`, only the settings with that distance or classifier compete.
        """
        dataset, measure = self.dataset(dataset), measure or self.launch.objective.measure
        if measure not in self.measures:
            raise unknown("measure", measure, self.measures)
        condition, own = condition or self.focus(dataset, measure), self.measured(dataset, measure)
        if condition not in own:
            raise unknown("condition", condition, own)
        if distance is not None and distance not in self.launch.distances:
            raise unknown("distance", distance, self.launch.distances)
        distances = (distance,) if distance in own[condition] else tuple(own[condition])
        metrics = tuple(names.Metric(names.TEST, measure, condition, each) for each in distances)
        return self._contest(dataset, self._key(dataset, problem or {}), metrics)

    def verdict(self, among: Contest) -> Verdict:
        """Return the verdict on a contest, or refuse if it has no finished trial."""
        if not among.settings:
            raise InputError(f"{self.name} has no finished trial to choose from; launch it again")
        return self.decide(among)

    def under(self, row: Ranked, condition: str, measure: str | None = None) -> Ranked:
        """Return a row under another condition or measure, with the same choice of settings."""
        if (condition, measure or row.measure) == (row.condition, row.measure):
            return row
        return contest.scored(self.evidence, row, condition, measure or row.measure)

    def for_model(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        distance: str | None = None,
        *,
        unfinished: bool = False,
    ) -> tuple[Ranked, str, str]:
        """Return the winner, and the trial and the distance that make it a model."""
        if self._missing and not unfinished:
            raise InputError(
                f"{self.name} is unfinished ({self._missing:,} of {self.launch.planned:,} trials "
                "to go), so its winner may change; launch it again, or take the best so far with "
                "--unfinished"
            )
        winner = self.verdict(self.contest(dataset, condition, distance=distance)).winner
        if distance or winner.distance in self.launch.distances:
            return winner, winner.trial, distance or winner.distance
        # A clustering has won, and a model needs a distance too.
        if not self.measured(winner.dataset, names.RATE):
            return winner, winner.trial, self.launch.distances[0]
        tested = self.focus(winner.dataset, names.RATE)

        def rate(distance: str) -> float:
            name = names.Metric(names.TEST, names.RATE, tested, distance).name
            return sum(record.metrics.get(name, 0) for record in winner.records)

        return winner, winner.trial, max(self.launch.distances, key=rate)

    def usual_distance(self, trial: StoredTrial) -> str:
        """Return the objective's distance if a trial has it, and else its first."""
        measured = [score.distance for score in trial.tested] or self.launch.distances
        wanted = self.launch.objective.distance
        return wanted if wanted in measured else measured[0]

    @cached_property
    def undecided(self) -> list[str]:
        """The searches whose points all lie within two standard errors on validation images."""
        objective = self.launch.objective
        if objective.condition == names.TRAIN:
            return []
        tried: dict[tuple[str, str], list[float]] = {}
        for record in self._records.values():
            if record.stage == names.SEARCH and objective.name in record.metrics:
                key = str(record.cell), record.axes["dataset"]
                tried.setdefault(key, []).append(record.metrics[objective.name])
        found = []
        for (cell, dataset), values in tried.items():
            mean = np.clip(np.mean(values), 0, 1)
            error = np.sqrt(mean * (1 - mean) / self.launch.datasets[dataset].validation)
            if len(values) > 1 and np.ptp(values) <= 2 * error:
                found.append(cell)
        return found

    def _new_contest(self, dataset: str, key: tuple, metrics: Sequence[names.Metric]) -> Contest:
        records = (self._records[trial] for trial in self._problems(dataset).get(key, []))
        return Contest(self.evidence, gather(self.launch, records, self._axes, metrics))

    def _key(self, dataset: str, wanted: ProblemAxes) -> tuple:
        keys = list(self._problems(dataset))
        for axis, value in wanted.items():
            if axis not in names.PROBLEM_AXES:
                raise unknown("axis of the problem", axis, names.PROBLEM_AXES)
            known = dict.fromkeys(str(dict(key)[axis]) for key in keys if axis in dict(key))
            if not (keys := [key for key in keys if (axis, value) in key]):
                raise unknown(f"value of {axis}", str(value), known)
        return keys[0] if keys else ()

    def _find_problems(self, dataset: str) -> dict[tuple, list[str]]:
        """Return each problem's trials, by the items of its axes."""
        records = [record for record in self._records.values() if record.axes["dataset"] == dataset]
        hides_labels = any(record.axes.get(_LABELLED) is not None for record in records)
        keys = {}
        for record in records:
            axes = {DAMAGE: names.CLEAN, **record.axes}
            if hides_labels and self.launch.supervised(axes) and axes.get(_LABELLED) is None:
                axes[_LABELLED] = 1.0
            keys[record.id] = tuple(
                (axis, axes[axis]) for axis in names.PROBLEM_AXES if axes.get(axis) is not None
            )
        # A trial that sees no labels competes under every share of labels.
        distinct = list(dict.fromkeys(keys.values()))
        whole = [key for key in distinct if not any(set(key) < set(other) for other in distinct)]
        damages = [*self.launch.train_occlusions, *(dict(key)[DAMAGE] for key in whole)]
        whole.sort(key=lambda key: damages.index(dict(key)[DAMAGE]))
        homes = {key: [other for other in whole if set(key) <= set(other)] for key in distinct}
        found: dict[tuple, list[str]] = {key: [] for key in whole}
        for trial, key in keys.items():
            for home in homes[key]:
                found[home].append(trial)
        return found
