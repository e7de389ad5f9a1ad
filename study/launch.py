"""`python -m study.launch`: run a study."""

from pathlib import Path

import click

from study.cli.console import INTERRUPTED, TRIAL_FAILED, command, out_option, tracking_option
from study.system import interrupts


@command
@click.argument("arguments", nargs=-1, metavar="[CONFIG] [KEY=VALUE]...")
@out_option
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="STUDY_DATA",
    metavar="DIR",
    help="Where the paper's databases are, or are downloaded to.  [STUDY_DATA]",
)
@click.option(
    "--workers",
    type=click.IntRange(0, 10_000),
    metavar="N",
    help="How many trials run at once; by default one for each core. 0 runs them in this process.",
)
@click.option(
    "--address",
    metavar="HOST:PORT",
    help="Join this Ray cluster instead of starting Ray here.  [RAY_ADDRESS]",
)
@tracking_option
@click.option("--dry-run", is_flag=True, help="Check the config, print the plan and start nothing.")
def main(
    arguments: tuple[str, ...],
    out: Path,
    data_dir: Path | None,
    workers: int | None,
    address: str | None,
    tracking_uri: str | None,
    dry_run: bool,
) -> int:
    """Run a study, or whatever part of it is still missing.

    CONFIG is a YAML file or a shipped study: quick (the default), paper, search, baselines or
    robust. Each KEY=VALUE replaces a key of it, and VALUE is YAML:

    \b
      python -m study.launch paper dataset=orl 'seed=[0, 1, 2]'
      python -m study.launch search dataset=my/photos search.trials=40

    Exit status: 0 done, 1 some trial failed, 2 bad input, 130 interrupted.
    """
    interrupts.install()
    from study.cli import terminal
    from study.config.loading import load
    from study.planning.plan import expand

    plan = expand(load(arguments))
    if dry_run:
        terminal.show_plan(plan)
        return 0
    try:
        from study.execution.pool import Resources
        from study.execution.runner import run

        succeeded = run(plan, out, data_dir, tracking_uri, Resources(workers, address))
    except KeyboardInterrupt:
        terminal.say(
            "Interrupted. Finished trials are kept; run the same command to go on.", "bold"
        )
        return INTERRUPTED
    return 0 if succeeded else TRIAL_FAILED


if __name__ == "__main__":
    main(prog_name="python -m study.launch")
