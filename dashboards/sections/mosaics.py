"""Mosaics of basis images, and of test images under each condition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dashboards.analysis.standings import Problem, best_of_each
from dashboards.drawing.figures import Figure, Mosaic
from dashboards.page.outline import MAX_DATASETS, Section
from dashboards.sections.curves import shown_conditions
from tasks import names

FULL_TRUST = 0.9  # its shade, which must stand out from the page

_MAX_TILES = 12  # in a row
_MAX_ROWS = 12
_MAX_LEVELS = 5  # of s_w, for one algorithm
_SAMPLES = 8


def evenly(count: int, most: int) -> np.ndarray:
    """Return at most `most` of `count` places, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def bases(problems: Sequence[Problem]) -> Section:
    """Show each algorithm's basis images, from its least sparse W to its sparsest."""
    section = Section("Basis images")
    for problem in section.first(problems, MAX_DATASETS, "datasets and kinds of damage"):
        with section.pictures():
            if mosaic := _basis_rows(problem, section):
                caption = (
                    f"The first basis images on {problem.name}, each scaled to its own peak. Black "
                    "is zero; in a basis with negative entries, mid-grey is."
                )
                name = f"basis-{problem.stem}"
                section.items.append(Figure(name, problem.name, caption, Mosaic(mosaic)))
    return section


def _basis_rows(problem: Problem, section: Section) -> list[tuple[str, list[np.ndarray]]]:
    trials, rows = problem.trials, problem.rows[problem.rows["r"].notna()]
    fitted = trials.labels(rows, [a for a in trials.axes if a not in ("algorithm", "loss")])
    groups = problem.groups(rows, trials.labels(rows))
    leading = best_of_each((group.iloc[0] for _, group in groups), lambda row: fitted[row.name])
    leading = section.first(leading, _MAX_ROWS, f"algorithms on {problem.name}")
    ladders = [_ladder(trials.axes, rows[fitted == fitted[best.name]], best) for best in leading]
    spare = (_MAX_ROWS - len(ladders)) // max(1, sum(len(each) > 1 for each in ladders))
    mosaic = []
    for ladder in ladders:
        levels = min(_MAX_LEVELS, 1 + spare)
        for trial in section.spread(ladder, levels, f"values of s_w on {problem.name}"):
            W = problem.results.fit(trial).W
            images = W.T[:_MAX_TILES].reshape(-1, *problem.facts.shape)
            tiles = [_shade(image, signed=W.min() < 0) for image in images]
            mosaic.append((trials.describe(rows.loc[[trial]]), tiles))
    return mosaic


def _ladder(axes: list[str], rows: pd.DataFrame, best: pd.Series) -> list[str]:
    """Return a trial for each s_w, otherwise as like `best` as can be."""
    if (grid := rows[rows["stage"] == names.GRID])["s_w"].nunique() > 1:
        rows = grid
    else:
        rows = rows[(rows["seed"] == best["seed"]) & (rows["r"] == best["r"])]
    axes = [*axes, "seed"]
    alike = (rows[axes].eq(best[axes]) | (rows[axes].isna() & best[axes].isna())).sum(axis=1)
    return list(alike.groupby(rows["s_w"].fillna(-np.inf)).idxmax())


def _shade(image: np.ndarray, *, signed: bool) -> np.ndarray:
    scaled = image / (np.abs(image).max() or 1)
    return (scaled + 1) / 2 if signed else scaled


def add_samples(section: Section, problem: Problem, name: str, lead_in: str = "") -> None:
    """Add a figure of a few test images under each condition."""
    shown = section.first(shown_conditions(problem), _MAX_ROWS, "conditions")
    with section.pictures():
        rows = []
        for condition in sorted(shown, key=problem.conditions.index):
            places = evenly(problem.facts.test[condition], _SAMPLES)
            images = problem.results.shown(problem.rows.index[0], condition, places)
            rows.append((condition, list(images)))
        credit = problem.facts.credit
        caption = f"{lead_in}Test images of {problem.dataset} under each condition. {credit}"
        section.items.append(Figure(name, problem.dataset, caption, Mosaic(rows)))


def samples(problems: Sequence[Problem]) -> Section:
    """Show a few test images of each problem's dataset, clean and occluded."""
    section = Section("Sample images")
    for problem in section.first(problems, MAX_DATASETS, "datasets"):
        add_samples(section, problem, f"samples-{problem.stem}")
    return section
