"""How the fits converged, and which trials failed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dashboards.analysis.settings import Trials
from dashboards.drawing.figures import Figure, Grid, Plot, Series, columns_for
from dashboards.drawing.looks import PALETTE, Look
from dashboards.page.outline import MAX_DATASETS, Section
from dashboards.page.tables import Table
from tasks import names

_MAX_METHODS = 8
_MAX_CAUSE = 400  # characters
_METHOD = ("algorithm", "solver", "loss")


def convergence(trials: Trials) -> Section:
    """Show an error curve for each algorithm, solver and loss, and how many fits converged."""
    section = Section("Convergence")
    fits = trials.rows[trials.rows["r"].notna()]
    if fits.empty:
        return section
    methods = trials.labels(fits, without=set(trials.axes) - set(_METHOD))
    shown = section.first(methods.unique(), _MAX_METHODS, "algorithms and solvers")
    looks = {name: replace(look, marker="") for name, look in zip(shown, PALETTE, strict=False)}
    panels: list[Plot] = []
    legend: dict[str, Look] = {}
    drawn: list[str] = []
    by_dataset = fits[fits["stage"] != names.SEARCH].groupby("dataset", sort=False)
    for dataset, rows in section.first(by_dataset, MAX_DATASETS, "datasets"):
        series = []
        rows = _comparable_first(trials, rows, methods)
        for method, look in looks.items():
            if (fit := rows[methods[rows.index] == method].head(1)).empty:
                continue
            if len(errors := trials.results.curve(fit.index[0])) > 1:
                steps = np.array(list(errors), float)
                series.append(Series(steps, np.array(list(errors.values())), look))
                legend[method] = look
                drawn.append(f"{dataset}: {trials.describe(fit)}")
        if series:
            panels.append(Plot(str(dataset), "iteration", "relative error", series))
    if panels:
        caption = f"One fit of each algorithm and solver ({'; '.join(drawn)})."
        body = Grid(panels, columns_for(len(panels)), legend)
        section.items.append(Figure("convergence", "", caption, body))
    section.items.append(_summary(fits, methods))
    return section


def _comparable_first(trials: Trials, rows: pd.DataFrame, methods: pd.Series) -> pd.DataFrame:
    """Sort by r, then by how many methods share the setting, then by how middling its s_w is."""
    settings = trials.labels(rows, without=_METHOD)
    keys = {
        "r": -rows["r"],
        "shared": -methods[rows.index].groupby(settings).transform("nunique"),
        "s_w": (rows["s_w"] - 0.5).abs(),
    }
    return rows.loc[pd.DataFrame(keys).sort_values(list(keys)).index]


def _summary(fits: pd.DataFrame, methods: pd.Series) -> Table:
    medians = {"iterations": "iterations", "error": "error", "fit_seconds": "seconds"}
    numbers = fits[["converged", *medians]]
    groups = numbers.groupby([fits["dataset"], methods.rename("algorithm")], sort=False)
    counts = {"trials": groups.size(), "converged": groups["converged"].sum(min_count=1)}
    rows = pd.DataFrame(counts).join(groups[list(medians)].median().rename(columns=medians))
    rows = rows.loc[fits["dataset"].unique()]
    caption = (
        "How many trials' fits met their stopping rule before the limit on iterations (blank where "
        "the algorithm does not say), and the medians of their iterations, final relative error "
        "and seconds."
    )
    formats = dict.fromkeys(["converged", "iterations"], ".0f")
    return Table("convergence", "Fits", caption, rows.reset_index(), formats, heading="{dataset}")


def failures(trials: Trials) -> Section:
    """List the failed trials, with the trials of one cause in one row."""
    section = Section("Failed trials", "The next launch tries them again.")
    failed = trials.failed
    causes = [text[:_MAX_CAUSE] for text in failed["cause"].fillna("").astype(str)]
    rows = [
        {
            "trials": len(group),
            "dataset": dataset,
            "setting": trials.describe(group),
            "first trial": group["trial"].iloc[0],
            "cause": cause,
        }
        for (dataset, cause), group in failed.groupby(
            [failed["dataset"], np.array(causes)], sort=False
        )
    ]
    if rows:
        caption = "Failed trials by dataset and cause. results.csv lists each one."
        section.items.append(
            Table("failures", "", caption, pd.DataFrame(rows), heading="{dataset}")
        )
    return section
