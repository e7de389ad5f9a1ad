"""The tables that a paper prints: the methods side by side, and the time that each takes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dashboards.escaping import file_stem
from dashboards.page import Section
from dashboards.problems import DAMAGE, Problem, describe, notes, occlusion, title
from dashboards.tables import Table, text
from study.results import statistics
from study.results.comparing import Cell, Comparison, Row, word
from study.results.ranked import DISTANCE, Ranked, listed
from study.results.results import Results
from study.results.verdict import BETTER, LEVEL, TIE, WORSE, describe_test, lead, p_words
from tasks import names
from tasks.methods import catalogue

_MAX_UNFOLDED = 40  # rows
_MARKS = {BETTER: "↑", WORSE: "↓"}
_PART, _COUNTS = "part", "W/T/L"


class Entry(NamedTuple):
    """A cell of a study's comparison, with the titles under which the table shows it."""

    results: Results
    cell: Cell
    method: str
    problem: str
    condition: str


def methods(problems: Sequence[Problem]) -> Section:
    """Return the one table of methods, and the table of times. Several studies may share them."""
    section = Section("Methods")
    studies = list(dict.fromkeys(problem.results for problem in problems))
    comparisons = [(results, each) for results in studies for each in _comparisons(results)]
    if not (entries := _entries(comparisons, several=len(studies) > 1)):
        return section
    datasets = {entry.cell.column.dataset for entry in entries}
    suffix = f"-{file_stem(min(datasets))}" if len(datasets) == 1 else ""
    own = comparisons[0][1] if len(studies) == 1 else None
    section.items.append(_methods(f"methods{suffix}", entries, own, problems))
    if own is None:
        section.items += _winners(entries, problems)
    elif not own.references:
        section.missing.append(
            f"compare.against is {own.against!r}, and no finished row has that name. The rows "
            f"are: {'; '.join(row.name for row in own.rows)}."
        )
    section.items.append(_times(f"times{suffix}", entries))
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


def _comparisons(results: Results) -> list[Comparison]:
    """Return the comparison that the config asks for, in each measure, the objective's first."""
    wanted = results.launch.compare
    return [
        Comparison(results.judge, measure, wanted.by, wanted.against, wanted.names)
        for measure in dict.fromkeys([results.objective.measure, *results.measures])
    ]


def _entries(comparisons: Sequence[tuple[Results, Comparison]], *, several: bool) -> list[Entry]:
    """Give each cell its titles. Studies share a title only for the same images, changed alike."""
    cells = [(results, cell) for results, found in comparisons for cell in found.cells()]
    one_dataset = len({cell.column.dataset for _, cell in cells}) == 1
    problems, conditions = {}, {}
    for results, cell in cells:
        (dataset, axes), name = cell.column, cell.ranked.condition
        if (results, cell.column) not in problems:
            words = [value if axis == DAMAGE else describe(axis, value) for axis, value in axes]
            if not (one_dataset and axes):
                words.insert(0, results.launch.compare.names.get(dataset, dataset))
            others = {axis: value for axis, value in axes if axis != DAMAGE}
            damage = _painting(results, dict(axes).get(DAMAGE, names.CLEAN))
            meaning = results.datasets[dataset].digest, damage, *others.items()
            problems[results, cell.column] = ", ".join(words), meaning
        if (results, name) not in conditions:
            condition = results.conditions[name]
            painting = _painting(results, condition.occlusion)
            conditions[results, name] = name, (condition.set, name == names.TRAIN, painting)
    problem_titles, condition_titles = _titles(problems), _titles(conditions)
    return [
        Entry(
            results,
            cell,
            method=f"{results.name}: " * several + _label(cell.row),
            problem=problem_titles[results, cell.column],
            condition=condition_titles[results, cell.ranked.condition],
        )
        for results, cell in cells
    ]


def _titles(things: Mapping[tuple[Results, Any], tuple[str, Hashable]]) -> dict[tuple, str]:
    """Title the things of several studies, given each one's own name and what it means.

    Things of one meaning take the first one's name. Where a name has two meanings, its study's
    name is added. One study's things always stay apart.
    """
    seen, keys, firsts = Counter[Hashable](), {}, {}
    for (results, thing), (name, meaning) in things.items():
        seen[results, meaning] += 1
        keys[results, thing] = key = meaning, seen[results, meaning]
        firsts.setdefault(key, (name, results.name))
    counts = Counter(name for name, _ in firsts.values())
    titles = {
        key: f"{name} ({study})" if counts[name] > 1 else name
        for key, (name, study) in firsts.items()
    }
    return {thing: titles[key] for thing, key in keys.items()}


def _painting(results: Results, name: str) -> Hashable:
    """Return what is equal for occlusions that change the same pixels, whatever their names."""
    if (found := occlusion(results, name)) is None:
        return None
    own = results.launch.own
    built_in = {key for key in catalogue.occlusions() if f"occlusion {key}" not in own}
    if all(change.name in built_in for change in found.changes):
        return found.changes
    return found.changes, results.plugins or results.name


def _label(row: Row) -> str:
    declined = dict.fromkeys(step for ranked in row.ranked.values() for step in ranked.declined)
    remarks = {
        "control": row.first.control,
        "no factorization": not row.first.reads_fit,
        "sees labels": any(setting.supervised for setting in row.settings),
        **{f"{step} had no effect": True for step in declined},
    }
    said = [remark for remark, applies in remarks.items() if applies]
    return f"{row.name} ({', '.join(said)})" if said else row.name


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
        measure = title(entry.cell.ranked.measure)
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
    name: str, entries: Sequence[Entry], own: Comparison | None, problems: Sequence[Problem]
) -> Table:
    """Return the table of methods. It marks the tests only within one study, its `own`."""
    parts, by_problem = _lay_out(entries)
    columns = list(dict.fromkeys(_columns(rows.values()) for rows in parts.values()))
    titles = list(dict.fromkeys(column for each in columns for column in each))
    shown: list[dict[Hashable, Any]] = []
    data: list[dict[str, Any]] = []
    bold, remarks = [], []
    for part, rows in parts.items():
        merits = np.array([[_merit(row.get(column)) for column in titles] for row in rows.values()])
        for place, column in enumerate(titles):
            bold += [(len(shown) + row, column) for row in _highest(merits[:, place])]
        merits = merits[:, ~np.isnan(merits).all(axis=0)]
        mean_ranks = np.full(len(rows), np.nan)
        if by_problem and (complete := ~np.isnan(merits).any(axis=1)).sum() > 1:
            mean_ranks[complete] = statistics.ranks(merits[complete].T).mean(axis=0)
            remarks += _friedman(part, rows, merits[complete].T)
        for (method, row), mean_rank in zip(rows.items(), mean_ranks, strict=True):
            texts, numbers = _line(row, marked=own is not None)
            labels = {_PART: part, "method": method, "tuned": ", ".join(_first(row).cell.row.tuned)}
            shown.append({**labels, **texts, "mean rank": text(mean_rank, ".2f")})
            data.append(labels | numbers | {"mean rank": mean_rank})
        if chances := _chances(rows):
            labels = {_PART: part, "method": "chance"}
            shown.append({**labels, **{(column,): text(x) for column, x in chances.items()}})
            data.append(labels | {f"{column} mean": x for column, x in chances.items()})

    # A value's key is a tuple, so that no name of the user's can clash with one of ours.
    keys: list[Any] = [_PART, "method", "tuned", *((column,) for column in titles)]
    keys += [key for key in ("mean rank", _COUNTS) if any(line.get(key) for line in shown)]
    table = pd.DataFrame(
        [[line.get(key, "") for key in keys] for line in shown],
        columns=[key[0] if isinstance(key, tuple) else key for key in keys],
    )
    return Table(
        name,
        "The methods compared",
        _caption(entries, own, counted=_COUNTS in keys, ranked="mean rank" in keys),
        table,
        notes(problems),
        folded=len(table) > _MAX_UNFOLDED,
        labels=3,
        bold=[(row, keys.index((column,))) for row, column in bold],
        data=pd.DataFrame(data).dropna(axis=1, how="all"),
        heading=[_PART],
        remarks=[*remarks, *_remarks(entries, own)],
    )


def _columns(rows: Iterable[Mapping[str, Entry]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for row in rows for column in row))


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


def _line(row: Mapping[str, Entry], *, marked: bool) -> tuple[dict[Hashable, str], dict[str, Any]]:
    """Return a row's cells as they are shown, and as the CSV file has them."""
    texts: dict[Hashable, str] = {}
    numbers: dict[str, Any] = {}
    outcomes = Counter[str]()
    for column, entry in row.items():
        ranked, tested = entry.cell.ranked, entry.cell.lead if marked else None
        mark = _MARKS.get(tested.outcome, "") if tested else ""
        texts[(column,)] = (mark if ranked.fair else "†") + _spread(ranked.value, ranked.sd)
        numbers |= {f"{column} mean": ranked.value, f"{column} sd": ranked.sd}
        numbers[f"{column} seeds"] = len(ranked.values)
        if tested and entry.cell.against:
            outcomes[tested.outcome] += 1
            numbers |= {f"{column} p": tested.p, "against": entry.cell.against.name}
    counts = {"wins": outcomes[BETTER], "ties": outcomes[TIE], "losses": outcomes[WORSE]}
    if any(counts.values()):
        numbers |= counts
        texts[_COUNTS] = "/".join(map(str, counts.values())) if len(row) > 1 else ""
    return texts, numbers


def _chances(rows: Mapping[str, Mapping[str, Entry]]) -> dict[str, float]:
    """Return the rate of guessing in each column of rates, unless each seed draws its classes."""
    entries = {column: entry for row in rows.values() for column, entry in row.items()}
    results = {column: entry.cell.ranked for column, entry in entries.items()}
    return {
        column: ranked.facts.chance[ranked.condition]
        for column, ranked in results.items()
        if ranked.measure == names.RATE and "classes" not in ranked.axes
    }


def _friedman(part: str, rows: Mapping[str, Mapping[str, Entry]], merits: np.ndarray) -> list[str]:
    """Test the mean ranks, if each column is a dataset of its own, as the test assumes."""
    digests = {entry.cell.ranked.facts.digest for row in rows.values() for entry in row.values()}
    is_fair = all(entry.cell.ranked.fair for row in rows.values() for entry in row.values())
    if len(digests) < max(2, len(merits)) or not is_fair:
        return []
    _, p = statistics.friedman(merits)
    differ = "differ" if p < LEVEL else "do not differ"
    return [f"The mean ranks in {part} {differ} significantly (Friedman's test, {p_words(p)})."]


def _caption(
    entries: Sequence[Entry], own: Comparison | None, *, counted: bool, ranked: bool
) -> str:
    """Say what the table holds. The caption goes with the LaTeX, so it must be enough by itself."""
    results = [entry.cell.ranked for entry in entries]
    measures = listed(list(dict.fromkeys(title(each.measure) for each in results)))
    datasets = (e.results.launch.compare.names.get(d := e.cell.column.dataset, d) for e in entries)
    lines = [f"The {measures} on {listed(list(dict.fromkeys(datasets)))}."]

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
        lines.append(f"Tuning went by {' or '.join(rules)}, never on what it is scored on.")
    tests = [e.cell for e in entries if own and e.cell.lead and not np.isnan(e.cell.lead.p)]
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


def _remarks(entries: Sequence[Entry], own: Comparison | None) -> list[str]:
    """Return what goes under the table: the fixed axes, and what its marks and labels mean."""
    lines = []
    if own and (common := own.common):
        words = [
            f"distance={value}" if axis == DISTANCE else word(axis, value)
            for axis, value in common.items()
            if value not in (names.CLUSTERS, names.FIT)
        ]
        lines += [f"Wherever they apply: {', '.join(words)}."] * bool(words)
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
    rows = []
    for (problem, condition), winners in places.items():
        named = [(f"{results.name}: {each.method}", each) for results, each in winners.items()]
        named.sort(key=lambda pair: -names.merit(measure, pair[1].value))
        leads = [lead(named[0][1], other) for _, other in named[1:]]
        adjusted = statistics.holm([each.p for each in leads])
        for (behind, _), found, p in zip(named[1:], leads, adjusted, strict=True):
            row = {"dataset": problem, "condition": condition, "ahead": named[0][0]}
            row |= {"behind": behind, "seeds": found.seeds, "lead": found.value}
            rows.append(row | {"low": found.low, "high": found.high, "p": p})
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


def _times(name: str, entries: Sequence[Entry]) -> Table:
    """Tabulate the time of each row's best setting, in each problem."""
    firsts: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        firsts.setdefault((entry.method, entry.problem), entry)
    fit, recognition = "fit (s)", "recognition (ms an image)"
    by_problem = len({problem for _, problem in firsts}) > 1
    found: dict[tuple[str, str], dict[str, float]] = {}
    for what, timer in {fit: _fit_seconds, recognition: _recognition_milliseconds}.items():
        for (method, problem), entry in firsts.items():
            if times := timer(entry):
                part, column = (what, problem) if by_problem else ("", what)
                found.setdefault((part, method), {})[column] = fmean(times)
    labels = pd.DataFrame(list(found), columns=[_PART, "method"])
    values = pd.DataFrame(list(found.values()))
    caption = (
        "The time of each row's best setting, as the mean over its seeds. Trials may have shared "
        "the machine, so read these as rough. A time that a trial reused from another is left out."
    )
    return Table(
        name,
        "Times",
        caption,
        pd.concat([labels, values.map(_three_figures)], axis=1),
        folded=True,
        labels=2,
        data=pd.concat([labels, values], axis=1),
        heading=[_PART],
    )


def _three_figures(value: float) -> str:
    return "" if np.isnan(value) else np.format_float_positional(float(f"{value:.3g}"), trim="-")


def _fit_seconds(entry: Entry) -> list[float]:
    ranked = entry.cell.ranked
    metrics = (record.metrics for record in ranked.records if ranked.reads_fit)
    return [own["fit_seconds"] for own in metrics if "fit_seconds" in own]


def _recognition_milliseconds(entry: Entry) -> list[float]:
    ranked, launch = entry.cell.ranked, entry.results.launch
    if not ranked.answers:
        return []
    records: Iterable = ranked.records
    if not ranked.reads_fit:  # Only one of the trials that it ran beside has computed it.
        records = (
            record
            for record in entry.results.records.values()
            if record.axes["dataset"] == ranked.dataset
            and launch.ignores_fit(record.axes, ranked.distance)
            and ranked.chosen.items() <= record.axes.items()
        )
    # The facts count the first seed's images of all the classes, so scale them to this row's.
    sizes = {name: size for name, size in ranked.facts.test.items() if name != names.TRAIN}
    tested = fmean(len(answers.truth) for answers in ranked.answers.values())
    images = sum(sizes.values()) * tested / sizes[ranked.condition]
    name = f"recognition_seconds/{ranked.distance}"
    timed = (
        record for record in records if name in record.metrics and record.stage != names.SEARCH
    )
    return [1000 * record.metrics[name] / images for record in timed]
