"""`nmf-study export`: save a study's winner as a model."""

from pathlib import Path
from typing import Any

import click

from study.cli.console import command, launch_option, out_option, tracking_option, upload_option
from tasks.errors import InputError


@command
@click.argument("name")
@click.argument("file", metavar="MODEL.npz", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--dataset", metavar="NAME", help="Take this dataset's winner, if there are several.")
@click.option("--condition", metavar="C", help="Take the winner under this condition.")
@click.option("--distance", metavar="D", help="Take the winner with this distance or classifier.")
@click.option("--run", "run_id", metavar="RUN_ID", help="Take this MLflow run, not the winner.")
@click.option(
    "--gallery",
    type=click.Choice(["train", "all"]),
    default="train",
    show_default=True,
    help="Compare new images with the training images, or with all the dataset's images.",
)
@click.option("--unfinished", is_flag=True, help="Export even though some trials have not run.")
@click.option("--trust-plugins", is_flag=True, help="Run stored plugins that you did not launch.")
@launch_option
@out_option
@tracking_option
@upload_option
def main(
    name: str,
    file: Path,
    launch: str | None,
    out: Path,
    tracking_uri: str | None,
    upload_images: bool,
    trust_plugins: bool,
    **choice: Any,
) -> None:
    """Write the winner of the study NAME to MODEL.npz, and log it as an MLflow model.

    An earlier model in that file is replaced, unless images have been added to it.
    """
    if file.suffix.lower() != ".npz":
        raise InputError(f"the model's file name must end in .npz, not {file}")
    from study.api import exporting, opening
    from tasks.models.model_file import check_target

    check_target(file, keep_enrolled=True)
    results = opening.load(
        name, out=out, tracking_uri=tracking_uri, launch=launch, trust_plugins=trust_plugins
    )
    exporting.export(results, file, upload=upload_images, **choice)


if __name__ == "__main__":
    main(prog_name="python -m study.export")
