"""How the report and the terminal name a method, and say how it compares with another."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

from dashboards.problems import Problem
from study.results.ranked import Setting, listed
from study.results.verdict import BETTER, TIE, WORSE, Lead, p_words
from study.tracking.records import Record
from tasks import names

_MAX_LISTED = 8
_OUTCOMES = {BETTER: "worse", WORSE: "better", TIE: "a tie"}  # of the second method of a lead


def method(axes: Mapping[str, Any], distance: str = names.FIT) -> str:
    """Name a setting and its distance, as in `nmfsc r=16 s_w=0.7 with parts`."""
    left_out = ("dataset", "seed", *names.PROBLEM_AXES)
    words = names.describe({a: value for a, value in axes.items() if a not in left_out}, digits=10)
    return words if distance in (names.CLUSTERS, names.FIT) else f"{words} with {distance}"


def rounded(axes: Mapping[str, Any], searched: Sequence[str]) -> dict[str, Any]:
    """Round what a search chose to three digits. A grid's values stay as they were given."""
    return {
        axis: float(f"{value:.3g}") if axis in searched and isinstance(value, float) else value
        for axis, value in axes.items()
    }


def chosen(setting: Setting, without: Collection[str] = ()) -> str:
    """Name a method by the values that won. The axes of its problem are said elsewhere."""
    axes = rounded(setting.chosen, setting.searched)
    axes = {axis: value for axis, value in axes.items() if axis not in without}
    if not setting.reads_fit:
        return f"{setting.distance} {method(axes)}".strip()
    name = method(axes, setting.distance)
    return f"{name} (sees labels)" if setting.supervised else name


def marked(setting: Setting, without: Collection[str] = ()) -> str:
    """Name a method by the values that won, and say so if one of its steps declined to run."""
    remarks = (f" ({step} had no effect)" for step in setting.declined)
    return chosen(setting, without) + "".join(remarks)


def brief(problem: Problem, setting: Setting) -> str:
    """Name a method for a table, without the minor parameters that the study never varies."""
    every = [record.axes for record in problem.results.records.values()]
    algorithm = setting.records[0].axes["algorithm"]

    def is_fixed(axis: str) -> bool:
        concerned = (a for a in every if a["algorithm"] == algorithm or a.get(axis) is not None)
        return len({axes.get(axis) for axes in concerned}) == 1

    return marked(setting, [a for a in setting.axes if a not in names.LEADING and is_fixed(a)])


def outcome(lead: Lead) -> str:
    """Say how the second method of a lead did against the first."""
    if lead.outcome == TIE:
        return f"a tie ({p_words(lead.p)})"
    if lead.outcome in _OUTCOMES:
        return f"{_OUTCOMES[lead.outcome]} by {abs(lead.value):.3f} ({p_words(lead.p)})"
    if not lead.seeds:
        return "no seed in common"
    return f"{'behind' if lead.value >= 0 else 'ahead'} by {abs(lead.value):.3f} (not tested)"


def some(words: Sequence[str]) -> str:
    """Join words as in a sentence. Of very many, the last are only counted."""
    if len(words) > _MAX_LISTED:
        words = [*words[: _MAX_LISTED - 1], f"{len(words) - _MAX_LISTED + 1:,} more"]
    return listed(words)


def seconds(problem: Problem, setting: Setting) -> float:
    """Return a setting's mean time to fit and to label the test images, or NaN if it is unknown."""
    if setting.reads_fit:
        return trial_seconds(setting.records, setting.distance)
    # Such a method is computed by just one of the trials that it ran beside.
    every = (problem.results.records[trial] for trial in problem.trials)
    same = (r for r in every if all(r.axes.get(a) == v for a, v in setting.chosen.items()))
    ignoring = [r for r in same if problem.results.launch.ignores_fit(r.axes, setting.distance)]
    return trial_seconds(
        [r for r in ignoring if r.stage != names.SEARCH], setting.distance, fit=False
    )


def trial_seconds(records: Sequence[Record], distance: str, *, fit: bool = True) -> float:
    """Return the mean time of some trials with one distance. Reused scores have no time."""
    name = f"recognition_seconds/{distance}"
    timed = [record.metrics for record in records if name in record.metrics]
    times = [metrics[name] + fit * metrics.get("fit_seconds", 0) for metrics in timed]
    return fmean(times) if times else float("nan")
