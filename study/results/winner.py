"""The one rule by which methods are ranked. A method is a setting with one distance or classifier.

1. A control, which is `pixels`, `pca` or a fit that is told the hidden pixels, comes last.
2. A search's refit comes before a setting of the grid, since its test rate is a fair estimate.
3. A method that has finished on more seeds comes before one on fewer.
4. Then the mean over seeds decides: a refit's on validation images, and the grid's on test images.
5. Ties go to the first in the plan.

The steps of a search are never ranked.
"""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from tasks import names

ON_VALIDATION, ON_TEST = "validation", "test"


@dataclass(frozen=True)
class Standing:
    """How a method did under one condition.

    Attributes:
        trials: Its trial for each seed.
        values: Their values on the test images.
        validation: Their values on the validation images, for a search's refits.
    """

    dataset: str
    condition: str
    measure: str
    setting: str
    distance: str
    trials: tuple[str, ...]
    values: tuple[float, ...]
    validation: tuple[float, ...]
    control: bool

    @property
    def value(self) -> float:
        """The mean over seeds, on the test images."""
        return fmean(self.values)

    @property
    def chosen_on(self) -> str:
        return ON_VALIDATION if self.validation else ON_TEST

    @property
    def trial(self) -> str:
        """The trial that stands for it: the seed that did best on validation, or else the first."""
        return self.trials[self.validation.index(max(self.validation)) if self.validation else 0]

    @property
    def method(self) -> str:
        return f"{self.setting} with {self.distance}"

    def explain(self) -> str:
        """Say what the number is, and how the method was chosen."""
        measure = "recognition rate" if self.measure == names.RATE else self.measure
        seeds = "one seed" if len(self.trials) == 1 else f"mean of {len(self.trials)} seeds"
        how = (
            "Chosen on validation images, so that is a fair estimate."
            if self.validation
            else "Chosen as the grid's best on those same images, which flatters it."
        )
        return f"Its {measure} on {self.condition} test images is {self.value:.3f} ({seeds}). {how}"


def rank(
    trials: pd.DataFrame,
    scores: pd.DataFrame,
    condition: str,
    occlusion: str,
    measure: str,
    distances: Collection[str] | None = None,
) -> list[Standing]:
    """Return the methods among one dataset's `trials`, best first.

    Args:
        scores: Their values, as `Results.scores` has them.
        occlusion: The condition's occlusion, by which validation images are named.
    """
    trials = trials[(trials["status"] == names.FINISHED) & (trials["stage"] != names.SEARCH)]
    scores = scores[(scores["measure"] == measure) & scores["trial"].isin(trials["trial"])]
    if distances is not None:
        scores = scores[scores["distance"].isin(distances)]

    def values(side: str, condition: str) -> dict[tuple[str, str], float]:
        rows = scores[(scores["side"] == side) & (scores["condition"] == condition)]
        return dict(
            zip(zip(rows["trial"], rows["distance"], strict=True), rows["value"], strict=True)
        )

    tested, validated = values(names.TEST, condition), values(names.VALIDATION, occlusion)
    told = trials["loss"] == "masked" if "loss" in trials else False
    controls = set(trials["setting"][trials["algorithm"].isin(names.CONTROLS) | told])
    settings = dict(zip(trials["trial"], trials["setting"], strict=True))
    members: dict[tuple[str, str], list[str]] = {}
    for trial, distance in tested:
        members.setdefault((settings[trial], distance), []).append(trial)
    dataset = next(iter(trials["dataset"]), "")
    standings = [
        Standing(
            dataset,
            condition,
            measure,
            setting,
            distance,
            tuple(ids),
            tuple(tested[id, distance] for id in ids),
            tuple(validated[id, distance] for id in ids if (id, distance) in validated),
            setting in controls,
        )
        for (setting, distance), ids in members.items()
    ]
    return sorted(standings, key=_precedence)


def _precedence(standing: Standing) -> tuple[bool, bool, int, float]:
    merit = round(fmean(standing.validation or standing.values), 12)
    return standing.control, not standing.validation, -len(standing.trials), -merit
