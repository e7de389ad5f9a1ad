"""What a study found, in the terminal: the first screen of its report, without the figures."""

from dashboards.page import EXPLANATION, Answer
from dashboards.problems import problems
from dashboards.summary import summary
from dashboards.tables import Table
from study.cli import terminal
from study.results.results import Results
from tasks import names

MOST_ROWS = 12


def show(results: Results) -> None:
    """Print the answer for each dataset, and then what went wrong."""
    section, _ = summary(problems(results))
    for answer in section.answers:
        _show_answer(results.name, answer)
    for table in section.items:
        assert isinstance(table, Table)
        _show_table(table)
    if undecided := results.judge.undecided:
        every = len(results.searched)
        which = f"{len(undecided):,} of {every:,} searches" if every > 1 else "the search"
        terminal.say(
            f"In {which}, the values tried did not differ significantly on the validation images."
        )
    _show_failures(results)
    if results.missing:
        terminal.say(f"The study is unfinished: {terminal.count(results.missing, 'trial')} to go.")


def _show_answer(study: str, answer: Answer) -> None:
    is_named_alike = answer.problem.split(",")[0] == study
    terminal.say(f"Results{'' if is_named_alike else f' of {study}'} on {answer.problem}:", "bold")
    terminal.say(f"  {answer.headline}", "bold")
    for line in filter(None, [answer.meaning, *answer.caveats]):
        terminal.say(f"  {line}")
    for finding in answer.findings:
        terminal.say(f"  - {finding.text}")
    for table in answer.tables:
        _show_table(table)
    terminal.say(answer.winner, "bold")


def _show_table(table: Table) -> None:
    columns = [column for column in table.columns() if column.name != EXPLANATION]
    rows = zip(*(column.texts[:MOST_ROWS] for column in columns), strict=True)
    terminal.table([column.name for column in columns], rows)
    for remark in table.remarks:
        terminal.say(f"  {remark}")
    terminal.more(len(table.rows) - MOST_ROWS, "in the report")


def _show_failures(results: Results) -> None:
    failed = results.trials[results.trials["status"] == names.FAILED]
    if len(failed):
        trials = terminal.count(len(failed), "trial")
        terminal.say(f"{trials} failed; the next launch tries again:", "bold red")
    for _, row in failed.head(MOST_ROWS).iterrows():
        setting = names.describe(row[["dataset", *results.axes, "seed"]].dropna())
        terminal.say(f"  {setting}: {row['cause']}")
    terminal.more(len(failed) - MOST_ROWS, "in results.csv")
