"""Mosaics of basis images, of test images, and of what the robust recogniser made of them."""

import numpy as np
import pandas as pd

from dashboards.drawing.figures import Figure, Mosaic
from dashboards.escaping import file_stem
from dashboards.sections.section import MAX_DATASETS, Section
from dashboards.settings import Trials, best_of_each, column

_MAX_TILES = 12  # in a row
_MAX_ROWS = 12
_MAX_LEVELS = 5  # of s_w, for one algorithm
_MAX_EXPLAINED = 8


def bases(trials: Trials) -> Section:
    """Show each algorithm's basis images, from its least sparse W to its sparsest."""
    section = Section("Basis images")
    for dataset, rows in section.datasets(trials.scored[trials.scored["r"].notna()]):
        fitted = trials.rows[trials.rows["dataset"] == dataset]
        leading = best_of_each(trials.ranked(rows, trials.labels(rows)))
        leading = section.first(leading, _MAX_ROWS, f"algorithms on {dataset}")
        ladders = [_ladder(trials, fitted, group.iloc[0]) for _, group in leading]
        spare = (_MAX_ROWS - len(ladders)) // max(1, sum(len(each) > 1 for each in ladders))
        mosaic = []
        for ladder in ladders:
            levels = min(_MAX_LEVELS, 1 + spare)
            for index in section.spread(ladder, levels, f"values of s_w on {dataset}"):
                basis = trials.results.evidence.basis(fitted["trial"][index])
                if basis is not None:
                    tiles = [_shade(image, basis.min() < 0) for image in basis[:_MAX_TILES]]
                    mosaic.append((trials.describe(fitted.loc[[index]]), tiles))
        if mosaic:
            caption = (
                f"The first basis images on {dataset}, each scaled to its own peak. Black is zero; "
                "in a basis with negative entries, mid-grey is."
            )
            name = f"basis-{file_stem(dataset)}"
            section.items.append(Figure(name, dataset, caption, Mosaic(mosaic)))
    return section


def _ladder(trials: Trials, rows: pd.DataFrame, best: pd.Series) -> list[int]:
    """Return a row for each s_w of `best`'s algorithm, otherwise as like `best` as can be."""
    rows = rows[rows["algorithm"] == best["algorithm"]]
    if (grid := rows[rows["stage"] == "grid"])["s_w"].nunique() > 1:
        rows = grid
    else:
        rows = rows[(rows["seed"] == best["seed"]) & (rows["r"] == best["r"])]
    axes = [*trials.axes, "seed"]
    alike = (rows[axes].eq(best[axes]) | (rows[axes].isna() & best[axes].isna())).sum(axis=1)
    return list(alike.groupby(rows["s_w"].astype(float).fillna(-np.inf)).idxmax())


def _shade(image: np.ndarray, signed: bool) -> np.ndarray:
    scaled = image / (np.abs(image).max() or 1)
    return (scaled + 1) / 2 if signed else scaled


def sample_figure(trials: Trials, section: Section, dataset: str, name: str) -> list[Figure]:
    """Return the figure of a few test images under each condition, if there are any."""
    samples = trials.results.evidence.samples(dataset)
    shown = section.first(samples.items(), _MAX_ROWS, "conditions")
    rows = [(condition, list(images[:_MAX_TILES])) for condition, images in shown if len(images)]
    credit = trials.results.datasets[dataset].credit
    caption = f"The same test images of {dataset} under each condition. {credit}"
    return [Figure(name, dataset, caption, Mosaic(rows))] if rows else []


def samples(trials: Trials, datasets: list[str]) -> Section:
    """Show a few test images of these datasets, clean and occluded."""
    section = Section("Sample images")
    for dataset in section.first(datasets, MAX_DATASETS, "datasets"):
        section.items += sample_figure(trials, section, dataset, f"samples-{file_stem(dataset)}")
    return section


def explanations(trials: Trials) -> Section:
    """Show which pixels the `robust` recogniser discounted, and the match that it found."""
    section = Section("What the robust recogniser saw")
    if "robust" not in trials.results.distances:
        return section
    rate = column(trials.focus, "robust")
    for dataset, rows in section.datasets(trials.scored[trials.scored[rate].notna()]):
        factorized = rows[rows["r"].notna()]
        best = rows.loc[[(rows if factorized.empty else factorized)[rate].idxmax()]]
        found = trials.results.evidence.explanations(best["trial"].iloc[0])
        if not (shown := section.spread(found, _MAX_EXPLAINED, f"examples on {dataset}")):
            continue
        mosaic = Mosaic(
            [
                ("test image", [each.image for each in shown]),
                ("trust (black: discounted)", [each.trust for each in shown]),
                ("match", [each.match for each in shown]),
            ],
            [f"{each.condition}\n{'right' if each.right else 'wrong'}" for each in shown],
        )
        caption = (
            f"Occluded images of {dataset}, how far each pixel was trusted, and the training image "
            f"that was matched, with {trials.describe(best)}. The recogniser is not told the mask."
        )
        name = f"robust-{file_stem(dataset)}"
        section.items.append(Figure(name, dataset, caption, mosaic, trials.notes([dataset])))
    return section
