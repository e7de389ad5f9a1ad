"""Choose the best setting for each dataset and condition."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dashboards.results import Results
from dashboards.settings import CONTROLS, Trials, column, either
from dashboards.statistics import rate_interval

COLUMNS = ["dataset", "condition", "setting", "distance", "rate", "low", "high", "chosen_on"]


@dataclass(frozen=True)
class Pick:
    """A choice of one trial and one distance for each seed."""

    dataset: str
    condition: str
    rows: pd.DataFrame
    distances: tuple[str, ...]
    chosen_on: str

    @property
    def columns(self) -> list[str]:
        """The column of each seed's test rate."""
        return [column(self.condition, distance) for distance in self.distances]

    @property
    def rates(self) -> np.ndarray:
        """Each seed's test rate."""
        return np.array([self.rows[name].iloc[i] for i, name in enumerate(self.columns)], float)

    def summary(self, trials: Trials) -> dict[str, Any]:
        """Return a row with the `COLUMNS`, and the number of seeds."""
        rate = rate_interval(self.rates, trials.results.datasets[self.dataset].test)
        return {
            "dataset": self.dataset,
            "condition": self.condition,
            "setting": trials.describe(self.rows),
            "distance": either(self.distances),
            "rate": rate.value,
            "low": rate.low,
            "high": rate.high,
            "seeds": len(self.rows),
            "chosen_on": self.chosen_on,
        }


def leaders(results: Results) -> pd.DataFrame:
    """Return the best setting for each dataset and condition, with its rate's 95% interval."""
    trials = Trials(results)
    rows = [picks[0].summary(trials) for picks in contenders(trials)]
    return pd.DataFrame(rows, columns=COLUMNS)


def contenders(trials: Trials) -> Iterator[list[Pick]]:
    """Yield the `choices` of each dataset and condition. A control leads only if it ran alone."""
    for _, rows in trials.scored.groupby("dataset", sort=False):
        methods = rows[~rows["algorithm"].isin(CONTROLS)]
        for condition in trials.results.conditions:
            if picks := choices(trials, rows if methods.empty else methods, condition):
                yield picks


def choices(trials: Trials, rows: pd.DataFrame, condition: str) -> list[Pick]:
    """Return what validation chose among one dataset's `rows`, then the best of their grid."""
    rows = rows[rows[trials.rates(condition)].notna().any(axis=1)]
    picks = (
        _on_validation(trials, rows[rows["stage"] == "best"], condition),
        _on_test(trials, rows[rows["stage"] == "grid"], condition),
    )
    return [pick for pick in picks if pick is not None]


def _on_validation(trials: Trials, rows: pd.DataFrame, condition: str) -> Pick | None:
    """Choose within each seed, as one seed's validation images are another's test images."""
    if rows.empty:
        return None
    scores = rows.reindex(columns=[f"val/{condition}/{d}" for d in trials.results.distances])
    if scores.isna().all(axis=None):
        scores = rows.reindex(columns=[f"val/{trials.results.objective}"])
    by_seed = scores.astype(float).dropna(how="all").groupby(rows["seed"])
    chosen = [_largest(group) for _, group in by_seed]
    if not chosen:
        return None
    indices, distances = zip(*chosen, strict=True)
    return Pick(
        rows["dataset"].iloc[0], condition, rows.loc[list(indices)], distances, "validation"
    )


def _on_test(trials: Trials, rows: pd.DataFrame, condition: str) -> Pick | None:
    if rows.empty:
        return None
    labels = trials.labels(rows)
    label, distance = _largest(rows[trials.rates(condition)].groupby(labels, sort=False).mean())
    rows = rows[(labels == label) & rows[column(condition, distance)].notna()]
    return Pick(rows["dataset"].iloc[0], condition, rows, (distance,) * len(rows), "test")


def _largest(rates: pd.DataFrame) -> tuple[Any, str]:
    """Return the row and the distance of the largest rate. Ties go to the first."""
    row, place = divmod(int(np.nanargmax(rates.to_numpy(float).round(12))), rates.shape[1])
    return rates.index[row], rates.columns[place].rsplit("/", 1)[1]
