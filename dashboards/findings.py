"""A verdict in sentences: the best factorization, its real leads and ties, and what mattered."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from dashboards import glossary
from dashboards.landscape import LandscapeView
from dashboards.page import Statement, WinningValue
from dashboards.problems import Problem
from dashboards.wording import chosen, marked, quoted, some
from study.results.landscape import in_order
from study.results.ranked import DISTANCE, STAND_INS, Ranked, Setting, grouped, listed, rounded
from study.results.statistics import holm
from study.results.verdict import (
    BETTER,
    TIE,
    UNTESTED,
    WORSE,
    Lead,
    Verdict,
    describe_control,
    lead,
    p_words,
)
from tasks import names

EXPORTED = "The command nmf-study export saves it as a model."

_SEARCH = "search"  # what `Lead.differs` says of a search and a grid
_NOTICEABLE = 0.05  # the least share of the variance that is worth naming
_IN_A_SENTENCE = {"r": "rank", "s_w": "basis sparseness", "s_h": "code sparseness"}
_NOUNS = ("algorithm", DISTANCE, "loss", "projection", "solver")
_TAGS = {BETTER: "Real lead", WORSE: "Beaten", TIE: "Tie", UNTESTED: "Not tested", "": "Mixed"}
_VERBS = {BETTER: "beats", TIE: "ties with", WORSE: "loses to", UNTESTED: "is ahead of"}
_BEHIND = "is behind"  # by a gap that is not tested
_MAX_NUMBERS, _MAX_VALUES = 3, 12  # axes whose values are tested, and values of each


def choices(problem: Problem, best: Ranked) -> list[WinningValue]:
    """Return the values that won, but for the usual ones that no search chose."""
    axes = rounded(best.chosen, best.searched)
    if best.distance not in STAND_INS:
        axes[DISTANCE] = best.distance
    found = []
    for axis, value in axes.items():
        is_usual = value == names.usual(axis, axes.get("algorithm")) and axis not in best.searched
        if axis not in names.PROBLEM_AXES and not is_usual:
            meaning = glossary.meaning(problem.results, axis, value) or glossary.OF_A_PLUGIN
            own = (rounded(record.axes, best.searched).get(axis) for record in best.records)
            by_seed = [glossary.value(each) for each in in_order(own)]
            if axis in best.searched and len(by_seed) > 1:
                meaning += f" The seeds' searches chose {some(by_seed)}."
            found.append(WinningValue(axis, glossary.value(value), meaning))
    return found


def headline(best: Ranked, won: Sequence[WinningValue], varied: Collection[str]) -> str:
    """Say which factorization is best, at which rank and sparseness, and with which distance."""
    if not best.factorizes:
        return f"The best method is {chosen(best)}."
    details = []
    for axis, value, _ in won:
        if axis in _IN_A_SENTENCE:
            details.append(f"{_IN_A_SENTENCE[axis]} {value}")
        elif axis == DISTANCE:
            details.append(f"the {value} distance")
        elif axis in varied and axis != "algorithm":
            details.append(f"{axis}={value}")
    said = f"The best factorization is {best.axes['algorithm']}"
    return f"{said}, with {listed(details)}." if details else f"{said}."


def leads(problem: Problem, verdict: Verdict) -> list[Statement]:
    """Say of each choice which alternatives it really beats, and with which it only ties.

    Each comparison changes one thing.
    """
    by_axis: dict[str, dict[str, Lead]] = {"algorithm": {}}
    if best := verdict.factorization:
        by_axis |= _numbers(problem, best)
    for each in verdict.rivals:
        differs = [axis for axis in each.differs if axis != _SEARCH]
        if len(differs) == 1:
            by_axis.setdefault(differs[0], {}).setdefault(_value(each.second, differs[0]), each)
    found, answered = [], []
    if (own := problem.own_leads()) and own[1]:  # The comparison that the user asked for rules.
        found.append(_own_method(*own))
        answered = list(problem.results.launch.compare.by or ["algorithm"])
    for axis, rivals in sorted(by_axis.items(), key=lambda item: item[0] == DISTANCE):
        # A step that did nothing was not measured, so it has neither a lead nor a tie.
        rivals = {value: each for value, each in rivals.items() if not _has_declined(each, axis)}
        if rivals and axis not in answered:
            ours = _value(next(iter(rivals.values())).first, axis)
            named = {_in_words(axis, value, first=False): each for value, each in rivals.items()}
            found.append(sentence(_in_words(axis, ours, first=True), named))
    # A method that beats each single change may still tie with one that changes two things.
    if not answered and all(finding.outcome == BETTER for finding in found):
        for each in verdict.rivals[:1]:
            if not any(each in rivals.values() for rivals in by_axis.values()):
                found.append(sentence("It", {f"the runner-up, {marked(each.second)}": each}))
    return found


def _own_method(name: str, rivals: Mapping[str, Lead]) -> Statement:
    """Give the value of the row in `compare.against`, and say how it did against the others."""
    value = next(iter(rivals.values())).first.value
    named = {quoted(rival): each for rival, each in rivals.items()}
    return sentence(f"{quoted(name)} has {value:.3f}. It", named)._replace(tag="Your method")


def _in_words(axis: str, value: str, *, first: bool) -> str:
    """Name an axis's value, as the `first` words of a sentence or as a rival later in it."""
    if value == glossary.value(None):
        return f"{'Leaving' if first else 'leaving'} {axis} unset"
    if noun := _IN_A_SENTENCE.get(axis):
        return f"{noun.capitalize() if first else noun.split()[-1]} {value}"
    if axis in _NOUNS:
        return f"The {axis} {value}" if first else value
    return f"{axis}={value}"


def _numbers(problem: Problem, best: Ranked) -> dict[str, dict[str, Lead]]:
    """Test each number that won on a grid against the grid's other values, such as other ranks.

    On both sides, the remaining numbers are tuned fairly.
    """
    contest = problem.results.judge.contest(problem.dataset, problem=problem.axes)
    found: dict[str, dict[str, Lead]] = {}
    for axis in best.tuned:
        groups = _by_value(best, axis)
        if (
            axis not in best.searched
            and 1 < len(groups) <= _MAX_VALUES
            and len(found) < _MAX_NUMBERS
        ):
            ours = contest.row(groups.pop(best.axes.get(axis)))
            tests = [lead(ours, contest.row(group)) for group in groups.values()]
            adjusted = zip(tests, holm([each.p for each in tests]), strict=True)
            found[axis] = {_value(x.second, axis): replace(x, p=float(p)) for x, p in adjusted}
    return found


def _by_value(row: Ranked, axis: str) -> dict[object, list[Setting]]:
    return grouped(row.members, lambda setting: setting.axes.get(axis))


def declined(problem: Problem) -> Iterator[Statement]:
    """Say which methods asked for a step that then did nothing."""
    for step, words in names.DECLINED.items():
        if rows := [row.family for row in problem.rows() if step in row.declined]:
            yield Statement("No effect", WORSE, f"{words} This applies to {some(rows)}.")


def overall_winner(verdict: Verdict) -> Iterator[Statement]:
    """Say so if a method with no factorization has won."""
    winner = verdict.winner
    if verdict.factorization not in (None, winner):
        said = (
            f"The winner overall is {marked(winner)}, with {winner.value:.3f}. It uses no "
            f"factorization. {EXPORTED}"
        )
        yield Statement("Winner", WORSE, said)


def controls(verdict: Verdict) -> Iterator[Statement]:
    """Name each control that is ahead of the winner, or at least of the best factorization."""
    beaten = {each.second.method: ("the winner", each) for each in verdict.beaten_by}
    for each in verdict.baselines:
        if each.second.control and each.value < 0:
            beaten.setdefault(each.second.method, ("the best factorization", each))
    for whom, each in beaten.values():
        yield Statement("Control", WORSE, describe_control(each, marked(each.second), whom))


def importance(view: LandscapeView) -> list[Statement]:
    """Say which parameters matter most, if several vary."""
    shares = view.shares
    if len(shares) < 2 or not any(shares.values()):
        return []
    (first, most), *others = ((glossary.axis(axis), share) for axis, share in shares.items())
    values = [point.mean for point in view.whole.points]
    said = (
        f"The {view.measure} runs from {min(values):.3f} to {max(values):.3f} over the settings "
        f"tried. The choice of {first} matters most, and explains {most:.0%} of that variation."
    )
    if more := [
        f"{axis} ({share:.0%})" for axis, share in others if round(share, 2) >= _NOTICEABLE
    ]:
        said += f" Next {'comes' if len(more) == 1 else 'come'} {some(more)}."
    if idle := [axis for axis, share in others if round(share, 2) < _NOTICEABLE]:
        said += f" Under {_NOTICEABLE:.0%} comes from {'each of ' * (len(idle) > 1)}{some(idle)}."
    own = view.whole.within("algorithm").importance() if "algorithm" in shares else {}
    if len(own) > 1 and any(own.values()):
        algorithm, (axis, share) = view.whole.best["algorithm"], next(iter(own.items()))
        if glossary.axis(axis) != first:
            said += f" Within {algorithm}, {glossary.axis(axis)} matters most ({share:.0%})."
    return [Statement("Parameters", "", said)]


def sentence(subject: str, rivals: Mapping[str, Lead]) -> Statement:
    """Put a choice's leads over its rivals, which are given by their names, into one sentence."""
    groups: dict[str, dict[str, Lead]] = {verb: {} for verb in [*_VERBS.values(), _BEHIND]}
    for name, each in rivals.items():
        is_behind = each.outcome == UNTESTED and each.value < 0
        groups[_BEHIND if is_behind else _VERBS[each.outcome]][name] = each
    clauses = [
        f"{verb} {some(list(alike))} {_by_how_much(list(alike.values()))}"
        for verb, alike in groups.items()
        if alike
    ]
    outcomes = {each.outcome for each in rivals.values()}
    outcome = outcomes.pop() if len(outcomes) == 1 else ""
    joined = listed(clauses) if len(clauses) > 2 else ", but ".join(clauses)
    return Statement(_TAGS[outcome], outcome, f"{subject} {joined}.")


def _by_how_much(alike: Sequence[Lead]) -> str:
    """Sum up some leads that have the same outcome, by the least convincing of them."""
    outcome, gaps = alike[0].outcome, [abs(each.value) for each in alike]
    if outcome == TIE and not round(max(gaps), 3):
        return "(the difference is under 0.001)"
    if outcome == TIE:
        return f"({'gaps of up to' if gaps[1:] else 'a gap of'} {max(gaps):.3f} may be chance)"
    test = "not tested" if outcome == UNTESTED else p_words(max(each.p for each in alike))
    return f"by {min(gaps):.3f}{' or more' if gaps[1:] else ''} ({test})"


def _value(row: Ranked, axis: str) -> str:
    if axis == DISTANCE:
        return row.distance
    return glossary.value(rounded(row.chosen, row.searched).get(axis))


def _has_declined(each: Lead, axis: str) -> bool:
    return axis in (*each.first.declined, *each.second.declined)
