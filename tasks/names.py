"""How metrics, conditions, stages and the standard columns are spelled, in one place."""

from collections.abc import Mapping
from typing import NamedTuple

GRID, SEARCH, BEST = "grid", "search", "best"
FINISHED, FAILED = "finished", "failed"
TEST, VALIDATION = "test", "val"
CLEAN = "clean"
RATE = "rr"
"""The measure that every study takes: the share of labels that are right."""
CLUSTERS = "kmeans"
"""Stands in a distance's place, for the measures that cluster the codes."""
TRAIN = "train"
"""Stands in a condition's place, for what is measured of the fit itself."""
HOLDOUT, FIT = "holdout_error", "fit"
"""The error on entries that were hidden from a fit, and what stands in its distance's place."""
CURVE, OBJECTIVE_CURVE = "error_curve", "objective_curve"

CONTROLS = ("pixels", "pca", "rpca")
"""The algorithms that are no NMF, and only show what an NMF adds."""
PROBLEM_AXES = ("train_occlusion", "classes", "labelled")
"""These axes change the problem and not the method, so their values are never tuned or pooled."""
DECLINED = {
    "align": "Alignment was skipped, because the images are too small for it.",
    "loss": "The robust loss marked no pixel as damaged, so the fit is that of the squared loss.",
    "projection": "The robust projection repaired no pixel, because on images like these it can't "
    "tell damage from content.",
}
"""What it means when a trial has the metric `declined/STEP`: that step declined to run."""
USUAL = {
    "align": False,
    "features": "grey",
    "solver": "coordinate",
    "loss": "squared",
    "projection": "orthogonal",
    "train_occlusion": CLEAN,
}
"""The values of axes that go without saying. Read them with `usual`."""
_OWN_SOLVERS = {
    "gnmf": "published",
    "seminmf": "published",
    "lnmf": "momentum",
    "nsnmf": "momentum",
    "pnmf": "momentum",
}

LEADING = ("trial", "status", "stage", "dataset", "algorithm", "solver", "r", "s_w", "s_h", "seed")
MEASURED = ("error", "fit_seconds", "seconds", "iterations", "converged")
RECOVERY, PSNR, OBJECTIVE = "recovery_error", "psnr", "fit_objective"
TRAILING = ("cell", "number", "cause", "node", "run_id")
COLUMNS = (*LEADING, *MEASURED, RECOVERY, PSNR, OBJECTIVE, *TRAILING, "setting")


class Metric(NamedTuple):
    """A measure of the labels that one distance or classifier gave, under one condition."""

    side: str
    measure: str
    condition: str
    distance: str

    @property
    def name(self) -> str:
        """`rr/CONDITION/DISTANCE` or `nmi/...`; for validation, `val/...` or `val_nmi/...`."""
        if self.side == TEST:
            kind = self.measure
        elif self.measure == RATE:
            kind = VALIDATION
        else:
            kind = f"{VALIDATION}_{self.measure}"
        return f"{kind}/{self.condition}/{self.distance}"

    @property
    def objective(self) -> str:
        """As `search.objective` gives it: `CONDITION/DISTANCE`, after any measure but the rate."""
        measure = "" if self.measure == RATE else f"{self.measure}/"
        return f"{measure}{self.condition}/{self.distance}"


def is_validation(name: str) -> bool:
    """Return whether the metric of this name was taken on validation images."""
    return name.startswith((f"{VALIDATION}/", f"{VALIDATION}_"))


def sides(stage: str) -> tuple[str, ...]:
    """Return the images that a trial is measured on. Only a step of a search has both."""
    return (TEST, VALIDATION) if stage == SEARCH else (TEST,)


def merit(measure: str, value: float) -> float:
    """Return a measure's value with the sign that makes more better."""
    return -value if measure == HOLDOUT else value


def repairs(axes: Mapping[str, object]) -> bool:
    """Return whether a trial's fit changes the images that its classifiers get."""
    return axes.get("loss") in ("masked", "robust") or axes.get("projection") == "robust"


def condition(test_set: str, occlusion: str) -> str:
    """Name a test set under an occlusion. A dataset's only test set has the name ""."""
    if not test_set:
        return occlusion
    return test_set if occlusion == CLEAN else f"{test_set}-{occlusion}"


def usual(axis: str, algorithm: object = None) -> object:
    """Return the value of an axis that goes without saying. The solver depends on the algorithm."""
    if axis == "solver" and algorithm in _OWN_SOLVERS:
        return _OWN_SOLVERS[str(algorithm)]
    return USUAL.get(axis)


def describe(axes: Mapping[str, object], digits: int = 4) -> str:
    """Put a setting into words, as in `orl nmfsc r=50`. Unset and usual values are left out."""
    words = []
    for axis, value in axes.items():
        if value is not None and value != usual(axis, axes.get("algorithm")):
            text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
            words.append(text if axis in ("dataset", "algorithm") else f"{axis}={text}")
    return " ".join(words)
