"""How each search went, and what it chose. Only the table of winners holds test rates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dashboards.drawing.figures import Figure, Grid, Plot, Series
from dashboards.drawing.looks import PALETTE, Look
from dashboards.escaping import file_stem
from dashboards.sections.section import Section
from dashboards.settings import Trials, spell
from dashboards.tables import Table

_SCORE = "validation rate"
_MAX_SEARCHES = 8
_MAX_SEEDS = 5
_WINNER = Look("#d55e00", "*", None)


def searches(trials: Trials) -> Section:
    """Show each search's progress, the points that it tried, and its winner."""
    objective = trials.results.objective
    score = f"val/{objective}"
    section = Section(
        "Searches",
        f"A search maximises {objective} on validation images held out of the training set, and "
        "never sees a test rate. Each seed has its own search, and may choose a different point.",
    )
    if score not in trials.rows:
        return section
    steps = trials.rows[(trials.rows["stage"] == "search") & trials.rows[score].notna()]
    for dataset, rows in section.datasets(steps.sort_values("number", kind="stable")):
        seeds = section.first(sorted(rows["seed"].unique()), _MAX_SEEDS, "seeds")
        looks = {seed: replace(look, marker="") for seed, look in zip(seeds, PALETTE, strict=False)}
        rows = rows[rows["seed"].isin(seeds)]
        groups = sorted(rows.groupby(trials.labels(rows)), key=lambda pair: -pair[1][score].max())
        groups = section.first(groups, _MAX_SEARCHES, f"searches on {dataset}")
        panels = []
        for label, group in sorted(groups, key=lambda pair: str(pair[0])):
            panels.append(_progress(str(label), group, score, looks))
            panels.append(_points(trials, str(label), group, score))
        legend = {f"seed {spell(seed)}": look for seed, look in looks.items()} | {"winner": _WINNER}
        caption = (
            f"Searches on {dataset}, two panels each. First, every trial's validation rate and the "
            "best so far. Second, the points tried; larger and darker ones scored higher."
        )
        body = Grid(panels, 2 if len(panels) == 2 else 4, legend, _SCORE)
        name = f"search-{file_stem(dataset)}"
        section.items.append(Figure(name, dataset, caption, body, trials.notes([dataset])))
    if not (winners := trials.rows[trials.rows["stage"] == "best"]).empty:
        section.items.append(_winners(trials, winners))
    return section


def _progress(label: str, rows: pd.DataFrame, score: str, looks: dict[int, Look]) -> Plot:
    series = []
    for _, steps in rows.groupby("cell", sort=False):
        x, y = steps["number"].to_numpy(float) + 1, steps[score].to_numpy(float)
        look = looks[steps["seed"].iloc[0]]
        series.append(Series(x, y, Look(look.colour, ".", None)))
        series.append(Series(x.repeat(2)[1:], np.maximum.accumulate(y).repeat(2)[:-1], look))
    return Plot(label, "trial", _SCORE, series, linear=True)


def _points(trials: Trials, label: str, rows: pd.DataFrame, score: str) -> Plot:
    """Plot the first two searched axes, or the only one against the validation rate."""
    searched = [axis for axis in trials.axes if axis in trials.searched(rows["cell"].iloc[0])]
    x, y = [*searched, score][:2] if searched else ("number", score)
    winners = rows.loc[rows.groupby("cell")[score].idxmax()]
    weights = rows[score].rank(pct=True).to_numpy()
    series = [
        Series(rows[x].to_numpy(float), rows[y].to_numpy(float), PALETTE[0], weights=weights),
        Series(winners[x].to_numpy(float), winners[y].to_numpy(float), _WINNER),
    ]
    return Plot(label, x, _SCORE if y == score else y, series)


def _winners(trials: Trials, rows: pd.DataFrame) -> Table:
    objective = trials.results.objective
    table = pd.DataFrame(
        {
            "dataset": rows["dataset"],
            "seed": rows["seed"],
            "winner": [trials.describe(rows.loc[[index]]) for index in rows.index],
            "found at": rows["number"] + 1.0,
            "validation": rows[f"val/{objective}"],
            "test": rows[f"rr/{objective}"],
        }
    )
    caption = (
        f"Each search's winner, the trial that found it, and its {objective} rates. The validation "
        "rate is the best of many, and so flatters. The test rate is that of the winner refitted "
        "on the whole training set."
    )
    notes, folded = trials.notes(rows["dataset"]), len(rows) > 12
    return Table("searches", "Winners", caption, table, {"found at": ".0f"}, notes, folded)
