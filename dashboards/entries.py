"""The cells of a table of methods, with titles that several studies can share."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from dashboards.problems import describe, occlusion
from study.results.comparing import Comparison, Row, TableCell
from study.results.ranked import DAMAGE, title
from study.results.results import Results
from tasks import names
from tasks.methods import catalogue


class Entry(NamedTuple):
    """A cell of a study's comparison, with the titles under which the table shows it.

    `common` has the axes that the names of the study's rows leave out, since they never vary.
    """

    results: Results
    cell: TableCell
    common: dict[str, Any]
    method: str
    problem: str
    condition: str

    @property
    def dataset(self) -> str:
        """The name of its dataset, or the short name that the user gave that."""
        name = self.cell.column.dataset
        return self.results.launch.compare.names.get(name, name)

    @property
    def measure(self) -> str:
        """The name of its measure as a paper would print it, or as the user has named it."""
        name = self.cell.ranked.measure
        return self.results.launch.compare.names.get(name, title(name))


def comparisons_of(results: Results) -> list[Comparison]:
    """Return the comparison that the config asks for, in each measure, the objective's first."""
    wanted = results.launch.compare
    return [
        Comparison(results.judge, measure, wanted.by, wanted.against, wanted.names)
        for measure in dict.fromkeys([results.objective.measure, *results.measures])
    ]


def entries_of(comparisons: Sequence[tuple[Results, Comparison]], *, several: bool) -> list[Entry]:
    """Give each cell its titles. Studies share a title only for the same images, changed alike."""
    cells = [(results, found, cell) for results, found in comparisons for cell in found.cells()]
    one_dataset = len({cell.column.dataset for *_, cell in cells}) == 1
    problems, conditions = {}, {}
    for results, _, cell in cells:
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
            found.common,
            method=_label(cell.row, results.name if several else ""),
            problem=problem_titles[results, cell.column],
            condition=condition_titles[results, cell.ranked.condition],
        )
        for results, found, cell in cells
    ]


def _titles(things: Mapping[tuple[Results, Any], tuple[str, Hashable]]) -> dict[tuple, str]:
    """Title the things of several studies, given each one's own name and what it means.

    Things of one meaning take the first one's name. Where a name has two meanings, its study's
    name is added. One study's things always stay apart.
    """
    seen, keys, firsts = Counter[Hashable](), {}, dict[Hashable, tuple[str, str]]()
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


def _label(row: Row, study: str) -> str:
    name = f"{study}: {row.name}" if study else row.name
    declined = dict.fromkeys(step for ranked in row.ranked.values() for step in ranked.declined)
    remarks = {
        "control": row.first.control,
        "no factorization": not row.first.reads_fit,
        "sees labels": any(setting.supervised for setting in row.settings),
        "lacks some seeds": any(ranked.missing_seeds for ranked in row.ranked.values()),
        **{f"{step} had no effect": True for step in declined},
    }
    said = [remark for remark, applies in remarks.items() if applies]
    return f"{name} ({', '.join(said)})" if said else name
