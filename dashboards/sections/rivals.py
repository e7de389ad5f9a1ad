"""Paired comparisons: each winner against its rivals, and the winners of several studies."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dashboards.analysis.comparisons import Comparison, compare
from dashboards.analysis.contests import Contest
from dashboards.analysis.standings import Method, Problem, best_of_each
from dashboards.analysis.statistics import holm
from dashboards.page.outline import Section
from dashboards.page.tables import Table, number
from dashboards.sections.best import notes_of

_MAX_CONDITIONS = 12
_MAX_RIVALS = 8  # of each kind
_MAX_UNFOLDED = 24  # rows
_TEXT = (
    "For a dataset and seed, all trials see the same split and the same occlusions, so they can be "
    "compared in pairs. That shows smaller differences than two intervals do.\n"
    "The test over images (McNemar's exact test) asks whether a lead would hold on new test "
    "images. It is cautious: however many seeds ran, it counts the images of one split.\n"
    "The test over splits (Nadeau and Bengio's corrected t-test) asks whether it would hold on "
    "average, were training and test images drawn again. It allows for the splits' overlap, and "
    "needs several seeds on a dataset whose split they redraw."
)

Pairs = Iterable[tuple[Mapping[str, str], Comparison | None]]


def rivals(problems: Sequence[Problem]) -> Section:
    """Compare each leader with the best of the other algorithms, and with its other distances."""
    section, rows = Section("Paired comparisons", _TEXT), []
    for problem in problems:
        conditions = dict.fromkeys([problem.focus, *problem.conditions])
        for condition in section.first(conditions, _MAX_CONDITIONS, "conditions"):
            if ranking := problem.ranking(condition):
                head = {"dataset": problem.name, "condition": condition, "best": ranking[0].name}
                rows += _family(
                    (head | {"rival": name}, compare(ranking[0], rival, condition))
                    for name, rival in _rivals(section, ranking)
                )
    what = "The rate of the best under each condition, minus a rival's"
    title, heading = "The best against its rivals", "{dataset}, {condition}: {best}"
    section.items += _table(title, what, heading, rows, notes_of(problems))
    return section


def between_studies(contests: Sequence[Contest]) -> Section:
    """Compare the winners of studies that ran on the same images."""
    section, rows = Section("Paired comparisons", _TEXT), []
    for contest in contests:
        for title, known in section.first(
            contest.conditions.items(), _MAX_CONDITIONS, "conditions"
        ):
            winners = [method for problem in known for method in problem.ranking()[:1]]
            rows += _family(
                (
                    {"dataset": contest.name, "condition": title}
                    | {"winner": contest.label(a, a.name), "rival": contest.label(b, b.name)},
                    compare(a, b, known[a.problem], known[b.problem]),
                )
                for a, b in combinations(winners, 2)
            )
    notes = {contest.name: note for contest in contests for note in contest.notes.values()}
    what = "The rate of one study's winner, minus another's"
    section.items += _table("The studies' winners", what, "{dataset}, {condition}", rows, notes)
    return section


def _rivals(section: Section, ranking: list[Method]) -> list[tuple[str, Method]]:
    leader = ranking[0]
    scoring = leader.problem.trials.scoring_axes()
    tunable = [*scoring, *leader.problem.trials.numeric]
    families = best_of_each(ranking, lambda method: method.label(tunable))[1:]
    families = section.first(families, _MAX_RIVALS, f"other algorithms on {leader.problem.name}")
    own = [method for method in ranking if method.label(scoring) == leader.label(scoring)]
    own = best_of_each(own, lambda method: method.distance)[1:]
    own = section.first(own, _MAX_RIVALS, "other distances")
    named = [(method.name, method) for method in families]
    return named + [(f"the same setting with {method.distance}", method) for method in own]


def _family(pairs: Pairs) -> list[dict[str, Any]]:
    """Return a row for each comparison, with Holm's adjustment among them."""
    made = [(head, comparison) for head, comparison in pairs if comparison]
    rows = [{**head, "lead": c.lead, "seeds ahead": f"{c.ahead} of {c.seeds}"} for head, c in made]
    tests: dict[str, list[Any]] = {
        "images": [c.images for _, c in made],
        "splits": [c.splits for _, c in made],
    }
    for over, outcomes in tests.items():
        taken = [(row, test) for row, test in zip(rows, outcomes, strict=True) if test]
        holms = holm([p for _, (_, p) in taken])
        for (row, (interval, p)), adjusted in zip(taken, holms, strict=True):
            row |= {f"low over {over}": interval.low, f"high over {over}": interval.high}
            row |= {f"p over {over}": p, f"p over {over} (Holm)": adjusted}
    return rows


def _table(
    title: str, what: str, heading: str, rows: list[dict[str, Any]], notes: dict[str, str]
) -> list[Table]:
    if not rows:
        return []
    data = pd.DataFrame(rows)
    shown, formats = data.loc[:, :"seeds ahead"].copy(), {"lead": "+.3f"}
    for over in ("images", "splits"):
        if f"p over {over}" in data:
            ends = zip(data[f"low over {over}"], data[f"high over {over}"], strict=True)
            shown[f"95% over {over}"] = [_interval(low, high) for low, high in ends]
            shown[f"p over {over}"] = data[f"p over {over}"]
            shown[f"Holm ({over})"] = data[f"p over {over} (Holm)"]
            formats |= dict.fromkeys(shown.columns[-2:], ".2g")
    caption = (
        f"{what}, over the seeds that they share. Each test has its interval, its p-value, and "
        "that value after Holm's adjustment within a dataset and condition. A setting that was "
        "chosen on test rates has an advantage that neither test allows for."
    )
    folded = len(data) > _MAX_UNFOLDED
    return [
        Table(
            "comparisons", title, caption, shown, formats, notes, folded, data=data, heading=heading
        )
    ]


def _interval(low: float, high: float) -> str:
    return "" if np.isnan(low) else f"[{number(low, '+.3f')}, {number(high, '+.3f')}]"
