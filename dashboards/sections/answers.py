"""The tables of the best settings, and of the paired comparisons between them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dashboards.leaders import Pick, choices
from dashboards.sections.section import Section
from dashboards.settings import CONTROLS, Trials, column, either
from dashboards.statistics import holm, paired
from dashboards.tables import Table

_MAX_COMPARED = 12  # conditions of a dataset
_MAX_RIVALS = 8  # of each kind
_MAX_SETTINGS = 20
_MAX_CONDITIONS = 6  # as columns


def best(trials: Trials, contenders: list[list[Pick]]) -> Section:
    """Give the best setting for each dataset and condition, beside the controls."""
    section = Section("The best settings")
    rows: list[dict[str, Any]] = []
    for picks in contenders:
        controls = controls_of(trials, picks[0])
        roles = ["best", "best of grid"][: len(picks)] + ["control"] * len(controls)
        for role, pick in zip(roles, picks + controls, strict=True):
            summary = pick.summary(trials)
            rows.append(
                {"dataset": pick.dataset, "condition": pick.condition, "role": role} | summary
            )
    if not rows:
        return section
    table = pd.DataFrame(rows).rename(columns={"chosen_on": "chosen on"})
    explained = {
        "validation": "Chosen on validation: each seed took the search winner and the distance "
        "with its highest validation rate, so the test rate is a fair estimate. Where seeds chose "
        "differently, the setting gives the range of their choices.",
        "test": "Chosen on test: simply the highest mean test rate of the grid. Having been picked "
        "for being high, it flatters, and its interval does not allow for that.",
    }
    section.text = "\n".join(explained[way] for way in table["chosen on"].unique())
    caption = (
        "The rate is the mean over seeds, and low to high is its 95% interval, taken over the test "
        "images of one split and widened for the spread between seeds. Seeds reuse the same "
        "images, so they do not count as more of them. Controls do not compete for the lead."
    )
    notes = trials.notes(table["dataset"])
    section.items.append(Table("best", "Best settings", caption, table, notes=notes))
    section.items.append(_ranking(trials, section))
    return section


def controls_of(trials: Trials, leader: Pick) -> list[Pick]:
    """Return the best of each control that ran on the leader's dataset."""
    return list(_each_algorithm(trials, leader, CONTROLS))


def _each_algorithm(trials: Trials, leader: Pick, only: tuple[str, ...] = ()) -> Iterator[Pick]:
    """Yield the choice within each algorithm that `leader` does not use."""
    rows = trials.scored[trials.scored["dataset"] == leader.dataset]
    for algorithm in only or rows["algorithm"].unique():
        if set(leader.rows["algorithm"]) != {algorithm}:
            yield from choices(trials, rows[rows["algorithm"] == algorithm], leader.condition)[:1]


def _ranking(trials: Trials, section: Section) -> Table:
    conditions = list(trials.results.conditions)
    shown = [trials.focus, *(name for name in conditions if name != trials.focus)]
    shown = section.first(shown, _MAX_CONDITIONS, "conditions in the ranking")
    parts = []
    for dataset, rows in trials.scored.groupby("dataset", sort=False):
        groups = rows.groupby(trials.labels(rows).rename("setting"), sort=False)
        each = []
        for distance in trials.results.distances:
            means = groups[[column(name, distance) for name in shown]].mean()
            means.columns = [f"rr/{name}" for name in shown]
            labels = pd.DataFrame({"distance": distance, "seeds": groups["seed"].nunique()})
            each.append(labels.join(means).reset_index())
        ranked = pd.concat(each).sort_values(f"rr/{trials.focus}", ascending=False, kind="stable")
        ranked.insert(0, "dataset", dataset)
        parts.append(ranked.head(_MAX_SETTINGS))
    table = pd.concat(parts, ignore_index=True)
    caption = (
        f"Up to {_MAX_SETTINGS} settings and distances for each dataset, by mean test rate under "
        f"{trials.focus}. A searched setting stands for each seed's winner."
    )
    return Table("ranking", "Ranking", caption, table, {}, trials.notes(table["dataset"]), True)


def comparisons(trials: Trials, contenders: list[list[Pick]]) -> Section:
    """Compare each leader with the other algorithms' best, and with its own other distances."""
    section = Section(
        "Paired comparisons",
        "For a dataset and seed, all trials see the same split and the same occlusions, so they "
        "can be compared image by image. That shows smaller differences than two intervals do.",
    )
    by_dataset: dict[str, list[Pick]] = {}
    for leader, *_ in contenders:
        by_dataset.setdefault(leader.dataset, []).append(leader)
    rows = []
    for leaders in by_dataset.values():
        leaders.sort(key=lambda leader: leader.condition != trials.focus)
        for leader in section.first(leaders, _MAX_COMPARED, "conditions"):
            family = [
                _compare(trials, leader, *rival) for rival in _rivals(trials, section, leader)
            ]
            tested = [row for row in family if row]
            adjusted = holm([row["p"] for row in tested])
            rows += [row | {"p (Holm)": p} for row, p in zip(tested, adjusted, strict=True)]
    if rows:
        table = pd.DataFrame(rows)
        caption = (
            "The best setting's rate minus a rival's, over the seeds that they share, with a 95% "
            "interval and McNemar's exact test. Both are taken over the test images of one split, "
            "from the mean counts of a seed, and discounted for the spread between seeds. Holm's "
            "adjustment is within a dataset and condition. A setting that was chosen on test rates "
            "has an advantage that the test does not allow for."
        )
        formats = dict.fromkeys(["lead", "low", "high"], "+.3f")
        formats |= dict.fromkeys(["p", "p (Holm)"], ".2g")
        notes, folded = trials.notes(table["dataset"]), len(table) > 40
        title = "The best setting against its rivals"
        section.items.append(Table("comparisons", title, caption, table, formats, notes, folded))
    return section


def _rivals(trials: Trials, section: Section, leader: Pick) -> Iterator[tuple[str, Pick]]:
    others = sorted(_each_algorithm(trials, leader), key=lambda pick: -pick.rates.mean())
    for pick in section.first(others, _MAX_RIVALS, f"other algorithms on {leader.dataset}"):
        yield f"{trials.describe(pick.rows)} with {either(pick.distances)}", pick
    distances = [name for name in trials.results.distances if {name} != set(leader.distances)]
    for name in section.first(distances, _MAX_RIVALS, "other distances"):
        yield f"the same setting with {name}", replace(leader, distances=(name,) * len(leader.rows))


def _compare(trials: Trials, leader: Pick, name: str, rival: Pick) -> dict[str, Any] | None:
    ours, theirs = _hits(trials, leader), _hits(trials, rival)
    if not (seeds := [seed for seed in ours if seed in theirs]):
        return None
    lead, p = paired([ours[seed] for seed in seeds], [theirs[seed] for seed in seeds])
    ahead = sum(ours[seed].sum() > theirs[seed].sum() for seed in seeds)
    return {
        "dataset": leader.dataset,
        "condition": leader.condition,
        "rival": name,
        "lead": lead.value,
        "low": lead.low,
        "high": lead.high,
        "seeds ahead": f"{ahead} of {len(seeds)}",
        "p": p,
    }


def _hits(trials: Trials, pick: Pick) -> dict[int, np.ndarray]:
    each = zip(pick.rows["seed"], pick.rows["trial"], pick.columns, strict=True)
    return {seed: hits[name] for seed, trial, name in each if name in (hits := trials.hits(trial))}
