"""The best method under each condition, and the ranking of settings."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dashboards.analysis.standings import Method, Problem, best_of_each
from dashboards.analysis.statistics import rate_interval
from dashboards.page.outline import Section
from dashboards.page.tables import Table
from study.results.winner import ON_TEST, ON_VALIDATION

_MAX_SETTINGS = 20
_MAX_UNFOLDED = 24  # rows
_CHOSEN = {
    ON_VALIDATION: "Chosen on validation: the refit of the search, and the distance, with the "
    "highest mean on validation images, so the test rate is a fair estimate.",
    ON_TEST: "Chosen on test: simply the highest mean of the grid. Having been picked for being "
    "high, it flatters, and its interval does not allow for that.",
}


def best(problems: Sequence[Problem]) -> Section:
    """Give the best setting for each problem and condition, beside the controls."""
    section = Section("The best settings")
    rows = [
        {"dataset": problem.name, "condition": condition, "role": role} | _summary(method)
        for problem in problems
        for condition in problem.conditions
        for role, method in _roles(problem.ranking(condition))
    ]
    if not rows:
        return section
    table = pd.DataFrame(rows)
    section.text = "\n".join(_CHOSEN[way] for way in table["chosen on"].unique())
    caption = (
        "The rate is the mean over seeds, and low to high is its 95% interval, taken over the test "
        "images of one split and widened for the spread between seeds. Seeds reuse the same "
        "images, so they do not count as more of them."
    )
    if "control" in set(table["role"]):
        caption += " Controls do not compete for the lead."
    bold = [(row, table.columns.get_loc("rate")) for row in table.index[table["role"] == "best"]]
    notes, folded = notes_of(problems), len(table) > _MAX_UNFOLDED
    title = "The best under each condition"
    section.items.append(
        Table("best", title, caption, table, {}, notes, folded, bold=bold, heading="{dataset}")
    )
    ranked = [
        {"dataset": problem.name, "condition": problem.focus} | _summary(method)
        for problem in problems
        for method in problem.ranking()[:_MAX_SETTINGS]
    ]
    caption = (
        f"The first {_MAX_SETTINGS} settings and distances of each dataset. Searches come before "
        "the grid, in the order of their values on validation, and controls last."
    )
    table, heading = pd.DataFrame(ranked), "{dataset}, {condition}"
    section.items.append(
        Table("ranking", "Ranking", caption, table, notes=notes, folded=True, heading=heading)
    )
    return section


def notes_of(problems: Sequence[Problem]) -> dict[str, str]:
    """Return the datasets' notes, by the names of their problems."""
    return {problem.name: problem.facts.note for problem in problems if problem.facts.note}


def _roles(ranking: list[Method]) -> Iterator[tuple[str, Method]]:
    methods = [method for method in ranking if not method.is_control]
    leading = best_of_each(methods, lambda method: method.standing.chosen_on)
    yield from zip(["best", "best of grid"], leading, strict=False)
    controls = (method for method in ranking if method.is_control)
    for control in best_of_each(controls, lambda method: method.family):
        yield "control", control


def _summary(method: Method) -> dict[str, Any]:
    facts, condition = method.problem.facts, method.standing.condition
    rate = rate_interval(method.values(condition), facts.test[condition])
    return {
        "setting": method.setting,
        "distance": method.distance,
        "rate": rate.value,
        "low": rate.low,
        "high": rate.high,
        "chance": facts.chance[condition],
        "seeds": len(method.standing.trials),
        "chosen on": method.standing.chosen_on,
    }
