"""`python -m study.export`: take the winner home."""

from pathlib import Path

import click

from study.cli.console import command, out_option, tracking_option
from tasks.errors import InputError, unknown


@command
@click.argument("name")
@click.argument("file", metavar="MODEL.npz", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--run", "run_id", metavar="RUN_ID", help="Export this run instead of the best.")
@click.option("--dataset", metavar="NAME", help="Which dataset's best, where there are several.")
@click.option("--distance", metavar="D", help="By default, the one that the search maximised.")
@out_option
@tracking_option
def main(
    name: str,
    file: Path,
    run_id: str | None,
    dataset: str | None,
    distance: str | None,
    out: Path,
    tracking_uri: str | None,
) -> None:
    """Write the study's best model by validation to MODEL.npz, and log it as an MLflow model."""
    if file.suffix.lower() != ".npz":
        raise InputError(f"the model's file name must end in .npz, not {file}")
    from study.cli import terminal
    from study.results import winner
    from study.results.gathering import planned
    from study.tracking.connection import connect
    from study.tracking.experiments import find_study
    from study.tracking.models import log_model
    from study.tracking.records import describe
    from study.tracking.store import Store
    from tasks.methods import catalogue

    if file.exists():
        winner.refuse_to_replace(file)
    with connect(out, tracking_uri) as connection:
        store = Store(connection, find_study(connection, name))
        manifest = store.manifest()
        condition, _, searched = (manifest.objective or "").partition("/")
        record = store.record(run_id) if run_id else None
        measured = record.distances if record else manifest.distances
        distance = distance or (searched if searched in measured else measured[0])
        if distance not in measured:
            raise unknown("distance", distance, measured)
        if record is None:
            records = planned(store, manifest, store.records())
            record = winner.choose(records, dataset, f"{condition}/{distance}")
        model = winner.rebuild(store, record, distance)
        file.parent.mkdir(parents=True, exist_ok=True)
        model.save(file)
        with_plugins = distance not in catalogue.distances()
        address = log_model(store, record, file, with_plugins=with_plugins)

    terminal.say(f"{describe(record.axes)}, with the {distance} distance", "bold")
    for key, rate in sorted(model.about.items()):
        if key.startswith(("rr/", "val/")):
            terminal.say(f"  {key}: {rate:.3f}")
    validated = {d: record.metrics.get(f"val/{condition}/{d}", 0) for d in record.distances}
    if validated[better := max(validated, key=validated.__getitem__)] > validated[distance]:
        terminal.say(f"On validation, --distance {better} does better: {validated[better]:.3f}")
    terminal.say(f"Model:   {file}")
    terminal.say(f"MLflow:  {address} (run {record.run_id})")
    plugin = " --plugin FILE.py" if with_plugins else ""
    terminal.say(f"Label images:  python -m study.predict {file} IMAGE_OR_FOLDER{plugin}")


if __name__ == "__main__":
    main(prog_name="python -m study.export")
