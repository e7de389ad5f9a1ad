"""How the report and the terminal name a method, and say how it compares with another."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

from study.results.ranked import Setting, listed, rounded, with_distance
from study.results.results import Results
from study.results.verdict import BETTER, TIE, WORSE, Lead, p_words
from study.tracking.records import Record
from tasks import names

_MAX_LISTED = 8
_OUTCOMES = {BETTER: "worse", WORSE: "better", TIE: "a tie"}  # of the second method of a lead


def method(axes: Mapping[str, Any], distance: str = names.FIT) -> str:
    """Name a setting and its distance, as in `nmfsc r=16 s_w=0.7 with parts`."""
    left_out = ("dataset", "seed", *names.PROBLEM_AXES)
    words = names.describe({a: value for a, value in axes.items() if a not in left_out}, digits=10)
    return with_distance(words, distance)


def tried(results: Results, record: Record) -> dict[str, Any]:
    """Return a trial's axes, with those that a search chose rounded."""
    return rounded(record.axes, results.searched.get(record.cell or "", {}))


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


def brief(results: Results, setting: Setting) -> str:
    """Name a method for a table, without the minor parameters that the study never varies."""
    every = [record.axes for record in results.records.values()]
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


def quoted(name: str) -> str:
    """Put a name of several words into quotes, so that a sentence shows where it ends."""
    return f'"{name}"' if " " in name else name


def some(words: Sequence[str]) -> str:
    """Join words as in a sentence. Of very many, the last are only counted."""
    if len(words) > _MAX_LISTED:
        words = [*words[: _MAX_LISTED - 1], f"{len(words) - _MAX_LISTED + 1:,} more"]
    return listed(words)


def seconds(results: Results, setting: Setting) -> float:
    """Return a setting's mean time to fit and to label the test images, or NaN if it is unknown."""
    return trial_seconds(timed_trials(results, setting), setting.distance, fit=setting.reads_fit)


def timed_trials(results: Results, setting: Setting) -> Sequence[Record]:
    """Return the trials that may hold the time that a setting took to label the test images."""
    if setting.reads_fit:
        return setting.records
    # Such a method is computed by just one of the trials that it ran beside.
    wanted = {"dataset": setting.dataset, **setting.chosen}
    return [
        record
        for record in results.records.values()
        if record.stage != names.SEARCH
        and wanted.items() <= record.axes.items()
        and results.launch.ignores_fit(record.axes, setting.distance)
    ]


def trial_seconds(records: Sequence[Record], distance: str, *, fit: bool = True) -> float:
    """Return the mean time of some trials with one distance. Reused scores have no time."""
    name = f"recognition_seconds/{distance}"
    timed = [record.metrics for record in records if name in record.metrics]
    times = [metrics[name] + fit * metrics.get("fit_seconds", 0) for metrics in timed]
    return fmean(times) if times else float("nan")
