"""The table of the time that each method takes to fit, and to recognise an image."""

from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from dashboards.entries import Entry
from dashboards.tables import Table
from dashboards.wording import timed_trials
from tasks import names


def times(name: str, entries: Sequence[Entry]) -> Table:
    """Tabulate the time of each row's best setting, in each problem."""
    firsts: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        firsts.setdefault((entry.method, entry.problem), entry)
    fit, recognition = "fit (s)", "recognition (ms an image)"
    by_problem = len({problem for _, problem in firsts}) > 1
    found: dict[tuple[str, str], dict[str, float]] = {}
    for what, timer in {fit: _fit_seconds, recognition: _recognition_milliseconds}.items():
        for (method, problem), entry in firsts.items():
            if measured := timer(entry):
                part, column = (what, problem) if by_problem else ("", what)
                found.setdefault((part, method), {})[column] = fmean(measured)
    labels = pd.DataFrame(list(found), columns=["part", "method"])
    values = pd.DataFrame(list(found.values()))
    caption = (
        "The time of each row's best setting, as the mean over its seeds. Trials may have shared "
        "the machine, so read these as rough. A time that a trial reused from another is left out."
    )
    return Table(
        name,
        "Times",
        caption,
        pd.concat([labels, values], axis=1),
        folded=True,
        labels=2,
        heading=["part"],
    )


def _fit_seconds(entry: Entry) -> list[float]:
    ranked = entry.cell.ranked
    metrics = (record.metrics for record in ranked.records if ranked.reads_fit)
    return [own["fit_seconds"] for own in metrics if "fit_seconds" in own]


def _recognition_milliseconds(entry: Entry) -> list[float]:
    ranked = entry.cell.ranked
    if not ranked.answers:
        return []
    # The facts count the first seed's images of all the classes, so scale them to this row's.
    sizes = {name: size for name, size in ranked.facts.test.items() if name != names.TRAIN}
    tested = fmean(len(answers.truth) for answers in ranked.answers.values())
    images = sum(sizes.values()) * tested / sizes[ranked.condition]
    name = f"recognition_seconds/{ranked.distance}"
    timed = (record.metrics for record in timed_trials(entry.results, ranked))
    return [1000 * metrics[name] / images for metrics in timed if name in metrics]
