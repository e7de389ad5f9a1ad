"""`nmf-study ui`: open a study in the MLflow UI."""

from pathlib import Path

import click

from study.cli.console import command, out_option, tracking_option
from study.system import interrupts


@command
@click.argument("name", required=False)
@out_option
@tracking_option
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=5000,
    show_default=True,
    metavar="N",
    help="The port to listen on, on this machine only.",
)
def main(name: str | None, out: Path, tracking_uri: str | None, port: int) -> None:
    """Print a link to the charts of each of a study's datasets, in MLflow's UI.

    NAME defaults to the study that was launched last. Unless it is on a tracking server, this
    starts the UI for it.
    """
    from study.api.opening import opened
    from study.tracking import bookmarks, experiments, launches, server

    with opened(name, out, tracking_uri) as store:
        connection, mark = store.connection, bookmarks.read(out, store.name)
        history = [launch.id for launch in launches.history(store)]
    launch = mark.launch if mark and mark.launch in history else next(iter(history), "")

    def show(url: str = "") -> None:
        click.echo("\n".join(experiments.links(connection, store.experiment, launch, url)))

    if connection.served:
        show()
        return
    with interrupts.handled(), server.serve(connection.uri, out, port) as running:
        running.wait_until_ready()
        show(running.url)
        click.echo("Press Ctrl-C to stop.")
        running.wait()


if __name__ == "__main__":
    main(prog_name="python -m study.ui")
