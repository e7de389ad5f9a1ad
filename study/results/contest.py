"""The settings that compete on one problem: each row's fair value, and the one ranking rule.

The rule is that controls come last, and that otherwise the better value comes first. A tie goes to
the first in the plan. A row that lacks some seeds is compared on the seeds that it has.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from study.results import crossfit
from study.results.evidence import StoredLabels
from study.results.ranked import (
    Answers,
    Ranked,
    Setting,
    grouped,
    kind,
    tuned_axes,
    variant,
    whole_tests,
)
from study.tracking.records import Unavailable
from tasks import names

_UNFAIR = "This value was also used to choose the setting, so it is probably too good."
_ONE_SEED = f"{_UNFAIR} For a fair value, add a second seed."
_ONE_UNIT = f"{_UNFAIR} For a fair value, add test images from a second group."
_NO_LABELS = f"{_UNFAIR} A fair value needs stored labels or a plugin that can't be read here."
_STALE_REFIT = f"{_UNFAIR} For a fair value, launch the study again."

Picks = dict[int, tuple[Setting, ...]]
"""For each seed, the setting that labels each fold, or the one setting that stands for them all."""


class Contest:
    """The settings of one problem, judged by one measure under one condition.

    Attributes
    ----------
    settings
        In the plan's order, each with its own value.
    """

    def __init__(self, evidence: StoredLabels, settings: Sequence[Setting]) -> None:
        self.evidence, self.settings = evidence, list(settings)
        self._places = {setting: place for place, setting in enumerate(settings)}
        self._records = {setting: setting.by_seed() for setting in settings}
        self._seeds = list(dict.fromkeys(seed for own in self._records.values() for seed in own))
        self._merits = self._merits_by_seed(settings)

    @cached_property
    def ranking(self) -> list[Ranked]:
        """The usual rows, best first."""
        return list(self.rows(variant).values())

    def rows(
        self, key: Callable[[Setting], Hashable], among: Sequence[Setting] | None = None
    ) -> dict[Hashable, Ranked]:
        """Return a row for the settings with each `key`, best first, by default `among` all."""
        members = grouped(self.settings if among is None else among, key)
        rows = [self.row(own) for own in members.values()]
        keys = list(members)
        return {keys[place]: rows[place] for place in self.order(rows)}

    def order(self, rows: Sequence[Setting]) -> list[int]:
        """Return the places of some rows or settings, best first."""
        if not rows:
            return []
        merits = self._merits_by_seed(rows)
        finished = ~np.isnan(merits)
        ease = finished @ crossfit.seed_levels(merits) / finished.sum(axis=1)
        leads = [names.merit(row.measure, row.value) for row in rows] - ease
        return sorted(range(len(rows)), key=lambda k: (rows[k].control, -round(leads[k], 10)))

    def row(self, members: Sequence[Setting], like: Ranked | None = None) -> Ranked:
        """Return the best of some settings, with the fair value of choosing among them.

        With `like`, the result is named for that row's best setting, and has that row's seeds.
        """
        seeds = np.isin(self._seeds, like.seeds if like else self._seeds)
        places = [self._places[setting] for setting in members]
        finished = ~np.isnan(self._merits[places]) & seeds
        members = [each for each, own in zip(members, finished, strict=True) if own.any()]
        block = np.ix_([self._places[setting] for setting in members], finished.any(axis=0))
        own_seeds = [self._seeds[place] for place in block[1][0]]

        picks, best, unfair = self._choose(members, block, own_seeds)
        picked = (self._records[each][seed] for seed in picks for each in picks[seed])
        if best.condition == names.TRAIN and best.reads_fit:
            unfair = _STALE_REFIT if any(map(self.evidence.is_stale, picked)) else unfair
        described = {field.name: getattr(like or best, field.name) for field in fields(Setting)}
        is_split = any(len(own) > 1 for own in picks.values())
        chosen = Ranked(
            **described,
            among=len(members),
            searches=sum(bool(each.searched) for each in members),
            missing_seeds=len(self._seeds) - len(own_seeds),
            tuned=tuned_axes(members),
            unfair=unfair,
            unset=self._unset(like or best),
            facts=self.evidence.launch.datasets[best.dataset],
            members=tuple(members),
            picks=picks,
            tested=self._tested if is_split else np.empty(0, int),
        )
        return scored(self.evidence, chosen, best.condition, best.measure)

    def _choose(
        self, members: Sequence[Setting], block: tuple[np.ndarray, ...], seeds: Sequence[int]
    ) -> tuple[Picks, Setting, str]:
        """Return the picks, the best setting on all the evidence, and why that is unfair, if so."""
        merits, weights, unfair = self._merits[block], np.ones(len(seeds)), ""
        scores, sizes = merits[..., None], weights[:, None]
        if len(members) > 1 and self.evidence.is_by_image(members[0].measure):
            if (outside := self._outside_folds) is None:
                unfair = _NO_LABELS
            elif len(self._tested) < 2:
                unfair = _ONE_UNIT
            else:
                scores, sizes = outside[0][block], outside[1][block[1][0]]
                if self.evidence.launch.datasets[members[0].dataset].folds:
                    weights = sizes.sum(axis=1)
        elif len(members) > 1 and not crossfit.has_other_seeds(merits):
            unfair = _ONE_SEED

        picks: Picks = {}
        for seed, chosen in zip(seeds, crossfit.choose(scores, sizes), strict=True):
            is_unanimous = (chosen == chosen[0]).all()
            picks[seed] = tuple(members[k] for k in (chosen[:1] if is_unanimous else chosen))
        return picks, members[crossfit.best_on_all(merits, weights)], unfair

    def _unset(self, setting: Setting) -> tuple[str, ...]:
        others = self._axes_by_kind[kind(setting)]
        return tuple(axis for axis in others if axis not in (*setting.axes, *names.PROBLEM_AXES))

    @cached_property
    def _axes_by_kind(self) -> dict[Hashable, dict]:
        found: dict[Hashable, dict] = {}
        for setting in self.settings:
            found.setdefault(kind(setting), {}).update(setting.axes)
        return found

    def _merits_by_seed(self, rows: Sequence[Setting]) -> np.ndarray:
        """Return values by row and seed, with the sign that makes more better."""
        columns = {seed: place for place, seed in enumerate(self._seeds)}
        merits = np.full((len(rows), len(columns)), np.nan)
        for own, row in zip(merits, rows, strict=True):
            for seed, value in zip(row.seeds, row.values, strict=True):
                own[columns[seed]] = names.merit(row.measure, value)
        return merits

    def _answers(self, setting: Setting, seed: int) -> Answers:
        record = self._records[setting][seed]
        return self.evidence.answers(record, setting.condition, setting.distance)

    @cached_property
    def _units(self) -> list[np.ndarray]:
        """The unit of each test image of each seed. All settings are tested on the same images."""
        return [
            self._answers(next(s for s in self.settings if seed in self._records[s]), seed).unit
            for seed in self._seeds
        ]

    @cached_property
    def _tested(self) -> np.ndarray:
        return np.unique(np.concatenate(self._units))

    @cached_property
    def _outside_folds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The arguments of `crossfit.choose` for all the settings, or None if files are lost."""
        scores = np.full((*self._merits.shape, crossfit.FOLDS), np.nan)
        sizes = np.zeros(scores.shape[1:])
        try:
            for column, (seed, units) in enumerate(zip(self._seeds, self._units, strict=True)):
                outside = crossfit.outside(crossfit.folds_of(units, self._tested))
                sizes[column] = outside.sum(axis=1)
                score = self._scorer(outside)
                for place, setting in enumerate(self.settings):
                    if seed in self._records[setting]:
                        scores[place, column] = score(self._answers(setting, seed))
        except Unavailable:
            return None
        return scores, sizes

    def _scorer(self, subsets: np.ndarray) -> Callable[[Answers], np.ndarray]:
        """Return a function that takes the measure on each of some subsets of a seed's images."""
        measure = self.settings[0].measure
        if measure == names.RATE:  # One product, since a large grid does this many thousand times.
            shares = subsets / subsets.sum(axis=1, keepdims=True).clip(1)
            return lambda answers: shares @ answers.right
        function = self.evidence.function(measure)

        def score(answers: Answers) -> np.ndarray:
            _, truth, label = answers
            return np.array([function(truth[k], label[k]) if k.any() else 0 for k in subsets])

        return score


def scored(evidence: StoredLabels, row: Ranked, condition: str, measure: str) -> Ranked:
    """Return a row with the values that its picks give, under any condition and measure."""
    row = replace(row, condition=condition, measure=measure, answers={})
    records = {each: each.by_seed() for own in row.picks.values() for each in own}

    def logged(seed: int) -> float:
        """Return the mean of the picks' own values, which is exact where there is one pick."""
        metrics = ((each, evidence.metric(each, condition, measure)) for each in row.picks[seed])
        return fmean(records[each][seed].metrics[name] for each, name in metrics)

    def labelled(seed: int) -> Answers:
        picks = row.picks[seed]
        own = [evidence.answers(records[each][seed], condition, each.distance) for each in picks]
        if len(picks) == 1:
            return own[0]
        folds = crossfit.folds_of(own[0].unit, row.tested)
        return own[0]._replace(label=np.choose(folds, [answers.label for answers in own]))

    values = {seed: logged(seed) for seed in row.picks}
    row = replace(row, values=tuple(values.values()), value=fmean(values.values()))
    if not evidence.is_by_image(measure):
        return row
    try:
        return _measured(evidence, row, {seed: labelled(seed) for seed in row.picks})
    except Unavailable:
        is_split = any(len(picks) > 1 for picks in row.picks.values())
        return replace(row, unfair=_NO_LABELS) if is_split else row


def _measured(evidence: StoredLabels, row: Ranked, answers: Mapping[int, Answers]) -> Ranked:
    """Take the measure on labels that several settings gave, or that several folds did."""

    def measure(own: Answers) -> float:
        return float(evidence.function(row.measure)(own.truth, own.label))

    values = tuple(
        measure(answers[seed]) if len(row.picks[seed]) > 1 else logged
        for seed, logged in zip(row.seeds, row.values, strict=True)
    )
    value = fmean(values)
    if row.facts.folds:  # A fold may be a single image, and folds may differ in size.
        rounds = whole_tests(answers, row.facts)
        value = fmean([measure(each) for each in rounds], [len(each.truth) for each in rounds])
    return replace(row, values=values, value=value, answers=answers)
