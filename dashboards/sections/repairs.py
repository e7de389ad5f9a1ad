"""What fits made of damaged training images."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dashboards.analysis.settings import DAMAGE
from dashboards.analysis.standings import Problem
from dashboards.drawing.figures import Figure, Mosaic
from dashboards.escaping import file_stem
from dashboards.page.outline import MAX_DATASETS, Section
from dashboards.page.tables import Table
from dashboards.sections.method_table import mean_and_deviation, plus_minus
from dashboards.sections.mosaics import FULL_TRUST, evenly
from tasks import names

_EXAMPLES = 3
_MAX_DAMAGES = 8
_VIEWS = ("damaged", "trust", "repaired")


def repairs(problems: Sequence[Problem]) -> Section:
    """Show each dataset's repairs, and tabulate how near each fit came to the undamaged images."""
    section = Section("Damaged training images")
    damaged: dict[str, list[Problem]] = {}
    for problem in problems:
        if problem.damage != names.CLEAN:
            damaged.setdefault(problem.dataset, []).append(problem)
    for dataset, own in section.first(damaged.items(), MAX_DATASETS, "datasets"):
        with section.pictures():
            section.items += _picture(dataset, section.first(own, _MAX_DAMAGES, "kinds of damage"))
        section.items += _recovery(dataset, own)
    return section


def _weighing_trial(problem: Problem) -> str | None:
    """Return the best trial whose loss weighs pixels. One that is told the mask comes last."""
    if "loss" not in problem.rows:
        return None
    weighs = problem.rows["loss"].notna() & (problem.rows["loss"] != names.USUAL["loss"])
    trials = (method.standing.trial for method in problem.ranking())
    return next((trial for trial in trials if weighs[trial]), None)


def _picture(dataset: str, problems: list[Problem]) -> list[Figure]:
    rows, fits = [], []
    for problem in problems:
        if not (trial := _weighing_trial(problem)):
            continue
        if (found := problem.results.training(trial)).trust is not None:
            views = np.stack([found.damaged, FULL_TRUST * found.trust, found.repaired], axis=1)
            tiles = views[evenly(len(views), _EXAMPLES)].reshape(-1, *problem.facts.shape)
            rows.append((problem.damage, list(tiles)))
            fits.append(f"{problem.damage}: {problem.trials.label(trial, [DAMAGE, 'projection'])}")
    if not rows:
        return []
    caption = (
        f"Training images of {dataset} as the fit was given them, its trust in each pixel (black: "
        f"discounted), and the repaired images that recognisers got ({'; '.join(fits)})."
    )
    mosaic = Mosaic(rows, _VIEWS * (len(rows[0][1]) // len(_VIEWS)))
    return [Figure(f"repairs-{file_stem(dataset)}", dataset, caption, mosaic)]


def _recovery(dataset: str, problems: list[Problem]) -> list[Table]:
    trials = problems[0].trials
    rows = pd.concat(problem.rows for problem in problems).dropna(subset=names.RECOVERY)
    fits = trials.labels(rows, [DAMAGE, "projection", *trials.scoring_axes()])
    records = []
    for (fit, damage), own in rows.groupby([fits, DAMAGE], sort=False):
        mean, deviation = mean_and_deviation(own.groupby("seed")[names.RECOVERY].mean().to_numpy())
        records.append((fit, damage, mean, deviation, plus_minus(mean, deviation)))
    if not records:
        return []
    data = pd.DataFrame(records, columns=["fit", DAMAGE, "mean", "sd", "text"])
    texts = data.pivot(index="fit", columns=DAMAGE, values="text")
    texts = texts.reindex(index=data["fit"].unique(), columns=data[DAMAGE].unique())
    caption = (
        f"‖V − WH‖/‖V‖ against the undamaged training images of {dataset}, under each kind of "
        "damage. Lower is better. With several seeds it is the mean ± the standard deviation."
    )
    name, title = f"recovery-{file_stem(dataset)}", f"{dataset}: recovery error"
    shown = texts.reset_index(allow_duplicates=True)
    return [Table(name, title, caption, shown, labels=1, data=data.drop(columns="text"))]
