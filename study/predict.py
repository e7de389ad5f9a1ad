"""`python -m study.predict`: label images with an exported model."""

import csv
import io
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from dashboards.escaping import spreadsheet_cell
from study.cli.console import BAD_INPUT, command
from tasks.data.listing import ImageFile, is_container, list_images
from tasks.errors import InputError


@command
@click.argument("model_path", metavar="MODEL.npz", type=click.Path(path_type=Path))
@click.argument("paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True)
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py",
    help="The file that defines the model's distance, if that is not built in.",
)
def main(model_path: Path, paths: tuple[str, ...], plugins: tuple[str, ...]) -> int:
    """Label images, and write CSV with the columns path, label, distance and match.

    A folder or an archive is searched at any depth. An image that cannot be read is named on
    stderr, the others are still labelled, and the exit status is 2.
    """
    from tasks.models.model import FILES_AT_ONCE, Model
    from tasks.recognition.projection import blocks

    model = Model.load(model_path, plugins)
    status = 0
    with ExitStack() as archives:
        files = [file for path in paths for file in _images_at(path, archives)]
        if isinstance(sys.stdout, io.TextIOWrapper):  # A path comes out as the bytes that it was.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
        _write_row("path", "label", "distance", "match")
        for block in blocks(len(files), FILES_AT_ONCE):
            images, faults, _ = model.decode(files[block])
            predictions = model.match(images)
            for index, file in enumerate(files[block]):
                if index in faults:
                    click.echo(f"error: {faults[index]}", err=True)
                    status = BAD_INPUT
                else:
                    label, distance, match = predictions[index]
                    _write_row(
                        file.name, label, "" if distance is None else f"{distance:.7g}", match or ""
                    )
            sys.stdout.flush()
    return status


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
