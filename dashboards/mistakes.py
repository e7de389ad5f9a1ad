"""What each winner got wrong, and what the `robust` recogniser made of the images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dashboards.figures import Figure, Mosaic
from dashboards.page import MAX_DATASETS, Section, evenly
from dashboards.problems import Problem
from dashboards.tables import Table
from dashboards.wording import chosen
from study.results.ranked import Ranked
from tasks import names

FULL_TRUST = 0.9  # its shade, which must stand out from the page

_PICTURED = 6
_PICTURED_HITS = 2
_MISSED, _RECOGNISED = "#c2410c", "#00805a"  # the colours of their frames
_MAX_CONFUSIONS = 10
_MAX_LISTED = 30  # missed images on the page


def mistakes(problems: Sequence[Problem]) -> Section:
    """Give the best recogniser's missed images, commonest confusions and rate by class."""
    section = Section("Mistakes")
    tested = [problem for problem in problems if problem.conditions(names.RATE)]
    for problem in section.first(tested, MAX_DATASETS, "datasets", lambda p: p.dataset):
        if not (best := recogniser(problem)):
            continue
        with section.pictures():
            section.items += _picture(problem, best)
        _add_tables(section, problem, best)
    return section


def recogniser(problem: Problem) -> Ranked | None:
    """Return the winner or, if that is a clustering, the method with the best recognition rate."""
    own = problem.results.objective.distance in problem.results.distances
    verdict = problem.verdict() if own else problem.verdict(None, names.RATE)
    return verdict.winner if verdict else None


def _predictions(problem: Problem, ranked: Ranked, trial: str) -> pd.DataFrame:
    """Return a trial's rows for the method, in the order in which the images were shown."""
    rows = problem.results.predictions(trial)
    own = (rows["condition"] == ranked.condition) & (rows["distance"] == ranked.distance)
    return rows[own].reset_index(drop=True)


def _add_tables(section: Section, problem: Problem, ranked: Ranked) -> None:
    by_seed = (
        _predictions(problem, ranked, r.id).assign(seed=r.axes["seed"]) for r in ranked.records
    )
    every = pd.concat(by_seed, ignore_index=True)
    every = every.rename(columns={"truth": "class", "label": "taken for"})
    missed = every[~every["correct"]]
    about = f"{chosen(ranked)} on {problem.name}, {ranked.condition}"
    seeds = f", over {len(ranked.records)} seeds" if len(ranked.records) > 1 else ""
    section.text += (
        f"On {problem.name}, the winning setting, {chosen(ranked)}, missed {len(missed)} of "
        f"{len(every)} {ranked.condition} test images{seeds}.\n"
    )

    def add(name: str, title: str, caption: str, rows: pd.DataFrame, **more: Any) -> None:
        if len(rows):
            name, title = f"{name}-{problem.stem}", f"{problem.name}: {title}"
            section.items.append(Table(name, title, caption, rows, problem.notes, True, **more))

    if not problem.facts.tolerance:  # Where near labels count as right, each image is a class.
        classes = every.groupby("class")["correct"].agg(shown="size", right="sum", rate="mean")
        times = missed.groupby(["class", "taken for"]).size().rename("times")
        pairs = times.sort_values(ascending=False, kind="stable").reset_index()
        pairs["share of the class"] = pairs["times"] / classes["shown"][pairs["class"]].to_numpy()
        caption = (
            f"The commonest confusions of {about}. Look for two classes that keep being mixed up."
        )
        add("confusions", "confusions", caption, pairs.head(_MAX_CONFUSIONS), data=pairs)
        caption = f"The rate in each class of {about}, the lowest first."
        add("classes", "rate by class", caption, classes.sort_values("rate").reset_index())
    listed = missed[["seed", "image", "class", "taken for", "match"]].dropna(axis=1, how="all")
    caption = f"Up to {_MAX_LISTED} of the images missed by {about}. The CSV file has them all."
    add("missed", "missed images", caption, listed.head(_MAX_LISTED), data=listed)


def _picture(problem: Problem, ranked: Ranked) -> list[Figure]:
    """Show missed images, and a few recognised ones, above what they were matched with."""
    rows, stored = _predictions(problem, ranked, ranked.trial), problem.results.stored(ranked.trial)
    places = evenly(list(rows.index[~rows["correct"]]), _PICTURED - _PICTURED_HITS)
    places += evenly(list(rows.index[rows["correct"]]), _PICTURED - len(places))
    if not problem.pictured or (rows := rows.loc[places]).empty:
        return []
    images = stored.shown(ranked.condition, places)
    above = [
        f"{'recognised' if row.correct else 'MISSED'}\n{row.truth}\n{row.image}"
        for row in rows.itertuples()
    ]
    frames = [_RECOGNISED if correct else _MISSED for correct in rows["correct"]]
    views, below = [("Test images, with their classes and names", list(images))], []
    caption = "Missed images are framed in red, and recognised ones in green."
    if ranked.distance == "robust":
        hidden = stored.model(ranked.distance, whole_gallery=False).occlusion_map(images, (0, 1))
        views.append(("The pixels that robust discounted (black)", list(FULL_TRUST * (1 - hidden))))
        caption += " The discounted pixels should be the hidden ones."
    if rows["label"].notna().all():  # Format 1 kept no wrong labels.
        training, train = stored.repairs(), stored.details.train[stored.order]
        classes, files = np.asarray(training.labels), np.asarray(training.names)
        # A classifier gives a class and no match. Then one image of that class stands for it.
        found = [
            np.argmax(train == match if match >= 0 else classes == label)
            for match, label in zip(rows["match_index"], rows["label"], strict=True)
        ]
        matched = (rows["match_index"] >= 0).all()
        what = "The training images that they matched" if matched else "An image of the class given"
        views.append((what, list(training.repaired[found])))
        below = [f"{classes[k]}\n{files[k]}" for k in found]
        caption += " Look for whether you would have made the same mistakes."
    heading = f"{problem.name}, {ranked.condition}: {chosen(ranked)}"
    return [Figure(f"missed-{problem.stem}", heading, caption, Mosaic(views, above, below, frames))]
