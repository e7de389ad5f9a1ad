"""`nmf-study predict`: label images with an exported model."""

import csv
import io
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import click

from dashboards.escaping import spreadsheet_cell
from study.cli.console import BAD_INPUT, command
from tasks.data.listing import TABLE_NAME, ImageFile, is_container, list_files, may_be_image
from tasks.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from tasks.models.model import Model, Prediction
    from tasks.models.repair_files import RepairFolder

Images: TypeAlias = "list[ImageFile] | np.ndarray"

COLUMNS = "path", "label", "distance", "match", "confidence"


@command
@click.argument("model_path", metavar="MODEL.npz", type=click.Path(path_type=Path))
@click.argument("paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True)
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py",
    help="A file that defines the model's own aligner, features, distance or classifier.",
)
@click.option("--reject", is_flag=True, help="Label `unknown` if the confidence is below 0.5.")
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

    A folder or an archive is searched at any depth. A table gives one image in each row.

    An image that cannot be read is named on stderr. The others are still labelled, and the exit
    status is 2.
    """
    from tasks.models.model import Model
    from tasks.models.repair_files import KINDS, RepairFolder
    from tasks.models.weighing import describe_rejection

    model, status = Model.load(model_path, plugins), 0
    with ExitStack() as archives:
        inputs = [_read(path, model, archives) for path in paths]
        names = [name for own_names, _ in inputs for name in own_names]
        repairs = RepairFolder(folder, names) if folder else None
        found = _predictions(model, [images for _, images in inputs], reject, repairs)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A path comes out as the bytes that it was.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
        for index, prediction in enumerate(found):
            if not index:  # So an error in the first block of images leaves no output.
                _write_row(*COLUMNS, *(KINDS if repairs else ()))
            if isinstance(prediction, InputError):
                click.echo(f"error: {prediction}", err=True)
                status = BAD_INPUT
            else:
                pictures = map(str, repairs.paths(index)) if repairs else ()
                _write_row(names[index], *_cells(prediction), *pictures)
        sys.stdout.flush()
    if reject:
        click.echo(describe_rejection(model.calibration), err=True)
    return status


def _read(given: str, model: "Model", archives: ExitStack) -> tuple[list[str], Images]:
    """Return the names of the images at a path, and their files, or else a table's numbers."""
    path = Path(given)
    if is_container(path):
        listing = filter(may_be_image, archives.enter_context(list_files(path)))
        files = [replace(file, name=str(path / file.name)) for file in listing]
        if not files:
            raise InputError(f"there are no images in {given}")
    elif TABLE_NAME.search(path.name):
        from tasks.data.new_rows import read_new_rows  # It imports pandas, which is slow.

        return read_new_rows(path, model.columns, model.image_shape)
    else:
        files = [ImageFile.at(path, given)]
    return [file.name for file in files], files


def _predictions(
    model: "Model", inputs: list[Images], reject: bool, repairs: "RepairFolder | None"
) -> Iterator["Prediction | InputError"]:
    """Yield the result for each image. Files that follow each other are read as one stream."""
    if repairs and not all(isinstance(images, list) for images in inputs):
        raise InputError("--repair writes pictures of image files, so leave it out for a table")
    for are_files, group in groupby(inputs, key=lambda images: isinstance(images, list)):
        if are_files:
            files = [file for images in group for file in images]
            yield from model.each_file(files, reject=reject, repairs=repairs)
        else:
            for rows in group:
                yield from model.predict(rows, reject=reject)  # type: ignore[arg-type]


def _cells(found: "Prediction") -> tuple[str, ...]:
    distance = "" if found.distance is None else f"{found.distance:.7g}"
    confidence = "" if math.isnan(found.confidence) else f"{found.confidence:.4f}"
    return found.label, distance, found.match or "", confidence


def _write_row(*cells: str) -> None:
    # The csv module quotes a carriage return only if its own line ending has one.
    line = io.StringIO()
    csv.writer(line).writerow(map(spreadsheet_cell, cells))
    sys.stdout.write(line.getvalue().removesuffix("\r\n") + "\n")


if __name__ == "__main__":
    main()
