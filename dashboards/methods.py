"""The tables that a paper prints: the methods side by side, and the time that each takes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
import pandas as pd

from dashboards.entries import Entry, comparisons_of, entries_of
from dashboards.escaping import file_stem
from dashboards.page import Section
from dashboards.problems import Problem, notes
from dashboards.tables import Table, text
from dashboards.times import times
from study.results import statistics
from study.results.comparing import word
from study.results.ranked import DISTANCE, STAND_INS, Ranked, listed, title
from study.results.results import Results
from study.results.verdict import BETTER, LEVEL, TIE, WORSE, describe_test, lead, p_words
from study.tracking.records import UNKNOWN_RANGE
from tasks import names

_MAX_UNFOLDED = 40  # rows
_MARKS = {BETTER: "↑", WORSE: "↓"}
_PART, _RANK, _COUNTS = "part", "mean rank", "W/T/L"
_LABELS = _PART, "method", "tuned"


def methods(problems: Sequence[Problem]) -> Section:
    """Return the one table of methods, and the table of times. Several studies may share them."""
    section = Section("Methods")
    studies = list(dict.fromkeys(problem.results for problem in problems))
    comparisons = [(results, each) for results in studies for each in comparisons_of(results)]
    if not (entries := entries_of(comparisons, several=len(studies) > 1)):
        return section
    datasets = {entry.cell.column.dataset for entry in entries}
    suffix = f"-{file_stem(min(datasets))}" if len(datasets) == 1 else ""
    own = comparisons[0][1] if len(studies) == 1 else None
    section.items.append(_methods(f"methods{suffix}", entries, problems, marked=bool(own)))
    if own is None:
        section.items += _winners(entries, problems)
    elif not own.references:
        section.missing.append(
            f"compare.against is {own.against!r}, and no finished row has that name. The rows "
            f"are: {'; '.join(row.name for row in own.rows)}."
        )
    section.items.append(times(f"times{suffix}", entries))
    return section


def matrix(
    name: str,
    heading: str,
    caption: str,
    rows: Sequence[tuple[Mapping[str, Any], Mapping[str, Sequence[float]]]],
    sign: float,
) -> Table:
    """Tabulate means ± deviations. In each column, the highest of `sign` times the mean is bold.

    Each row is given as its labels, and its value for each seed in each column.
    """
    labels = pd.DataFrame([labels for labels, _ in rows], dtype=object)
    shown, data, bold = labels.copy(), labels.copy(), []
    for column in dict.fromkeys(column for _, own in rows for column in own):
        seeds = [own.get(column) or [np.nan] for _, own in rows]
        means = [fmean(values) for values in seeds]
        sds = [stdev(values) if len(values) > 1 else np.nan for values in seeds]
        bold += [(row, shown.shape[1]) for row in _highest([sign * mean for mean in means])]
        shown.insert(shown.shape[1], column, list(map(_spread, means, sds)), allow_duplicates=True)
        data[f"{column} mean"], data[f"{column} sd"] = means, sds
    several = any(len(values) > 1 for _, own in rows for values in own.values())
    spread = "the mean ± the standard deviation over seeds" if several else "of one seed"
    caption += f" Values are {spread}, and each column's best is bold."
    folded = len(rows) > _MAX_UNFOLDED
    return Table(
        name, heading, caption, shown, folded=folded, labels=labels.shape[1], bold=bold, data=data
    )


def _lay_out(entries: Sequence[Entry]) -> tuple[dict[str, dict[str, dict[str, Entry]]], bool]:
    """Return the entries by part of the table, by row and by column.

    The columns are the problems, if there are several, and then True is returned too. Otherwise
    they are the conditions or, under a single condition, the measures.
    """
    by_problem = len({entry.problem for entry in entries}) > 1
    one_condition = len({entry.condition for entry in entries}) == 1

    def is_secondary(entry: Entry) -> bool:
        ranked = entry.cell.ranked
        return by_problem and ranked.condition != entry.cell.row.ranked[entry.cell.column].condition

    measures = list(dict.fromkeys(entry.cell.ranked.measure for entry in entries))
    parts: dict[str, dict[str, dict[str, Entry]]] = {}
    for entry in sorted(
        entries, key=lambda each: (measures.index(each.cell.ranked.measure), is_secondary(each))
    ):
        measure = entry.measure
        tested = "" if entry.condition == names.TRAIN else f", {entry.condition}"
        if by_problem:
            part, column = measure + tested, entry.problem
        elif one_condition and len(measures) > 1:
            part, column = entry.problem + tested, measure
        else:
            part, column = measure, entry.condition
        parts.setdefault(part, {}).setdefault(entry.method, {})[column] = entry
    return parts, by_problem


def _methods(
    name: str, entries: Sequence[Entry], problems: Sequence[Problem], *, marked: bool
) -> Table:
    """Return the table of methods. Only within one study are its cells `marked` by their tests."""
    parts, by_problem = _lay_out(entries)
    every_row = (row for rows in parts.values() for row in rows.values())
    columns = _in_order([column for row in every_row for column in row], entries)
    shown: list[list[str]] = []
    data: list[dict[str, Any]] = []
    bold, remarks = [], []
    for part, rows in parts.items():
        merits = np.array([[_merit(row.get(c)) for c in columns] for row in rows.values()])
        for place, own in enumerate(merits.T, len(_LABELS)):
            bold += [(len(shown) + row, place) for row in _highest(own)]
        mean_ranks = np.full(len(rows), np.nan)
        merits = merits[:, ~np.isnan(merits).all(axis=0)]
        complete = ~np.isnan(merits).any(axis=1)  # Only these rows can be ranked throughout.
        if by_problem and complete.sum() > 1:
            mean_ranks[complete] = statistics.ranks(merits[complete].T).mean(axis=0)
            remarks += _friedman(part, rows, merits[complete].T)
        for (method, row), mean_rank in zip(rows.items(), mean_ranks, strict=True):
            labels = [part, method, ", ".join(_first(row).cell.row.tuned)]
            values = [_spell(row[column], marked) if column in row else "" for column in columns]
            counts = _counts(row) if marked else {}
            tally = "/".join(map(str, counts.values())) if len(row) > 1 else ""
            shown.append([*labels, *values, text(mean_rank, ".2f"), tally])
            line: dict[str, Any] = dict(zip(_LABELS, labels, strict=True))
            data.append(line | _numbers(row, marked) | {_RANK: mean_rank} | counts)
        if chances := _chances(rows):
            shown.append([part, "chance", "", *(text(chances.get(c)) for c in columns), "", ""])
            means = {f"{column} mean": chance for column, chance in chances.items()}
            data.append({_PART: part, "method": "chance", **means})

    table = pd.DataFrame(shown, columns=[*_LABELS, *columns, _RANK, _COUNTS])
    ranked, counted = (any(line[place] for line in shown) for place in (-2, -1))
    return Table(
        name,
        "The methods compared",
        _caption(entries, marked=marked, counted=counted, ranked=ranked),
        table.loc[:, [True] * (table.shape[1] - 2) + [ranked, counted]],
        notes(problems),
        folded=len(table) > _MAX_UNFOLDED,
        labels=len(_LABELS),
        bold=bold,
        data=pd.DataFrame(data).dropna(axis=1, how="all"),
        heading=[_PART],
        remarks=[*remarks, *_remarks(entries)],
    )


def _in_order(titles: Iterable[str], entries: Sequence[Entry]) -> list[str]:
    """Put the titles of problems in the config's order, which the best row may not have all of."""
    problems = list(dict.fromkeys(entry.problem for entry in entries))
    found = list(dict.fromkeys(titles))
    return sorted(found, key=problems.index) if set(found) == set(problems) else found


def _first(row: Mapping[str, Entry]) -> Entry:
    return next(iter(row.values()))


def _merit(entry: Entry | None) -> float:
    return names.merit(entry.cell.ranked.measure, entry.cell.ranked.value) if entry else np.nan


def _highest(merits: Iterable[float]) -> list[int]:
    """Return the places of the highest, as far as a table's three decimals tell."""
    printed = np.array([float(f"{merit:.3f}") for merit in merits])
    return np.flatnonzero(printed == np.fmax.reduce(printed)).tolist()


def _spread(mean: float, sd: float) -> str:
    return " ± ".join(filter(None, [text(mean), text(sd)]))


def _spell(entry: Entry, marked: bool) -> str:
    ranked, tested = entry.cell.ranked, entry.cell.lead
    mark = _MARKS.get(tested.outcome, "") if tested and marked else ""
    return (mark if ranked.fair else "†") + _spread(ranked.value, ranked.sd)


def _numbers(row: Mapping[str, Entry], marked: bool) -> dict[str, Any]:
    """Return a row's values as the CSV file has them."""
    numbers: dict[str, Any] = {}
    for column, entry in row.items():
        ranked, tested = entry.cell.ranked, entry.cell.lead
        numbers[f"{column} mean"], numbers[f"{column} sd"] = ranked.value, ranked.sd
        numbers[f"{column} seeds"] = len(ranked.values)
        numbers[f"{column} p"] = tested.p if tested and marked else np.nan
    against = (entry.cell.against.name for entry in row.values() if entry.cell.against and marked)
    return numbers | {"against": "; ".join(dict.fromkeys(against)) or None}


def _counts(row: Mapping[str, Entry]) -> dict[str, int]:
    """Count a row's wins, ties and losses, unless none of its cells could be tested."""
    outcomes = Counter(entry.cell.lead.outcome for entry in row.values() if entry.cell.lead)
    counts = {"wins": outcomes[BETTER], "ties": outcomes[TIE], "losses": outcomes[WORSE]}
    return counts if any(counts.values()) else {}


def _chances(rows: Mapping[str, Mapping[str, Entry]]) -> dict[str, float]:
    """Return the rate of guessing in each column of rates."""
    results = {column: entry.cell.ranked for row in rows.values() for column, entry in row.items()}
    return {column: each.chance for column, each in results.items() if each.measure == names.RATE}


def _friedman(part: str, rows: Mapping[str, Mapping[str, Entry]], merits: np.ndarray) -> list[str]:
    """Test the mean ranks, if each column is a dataset of its own, as the test assumes."""
    digests = {entry.cell.ranked.facts.digest for row in rows.values() for entry in row.values()}
    is_fair = all(entry.cell.ranked.fair for row in rows.values() for entry in row.values())
    if len(digests) < max(2, len(merits)) or not is_fair:
        return []
    _, p = statistics.friedman(merits)
    differ = "differ" if p < LEVEL else "do not differ"
    return [f"By Friedman's test, the mean ranks {differ} significantly ({part}: {p_words(p)})."]


def _caption(entries: Sequence[Entry], *, marked: bool, counted: bool, ranked: bool) -> str:
    """Say what the table holds. The caption goes with the LaTeX, so it must be enough by itself."""
    results = [entry.cell.ranked for entry in entries]
    measures = listed(list(dict.fromkeys(entry.measure for entry in entries)))
    datasets = listed(list(dict.fromkeys(entry.dataset for entry in entries)))
    lines = [f"The {measures} on {datasets}."]

    fewest, most = (limit(len(each.values) for each in results) for limit in (min, max))
    count = str(most) if fewest == most else f"{fewest} to {most}"
    if most == 1:
        lines.append("Values are of one seed.")
    elif all(each.facts.folds and each.answers for each in results):
        spread = "" if np.isnan(results[0].sd) else ", ± the standard deviation between them"
        lines.append(f"Values are pooled over {count} folds{spread}.")
    else:
        lines.append(f"Values are the mean ± the standard deviation over {count} seeds.")
    lines.append("Each column's best is bold.")

    tuned = [entry.cell.row.ranked[entry.cell.column] for entry in entries if entry.cell.row.tuned]
    if rules := dict.fromkeys(_rule(each) for each in tuned if each.fair):
        lines.append(
            f"Tuned axes were chosen by {' or '.join(rules)}, on other images or seeds than those "
            "that are scored."
        )
    tests = [e.cell for e in entries if marked and e.cell.lead and not np.isnan(e.cell.lead.p)]
    if references := list(dict.fromkeys(cell.against.name for cell in tests if cell.against)):
        than = references[0]
        if len(references) > 1:
            than = f"the most similar of {listed(references)}"
        lines.append(f"↑ and ↓ mark values that are better and worse than {than} (p < {LEVEL}).")
        lines += [f"{_COUNTS} counts a row's wins, ties and losses against it."] * counted
        lines += dict.fromkeys(describe_test(cell.ranked.measure) for cell in tests)
    lines += ["A mean rank of 1 is the best."] * ranked
    return " ".join(lines)


def _rule(ranked: Ranked) -> str:
    condition = "" if ranked.condition == names.TRAIN else f" ({ranked.condition})"
    return f"the {title(ranked.measure)}{condition}"


def _remarks(entries: Sequence[Entry]) -> list[str]:
    """Return what goes under the table: the fixed axes, and what its marks and labels mean."""
    lines, common = [], dict[Results, dict[str, Any]]()
    for entry in entries:
        common.setdefault(entry.results, entry.common)
    for study, axes in common.items():
        ranges = {item for cell in study.searched.values() for item in cell.items()}
        fixed: list[str] = []
        searched: list[str] = []
        for axis, value in axes.items():
            if value not in STAND_INS:
                words = f"{axis}={value}" if axis == DISTANCE else word(axis, value)
                words = words.removesuffix(f"={UNKNOWN_RANGE}")
                (searched if (axis, value) in ranges else fixed).append(words)
        where = f" in {study.name}" if len(common) > 1 else ""
        for what, own in {"Fixed wherever they apply": fixed, "Searched": searched}.items():
            if own:
                lines.append(f"{what}{where}: {', '.join(own)}.")
    results = [entry.cell.ranked for entry in entries]
    lines += dict.fromkeys(f"† {each.unfair}" for each in results if not each.fair)
    lines += dict.fromkeys(names.DECLINED[step] for each in results for step in each.declined)
    return lines


def _winners(entries: Sequence[Entry], problems: Sequence[Problem]) -> list[Table]:
    """Compare the winners of several studies, wherever they met the same images."""
    measure = problems[0].measure
    places: dict[tuple[str, str], dict[Results, Ranked]] = {}
    for entry in entries:
        judge, (dataset, axes) = entry.results.judge, entry.cell.column
        own = places.setdefault((entry.problem, entry.condition), {})
        if entry.cell.ranked.measure == measure and entry.results not in own:
            contest = judge.contest(
                dataset, measure=judge.tuning_measure(dataset, measure), problem=dict(axes)
            )
            winner = judge.verdict(contest).winner
            own[entry.results] = judge.under(winner, entry.cell.ranked.condition, measure)
    rows: list[dict[str, Any]] = []
    for (problem, condition), winners in places.items():
        named = [(f"{results.name}: {each.method}", each) for results, each in winners.items()]
        named.sort(key=lambda pair: -names.merit(measure, pair[1].value))
        leads = [lead(named[0][1], other) for _, other in named[1:]]
        adjusted = statistics.holm([each.p for each in leads])
        for (behind, _), found, p in zip(named[1:], leads, adjusted, strict=True):
            sides = {"ahead": named[0][0], "behind": behind, "seeds": found.seeds}
            test = {"lead": found.value, "low": found.low, "high": found.high, "p": p}
            rows.append({"dataset": problem, "condition": condition, **sides, **test})
    caption = (
        "Each study's winner against the others' winners, on the seeds that they share. The lead "
        f"in {title(measure)} has its 95% interval. {describe_test(measure)}"
    )
    table = Table(
        "comparisons",
        "The winners compared",
        caption,
        pd.DataFrame(rows),
        notes(problems),
        heading=["dataset", "condition"],
    )
    return [table] if rows else []
