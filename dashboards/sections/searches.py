"""How each search went, and what it chose. Only the table of winners holds test values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dashboards.analysis.settings import Trials, column, spell
from dashboards.drawing.figures import Figure, Grid, Plot, Series
from dashboards.drawing.looks import PALETTE, Look
from dashboards.escaping import file_stem
from dashboards.page.outline import MAX_DATASETS, Section
from dashboards.page.tables import Table
from tasks import names

_SCORE = "on validation"
_MAX_SEARCHES = 8
_MAX_SEEDS = 5
_MAX_UNFOLDED = 12
_WINNER = Look("#d55e00", "*", None)


def searches(trials: Trials) -> Section:
    """Show each search's progress, the points that it tried, and its winner."""
    results = trials.results
    section = Section(
        "Searches",
        f"A search maximises {results.objective.objective} on validation images, and never sees a "
        "test rate. Each seed has its own search, and may choose a different point.",
    )
    if not results.searched:
        return section
    if results.undecided:
        section.text += (
            f"\nIn {len(results.undecided)} of {len(results.searched)} searches, validation cannot "
            "tell the points apart: they all lie within two standard errors, so the choice among "
            "them says little. More validation images, or a wider range, may help."
        )
    score = results.objective.name
    steps = trials.rows[(trials.rows["stage"] == names.SEARCH) & trials.rows[score].notna()]
    by_dataset = steps.sort_values("number", kind="stable").groupby("dataset", sort=False)
    for dataset, rows in section.first(by_dataset, MAX_DATASETS, "datasets"):
        section.items.append(_figure(trials, section, str(dataset), rows))
    if not (winners := trials.rows[trials.rows["stage"] == names.BEST]).empty:
        section.items.append(_winners(trials, winners))
    return section


def _figure(trials: Trials, section: Section, dataset: str, rows: pd.DataFrame) -> Figure:
    score = trials.results.objective.name
    seeds = section.first(sorted(rows["seed"].unique()), _MAX_SEEDS, "seeds")
    looks = {seed: replace(look, marker="") for seed, look in zip(seeds, PALETTE, strict=False)}
    groups = [group for _, group in rows[rows["seed"].isin(seeds)].groupby("setting")]
    groups.sort(key=lambda group: -group[score].max())
    groups = section.first(groups, _MAX_SEARCHES, f"searches on {dataset}")
    panels = []
    for group in sorted(groups, key=lambda group: group["setting"].iloc[0]):
        label = trials.label(group.index[0])
        panels += [_progress(label, group, score, looks), _points(trials, label, group, score)]
    legend = {f"seed {spell(seed)}": look for seed, look in looks.items()} | {"winner": _WINNER}
    caption = (
        f"Searches on {dataset}, two panels each. First, every trial's value on validation images, "
        "and the best so far. Second, the points tried; larger and darker ones scored higher."
    )
    body = Grid(panels, 2 if len(panels) == 2 else 4, legend, _SCORE)
    return Figure(f"search-{file_stem(dataset)}", dataset, caption, body, trials.notes([dataset]))


def _progress(label: str, rows: pd.DataFrame, score: str, looks: dict[float, Look]) -> Plot:
    series = []
    for _, steps in rows.groupby("cell", sort=False):
        x, y = steps["number"].to_numpy(float) + 1, steps[score].to_numpy(float)
        look = looks[steps["seed"].iloc[0]]
        series.append(Series(x, y, Look(look.colour, ".", None)))
        series.append(Series(x.repeat(2)[1:], np.maximum.accumulate(y).repeat(2)[:-1], look))
    return Plot(label, "trial", _SCORE, series, linear=True)


def _points(trials: Trials, label: str, rows: pd.DataFrame, score: str) -> Plot:
    """Plot the first two searched axes, or the only one against the value on validation."""
    x, y = [*trials.searched(rows["cell"].iloc[0]), score][:2]
    winners = rows.loc[rows.groupby("cell")[score].idxmax()]
    weights = rows[score].rank(pct=True).to_numpy()
    series = [
        Series(rows[x].to_numpy(float), rows[y].to_numpy(float), PALETTE[0], weights=weights),
        Series(winners[x].to_numpy(float), winners[y].to_numpy(float), _WINNER),
    ]
    return Plot(label, x, _SCORE if y == score else y, series)


def _winners(trials: Trials, rows: pd.DataFrame) -> Table:
    results, objective = trials.results, trials.results.objective
    tested = {
        dataset: column(results.focus(dataset), objective.distance, objective.measure)
        for dataset in rows["dataset"].unique()
    }
    table = pd.DataFrame(
        {
            "dataset": rows["dataset"],
            "seed": rows["seed"].astype(int),
            "winner": [trials.describe(rows.loc[[trial]]) for trial in rows.index],
            "found at": rows["number"] + 1,
            "validation": rows[objective.name],
            "test": [
                rows.loc[trial, tested[dataset]] for trial, dataset in rows["dataset"].items()
            ],
            "points told apart": np.where(rows["cell"].isin(results.undecided), "no", "yes"),
        }
    )
    caption = (
        f"Each search's winner, the trial that found it, and its {objective.objective}. The value "
        "on validation is the best of many, and so flatters. The test value is that of the winner "
        "refitted on the whole training set."
    )
    notes, folded = trials.notes(rows["dataset"]), len(rows) > _MAX_UNFOLDED
    formats = {"found at": ".0f"}
    return Table("searches", "Winners", caption, table, formats, notes, folded, heading="{dataset}")
