"""`nmf-study predict`: label images with an exported model."""

import csv
import io
import math
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dashboards.escaping import spreadsheet_cell
from study.cli.console import BAD_INPUT, command
from tasks.data.listing import ImageFile, is_container, list_images
from tasks.errors import InputError

if TYPE_CHECKING:
    from tasks.models.model import Prediction

COLUMNS = "path", "label", "distance", "match", "confidence"


@command
@click.argument("model_path", metavar="MODEL.npz", type=click.Path(path_type=Path))
@click.argument("paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True)
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py",
    help="A file that defines the model's distance, classifier or features.",
)
@click.option("--reject", is_flag=True, help="Label the doubtful images `unknown`.")
@click.option(
    "--repair",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write each image repaired, and the map of what was hidden, under DIR.",
)
def main(
    model_path: Path,
    paths: tuple[str, ...],
    plugins: tuple[str, ...],
    reject: bool,
    folder: Path | None,
) -> int:
    """Label images, and write CSV with the columns path, label, distance, match and confidence.

    A folder or an archive is searched at any depth. An image that cannot be read is named on
    stderr, the others are still labelled, and the exit status is 2.
    """
    from tasks.models.model import Model
    from tasks.models.repair_files import KINDS, RepairFolder
    from tasks.models.weighing import describe_rejection

    model, status = Model.load(model_path, plugins), 0
    with ExitStack() as stack:
        files = [file for path in paths for file in _images_at(path, stack)]
        repairs = RepairFolder(folder, [file.name for file in files]) if folder else None
        if isinstance(sys.stdout, io.TextIOWrapper):  # A path comes out as the bytes that it was.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
        for index, found in enumerate(model.each_file(files, reject=reject, repairs=repairs)):
            if not index:  # Whatever stops the first block leaves no output.
                _write_row(*COLUMNS, *(KINDS if repairs else ()))
            if isinstance(found, InputError):
                click.echo(f"error: {found}", err=True)
                status = BAD_INPUT
            else:
                written = map(str, repairs.paths(index)) if repairs else ()
                _write_row(files[index].name, *_cells(found), *written)
        sys.stdout.flush()
    if reject:
        click.echo(describe_rejection(model.calibration), err=True)
    return status


def _cells(found: "Prediction") -> tuple[str, ...]:
    distance = "" if found.distance is None else f"{found.distance:.7g}"
    confidence = "" if math.isnan(found.confidence) else f"{found.confidence:.4f}"
    return found.label, distance, found.match or "", confidence


def _images_at(given: str, archives: ExitStack) -> list[ImageFile]:
    path = Path(given)
    if not is_container(path):
        return [ImageFile.at(path, given)]
    listing = archives.enter_context(list_images(path))
    files = [replace(file, name=str(path / file.name)) for file in listing]
    if not files:
        raise InputError(f"there are no images in {given}")
    return files


def _write_row(*cells: str) -> None:
    # The csv module quotes a carriage return only if its own line ending has one.
    line = io.StringIO()
    csv.writer(line).writerow(map(spreadsheet_cell, cells))
    sys.stdout.write(line.getvalue().removesuffix("\r\n") + "\n")


if __name__ == "__main__":
    main()
