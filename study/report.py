"""`python -m study.report`: rebuild a study's report from MLflow."""

from pathlib import Path

import click

from study.cli.console import command, out_option, tracking_option


@command
@click.argument("name", required=False)
@out_option
@tracking_option
def main(name: str | None, out: Path, tracking_uri: str | None) -> None:
    """Write report.html, the figures, the tables and results.csv of a study, finished or not.

    NAME defaults to the study that was launched last.
    """
    from study.cli.publish import publish
    from study.config.schema import folder_name
    from study.tracking.connection import connect
    from study.tracking.experiments import find_study
    from study.tracking.store import Store

    with connect(out, tracking_uri) as connection:
        store = Store(connection, find_study(connection, name))
        folder_name(store.experiment.name)  # It may have been renamed in the UI.
        publish(store, store.records())


if __name__ == "__main__":
    main(prog_name="python -m study.report")
