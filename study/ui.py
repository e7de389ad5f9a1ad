"""`python -m study.ui`: open a study in the MLflow UI."""

from pathlib import Path

import click

from study.cli.console import command, out_option
from study.system import interrupts


@command
@click.argument("name", required=False)
@out_option
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=5000,
    show_default=True,
    metavar="N",
    help="The port to listen on, on this machine only.",
)
def main(name: str | None, out: Path, port: int) -> None:
    """Start the MLflow UI, and print a link to the study's comparison charts.

    NAME defaults to the study that was launched last.
    """
    interrupts.install()
    from study.tracking import database, server
    from study.tracking.views import link

    with server.serve(database.prepare(out, create=False), out, port) as running:
        from study.tracking.connection import connect  # MLflow loads while the server starts.
        from study.tracking.experiments import find_study

        with connect(out, None) as connection:
            experiment = find_study(connection, name)
        running.wait_until_ready()
        click.echo(f"{experiment.name}: {link(running.url, experiment.experiment_id)}")
        click.echo("Press Ctrl-C to stop.")
        running.wait()


if __name__ == "__main__":
    main(prog_name="python -m study.ui")
