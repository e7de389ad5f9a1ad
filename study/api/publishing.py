"""The end of a launch or of `nmf-study report`: write a study's files, and print its summary."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dashboards import tables
from dashboards.reporting import write_report
from study.cli import summary, terminal
from study.results.results import Results
from study.tracking import addresses
from tasks import manifest

_LONGEST_NAME = 200  # of a folder; most file systems allow 255 bytes


def publish(studies: Sequence[Results], folder: Path) -> None:
    """Write results.csv and the report, and say what was found and what to run next."""
    named = [results.table.assign(study=results.name) for results in studies]
    table = _save(studies[0].table if len(studies) == 1 else pd.concat(named), folder)
    report = write_report(studies, folder)
    for results in studies:
        summary.show(results)
    terminal.say(f"Report:   {report}")
    terminal.say(f"Results:  {table}")
    store = studies[0].store
    if store.connection.served:
        terminal.say("Compare the runs in MLflow:")
        with store.using():
            links = store.links(studies[0].launch.id)
        for line in links:
            terminal.say(f"  {line}")
    else:
        command = terminal.command("ui", store.name, store.connection.out)
        terminal.say(f"Compare the runs in MLflow:  {command}")


def folder_of(studies: Sequence[Results]) -> Path:
    """Return the folder for a report.

    That is OUT/NAME for the launch that was last made from OUT. Any other launch gets a folder of
    its own under OUT/NAME/launches, so that it does not replace that report.
    """
    first, out = studies[0], studies[0].store.connection.out
    if len(studies) > 1:
        return out / "+".join(results.name for results in studies)[:_LONGEST_NAME]
    mark = addresses.read_bookmark(out, first.name)
    earlier = mark is not None and mark.launch != first.launch.id
    return out / first.name / "launches" / first.launch.id if earlier else out / first.name


def save_partial_table(results: Results, folder: Path) -> None:
    """Write an interrupted launch's table, unless the one there has trials that it lacks."""
    path = folder / manifest.TABLE
    try:
        before = set(pd.read_csv(path, usecols=["trial"], dtype=str)["trial"])
    except (FileNotFoundError, ValueError):
        before = set()
    if before <= set(results.table["trial"]):
        _save(results.table, folder)
    else:
        terminal.say(f"{path} was not replaced, because it has trials that this launch lacks.")


def _save(table: pd.DataFrame, folder: Path) -> Path:
    manifest.claim(folder, [manifest.TABLE])
    tables.write(tables.csv(table), path := folder / manifest.TABLE)
    return path
