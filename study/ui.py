"""`nmf-study ui`: open a study in the MLflow UI."""

from pathlib import Path

import click

from study.cli.console import command, out_option, tracking_option
from study.system import interrupts

USUAL_PORTS = range(5000, 5020)


@command
@click.argument("name", required=False)
@out_option
@tracking_option
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="The port of the UI, which only this machine can reach. By default, the first free one "
    "from 5000.",
)
def main(name: str | None, out: Path, tracking_uri: str | None, port: int | None) -> None:
    """Compare a study's runs in MLflow: print a link to the charts of each dataset.

    NAME is the study, by default the one that was launched last. This starts MLflow's UI and keeps
    it open until you press Ctrl-C. If the UI is open already, or the study is on a tracking
    server, it only prints the links.
    """
    from study.api.opening import opened
    from study.tracking.server import HOST, choose_port, serve

    with opened(name, out, tracking_uri) as store:
        launch = store.last_launch() or ""
        if store.connection.served:
            click.echo("\n".join(store.links(launch)))
            return
    port, is_open = choose_port(store, [port] if port else USUAL_PORTS)
    links = store.links(launch, f"http://{HOST}:{port}")
    if is_open:
        click.echo("\n".join([*links, "The UI was open already."]))
        return
    with interrupts.handled(), serve(store.connection.uri, out, port) as server:
        click.echo("\n".join([*links, "Press Ctrl-C to stop."]))
        server.wait()


if __name__ == "__main__":
    main(prog_name="python -m study.ui")
