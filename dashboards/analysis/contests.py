"""Line up the problems of one or several studies that are the same problem."""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dashboards.analysis.standings import Method, Problem
from dashboards.escaping import file_stem
from tasks import names

_NAMING = ("description", "sweep")  # the parts of an occlusion's spec that change no pixel


@dataclass(frozen=True, eq=False)
class Contest:
    """Problems with the same images, split and damage, so that their methods can be compared.

    Attributes:
        several: Whether the report has several studies, so that a method's study must be named.
    """

    problems: Sequence[Problem]
    name: str
    stem: str
    several: bool

    @cached_property
    def conditions(self) -> dict[str, dict[Problem, str]]:
        """For each distinct condition, by its title, its name in each problem that has it."""
        alike: dict[Hashable, dict[Problem, str]] = {}
        titles: dict[str, Hashable] = {}
        for problem in self.problems:
            for name in problem.conditions:
                condition = problem.results.conditions[name]
                key: Hashable = condition.set, _painting(problem, condition.occlusion)
                if problem in alike.get(key, ()):  # A study may give one condition two names.
                    key = key, name
                if key not in alike:
                    titles[f"{name} ({problem.results.name})" if name in titles else name] = key
                alike.setdefault(key, {})[problem] = name
        return {title: alike[key] for title, key in titles.items()}

    @property
    def focus(self) -> str:
        """The title of the condition that the first problem's winner is judged under."""
        first = self.problems[0]
        return next(t for t, own in self.conditions.items() if own.get(first) == first.focus)

    @property
    def notes(self) -> dict[str, str]:
        return self.problems[0].notes

    def chance(self, title: str) -> float:
        """Return the rate of guessing under a condition."""
        problem, name = next(iter(self.conditions[title].items()))
        return problem.facts.chance[name]

    def label(self, method: Method, words: str) -> str:
        """Put the method's study before some words about it, where there are several."""
        return f"{method.problem.results.name}: {words}" if self.several else words


def contests(problems: Iterable[Problem]) -> list[Contest]:
    """Group problems by what their methods were trained and tested on."""
    alike: dict[Hashable, list[Problem]] = {}
    for problem in problems:
        key: Hashable = problem.facts.digest, _painting(problem, problem.damage)
        if any(other.results is problem.results for other in alike.get(key, ())):
            key = key, problem.name
        alike.setdefault(key, []).append(problem)
    several = len({problem.results for group in alike.values() for problem in group}) > 1
    found: dict[str, Contest] = {}
    for group in alike.values():
        name, stem, study = group[0].name, group[0].stem, group[0].results.name
        if stem in found:
            name, stem = f"{name} ({study})", f"{stem}---{file_stem(study)}"
        found[stem] = Contest(group, name, stem, several)
    return list(found.values())


def _painting(problem: Problem, occlusion: str) -> str:
    if occlusion == names.CLEAN:
        return ""
    spec = problem.results.launch.occlusions[occlusion]
    return json.dumps({key: spec[key] for key in spec if key not in _NAMING}, sort_keys=True)
