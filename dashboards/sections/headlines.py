"""Each dataset's winner, what its number is, and who does as well."""

from collections.abc import Iterable, Iterator

from dashboards.analysis.comparisons import LEVEL, compare
from dashboards.analysis.settings import counted
from dashboards.analysis.standings import Method, Problem, best_of_each
from dashboards.analysis.statistics import rate_interval
from dashboards.page.outline import Headline
from tasks import names

_MAX_HEADLINES = 6


def headlines(problems: Iterable[Problem]) -> list[Headline]:
    """Return a headline for each of the first few datasets."""
    first = best_of_each(problems, lambda problem: problem.dataset)[:_MAX_HEADLINES]
    rankings = (each.ranking(measure=each.results.objective.measure) for each in first)
    return [_headline(ranking) for ranking in rankings if ranking]


def _headline(ranking: list[Method]) -> Headline:
    problem, winner = ranking[0].problem, ranking[0].standing
    beside = winner.measure
    if winner.measure == names.RATE:
        rate = rate_interval(winner.values, problem.facts.test[problem.focus])
        chance = problem.facts.chance[problem.focus]
        beside = f"95%: {rate.low:.3f}–{rate.high:.3f}; chance: {chance:.3f}"
    return Headline(
        task=f"{problem.name}, {problem.focus}",
        rate=winner.value,
        beside=beside,
        method=winner.method,
        meaning=winner.explain(),
        remarks=remarks(ranking),
        note=problem.facts.note,
    )


def remarks(ranking: list[Method]) -> list[str]:
    """Say what the winner's search chose, and who does as well as it."""
    return [*_search(ranking[0]), *_rivals(ranking)]


def _search(winner: Method) -> Iterator[str]:
    trials, cells = winner.problem.trials, winner.rows["cell"]
    if searched := trials.searched(cells.iloc[0]):
        chosen = trials.describe(winner.rows, searched)
        yield f"Its search chose {chosen}{', by seed' if len(cells) > 1 else ''}."
        if undecided := cells.isin(trials.results.undecided).sum():
            where = f" on {undecided} of {len(cells)} seeds" if len(cells) > 1 else ""
            yield f"Validation could not tell the search's points apart{where}."


def _rivals(ranking: list[Method]) -> Iterator[str]:
    """Speak of the runner-up, of any method with a higher test value, and of each control."""
    winner, *others = ranking
    methods = [method for method in others if not method.is_control]
    alike = [method for method in ranking if method.distance == winner.distance]
    if len(alike) > 2 and all(each.standing.values == winner.standing.values for each in alike):
        yield (
            f"All {len(alike)} settings score the same with {winner.distance}, so this says "
            "nothing for the factorization."
        )
        methods = [method for method in methods if method.distance != winner.distance]
    if tied := [method for method in methods if method.merit == winner.merit]:
        more = f" and {counted(len(tied) - 1, 'other')}" if len(tied) > 1 else ""
        yield f"It ties with {tied[0].name}{more}, and is named for coming first in the plan."
    elif methods:
        yield _against(winner, methods[0], "The runner-up")
    higher = [method for method in methods if method.standing.value > winner.standing.value]
    highest = max(higher, key=lambda method: method.standing.value, default=None)
    if highest and highest is not (tied or methods)[0]:
        yield _against(winner, highest, "The highest on test images")
    controls = (method for method in others if method.is_control)
    for control in best_of_each(controls, lambda method: method.family):
        yield _against(winner, control, "The control")


def _against(winner: Method, rival: Method, role: str) -> str:
    start = f"{role}, {rival.name}, has {rival.standing.value:.3f}"
    if winner.standing.measure != names.RATE:
        return (
            f"{start}: it does as well."
            if rival.standing.value >= winner.standing.value
            else f"{start}."
        )
    if not (comparison := compare(winner, rival, winner.problem.focus)):
        return f"{start}, on other seeds."
    over, p = comparison.deciding
    if p >= LEVEL:
        verdict = "it does as well, as far as can be told"
    else:
        verdict = "it does worse" if comparison.lead > 0 else "it does better"
    evidence = f"p = {p:.2g} over {over}"
    if comparison.seeds > 1:
        evidence += f"; it is behind on {comparison.ahead} of {comparison.seeds} seeds"
    return f"{start}: {verdict} ({evidence})."
