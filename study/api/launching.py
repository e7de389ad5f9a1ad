"""`study.run`: launch a study."""

import importlib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any, Literal, overload

from study.cli import terminal
from study.config.loading import Arrays, Config, load
from study.execution import runner
from study.execution.pool import Placement
from study.planning.design import Design
from study.planning.plan import expand
from study.system import interrupts
from study.tracking import addresses
from tasks import manifest
from tasks.data import sources
from tasks.errors import InputError
from tasks.methods.parameters import Number
from tasks.system import replacing

if TYPE_CHECKING:
    from study.results.results import Results

Given = str | Path | Mapping[str, Any]
SALT = ".salt"
"""A file in the study's folder. `fresh` writes a random text into it, which is then part of every
trial's identity, so that no earlier trial is reused."""
WORKERS = Number(0, 10_000, integer=True)


@overload
def run(
    config: Given = ..., *overrides: str, dry_run: Literal[False] = ..., **options: Any
) -> "Results": ...
@overload
def run(
    config: Given = ..., *overrides: str, dry_run: bool, **options: Any
) -> "Results | None": ...
def run(  # type: ignore[misc]
    config: Given = "quick",
    *overrides: str,
    datasets: Arrays | None = None,
    out: str | Path = "runs",
    data_dir: str | Path | None = None,
    workers: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    upload_images: bool = False,
    fresh: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> "Results | None":
    """Run a study, or whatever part of it is still missing, and write its report.

    This is what `nmf-study launch` does. It uses Ray if you have already started it, and
    otherwise starts its own.

    Parameters
    ----------
    config : str, Path or dict
        A YAML file, the name of a shipped study, or a dict with the keys of a config.
    *overrides : str
        Each is ``KEY=VALUE``, and replaces one key of the config, as on the command line.
    datasets : dict, optional
        Maps a name to a pair ``(images, labels)`` of arrays. The config's ``dataset`` may use
        these names, and by default uses them all. A third array may give each image's group.
    out : str or Path
        The output folder. It holds the MLflow store, and a folder for each study.
    data_dir : str or Path, optional
        The folder for the paper's databases. The default is ``STUDY_DATA``, or else a cache.
    workers : int, optional
        The number of worker processes. The default is one for each core. With 0, the trials run
        in this process, without Ray.
    address : str, optional
        The ``HOST:PORT`` of a Ray cluster to join.
    tracking_uri : str, optional
        An MLflow server or database to use in place of the store in ``out``.
    upload_images : bool
        Whether the images, and the factors made from them, may be sent to that server.
    fresh : bool
        Whether to compute every trial again. Earlier results are kept.
    dry_run : bool
        Whether to stop after checking the config and the data, and printing the plan.
    quiet : bool
        Whether to print nothing.

    Returns
    -------
    Results or None
        The results, or None for a dry run. A failed trial raises nothing, so check ``failed``.

    Raises
    ------
    InputError
        If something is wrong with the config, the data or the store.

    Examples
    --------
    >>> import study
    >>> config = {"name": "ranks", "algorithm": "nmf", "r": [4, 16], "distances": "riemannian"}
    >>> results = study.run(config, workers=0, quiet=True)
    >>> results.table[["r", "rr/clean/riemannian"]].round(1)
        r  rr/clean/riemannian
    0   4                  0.7
    1  16                  1.0
    """
    WORKERS.check("workers", workers)
    given = data_dir or os.environ.get("STUDY_DATA")
    cache = Path(given) if given else None
    uri = tracking_uri or os.environ.get(addresses.VARIABLE) or None
    plan = expand(load(config, overrides, datasets, [cache, addresses.file_at(uri or "")]))
    folder = Path(out).expanduser() / plan.config.settings.name
    manifest.check(folder, [manifest.TABLE, manifest.PAGE])
    plan.config.handover.check(folder)
    if uri:
        addresses.check(uri)
    to = runner.Destination(folder.parent, uri, upload_images)

    with interrupts.handled(), terminal.muted(quiet):
        for plugin in plan.config.plugins:
            if carried := ", ".join(path for path, _ in plugin.data):
                terminal.say(f"{plugin.filename} carries these files: {shorten(carried, 200)}")
        loaded = {
            name: sources.load(source, cache, terminal.say)
            for name, source in plan.config.sources.items()
        }
        plan = expand(plan.config, loaded)
        for name, source in plan.config.sources.items():
            summary = loaded[name].summary(*plan.seeds(name), classes=source.classes)
            terminal.show_dataset(name, summary)
        fingerprints = {name: dataset.digest[:16] for name, dataset in loaded.items()}
        _check_fingerprints(fingerprints, plan.config)
        salt = secrets.token_hex(8) if fresh else _kept_salt(folder)
        design, progress = Design(plan.config, loaded, salt), terminal.Progress(plan)

        def interrupted(results: "Results") -> None:
            from study.api.publishing import save_partial_table

            save_partial_table(results, folder)

        watcher = runner.Watcher(
            terminal.say, progress.begin, _load_report, progress.show, interrupted
        )
        if dry_run:
            terminal.show_plan(plan)
            runner.rehearse(plan, design, to, watcher)
            return None
        with runner.exclusive(folder):
            if fresh:
                with replacing(folder / SALT, durable=True) as draft:
                    draft.write_text(salt)
            plan.config.handover.write(folder, fingerprints, terminal.say)
            with progress:
                results = runner.execute(plan, design, to, Placement(workers, address), watcher)

            from study.api.publishing import publish

            publish([results], folder)
    return results


def _kept_salt(folder: Path) -> str:
    return (folder / SALT).read_text() if (folder / SALT).exists() else ""


def _check_fingerprints(fingerprints: Mapping[str, str], config: Config) -> None:
    """Refuse data that is not what the config was written for, unless the command asked for it."""
    for name, found in fingerprints.items():
        if (expected := config.settings.fingerprints.get(name, found)) != found:
            fault = (
                f"dataset {config.sources[name].path or name} differs from the one that this "
                f"config was written for: its fingerprint is {found}, not {expected}"
            )
            if not any(_changes(key, name, config) for key in config.handover.overridden):
                raise InputError(f"{fault}; to run on it as it is, add fingerprints={{}}")
            terminal.say(f"The {fault}.")


def _changes(key: str, dataset: str, config: Config) -> bool:
    """Return whether overriding a key is meant to change a dataset, and not only to find it."""
    if key.endswith(".path"):
        return False
    for name in config.sources:
        if key.startswith(f"dataset.{name}."):
            return name == dataset
    return key.partition(".")[0] in ("dataset", "grid")


def _load_report() -> None:
    """Import now what would otherwise keep every other core idle at the end."""
    for module in ("study.api.publishing", "dashboards.drawing", "matplotlib.backends.backend_pdf"):
        importlib.import_module(module)
