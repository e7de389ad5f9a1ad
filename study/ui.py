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
    from study.tracking import experiments, server
    from study.tracking.connection import connect

    with connect(out, None) as connection:
        experiment = experiments.find_study(connection, name)
    with interrupts.handled(), server.serve(connection.uri, out, port) as running:
        running.wait_until_ready()
        click.echo(f"{experiment.name}: {experiments.link(connection, experiment, running.url)}")
        click.echo("Press Ctrl-C to stop.")
        running.wait()


if __name__ == "__main__":
    main(prog_name="python -m study.ui")
