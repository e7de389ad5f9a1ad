"""`nmf-study launch`: run a study."""

import re
from pathlib import Path
from typing import Any

import click

from study.cli.console import (
    INTERRUPTED,
    TRIAL_FAILED,
    command,
    out_option,
    tracking_option,
    upload_option,
)


@command
@click.argument("arguments", nargs=-1, metavar="[CONFIG] [KEY=VALUE]...")
@out_option
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="STUDY_DATA",
    metavar="DIR",
    help="The folder for the paper's databases. Missing ones are downloaded.  [STUDY_DATA]",
)
@click.option(
    "--workers",
    type=click.IntRange(0, 10_000),
    metavar="N",
    help="The number of worker processes. The default is one for each core. With 0, the trials run "
    "in this process, without Ray.",
)
@click.option(
    "--address",
    metavar="HOST:PORT",
    help="Join this Ray cluster instead of starting Ray here.  [RAY_ADDRESS]",
)
@tracking_option
@upload_option
@click.option("--fresh", is_flag=True, help="Compute every trial again. Earlier results are kept.")
@click.option("--dry-run", is_flag=True, help="Check everything, print the plan and start nothing.")
def main(arguments: tuple[str, ...], **options: Any) -> int:
    """Run a study, or whatever part of it is still missing.

    CONFIG is a YAML file, or the name of a study that comes with nmf-study: quick (the default),
    paper, search, baselines, robust, damaged, clustering, yaleb, coil20 or eth80.

    Each KEY=VALUE replaces one key of the config. The value is written in YAML:

    \b
      nmf-study launch paper dataset=orl 'seed=[0, 1, 2]'
      nmf-study launch search dataset=my/photos search.trials=40

    The exit status is 0 when the study is done, 1 if a trial failed, 2 for bad input, and 130 if
    the study was interrupted.
    """
    from study.api.launching import run

    named = bool(arguments) and not re.match(r"[\w .-]*=", arguments[0])
    try:
        results = run(*(arguments if named else ("quick", *arguments)), **options)
    except KeyboardInterrupt:
        again = "the same command without --fresh" if options["fresh"] else "the same command"
        click.echo(f"Interrupted. Finished trials are kept; run {again} to go on.")
        return INTERRUPTED
    return TRIAL_FAILED if results and results.failed else 0


if __name__ == "__main__":
    main(prog_name="python -m study.launch")
