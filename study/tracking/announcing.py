"""Store a launch's plan, with the images and the code that its results will need."""

import getpass
import json
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from study.planning.plan import Plan
from study.tracking import bookmarks, files, launches, uris, views
from study.tracking.experiments import LAUNCHED_TAG
from study.tracking.facts import plugins_digest
from study.tracking.faults import FAULTS
from study.tracking.records import Launch, Record
from study.tracking.store import DATASETS, Store
from tasks import artifacts
from tasks.data.dataset import Dataset


def begin(
    store: Store, launch: Launch, plan: Plan, datasets: Mapping[str, Dataset], *, upload: bool
) -> None:
    """Store what isn't there yet. The launch is listed last of all, when it is whole."""
    config, home = plan.config, launches.folder(launch.id)
    private: dict = {
        f"{home}/fills/{name}/{picture}": content
        for name, occlusion in config.occlusions.items()
        for picture, content in occlusion.files().items()
    }
    for name, dataset in datasets.items():
        store.datasets[key := launch.datasets[name].key] = dataset
        private[f"{DATASETS}/{key}.npz"] = dataset.save
    if upload or store.at_home:
        store.files.write({n: c for n, c in private.items() if not store.files.holds(n)})
    else:
        missing = {n: c for n, c in private.items() if not (store.private / n).is_file()}
        files.write_into(store.private, missing)

    if not store.files.holds(file := f"{home}/plan.json"):
        code = artifacts.pack_plugins(config.plugins)
        store.files.write({f"{home}/{name}": content for name, content in code.items()})
        store.files.write({file: launches.PLAN.dump_json(launch)})
    _tag(store, launch, plan)

    connection = store.connection
    address = None if connection.embedded else uris.remembered(connection.uri)
    writer = bookmarks.writer(connection.out)
    mark = bookmarks.Bookmark(launch.id, address, writer, plugins_digest(config.plugins))
    bookmarks.write(connection.out, store.name, mark)


def upload_factors(store: Store, records: Iterable[Record]) -> None:
    """Send the factors that earlier launches kept on this machine."""

    def upload(record: Record) -> None:
        here = {name: path for name in record.private if (path := store.path(record, name))}
        there = store.artifacts(record.artifact_uri)
        there.write({name: path for name, path in here.items() if not there.holds(name)})

    with ThreadPoolExecutor(store.runs.threads) as threads:
        try:
            list(threads.map(upload, records))
        except BaseException:
            store.connection.patiently.give_up()
            raise


def _tag(store: Store, launch: Launch, plan: Plan) -> None:
    points = [(point, 1) for point in plan.grid] + [(c.axes, c.points + 1) for c in plan.cells]
    now = time.time()
    tags = views.experiment_tags(launch, points, now)
    tags[LAUNCHED_TAG] = str(now)
    tags[launches.LAUNCH_TAG + launch.id] = json.dumps({"time": now, "user": _user()})
    client, patiently, experiment = store.client, store.connection.patiently, store.experiment
    for key, value in tags.items():
        if experiment.tags.get(key) != value:
            patiently(partial(client.set_experiment_tag, experiment.experiment_id, key, value))
            experiment.tags[key] = value
    for key in views.outdated(experiment.tags):
        with suppress(*FAULTS):  # Another launch may have been quicker.
            client.delete_experiment_tag(experiment.experiment_id, key)


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return ""
