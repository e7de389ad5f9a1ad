"""A study's problems, as the sections of the report need them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from dashboards.escaping import file_stem
from study.results.comparing import Comparison
from study.results.contest import Contest
from study.results.judge import ProblemAxes
from study.results.ranked import DAMAGE, Item, Ranked, Setting, grouped
from study.results.results import Results
from study.results.verdict import Lead, Verdict
from study.tracking.addresses import shareable
from tasks import names
from tasks.conditions.conditions import Occlusion
from tasks.data.dataset import Dataset


class Problem:
    """A dataset, with one kind of training damage, one number of classes and one share of labels.

    Methods compete only within a problem.

    Attributes
    ----------
    axes
        Its value of each of `names.PROBLEM_AXES` that is in use.
    measure, focus
        The objective's measure, and the condition that judges the winner.
    pictured
        Whether its data are images, and not a table of features.
    summary
        What `Dataset.summary` says, or nothing if the images are not on this machine.
    note
        What must go wherever its rates do.
    stem, dataset_stem
        Its part of a file's name, and that of its dataset alone.
    """

    def __init__(
        self, results: Results, dataset: str, axes: ProblemAxes, summary: list[str], note: str
    ) -> None:
        self.results, self.dataset, self.axes = results, dataset, axes
        self.summary, self.note = summary, note
        self.notes = {dataset: note} if note else {}
        self.damage, self.facts = axes[DAMAGE], results.datasets[dataset]
        self.trials = results.judge.trials(dataset, axes)
        self.measure, self.focus = results.objective.measure, results.judge.focus(dataset)
        self.pictured = self.facts.shape[0] > 1

        self.dataset_stem = file_stem(dataset, results.datasets)
        self.name, self.stem = dataset, self.dataset_stem
        damages = [problem[DAMAGE] for problem in results.judge.problems(dataset)]
        for axis, value in axes.items():
            if value != names.CLEAN:
                self.name += f", {describe(axis, value)}"
                part = value if axis == DAMAGE else f"{axis}-{value}"
                self.stem += f"--{file_stem(part, damages)}"

    def conditions(self, measure: str | None = None) -> list[str]:
        """Return the conditions under which a measure was taken; by default, the objective's."""
        return list(self.results.judge.measured(self.dataset, measure or self.measure))

    def verdict(self, condition: str | None = None, measure: str | None = None) -> Verdict | None:
        """Return the verdict, or None if no trial has finished."""
        contest = self._contest(condition, measure)
        return self.results.judge.verdict(contest) if contest.settings else None

    def rows(self, condition: str | None = None, measure: str | None = None) -> list[Ranked]:
        """Return each method with its fair value, best first."""
        return self._contest(condition, measure).ranking

    def settings(self, condition: str | None = None, measure: str | None = None) -> list[Setting]:
        """Return each setting with its own value, best first."""
        contest = self._contest(condition, measure)
        return [contest.settings[place] for place in contest.order(contest.settings)]

    def under(self, row: Ranked, condition: str, measure: str | None = None) -> Ranked:
        """Return a row under another condition or measure, with the same choice of settings."""
        return self.results.judge.under(row, condition, measure)

    def own_leads(self) -> tuple[str, dict[str, Lead]] | None:
        """Return the name of the method in `compare.against`, and its lead over each other row."""
        wanted, judge = self.results.launch.compare, self.results.judge
        if not wanted.against:
            return None
        table = Comparison(judge, self.measure, wanted.by, wanted.against, wanted.names)
        return table.leads(self.dataset, self.axes)

    def chance(self, condition: str) -> float | None:
        """Return the rate of guessing under a condition, or None if no rate was taken there."""
        rows = self.rows(None, names.RATE) if condition in self.conditions(names.RATE) else []
        return self.under(rows[0], condition).chance if rows else None

    def _contest(self, condition: str | None, measure: str | None) -> Contest:
        return self.results.judge.contest(self.dataset, condition, measure, problem=self.axes)


def problems(results: Results) -> list[Problem]:
    """Return a study's problems. A dataset's first is the one that its winner comes from."""
    found = []
    for name, facts in results.datasets.items():
        if not (every := results.judge.problems(name)):
            continue
        own = (record.axes for record in results.records.values() if record.axes["dataset"] == name)
        seeds = list(dict.fromkeys(axes["seed"] for axes in own))
        counts = tuple(dict.fromkeys(axes["classes"] for axes in every if "classes" in axes))
        images, summary, repeats = results.images(name), [], facts.repeats
        if images:
            summary = [shareable(line) for line in images.summary(*seeds, classes=counts)]
            repeats = repeats or _repeats(images, seeds, counts)
        remarks = (
            f"{side.capitalize()} images that repeat a training image: {count:,}."
            for side, count in repeats.items()
        )
        note = " ".join([facts.note, *remarks]).strip()
        found += [Problem(results, name, axes, summary, note) for axes in every]
    return found


def _repeats(images: Dataset, seeds: Sequence[int], counts: Sequence[int]) -> dict[str, int]:
    """Count the repeated images anew, since studies before format 4 did not store the count."""
    found = images.repeats(seeds, max(counts, default=None))
    return {side: each.images for side, each in found.items()}


def describe(axis: str, value: Any) -> str:
    """Put a value of one of the axes of a problem into words."""
    if axis == DAMAGE:
        return f"trained under {value}"
    return f"{value} classes" if axis == "classes" else f"{100 * value:g}% labelled"


def notes(found: Iterable[Problem]) -> dict[str, str]:
    """Return the notes of these problems' datasets."""
    return {problem.dataset: problem.note for problem in found if problem.note}


def by_dataset(found: Iterable[Problem]) -> list[list[Problem]]:
    """Return the problems of each dataset."""
    return list(grouped(found, lambda problem: problem.dataset).values())


def best_of_each(items: Iterable[Item], kind: Callable[[Item], Hashable]) -> list[Item]:
    """Keep the first item of each kind."""
    return [own[0] for own in grouped(items, kind).values()]


def in_turns(items: Sequence[Item], kind: Callable[[Item], Hashable]) -> list[Item]:
    """Return the first item of each kind, then the second of each, and so on."""
    seen, turns = Counter[Hashable](), []
    for item in items:
        turns.append(seen[kind(item)])
        seen[kind(item)] += 1
    return [items[place] for place in np.argsort(turns, kind="stable")]


def occlusion(results: Results, name: str) -> Occlusion | None:
    """Return what a study's occlusion does, or None for `clean` and `train`."""
    spec = results.launch.occlusions.get(name)
    return Occlusion.restore(spec, {}) if spec else None
