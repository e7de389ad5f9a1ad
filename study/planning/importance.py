"""Hand finished trials to Optuna, for its own plots and for its measure of importance."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.importance import FanovaImportanceEvaluator, get_param_importances

from study.planning.sampler import quiet

# Optuna's defaults, 64 trees of any depth, take minutes on thousands of trials. A tree of depth 7
# has up to 128 leaves, which is enough to follow the two or three parameters that matter.
_TREES, _DEPTH = 24, 7

Point = Mapping[str, Any]


def as_study(
    points: Sequence[Point],
    values: Sequence[float],
    *,
    name: str | None = None,
    maximize: bool = True,
    logarithmic: Collection[str] = (),
    notes: Sequence[Mapping[str, Any]] = (),
) -> optuna.Study:
    """Return a study in memory, with one finished trial for each point.

    Parameters
    ----------
    points
        The parameters of each trial. A point leaves out a parameter that it does not have.
    values
        What each trial scored.
    name, maximize
        The study's name and direction.
    logarithmic
        The parameters that are on a logarithmic scale.
    notes
        The user attributes of each trial.
    """
    taken: dict[str, list[Any]] = {}
    for point in points:
        for axis, value in point.items():
            taken.setdefault(axis, []).append(value)
    space = {axis: _distribution(own, axis in logarithmic) for axis, own in taken.items()}
    with quiet():
        study = optuna.create_study(
            study_name=name, direction="maximize" if maximize else "minimize"
        )
    for place, (point, value) in enumerate(zip(points, values, strict=True)):
        trial = optuna.trial.create_trial(
            params=dict(point),
            distributions={axis: space[axis] for axis in point},
            value=value,
            user_attrs=dict(notes[place]) if notes else {},
        )
        study.add_trial(trial)
    return study


def fanova(points: Sequence[Point], values: Sequence[float]) -> dict[str, float]:
    """Return each parameter's share of the variance of the values, by Optuna's fANOVA.

    Every point must have every parameter. Optuna's default, PED-ANOVA, asks another question: what
    the best tenth of the trials have in common. On a grid, that favours axes with many values.
    """
    evaluator = FanovaImportanceEvaluator(n_trees=_TREES, max_depth=_DEPTH, seed=0)
    return get_param_importances(as_study(points, values), evaluator=evaluator)


def _distribution(values: list[Any], log: bool) -> BaseDistribution:
    """Return the smallest distribution that holds all the values of one parameter."""
    kinds = set(map(type, values))
    if kinds == {int}:
        return IntDistribution(min(values), max(values), log)
    if kinds <= {int, float}:
        return FloatDistribution(min(values), max(values), log)
    return CategoricalDistribution(list(dict.fromkeys(values)))
