"""Store a launch's plan, with the images and the code that its results will need."""

import getpass
import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from study.config.loading import Config
from study.tracking import bookmarks, files, launches
from study.tracking.connection import without_password
from study.tracking.experiments import LAUNCHED_TAG
from study.tracking.facts import plugins_digest
from study.tracking.records import Launch, Record
from study.tracking.store import DATASETS, Store, holds
from study.tracking.views import experiment_tags
from tasks import artifacts, names
from tasks.data.dataset import Dataset


def begin(
    store: Store, launch: Launch, config: Config, datasets: Mapping[str, Dataset], *, upload: bool
) -> None:
    """Store what isn't there yet. The launch is listed last of all, when it is whole."""
    home = launches.folder(launch.id)
    private: dict = {
        f"{home}/fills/{name}/{file}": content
        for name, occlusion in config.occlusions.items()
        for file, content in occlusion.files().items()
    }
    for name, dataset in datasets.items():
        store.datasets[key := launch.datasets[name].key] = dataset
        private[f"{DATASETS}/{key}.npz"] = dataset.save
    if upload or store.at_home:
        files.write(store.files, {n: c for n, c in private.items() if not holds(store.files, n)})
    else:
        missing = {n: c for n, c in private.items() if not (store.private / n).is_file()}
        files.write_into(store.private, missing)

    if not holds(store.files, plan := f"{home}/plan.json"):
        code = artifacts.pack_plugins(config.plugins)
        files.write(store.files, {f"{home}/{name}": content for name, content in code.items()})
        files.write(store.files, {plan: launches.PLAN.dump_json(launch)})
    _tag(store, launch, config)

    connection = store.connection
    address = None if connection.embedded else without_password(connection.uri)
    writer = bookmarks.writer(connection.out)
    mark = bookmarks.Bookmark(launch.id, address, writer, plugins_digest(config.plugins))
    bookmarks.write(connection.out, store.name, mark)


def upload_factors(store: Store, records: Iterable[Record]) -> None:
    """Send the factors that earlier launches kept on this machine."""
    for record in records:
        here = {name: path for name in record.private if (path := store.path(record, name))}
        if here and not holds(repository := store.repository(record.artifact_uri), artifacts.BASIS):
            files.write(repository, here)


def _tag(store: Store, launch: Launch, config: Config) -> None:
    axes = (a for block in config.blocks for a, values in block.values.items() if values != (None,))
    objective = launch.objective
    condition = names.condition(next(iter(launch.conditions.values())).set, objective.condition)
    tags = experiment_tags(
        axes=[axis for axis in dict.fromkeys(axes) if axis not in ("loss", "train_occlusion")],
        conditions=launch.conditions,
        distances=launch.distances,
        objective=f"{condition}/{objective.distance}" if objective.measure == names.RATE else None,
    )
    now = time.time()
    tags[LAUNCHED_TAG] = str(now)
    tags[launches.LAUNCH_TAG + launch.id] = json.dumps({"time": now, "user": _user()})
    for key, value in tags.items():
        if store.experiment.tags.get(key) != value:
            store.client.set_experiment_tag(store.experiment.experiment_id, key, value)
            store.experiment.tags[key] = value


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return ""
