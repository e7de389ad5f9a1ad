"""Settings, which are what a study tried, and rows, which are what it compares.

A *setting* is one value for each axis, with one distance or classifier, under all its seeds. A
search counts as one setting, and is represented by its refits. A *row* holds the settings of one
method, of which the best is chosen.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

import numpy as np

from study.results import statistics
from study.results.statistics import Estimate
from study.results.tabulation import TWIN
from study.tracking.records import DatasetFacts, Launch, Record
from tasks import names
from tasks.methods import catalogue

DISTANCE = "distance"
"""The name of the distance or classifier, where it is treated as one more axis."""
STAND_INS = names.CLUSTERS, names.FIT
"""They take a distance's place in a measure of the fit itself, and are no choice of the user's."""
DAMAGE = "train_occlusion"

Item = TypeVar("Item")
Key = TypeVar("Key")

_TITLES = {
    names.RATE: "recognition rate",
    "balanced": "balanced accuracy",
    "macro_f1": "macro F1",
    "cluster_accuracy": "clustering accuracy",
    "nmi": "NMI",
    "nmi_max": "NMI (max)",
    names.HOLDOUT: "held-out error",
}
_SEARCHED_DIGITS = 3  # in a name; a search tells no finer values apart
_BEFORE_THE_FIT = ("align", DAMAGE, "classes")
"""The axes that also bear on a method that does not read the fit."""


class Answers(NamedTuple):
    """The labels that some test images were given.

    Attributes
    ----------
    unit
        For each image, its group if the dataset has groups, and otherwise its own index. Images of
        one unit are alike, so a test counts them once.
    truth, label
        Its class, and the class that it was given. A label that counts as right equals `truth`.
    """

    unit: np.ndarray
    truth: np.ndarray
    label: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return self.label == self.truth


@dataclass(frozen=True, eq=False, repr=False)
class Setting:
    """One setting, and its own value of a measure under one condition.

    Attributes
    ----------
    dataset, condition, measure : str
        What was measured, and on which images.
    distance : str
        Its distance or classifier.
    axes : dict
        The axes that bear on it. A searched axis has its range.
    records : tuple
        What the store holds about its trial for each seed.
    values : tuple of float
        The measure for each seed.
    value : float
        The measure over all its seeds.
    control : bool
        Whether it is only there for comparison: `pixels`, `pca`, `rpca` or `loss: masked`.
    reads_fit : bool
        False for a method such as `robust`, which uses no factorization.
    supervised : bool
        Whether its fit saw labels.
    trial : str
        The trial that `Results.model` takes: the first seed's or, for a search, that of the seed
        that did best on validation images.
    """

    dataset: str
    condition: str
    measure: str
    distance: str
    axes: Mapping[str, Any]
    records: tuple[Record, ...]
    values: tuple[float, ...]
    value: float
    control: bool
    reads_fit: bool
    supervised: bool
    trial: str

    def __repr__(self) -> str:
        return f"<{self.method}: {self.measure}/{self.condition} {self.value:.3f}>"

    @property
    def trials(self) -> tuple[str, ...]:
        """Its trial for each seed."""
        return tuple(record.id for record in self.records)

    @property
    def seeds(self) -> tuple[int, ...]:
        """The seed of each of its `values`."""
        return tuple(record.axes["seed"] for record in self.records)

    @property
    def chosen(self) -> dict[str, Any]:
        """Its `axes`, with the value that the search of `trial` chose in place of each range."""
        given = self.records[self.trials.index(self.trial)].axes
        return {axis: given[axis] for axis in self.axes if axis in given}

    @cached_property
    def searched(self) -> tuple[str, ...]:
        """The axes that a search chose."""
        given = self.records[0].axes
        return tuple(
            axis for axis in self.axes if axis != TWIN and self.axes[axis] != given.get(axis)
        )

    @property
    def factorizes(self) -> bool:
        """Whether it is one of the factorizations that its study is about."""
        return self.reads_fit and not self.control and self.axes["algorithm"] != "pixels"

    @property
    def declined(self) -> tuple[str, ...]:
        """The steps, `align` or `loss`, that were asked for but did nothing under some seed."""
        return tuple(
            step
            for step in names.DECLINED
            if any(record.metrics.get(f"declined/{step}") for record in self.records)
        )

    @property
    def setting(self) -> str:
        """Its axes in words, as in `nmfsc r=50 s_w=0.1..0.9`."""
        return names.describe(self.axes, digits=10)

    @property
    def method(self) -> str:
        """Its name, with the values that won. One that reads no fit is named for its distance."""
        return self._named(rounded(self.chosen, self.searched))

    def _named(self, axes: Mapping[str, Any]) -> str:
        words = names.describe(axes, digits=10)
        if not self.reads_fit:
            return f"{self.distance} {words}".strip()
        return with_distance(words, self.distance)

    def by_seed(self) -> dict[int, Record]:
        """Return its record for each seed."""
        return {record.axes["seed"]: record for record in self.records}


@dataclass(frozen=True, eq=False, repr=False)
class Ranked(Setting):
    """A method at its best setting, with a value that is not flattered by that choice.

    `Results.winner` and `Results.ranking` return these. `axes`, `trial` and `method` describe the
    best setting. `value` and `values` are cross-fitted: each test image was labelled by the setting
    that did best on other images. So they can differ from that setting's own row in `results.csv`.

    Attributes
    ----------
    value : float
        The measure, such as the recognition rate, over all seeds.
    values : tuple of float
        The same for each of `seeds`.
    trial : str
        The trial to pass to `Results.fit`, `Results.predictions` or `Results.model`.
    among : int
        The number of settings that it was chosen from. A search counts as one.
    tuned : tuple of str
        The axes in which those settings differ, and those that a search chose.
    unfair : str
        Why the study can give no fair value, in a sentence. It is empty if `value` is fair.

    Examples
    --------
    >>> best = results.winner()
    >>> best.chosen["algorithm"] in best.method
    True
    >>> best.interval.low <= best.value <= best.interval.high
    True
    """

    among: int
    tuned: tuple[str, ...]
    unfair: str
    # The rest is for the verdict and the report.
    searches: int  # how many of those it was chosen from are searches
    missing_seeds: int  # how many seeds it has no result for, although another row has
    unset: tuple[str, ...]  # the numbers that an otherwise equal row sets, and this one does not
    facts: DatasetFacts
    members: tuple[Setting, ...]
    picks: Mapping[int, tuple[Setting, ...]]  # by seed and fold
    tested: np.ndarray  # the units that were dealt into those folds
    answers: Mapping[int, Answers] = field(default_factory=dict)  # by seed
    alone: float | None = None  # for a winner, the value of its own row
    remarks: tuple[str, ...] = ()

    @property
    def seeds(self) -> tuple[int, ...]:
        """The seed of each of its `values`."""
        return tuple(self.picks)

    @property
    def family(self) -> str:
        """The name of its row: `method` without the numbers that can be tuned."""
        remarks = [f"no {axis}" for axis in self.unset] + ["searched"] * bool(self.searched)
        return ", ".join([self._named(switches(self)), *remarks])

    @property
    def fair(self) -> bool:
        """Whether `value` was measured apart from what chose the setting."""
        return not self.unfair

    @property
    def sd(self) -> float:
        """The standard deviation over seeds. It is NaN for one seed, and for leave-one-out."""
        single_images = any(len(answers.truth) == 1 for answers in self.answers.values())
        return np.nan if single_images or len(self.values) < 2 else stdev(self.values)

    @property
    def interval(self) -> Estimate:
        """The 95% interval of `value`, as `low` and `high`. They are NaN if there is none."""
        if not self.fair:
            return Estimate(self.value)
        if self.measure == names.RATE and self.answers:
            whole = whole_tests(self.answers, self.facts)
            images = max(statistics.independent_images(each.unit, each.right) for each in whole)
            found = statistics.rate_interval([each.right.mean() for each in whole], images)
        else:
            found = statistics.over_seeds(self.values, self.overlap)
        found = found.moved_to(self.value)
        if self.measure == names.RATE or self.measure in catalogue.measures():  # These are shares.
            return found._replace(low=max(found.low, 0.0), high=min(found.high, 1.0))
        return found

    @property
    def chance(self) -> float:
        """The rate of taking a training image's label at random, or NaN for another measure."""
        if self.measure != names.RATE:
            return np.nan
        if not self.answers or not (self.facts.folds or "classes" in self.axes):
            return self.facts.chance[self.condition]
        # The facts hold for one seed's images of all the classes, so count those that were tested.
        truths = (each.truth for each in whole_tests(self.answers, self.facts))
        return fmean(np.square(np.bincount(truth) / len(truth)).sum() for truth in truths)

    @property
    def overlap(self) -> float:
        """The number of test images for each training image, where seeds redraw the split."""
        if not self.facts.redrawn or self.condition == names.TRAIN:
            return 0.0
        return self.facts.test[self.condition] / self.facts.train

    def explain(self) -> str:
        """Say what `value` is, and how the method was chosen.

        Returns
        -------
        str
            A few plain sentences.

        Examples
        --------
        >>> print(results.winner().explain())
        Its recognition rate on occluded test images is 0... (one seed). It was chosen among ...
        """
        images = "the training" if self.condition == names.TRAIN else f"{self.condition} test"
        count = len(self.values)
        seeds = "one seed" if count == 1 else f"mean of {count} seeds"
        if self.facts.folds and self.answers and count > 1:
            seeds = f"pooled over {count} folds"
        lines = [f"Its {title(self.measure)} on {images} images is {self.value:.3f} ({seeds})."]
        if self.missing_seeds:
            lines.append(
                f"It has no result for {self.missing_seeds} of the {count + self.missing_seeds} "
                "seeds, so it is compared on the others."
            )
        if self.unfair:
            lines.append(self.unfair)
        else:
            lines += self._how_chosen()
        if not self.reads_fit:
            lines.append("It uses no factorization.")
        if self.supervised:
            lines.append("Its fit used class labels.")
        lines += [names.DECLINED[step] for step in self.declined]
        return " ".join([*lines, *self.remarks])

    def _how_chosen(self) -> list[str]:
        lines = []
        if self.searched and self.condition == names.TRAIN:
            lines.append(
                f"A search chose {listed(self.searched)}, and that setting was fitted again from "
                "a new random start."
            )
        elif self.searched:
            lines.append(f"A search chose {listed(self.searched)} without seeing a test image.")
        if self.searched and len(self.records) > 1:
            seed = self.records[self.trials.index(self.trial)].axes["seed"]
            lines.append(
                f"Each seed's search chose its own values. Those of seed {seed} are named."
            )
        unit, units = ("test image", "images") if self.answers else ("seed", "seeds")
        if self.among > 1:
            fixed, searches = self.among - self.searches, self.searches
            kinds = [f"{fixed:,} setting{'s' * (fixed > 1)}"] if fixed else []
            kinds += [f"{searches:,} search{'es' * (searches > 1)}"] if searches else []
            if self.alone is None:
                lines.append(f"It is the best of {listed(kinds)}.")
            else:
                lines.append(f"It was chosen among several methods, with {listed(kinds)} in all.")
            lines.append(
                f"To take the luck out of that choice, each {unit} was scored with the setting "
                f"that did best on other {units}."
            )
        if self.alone is not None and f"{self.alone:.3f}" != f"{self.value:.3f}":
            lines.append(
                f"For some {units}, that was a setting of another method. With only this method's "
                f"settings, the value is {self.alone:.3f}. Quote that to compare methods, and "
                f"{self.value:.3f} for the best of them."
            )
        return lines


def title(measure: str) -> str:
    """Return a measure's name as a paper would print it."""
    return _TITLES.get(measure, measure)


def with_distance(words: str, distance: str) -> str:
    """Add a distance to a method's name, unless it only stands in for one."""
    return words if distance in STAND_INS else f"{words} with {distance}"


def rounded(axes: Mapping[str, Any], searched: Collection[str]) -> dict[str, Any]:
    """Round what a search chose. A grid's values stay as they were given."""
    floats = [axis for axis in searched if isinstance(axes.get(axis), float)]
    return {**axes, **{axis: float(f"{axes[axis]:.{_SEARCHED_DIGITS}g}") for axis in floats}}


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return the items that have each key, in their order."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def listed(words: Sequence[str]) -> str:
    """Join words as in a sentence: `r, s_w and s_h`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def whole_tests(answers: Mapping[int, Answers], facts: DatasetFacts) -> list[Answers]:
    """Return each seed's answers or, in a k-fold test, those of each round of folds together."""
    rounds: dict[int, list[Answers]] = {}
    for seed, own in answers.items():
        rounds.setdefault(seed // (facts.folds or 1), []).append(own)
    return [Answers(*map(np.concatenate, zip(*own, strict=True))) for own in rounds.values()]


def scoring_axes(launch: Launch) -> set[str]:
    """Return the axes of the distances' and classifiers' parameters."""
    return {axis for name in launch.distances for axis in launch.scoring.get(name, {}).values()}


def variant(setting: Setting) -> Hashable:
    """Return what the settings of one row have in common, unless the user says otherwise.

    Only the sizes of numbers are tuned within a row. Another word, such as another algorithm, loss
    or distance, makes another row. So does a number that is 0 or unset, since that switches a term
    off. Searches have rows of their own.
    """
    return kind(setting), frozenset(setting.axes).difference(names.PROBLEM_AXES)


def kind(setting: Setting) -> Hashable:
    """Return a setting's `variant`, but for which of its numbers are set."""
    return setting.distance, bool(setting.searched), frozenset(switches(setting).items())


def switches(setting: Setting) -> dict[str, Any]:
    """Return the axes of a setting that are words or 0, and that no search chose."""
    others = (*names.PROBLEM_AXES, *setting.searched)
    return {
        axis: value
        for axis, value in setting.axes.items()
        if axis not in others and (isinstance(value, str | bool) or value == 0)
    }


def shared_axes(settings: Sequence[Setting]) -> dict[str, Any]:
    """Return the axes, the distance among them, that have one value in all these settings."""
    first, *others = ({**each.axes, DISTANCE: each.distance} for each in settings)
    return {
        axis: value
        for axis, value in first.items()
        if all(other.get(axis) == value for other in others)
    }


def tuned_axes(settings: Sequence[Setting]) -> tuple[str, ...]:
    """Return the axes in which these settings differ, and those that their searches chose."""
    shared = shared_axes(settings)
    every = dict.fromkeys(axis for each in settings for axis in each.axes) | {DISTANCE: None}
    return tuple(axis for axis in every if axis not in shared or axis in settings[0].searched)


def gather(
    launch: Launch,
    records: Iterable[Record],
    axes: Mapping[str, Mapping[str, Any]],
    metrics: Sequence[names.Metric],
) -> list[Setting]:
    """Return the settings among the trials of one problem, in the plan's order.

    The steps of a search are left out. A method that does not read the fit is one setting, however
    many fits it ran beside.

    Parameters
    ----------
    axes
        Each trial's axes but for dataset and seed, with ranges where they are searched.
    metrics
        One measure under one condition, for each distance that competes.
    """
    scored = [record for record in records if not record.cause and record.stage != names.SEARCH]
    controls = {record.id for record in scored if is_control(record)}
    if len(controls) == len(scored):  # Then they are what the study is about.
        controls = set()

    def preference(record: Record) -> tuple[bool, bool]:
        """Of trials with the same values, a factorization's refit makes the most useful model."""
        return record.stage != names.BEST, record.id in controls

    scoring, named = scoring_axes(launch), {metric.name: metric for metric in metrics}
    found: dict[Hashable, tuple[names.Metric, bool, dict[str, Any], dict[int, Record]]] = {}
    for record in scored:
        for metric in (named[name] for name in named if name in record.metrics):
            reads_fit = not launch.ignores_fit(record.axes, metric.distance)
            bearing = axes[record.id].keys() - scoring if reads_fit else set(_BEFORE_THE_FIT)
            bearing |= set(launch.scoring.get(metric.distance, {}).values())
            own = {axis: value for axis, value in axes[record.id].items() if axis in bearing}
            key = metric.distance, reads_fit and record.stage, frozenset(own.items())
            *_, by_seed = found.setdefault(key, (metric, reads_fit, own, {}))
            seed = record.axes["seed"]
            by_seed[seed] = min(by_seed.get(seed, record), record, key=preference)

    settings = []
    for metric, reads_fit, own, by_seed in found.values():
        trials = tuple(by_seed.values())
        values = tuple(trial.metrics[metric.name] for trial in trials)
        setting = Setting(
            dataset=trials[0].axes["dataset"],
            condition=metric.condition,
            measure=metric.measure,
            distance=metric.distance,
            axes=own,
            records=trials,
            values=values,
            value=fmean(values),
            control=reads_fit and trials[0].id in controls,
            reads_fit=reads_fit,
            supervised=reads_fit and launch.supervised(trials[0].axes),
            trial=_best_on_validation(launch, metric, trials).id,
        )
        settings.append(setting)
    return settings


def is_control(record: Record) -> bool:
    """Return whether a trial is no NMF, or was told which pixels are hidden."""
    return record.axes["algorithm"] in names.CONTROLS or record.axes.get("loss") == "masked"


def _best_on_validation(launch: Launch, metric: names.Metric, trials: Sequence[Record]) -> Record:
    """Return the refit that did best on validation images, or else the first trial."""
    # Validation images are in no test set, so their conditions are named by the occlusion alone.
    occlusion = launch.conditions[metric.condition].occlusion
    name = metric._replace(side=names.VALIDATION, condition=occlusion).name
    if occlusion == names.TRAIN or any(name not in trial.metrics for trial in trials):
        return trials[0]
    return max(trials, key=lambda trial: names.merit(metric.measure, trial.metrics[name]))
