"""`nmf-study add`: teach an exported model more images, without running its study again."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from study.cli.console import command
from tasks.data.listing import (
    TABLE_NAME,
    ImageFile,
    as_text,
    is_container,
    list_files,
    may_be_image,
)
from tasks.data.split_words import split_of
from tasks.data.wording import some_values
from tasks.errors import InputError

if TYPE_CHECKING:
    from tasks.models.model import Model


@command
@click.argument("model_path", metavar="MODEL.npz", type=click.Path(path_type=Path))
@click.argument(
    "paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--label", metavar="CLASS", help="The class of all the images, new or known.")
@click.option(
    "--depth",
    type=click.IntRange(0),
    help="Which folders name the classes: 0 for the one given, 1 for those inside it, and so on.",
)
@click.option("-o", "--output", metavar="NEW.npz", type=Path, help="Where to write the new model.")
@click.option(
    "--replace", "may_replace", is_flag=True, help="Replace MODEL.npz, or the one at --output."
)
@click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="A plugin that the model needs."
)
def main(
    model_path: Path,
    paths: tuple[Path, ...],
    label: str | None,
    depth: int | None,
    output: Path | None,
    may_replace: bool,
    plugins: tuple[str, ...],
) -> None:
    """Add images to a model, as new classes or to known ones. The basis stays as it is.

    Without --label, folders name the classes. Give the folder of each class, or one folder that
    holds such folders. If other folders could be the classes, you are asked for --depth.
    """
    from tasks.models.model import Model
    from tasks.models.model_file import check_target

    if label is not None and depth is not None:
        raise InputError("--label gives the class, so leave --depth out")
    check_target(output := output or model_path)
    if output.exists() and not may_replace:
        raise InputError(f"{output} would be replaced; add --replace, or --output NEW.npz")
    old = Model.load(model_path, plugins)
    with ExitStack() as archives:
        files, labels = [], []
        for path in paths:
            found, has_table = _images_at(path, archives)
            files += found
            if label is None:
                labels += _classes_from_folders(path, found, old, depth, has_table)
            else:
                labels += [label] * len(found)
        new = old.add_files(files, labels)
    output.parent.mkdir(parents=True, exist_ok=True)
    new.save(output)

    added = Counter(new.classes[number] for number in new.pipeline.labels[len(old.names) :])
    for name, count in added.items():
        click.echo(f"{name}: {count:,} added to {'its' if name in old.classes else 'a new'} class")
    if repeated := len(files) - added.total():
        click.echo(f"{repeated:,} left out, as the model had them already")
    click.echo(f"Model:   {output}, with {len(new.names):,} images of {len(new.classes):,} classes")


def _images_at(path: Path, archives: ExitStack) -> tuple[list[ImageFile], bool]:
    """Return the images at a path, and whether a table lies among them.

    Each is named from the given folder on. An archive counts as a folder of its own name, unless
    it holds nothing but one folder.
    """
    if not is_container(path):
        return [ImageFile.at(path, path.name)], False
    everything = archives.enter_context(list_files(path))
    if not (files := list(filter(may_be_image, everything))):
        raise InputError(f"there are no images in {path}")
    top = path.resolve().name if path.name in ("", "..") else path.name
    if not path.is_dir():
        holds_one_folder = len({file.name.partition("/")[:2] for file in files}) == 1
        top = "" if holds_one_folder and "/" in files[0].name else path.stem.removesuffix(".tar")
    files = [replace(file, name=f"{top}/{file.name}".removeprefix("/")) for file in files]
    return files, any(TABLE_NAME.search(file.name) for file in everything)


def _classes_from_folders(
    path: Path, files: Sequence[ImageFile], model: "Model", depth: int | None, has_table: bool
) -> list[str]:
    """Return each image's class: the name of its folder at `depth`, or at the only likely depth."""
    folders = [file.name.split("/")[:-1] for file in files]
    levels = list(zip(*folders, strict=False))  # Those depths at which every image has a folder.
    if not levels:
        raise InputError(f"{path} is a single file; give its class with --label")
    if depth is None and max(map(len, folders)) > 1:
        likely = _likely_depths(path, folders, model)
        if len({levels[n] for n in likely}) == 1:
            depth = likely[0]
        elif len(levels) == 1:
            raise InputError(
                f"{path} holds both images and folders; if they are all of one class, give --label"
            )
        else:
            choices = (f"--depth {n} for {some_values(level)}" for n, level in enumerate(levels))
            raise InputError(
                f"the folders of {path} could name the classes in several ways; "
                f"add {', or '.join(choices)}"
            )
    if (depth := depth or 0) >= len(levels):
        raise InputError(f"some images of {path} have no folder at depth {depth}; lower --depth")
    if has_table and len(set(levels[depth])) == 1:
        raise InputError(
            f"{path} holds a table, which is not read; if its images are of one class, give --label"
        )
    return list(levels[depth])


def _likely_depths(path: Path, folders: Sequence[list[str]], model: "Model") -> list[int]:
    """Return the depths whose folders are named like the model's classes.

    If there is none, a folder of folders holds new classes, unless it may be one class itself.
    """
    levels, forms = list(zip(*folders, strict=False)), set(map(_form, model.classes))
    if likely := [n for n, level in enumerate(levels) if not forms.isdisjoint(map(_form, level))]:
        return likely
    if len({tuple(own[:-1]) for own in folders}) > 1:
        return []
    # Subfolders of a class are often numbered, or have names that the model's own images had.
    earlier = {folder for name in model.names for folder in name.split("/")[1:-1]}
    names = set(levels[-1])
    are_parts = all(re.search(r"\d", name) or split_of(name)[0] for name in names)
    beside_classes = any(other.name in model.classes for other in path.resolve().parent.glob("*/"))
    return [] if are_parts or beside_classes or names & earlier else [len(levels) - 1]


def _form(name: str) -> str:
    """Return what numbered names have in common, so that s10 is like s9, but 2019 is not like 9."""
    return re.sub(r"\d{1,3}", "0", as_text(name))


if __name__ == "__main__":
    main(prog_name="python -m study.add")
