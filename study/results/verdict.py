"""The verdict on one problem: its winner, and which of the winner's leads are real."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.results import statistics
from study.results.contest import Contest
from study.results.ranked import Ranked, Setting, shared_axes, variant
from study.results.statistics import Estimate
from tasks import names

BETTER, TIE, WORSE, UNTESTED = "better", "tie", "worse", "untested"
LEVEL = 0.05
"""A lead is called real if its p-value is below this."""
SMALLEST_P = 0.001
"""A reader is told only that a smaller p-value is below this."""

_OVER_SEEDS = 3
"""Student's test needs this many times `_inflation`'s allowance to hold its level in simulation.

A setting that wins by luck does so evenly over the seeds, so their spread understates the error.
"""

_TUNED, _USUAL = object(), object()


@dataclass(frozen=True, eq=False)
class Lead:
    """How far one method is ahead of another, on the seeds that both have.

    Attributes
    ----------
    first, second : Ranked
        The two methods.
    value : float
        The lead of `first`. It is positive where `first` is better, whatever the measure.
    low, high : float
        Its 95% interval, or NaN.
    p : float
        The two-sided p-value of there being no lead. It is NaN where no fair test exists.
    seeds : int
        The number of seeds that both have.

    Examples
    --------
    >>> lead = results.verdict().rivals[0]
    >>> lead.outcome in ("better", "tie")
    True
    """

    first: Ranked
    second: Ranked
    value: float
    low: float
    high: float
    p: float
    seeds: int

    @property
    def outcome(self) -> str:
        """Whether `first` is significantly `better` or `worse`, or else `tie` or `untested`."""
        if math.isnan(self.p):
            return UNTESTED
        if self.p >= LEVEL:
            return TIE
        return BETTER if self.value > 0 else WORSE

    @property
    def differs(self) -> tuple[str, ...]:
        """The choices in which the two rows differ, and `search` if only one was searched.

        Numbers that either row has tuned are no choices, but switching one off with 0 is.
        """
        rows = self.first, self.second
        ours, theirs = map(_choices, rows)
        axes = [*ours, *theirs]
        if ours.get("algorithm") != theirs.get("algorithm"):
            # A parameter that only one of two algorithms has is part of that algorithm.
            axes = [axis for axis in ours if axis in theirs]

        def differ(axis: str) -> bool:
            values = ours.get(axis), theirs.get(axis)
            if _TUNED in values:
                return None in values or 0 in values
            return values[0] != values[1]

        found = [axis for axis in dict.fromkeys(axes) if differ(axis)]
        if bool(self.first.searched) != bool(self.second.searched):
            found.append("search")
        return tuple(found)

    def reversed(self) -> "Lead":
        """Return the same comparison from the other side.

        Returns
        -------
        Lead

        Examples
        --------
        >>> lead = results.verdict().rivals[0]
        >>> lead.reversed().value == -lead.value
        True
        """
        return Lead(self.second, self.first, -self.value, -self.high, -self.low, self.p, self.seeds)


@dataclass(frozen=True, eq=False)
class Verdict:
    """What a study found on one problem. The terminal, the report and `export` all say this.

    Attributes
    ----------
    winner : Ranked
        The first row of the ranking. Picking the best row is one more choice, so its `value` is
        cross-fitted over the settings of all the rows but the controls.
    factorization : Ranked or None
        The best factorization. It is the winner, unless a method that uses none has won.
    rivals : list of Lead
        The lead of that factorization's row over each other factorization's, best first. The
        p-values allow for its having been picked as the best, as those in the table of methods do.
    baselines : list of Lead
        Its lead over each method that uses no factorization, and over each control at its best.
    beaten_by : list of Lead
        The winner against each control that has a better value.

    Examples
    --------
    >>> verdict = results.verdict()
    >>> verdict.winner.method == results.ranking()[0].method
    True
    """

    winner: Ranked
    factorization: Ranked | None
    rivals: list[Lead]
    baselines: list[Lead]
    beaten_by: list[Lead]

    @property
    def featured(self) -> Ranked:
        """The method that the report opens with: the best factorization, or else the winner."""
        return self.factorization or self.winner


def decide(contest: Contest) -> Verdict:
    """Return the verdict on a contest that has at least one setting."""
    rows = contest.ranking
    fits = [row for row in rows if row.factorizes]
    winner = _first_of(contest, [row for row in rows if row.control == rows[0].control])
    factorization = winner if winner.factorizes else _first_of(contest, fits) if fits else None

    baselines = _baselines(contest)
    merit = names.merit(winner.measure, winner.value)
    ahead = [row for row in baselines if names.merit(row.measure, row.value) > merit]
    beaten_by = [lead(winner, row) for row in ahead if row.control]
    is_factorization = factorization is winner
    remarks = (describe_control(each, each.second.method, "it") for each in beaten_by)
    winner = replace(winner, remarks=tuple(remarks))
    factorization = winner if is_factorization else factorization

    choices = sum(not row.control for row in rows) - 1
    rivals = [one_of_many(lead(fits[0], row), choices) for row in fits[1:]]
    leader = factorization or winner
    others = [lead(leader, row) for row in baselines if row.members != leader.members]
    return Verdict(winner, factorization, rivals, others, beaten_by)


def lead(first: Ranked, second: Ranked) -> Lead:
    """Compare two rows, which may be of two studies of the same images."""
    ours, theirs = (dict(zip(row.seeds, row.values, strict=True)) for row in (first, second))
    seeds = [seed for seed in ours if seed in theirs]
    if not seeds:
        return Lead(first, second, np.nan, np.nan, np.nan, np.nan, seeds=0)
    gaps = [names.merit(first.measure, ours[seed] - theirs[seed]) + 0.0 for seed in seeds]
    if not _can_test(first, second, seeds):
        found = Estimate(float(np.mean(gaps)))
    elif first.measure == names.RATE:
        found = _by_image(first, second, seeds)
    elif not any(gaps):  # Student's test needs some spread, but equal values are plainly a tie.
        found = Estimate(0.0, p=1.0)
    else:
        extra = _OVER_SEEDS * (_inflation(first, second) - 1) / len(seeds)
        found = statistics.over_seeds(gaps, first.overlap + extra)
    if len(seeds) == len(ours) == len(theirs):  # Folds are pooled, which a mean of them is not.
        found = found.moved_to(names.merit(first.measure, first.value - second.value) + 0.0)
    return Lead(first, second, *found, seeds=len(seeds))


def one_of_many(found: Lead, choices: int) -> Lead:
    """Allow for one side of a lead being the best of several `choices`, by Bonferroni's rule."""
    return replace(found, p=float(np.minimum(1, choices * found.p)))


def describe_control(by: Lead, name: str, whom: str) -> str:
    """Say that the second method of a lead, a control with this `name`, is ahead of `whom`."""
    value = f"with {by.second.value:.3f}"
    if by.outcome == WORSE:
        return f"The control {name} beats {whom}, {value} ({p_words(by.p)})."
    doubt = f", though that may be chance ({p_words(by.p)})" if by.outcome == TIE else ""
    return f"The control {name} is ahead of {whom}, {value}{doubt}."


def describe_test(measure: str) -> str:
    """Say how two methods are compared, for a caption."""
    if measure == names.RATE:
        return (
            "The test is McNemar's. It counts an image or a group once for all its seeds, and "
            "allows for a lucky random start."
        )
    return "The test is Student's, over seeds. It takes the dataset's images as given."


def p_words(p: float) -> str:
    """Spell a p-value for a reader."""
    return f"p < {SMALLEST_P}" if p < SMALLEST_P else f"p = {p:.2g}"


def _choices(row: Ranked) -> dict[str, object]:
    """Return a row's axes, with one stand-in for any tuned value and one for any usual value."""
    axes = shared_axes(row.members)
    usual = [axis for axis in axes if axes[axis] == names.usual(axis, axes.get("algorithm"))]
    return axes | dict.fromkeys(usual, _USUAL) | dict.fromkeys(row.tuned, _TUNED)


def _first_of(contest: Contest, rows: Sequence[Ranked]) -> Ranked:
    """Return the first row, with a value that allows for its having been picked among the rows."""
    if len(rows) == 1:
        return rows[0]
    members = {setting for row in rows for setting in row.members}
    first = contest.row([each for each in contest.settings if each in members], like=rows[0])
    return replace(first, tuned=rows[0].tuned, members=rows[0].members, alone=rows[0].value)


def _baselines(contest: Contest) -> list[Ranked]:
    """Return each method that uses no factorization, and each control with any distance."""

    def key(setting: Setting) -> Hashable:
        return setting.axes["algorithm"] if setting.control else variant(setting)

    others = [setting for setting in contest.settings if not setting.factorizes]
    return list(contest.rows(key, others).values())


def _can_test(first: Ranked, second: Ranked, seeds: Sequence[int]) -> bool:
    if not (first.fair and second.fair) or first.axes.get("classes") != second.axes.get("classes"):
        return False
    if first.measure == names.RATE:
        return bool(first.answers and second.answers)
    if first.facts.folds and first.answers:  # A fold that lacks classes measures something else.
        return len({frozenset(first.answers[seed].truth.tolist()) for seed in seeds}) == 1
    return True


def _by_image(first: Ranked, second: Ranked, seeds: Sequence[int]) -> Estimate:
    units = [first.answers[seed].unit for seed in seeds]
    leads = [first.answers[seed].right.astype(int) - second.answers[seed].right for seed in seeds]
    ahead, behind = (first, second) if sum(map(np.sum, leads)) >= 0 else (second, first)
    luck = float(_starts_at_random(ahead))
    if len(ahead.seeds) == 1:
        # With no other seed to choose on, a row keeps the luck of the best of its starts. The
        # square of the largest of m normal draws grows as the logarithm of m.
        luck *= 1 + math.log(ahead.among)
    luck += _starts_at_random(behind)
    luck *= statistics.LUCK_OF_A_START
    return statistics.paired(units, leads, luck, _inflation(first, second))


def _inflation(first: Ranked, second: Ranked) -> float:
    """Return how much cross-fitting can raise the variance of a lead.

    Each fold helps to choose the setting of every other fold, so their results rise and fall
    together. Among many settings that can double a row's variance, which is half of the lead's.
    """
    return 1 + sum((1 - 1 / row.among) / 2 for row in (first, second))


def _starts_at_random(row: Ranked) -> bool:
    return row.reads_fit and row.axes["algorithm"] not in names.CONTROLS
