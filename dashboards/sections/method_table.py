"""The table that a paper prints: a row for each method, and a column for each condition."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from dashboards.analysis.contests import Contest
from dashboards.analysis.standings import Method, Problem, tuned
from dashboards.escaping import file_stem
from dashboards.page.outline import Section
from dashboards.page.tables import Table, number
from study.results.winner import ON_VALIDATION
from tasks import names

_MAX_CONTESTS = 24
_MAX_UNFOLDED = 30  # rows
_NOT_TUNED = "not tuned"


def methods(contests: Sequence[Contest]) -> Section:
    """Tabulate each contest's methods, once for each measure."""
    section = Section(
        "Methods",
        "A row is an algorithm with one distance or classifier, at one setting for all conditions. "
        "Tuned on validation: the setting is the refit of its own search, so its values are fair "
        "estimates. Tuned on test: it is the best of the grid under the condition that the caption "
        "names, which flatters it there. Not tuned: only that setting ran.",
    )
    for contest in section.first(contests, _MAX_CONTESTS, "datasets and kinds of damage"):
        measures = (name for problem in contest.problems for name in problem.results.measures)
        tables = (_table(contest, measure) for measure in dict.fromkeys(measures))
        section.items += filter(None, tables)
    return section


def mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    """Return the mean over seeds, and the standard deviation, which one seed does not have."""
    return fmean(values), float(values.std(ddof=1)) if len(values) > 1 else np.nan


def plus_minus(mean: float, deviation: float) -> str:
    """Spell a `mean_and_deviation`."""
    if np.isnan(mean):
        return ""
    return number(mean) if np.isnan(deviation) else f"{number(mean)} ± {deviation:.3f}"


def _entries(problem: Problem, measure: str) -> list[tuple[Method, str]]:
    """Return the table's methods, each with what it was tuned on."""
    if measure not in problem.results.measures:
        return []
    clusters = problem.results.launch.measures[measure]
    ranking = problem.ranking(measure=measure if clusters else None)
    settings = Counter((method.family, method.distance) for method in ranking)
    entries = []
    for method in _by_family(tuned(ranking)):
        had_choice = method.standing.validation or settings[method.family, method.distance] > 1
        entries.append((method, method.standing.chosen_on if had_choice else _NOT_TUNED))
    return entries


def _by_family(ranking: list[Method]) -> list[Method]:
    """Keep each algorithm's rows together, the best algorithm first, in the config's order."""
    families = list(dict.fromkeys(method.family for method in ranking))

    def place(method: Method) -> tuple[int, int]:
        distances = [*method.problem.results.distances, names.CLUSTERS]
        return families.index(method.family), distances.index(method.distance)

    return sorted(ranking, key=place)


def _caption(contest: Contest, measure: str, labels: pd.DataFrame) -> str:
    """It goes with the LaTeX, so it must be enough by itself."""
    what = "Recognition rate" if measure == names.RATE else f"The measure {measure}"
    fewest, most = labels["seeds"].min(), labels["seeds"].max()
    seeds = f"{most} seeds" if fewest == most else "seeds"
    spread = "on one seed" if most == 1 else f"as the mean ± the standard deviation over {seeds}"
    caption = f"{what} on the test images of {contest.name}, {spread}."
    caption += " Each column's highest is bold."
    if (labels["tuned on"] != _NOT_TUNED).any():
        judged = " or ".join(dict.fromkeys(problem.focus for problem in contest.problems))
        caption += f" Settings were chosen under {judged}."
    if (labels["tuned on"] == ON_VALIDATION).any():
        objectives = dict.fromkeys(each.results.objective.objective for each in contest.problems)
        caption += f" A range was searched for each seed, to maximise {' or '.join(objectives)}."
    return caption


def _table(contest: Contest, measure: str) -> Table | None:
    entries = [entry for problem in contest.problems for entry in _entries(problem, measure)]
    if not entries:
        return None
    titles = list(contest.conditions)
    values = np.full((len(entries), len(titles), 2), np.nan)
    for row, (method, _) in enumerate(entries):
        for place, known in enumerate(contest.conditions.values()):
            if name := known.get(method.problem):
                values[row, place] = mean_and_deviation(method.values(name, measure))
    labels = pd.DataFrame(
        {
            "method": [contest.label(method, method.setting) for method, _ in entries],
            "with": [method.distance for method, _ in entries],
            "tuned on": [tuning for _, tuning in entries],
            "seeds": [len(method.standing.trials) for method, _ in entries],
            "control": [method.is_control for method, _ in entries],
        }
    )
    parts = [f"{title} {part}" for title in titles for part in ("mean", "sd")]
    data = labels.join(pd.DataFrame(values.reshape(len(entries), -1), columns=parts))

    seeds = labels["seeds"].unique()
    shown = labels.drop(columns=["control", "seeds"] if len(seeds) == 1 else "control").astype(str)
    shown.loc[labels["control"], "method"] += " (control)"
    texts = [[plus_minus(*pair) for pair in row] for row in values]
    if measure == names.RATE:
        shown.loc[len(shown)] = ["chance"] + [""] * (shown.shape[1] - 1)
        texts.append([f"{contest.chance(title):.3f}" for title in titles])
        chance = {f"{title} mean": contest.chance(title) for title in titles}
        data = pd.concat([data.astype(object), pd.DataFrame([{"method": "chance", **chance}])])
    printed = [[float(f"{mean:.3f}") for mean in row] for row in values[..., 0]]
    means = np.nan_to_num(printed, nan=-np.inf)
    highest = np.argwhere((means == means.max(axis=0)) & np.isfinite(means))

    suffix = "" if measure == names.RATE else f"_{file_stem(measure)}-"
    return Table(
        name=f"methods{suffix}-{contest.stem}",
        title=contest.name if measure == names.RATE else f"{contest.name}: {measure}",
        caption=_caption(contest, measure, labels),
        rows=pd.concat([shown, pd.DataFrame(texts, columns=titles)], axis=1),
        notes=contest.notes,
        folded=len(entries) > _MAX_UNFOLDED,
        labels=shown.shape[1],
        bold=[(row, shown.shape[1] + place) for row, place in highest],
        data=data,
    )
