"""What every command shares: its options and how it ends. Nothing here is slow to import."""

import atexit
import functools
import gc
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tasks.errors import InputError

TRIAL_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs",
    show_default=True,
    metavar="DIR",
    help="The output folder, with the MLflow store and a folder for each study.",
)
tracking_option = click.option(
    "--tracking-uri",
    envvar="MLFLOW_TRACKING_URI",
    metavar="URI",
    help="An MLflow server or database to use in place of OUT/mlflow.db.  [MLFLOW_TRACKING_URI]",
)
launch_option = click.option(
    "--launch",
    metavar="ID",
    help="Use an earlier launch of the study. `nmf-study report NAME --list` shows their IDs.",
)
upload_option = click.option(
    "--upload-images",
    is_flag=True,
    help="Allow the images to be sent to a tracking server, and the factors and models too.",
)


def command(function: Callable[..., int | None]) -> click.Command:
    """Make a command whose bad input or interruption ends in one line and the right status."""

    @functools.wraps(function)
    def guarded(**arguments: Any) -> None:
        # Python's defaults spend a tenth of the imports' time, and a second at exit, on collecting.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a name's characters.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            status = function(**arguments)
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of the output has gone.
        except (InputError, OSError) as error:
            click.echo(f"error: {' '.join(str(error).splitlines())}", err=True)
            status = BAD_INPUT
        except KeyboardInterrupt:
            status = INTERRUPTED
        sys.exit(status)

    return click.command(context_settings={"help_option_names": ["-h", "--help"]})(guarded)
