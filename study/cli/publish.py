"""End a command with the study's answers: its files, and a summary in the terminal."""

from collections.abc import Mapping

from dashboards.report import write_report
from study.cli import terminal
from study.results.gathering import gather, save_table
from study.tracking.records import Record
from study.tracking.store import Store


def publish(store: Store, records: Mapping[str, Record]) -> None:
    """Write results.csv and the report, and say what was found and what to run next."""
    results, out = gather(store, records), store.connection.out
    folder = out / results.name
    folder.mkdir(parents=True, exist_ok=True)
    table = save_table(results, folder)
    report = write_report(results, folder)

    terminal.show_leaders(results)
    terminal.show_failures(results)
    if missing := results.planned - len(results.table):
        terminal.say(f"The study is unfinished: {terminal.count(missing, 'trial')} to go.")
    terminal.say(f"Report:   {report}")
    terminal.say(f"Results:  {table}")
    if store.connection.embedded:
        terminal.say(f"Compare the runs in MLflow:  {terminal.command('ui', results.name, out)}")
    elif store.connection.served:
        terminal.say(f"Compare the runs in MLflow:  {store.link()}")
