"""What each search chose. The points that it tried are in `dashboards.landscape`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dashboards.page import Section
from dashboards.problems import Problem, notes
from dashboards.tables import Table
from dashboards.wording import method, tried
from study.results.ranked import title
from tasks import names

_MAX_UNFOLDED = 12  # rows


def searches(problems: Sequence[Problem]) -> Section:
    """Tabulate the point that each search chose, with its values on validation and test images."""
    results, rows = problems[0].results, []
    objective = results.objective
    of_fit = objective.condition == names.TRAIN  # Such a measure has no validation images.
    for problem in problems:
        tested = objective._replace(side=names.TEST, condition=problem.focus)
        for record in (results.records[trial] for trial in problem.trials):
            if record.stage != names.BEST or objective.name not in record.metrics:
                continue
            chosen = method(tried(results, record))
            chosen += " (sees labels)" * results.launch.supervised(record.axes)
            row = {"dataset": problem.dataset, "problem": problem.name, "seed": record.axes["seed"]}
            row["chosen"] = chosen
            row["found at trial"] = None if record.number is None else record.number + 1
            row["in the search" if of_fit else "validation"] = record.metrics[objective.name]
            if of_fit and not results.judge.evidence.is_stale(record):
                row["fitted again"] = record.metrics.get(tested.name)
            if not of_fit:
                row["test"] = record.metrics.get(tested.name)
                row["its points differ"] = "no" if record.cell in results.judge.undecided else "yes"
            rows.append(row)

    words = f"Each search tried to improve the {title(objective.measure)}"
    caption = "If a search found its point in one of its last trials, more trials may do better."
    if not of_fit:
        words += f" on {objective.condition} validation images, with {objective.distance}"
        caption += (
            " The chosen point is fitted again to all the training images, and then tested. Points "
            "differ if their validation values span more than two standard errors."
        )
    section = Section("Searches", f"{words}. Each seed has its own search, and its own choice.")
    if rows:
        table, folded = pd.DataFrame(rows), len(rows) > _MAX_UNFOLDED
        whole = Table("searches", "What each search chose", caption, table, notes(problems), folded)
        section.items.append(replace(whole, heading=["problem"], hidden=["dataset"]))
    return section
