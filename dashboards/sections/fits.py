"""How the fits converged, and which trials failed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dashboards.drawing.figures import Figure, Grid, Plot, Series, columns_for
from dashboards.drawing.looks import PALETTE, Look
from dashboards.sections.section import Section
from dashboards.settings import Trials
from dashboards.tables import Table

_MAX_METHODS = 8
_MAX_CAUSE = 400  # characters


def convergence(trials: Trials) -> Section:
    """Show an error curve for each algorithm and solver, and how many fits converged."""
    section = Section("Convergence")
    fits = trials.rows[trials.rows["r"].notna()]
    if fits.empty:
        return section
    methods = trials.labels(fits, without=set(trials.axes) - {"algorithm", "solver"})
    shown = section.first(methods.unique(), _MAX_METHODS, "algorithms and solvers")
    looks = {name: replace(look, marker="") for name, look in zip(shown, PALETTE, strict=False)}
    panels: list[Plot] = []
    legend: dict[str, Look] = {}
    drawn: list[str] = []
    for dataset, rows in section.datasets(fits[fits["stage"] != "search"]):
        series = []
        rows = _comparable_first(trials, rows, methods)
        for method, look in looks.items():
            if (fit := rows[methods[rows.index] == method].head(1)).empty:
                continue
            steps, errors = trials.results.evidence.curve(fit["trial"].iloc[0])
            if len(steps) > 1:
                x = np.asarray(steps, float)
                series.append(Series(x + (x[0] == 0), np.asarray(errors, float), look))
                legend[method] = look
                drawn.append(f"{dataset}: {trials.describe(fit)}")
        if series:
            panels.append(Plot(dataset, "iteration", "relative error", series))
    if panels:
        caption = f"One fit of each algorithm and solver ({'; '.join(drawn)})."
        body = Grid(panels, columns_for(len(panels)), legend)
        section.items.append(Figure("convergence", "", caption, body))
    section.items.append(_summary(fits, methods))
    return section


def _comparable_first(trials: Trials, rows: pd.DataFrame, methods: pd.Series) -> pd.DataFrame:
    """Sort by r, then by how many methods share the setting, then by how middling its s_w is."""
    settings = trials.labels(rows, without=("algorithm", "solver"))
    keys = {
        "r": -rows["r"],
        "shared": -methods[rows.index].groupby(settings).transform("nunique"),
        "s_w": (rows["s_w"].astype(float) - 0.5).abs(),
    }
    return rows.loc[pd.DataFrame(keys).sort_values(list(keys)).index]


def _summary(fits: pd.DataFrame, methods: pd.Series) -> Table:
    medians = {"iterations": "iterations", "error": "error", "fit_seconds": "seconds"}
    numbers = fits.reindex(columns=["converged", *medians]).astype(float)
    groups = numbers.groupby([fits["dataset"], methods.rename("algorithm")], sort=False)
    counts = {"fits": groups.size(), "converged": groups["converged"].sum().astype(int)}
    rows = pd.DataFrame(counts).join(groups[list(medians)].median().rename(columns=medians))
    rows = rows.loc[fits["dataset"].unique()]
    caption = (
        "How many fits met their stopping rule before the limit on iterations, and the medians of "
        "their iterations, final relative error and seconds."
    )
    return Table("convergence", "Fits", caption, rows.reset_index(), {"iterations": ".0f"})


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
        section.items.append(Table("failures", "Failures", caption, pd.DataFrame(rows)))
    return section
