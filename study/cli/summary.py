"""What a study found, in the terminal."""

from dashboards.analysis.settings import Trials
from dashboards.analysis.standings import best_of_each, problems
from dashboards.analysis.statistics import rate_interval
from dashboards.sections.headlines import remarks
from study.cli import terminal
from study.results.results import Results
from study.results.winner import Standing
from tasks import names

MOST_ROWS = 12


def show(results: Results) -> None:
    """Print each condition's best method, each dataset's winner, and what went wrong."""
    _show_conditions(results)
    _show_winners(results)
    if results.undecided:
        searches = f"{len(results.undecided):,} of {len(results.searched):,} searches"
        terminal.say(
            f"In {searches}, validation can't tell the points apart: any would do as well."
        )
    _show_failures(results)
    if results.missing:
        terminal.say(f"The study is unfinished: {terminal.count(results.missing, 'trial')} to go.")


def _show_winners(results: Results) -> None:
    for problem in best_of_each(problems(Trials(results)), lambda problem: problem.dataset):
        if ranking := problem.ranking(measure=results.objective.measure):
            winner = ranking[0].standing
            terminal.say(f"Winner on {problem.name}: {winner.method}", "bold")
            for line in [winner.explain(), *remarks(ranking)]:
                terminal.say(f"  {line}")
            if problem.facts.note:
                terminal.say(f"  {problem.facts.note}", "dim")


def _show_conditions(results: Results) -> None:
    each = max(2, MOST_ROWS // len(results.datasets))
    rows = [
        _row(results, standings)
        for dataset, facts in results.datasets.items()
        for condition in list(dict.fromkeys([results.focus(dataset), *facts.test]))[:each]
        if (standings := results.ranking(dataset, condition))
    ]
    if rows:
        measure = results.objective.measure
        value = "rate (95%)" if measure == names.RATE else measure
        header = [
            "dataset",
            "condition",
            "best method",
            value,
            "chosen on",
            "chance",
            "best control",
        ]
        terminal.say(f"Results of {results.name}:", "bold")
        first = 0 if len(results.datasets) > 1 else 1
        shown = [place for place in range(first, len(header)) if any(row[place] for row in rows)]
        terminal.table([header[i] for i in shown], ([row[i] for i in shown] for row in rows))
        left = sum(max(len(facts.test) - each, 0) for facts in results.datasets.values())
        terminal.more(left, "in the report")


def _row(results: Results, standings: list[Standing]) -> list[str]:
    best, facts = standings[0], results.datasets[standings[0].dataset]
    value, chance = f"{best.value:.3f}", ""
    if best.measure == names.RATE:
        interval = rate_interval(best.values, facts.test[best.condition])
        value += f" ({interval.low:.2f}-{interval.high:.2f})"
        chance = f"{facts.chance[best.condition]:.3f}"
    controls = [] if best.control else [standing for standing in standings if standing.control]
    control = max(controls, key=lambda standing: standing.value, default=None)
    beside = f"{control.method}: {control.value:.3f}" if control else ""
    return [best.dataset, best.condition, best.method, value, best.chosen_on, chance, beside]


def _show_failures(results: Results) -> None:
    failed = results.trials[results.trials["status"] == names.FAILED]
    if len(failed):
        trials = terminal.count(len(failed), "trial")
        terminal.say(f"{trials} failed; the next launch tries again:", "bold red")
    for _, row in failed.head(MOST_ROWS).iterrows():
        setting = names.describe(row[["dataset", *results.axes, "seed"]].dropna())
        terminal.say(f"  {setting}: {row['cause']}")
    terminal.more(len(failed) - MOST_ROWS, "in results.csv")
