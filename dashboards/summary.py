"""The first screen, which the terminal prints too: the answer to the study's question, in words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dashboards import findings, glossary
from dashboards.landscape import LandscapeView
from dashboards.page import EXPLANATION, Answer, BigNumber, Section, Statement
from dashboards.problems import Problem, best_of_each, by_dataset, notes, occlusion
from dashboards.tables import Table
from dashboards.wording import brief, marked, outcome, seconds
from study.results.ranked import DAMAGE, Ranked, title
from study.results.verdict import BETTER, TIE, UNTESTED, Lead, Verdict, describe_test, lead
from tasks import names

_MAX_BESIDE = 8
_PARTS = "parts"
_CSV_ONLY = ("lead", "p")


def summary(problems: Sequence[Problem]) -> tuple[Section, list[LandscapeView]]:
    """Return an answer for each dataset, without figures, and the landscape that goes with it."""
    section = Section("Summary")
    datasets = by_dataset(problem for problem in problems if problem.verdict())
    if len(datasets) > 1 and all(len(own) == 1 for own in datasets):
        section.items.append(_overview([own[0] for own in datasets], "best"))
    views = []
    for own in datasets:
        worst = _most_damaged(own)
        views.append(view := LandscapeView(worst or own[0], _best(worst or own[0])))
        answer = _damage_answer(own, view) if worst else _answer(view)
        if len(own) > 1:
            answer.tables.insert(0, _overview(own, f"best-{own[0].dataset_stem}"))
        section.answers.append(answer)
    return section, views


def _verdict(problem: Problem) -> Verdict:
    verdict = problem.verdict()
    assert verdict
    return verdict


def _best(problem: Problem) -> Ranked:
    return _verdict(problem).featured


def _task(problem: Problem, name: str) -> str:
    return name + ("" if problem.focus == names.TRAIN else f", {problem.focus} test images")


def _answer(view: LandscapeView) -> Answer:
    """Lead with the best factorization, and set its rivals and the baselines beside it."""
    problem, best = view.problem, view.best
    verdict, won = _verdict(problem), findings.choices(problem, best)
    about = [title(best.measure)]
    if np.isfinite((interval := best.interval).low):
        about.append(f"95% interval {interval.low:.3f} to {interval.high:.3f}")
    if best.measure == names.RATE and (chance := problem.chance(problem.focus)):
        about.append(f"guessing gives {chance:.3f}")
    meaning = replace(best, remarks=()).explain()  # Its remarks on controls are findings.
    leads = findings.leads(problem, verdict)
    is_open = any(each.outcome in (TIE, UNTESTED) for each in leads)
    if len(best.values) == 1 and best.fair and is_open:
        meaning += " With one seed, a lead may come from a lucky random start."
        meaning += " More seeds can settle the ties."
    return Answer(
        problem=_task(problem, problem.name),
        headline=findings.headline(best, won, view.shares),
        numbers=[BigNumber(best.value, "; ".join(about))],
        choices=won,
        meaning=meaning,
        findings=[
            *leads,
            *findings.importance(view),
            *findings.declined(problem),
            *findings.overall_winner(verdict),
            *findings.controls(verdict),
        ],
        winner=f"Winner on {problem.name}: {marked(verdict.winner)}",
        data=_data(problem),
        caveats=_caveats(problem, best),
        tables=_beside(problem, best),
    )


def _data(problem: Problem) -> list[str]:
    """Say what the loader understood, and what was done to the images."""
    lines, results = list(problem.summary), problem.results
    for name in dict.fromkeys([problem.damage, results.conditions[problem.focus].occlusion]):
        if done := occlusion(results, name):
            lines.append(f"{name}: {done.description}")
    return lines


def _caveats(problem: Problem, best: Ranked) -> list[str]:
    caveats = problem.note.splitlines()
    if not problem.summary:
        caveats.append("The images are not on this machine, so their summary can't be shown.")
    if best.searched and any(r.cell in problem.results.judge.undecided for r in best.records):
        caveats.append(
            "Its search could not tell the settings that it tried apart. Either they do about "
            "equally well, or the validation images are too few to show the difference."
        )
    return caveats


def _beside(problem: Problem, best: Ranked) -> list[Table]:
    """Tabulate the methods that use no factorization, and the controls, with what each costs."""
    others = [each.second for each in _verdict(problem).baselines]
    # The same distance on raw pixels shows what the basis adds. `parts` is there to show it.
    for row in problem.rows():
        is_pixels = row.reads_fit and row.axes["algorithm"] == "pixels"
        if is_pixels and row.distance in (best.distance, _PARTS):
            others.append(row)
        if row.factorizes and row.distance == _PARTS and best.distance != _PARTS:
            others.append(row)
    others = best_of_each(others, lambda row: _PARTS if row.factorizes else row.method)
    others = [row for row in others if row.method != best.method]
    if not others:
        return []
    others.sort(key=lambda row: -names.merit(row.measure, row.value))
    measure = "rate" if best.measure == names.RATE else title(best.measure)
    rows = []
    for row in [best, *others[:_MAX_BESIDE]]:
        cells: dict[str, Any] = {
            "method": brief(problem.results, row),
            EXPLANATION: _role(problem, row, best),
        }
        cells |= {measure: row.value, "seconds": seconds(problem.results, row)}
        if row is not best:
            cells |= _compared("compared with the first row", lead(best, row))
        rows.append(cells)
    caption = describe_test(best.measure)
    if any(np.isfinite(cells["seconds"]) for cells in rows):
        caption += " Seconds are the time to fit once and to score that fit."
    if len(others) > _MAX_BESIDE:
        caption += " The table of methods has the rest."
    name, heading = f"summary-{problem.stem}", "Compared with the baselines"
    return [Table(name, heading, caption, pd.DataFrame(rows), problem.notes, hidden=_CSV_ONLY)]


def _role(problem: Problem, row: Ranked, best: Ranked) -> str:
    """Explain a method in a line."""
    results = problem.results
    if row.factorizes:
        words = "The best factorization" + ("." if row is best else " with that distance.")
    elif not row.reads_fit:
        words = f"No factorization. {glossary.meaning(results, 'distance', row.distance)}"
    elif row.axes.get("loss") == "masked":
        words = f"A control. {glossary.meaning(results, 'loss', 'masked')}"
    else:
        words = glossary.meaning(results, "algorithm", row.axes["algorithm"])
        words = f"A control. {words}" if row.control else words
    return words


def _compared(column: str, found: Lead) -> dict[str, Any]:
    """Return a comparison's cells: words for a reader, and numbers for the CSV file."""
    return {column: outcome(found), "lead": found.value, "p": found.p}


def _overview(problems: Sequence[Problem], name: str) -> Table:
    """Tabulate the best factorization and the best baseline of each problem."""
    measure = "rate" if problems[0].measure == names.RATE else title(problems[0].measure)
    axes = ["dataset", *names.PROBLEM_AXES]
    places = [{"dataset": problem.dataset, **problem.axes} for problem in problems]
    varied = [axis for axis in axes if len({place.get(axis) for place in places}) > 1]
    repaired = any(_unrepaired(problem) for problem in problems if problem.damage != names.CLEAN)
    rows = []
    for problem, place in zip(problems, places, strict=True):
        best, verdict = _best(problem), _verdict(problem)
        row: dict[str, Any] = {"dataset": problem.dataset}
        for axis in varied:
            row["training images" if axis == DAMAGE else axis] = str(place.get(axis))
        if repaired:
            row["without repair"] = (_unrepaired(problem) or best).value
        row |= {
            "best factorization" if best.factorizes else "best method": brief(problem.results, best)
        }
        row[measure] = best.value
        # A fit that is told the hidden pixels is a ceiling, and no rival.
        baselines = [each for each in verdict.baselines if each.second.axes.get("loss") != "masked"]
        for each in baselines[:1]:
            row |= {
                "best baseline": brief(problem.results, each.second),
                f"its {measure}": each.second.value,
            }
            row |= _compared("the baseline is", each)
        rows.append(row)
    caption = "The best is chosen anew for each row."
    if any("best baseline" in row for row in rows):
        caption += " A baseline is a control, or a method that uses no factorization."
    if repaired:
        caption += " The column 'without repair' has the squared loss, and the same distance."
    if problems[0].focus != names.TRAIN:
        caption += f" The test images are: {', '.join(dict.fromkeys(p.focus for p in problems))}."
    hidden = [*_CSV_ONLY, *({"dataset"} - set(varied))]
    heading = "The best on each dataset" if "dataset" in varied else "The best in each case"
    steps = dict.fromkeys(step for problem in problems for step in _best(problem).declined)
    remarks = [names.DECLINED[step] for step in steps]
    table = Table(name, heading, caption, pd.DataFrame(rows), notes(problems))
    return replace(table, hidden=hidden, remarks=remarks)


def _plain(problem: Problem, like: Ranked) -> Ranked | None:
    """Return the best row with the squared loss, a method's distance and, if any, its algorithm."""
    rows = [row for row in problem.rows() if not row.control and row.distance == like.distance]
    rows = [row for row in rows if row.axes.get("loss") in (None, names.USUAL["loss"])]
    own = [row for row in rows if row.axes.get("algorithm") == like.axes.get("algorithm")]
    return next(iter(own + rows), None)


def _unrepaired(problem: Problem) -> Ranked | None:
    """Return the best factorization's counterpart with the squared loss, if it has another."""
    best = _best(problem)
    return None if best.axes.get("loss") in (None, names.USUAL["loss"]) else _plain(problem, best)


def _most_damaged(problems: Sequence[Problem]) -> Problem | None:
    """Return the problem whose damage does most harm, if the study is about damage at all."""
    damaged = [problem for problem in problems if problem.damage != names.CLEAN]
    if not damaged or (len(problems) == 1 and not _unrepaired(damaged[0])):
        return None
    return min(damaged, key=lambda p: names.merit(p.measure, (_unrepaired(p) or _best(p)).value))


def _damage_answer(problems: Sequence[Problem], view: LandscapeView) -> Answer:
    """Lead with what the worst damage does to a method, and with what repairs it."""
    worst, best = view.problem, view.best
    plain, measure = _unrepaired(worst) or best, title(worst.measure)
    wanted = {**worst.axes, DAMAGE: names.CLEAN}
    before = next((_plain(p, plain) or _best(p) for p in problems if p.axes == wanted), None)

    numbers = [BigNumber(plain.value, f"damaged by {worst.damage}\n{marked(plain)}")]
    said = f"With training images damaged by {worst.damage}, the {measure} is {plain.value:.3f}."
    if before:
        numbers.insert(0, BigNumber(before.value, f"clean training images\n{marked(before)}"))
        said = (
            f"Damaging the training images by {worst.damage} takes the {measure} from "
            f"{before.value:.3f} to {plain.value:.3f}."
        )
    found = []
    if plain is not best:
        repair, loss = lead(best, plain), best.axes["loss"]
        numbers.append(BigNumber(best.value, f"damaged, and repaired\n{marked(best)}"))
        if repair.outcome in (BETTER, UNTESTED):
            said += f" The {loss} loss brings it back to {best.value:.3f}."
        else:
            said += f" No loss does significantly better; the {loss} loss gives {best.value:.3f}."
        if "loss" not in best.declined:
            found.append(findings.sentence(f"The loss {loss}", {str(names.USUAL["loss"]): repair}))
    elif len({row.axes.get("loss") for row in worst.rows() if row.factorizes}) > 1:
        said += " None of the other losses repairs that."

    answer, first = _answer(view), problems[0]
    for each in [
        *findings.importance(view),
        *findings.declined(worst),
        *findings.controls(_verdict(worst)),
    ]:
        words = f"Under {worst.damage}, {each.text[0].lower()}{each.text[1:]}"
        found.append(each._replace(text=words))
    winner = _verdict(first).winner
    where = "With clean training images" if first.damage == names.CLEAN else f"Under {first.damage}"
    words = f"{where}, the winner is {marked(winner)}, with {winner.value:.3f}."
    found.append(Statement("Winner", "", f"{words} {findings.EXPORTED}"))
    if first is not worst:
        found += findings.controls(_verdict(first))
    several = len({problem.damage for problem in problems} - {names.CLEAN}) > 1
    others = "This damage does the most harm. The table has the other kinds." if several else ""
    return replace(
        answer,
        problem=_task(first, first.dataset),
        headline=said,
        numbers=numbers,
        meaning=f"{others} {best.unfair}".strip(),
        findings=found,
        winner=f"Winner on {first.name}: {marked(winner)}",
        tables=[] if len(problems) > 1 else answer.tables,
    )
