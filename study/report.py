"""`nmf-study report`: write a study's report again, from what MLflow holds."""

from pathlib import Path

import click

from study.cli.console import command, launch_option, out_option, tracking_option
from tasks.errors import InputError


@command
@click.argument("names", nargs=-1, metavar="[NAME]...")
@launch_option
@click.option(
    "--list", "listing", is_flag=True, help="List the study's launches, and write nothing."
)
@click.option(
    "--trust-plugins",
    is_flag=True,
    help="Allow the study's stored plugins to run, although someone else launched it.",
)
@out_option
@tracking_option
def main(
    names: tuple[str, ...],
    launch: str | None,
    listing: bool,
    trust_plugins: bool,
    out: Path,
    tracking_uri: str | None,
) -> None:
    """Write report.html, the figures, the tables and results.csv of a study, finished or not.

    Without a NAME, it is the study that was launched last. With several names, the studies are set
    side by side in one report.
    """
    if len(names) > 1 and (launch or listing):
        raise InputError("--launch and --list are for one study at a time; give only one name")
    from study.api import opening, publishing  # They are slow to import, and --help needs neither.
    from study.cli import terminal

    wanted = list(dict.fromkeys(names or [None]))
    if listing:
        found = opening.launches(wanted[0], out=out, tracking_uri=tracking_uri)
        terminal.table(list(found.columns), found.astype(str).to_numpy().tolist())
    else:
        studies = [
            opening.load(
                n, out=out, tracking_uri=tracking_uri, launch=launch, trust_plugins=trust_plugins
            )
            for n in wanted
        ]
        publishing.publish(studies, publishing.folder_of(studies))


if __name__ == "__main__":
    main(prog_name="python -m study.report")
