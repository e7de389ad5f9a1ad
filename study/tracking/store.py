"""Find a study's experiment in MLflow, and read its launches and trials.

Besides its runs, the experiment has these artifacts of its own:

    study/launches/ID/plan.json             a launch's plan
    study/launches/ID/searches/CELL.json    the trials that a search has asked for
    study/launches/ID/plugins/              the plugins' code
    study/launches/ID/plugins/data/         the files that they read     (private)
    study/launches/ID/config.yaml           its config                   (private)
    study/launches/ID/fills/NAME/           an occlusion's pictures      (private)
    study/datasets/KEY.npz                  the prepared images          (private)

Private files may show the user's images, and so may each run's W and H. They are artifacts only if
the artifacts lie under --out, or with --upload-images. Otherwise they have the same paths under
OUT/mlartifacts/private. A launch also keeps a copy of each run's other files there, so that it need
not download them.
"""

import json
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from pydantic import TypeAdapter

from study.system import processes
from study.tracking import addresses, database, format_1, isolation, views
from study.tracking.connection import Artifacts, Connection, T, intact, local_folder, write_into
from study.tracking.database import FORMAT_TAG
from study.tracking.facts import plugins_digest
from study.tracking.records import FORMAT, Launch, Record, Unavailable
from tasks.data.dataset import Dataset
from tasks.errors import InputError, unknown
from tasks.methods.plugins import DATA, Plugin, unpack
from tasks.trial import artifacts

with isolation.importing():
    from mlflow.entities import Experiment, Run, ViewType
    from mlflow.exceptions import MlflowException
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

TRIAL_TAG, SEARCH_TAG, DESCRIPTION_TAG = "study.trial", "study.search", "study.description"
NODE_TAG, CAUSE_TAG = "node", "cause"
LAUNCHED_TAG = "study.launched"
LAUNCH_TAG = "study.launch."
"""With a launch's identity after it, the tag that says when it last ran, and who ran it."""
LAUNCHES, DATASETS, CONFIG = "study/launches", "study/datasets", "config.yaml"
PLAN = TypeAdapter(Launch)
PAGE = 1000
_FORMAT_2_OCCLUSIONS = {"band", "pixels", "rectangles", "square"}
UNTRUSTED = (
    "a stored plugin runs only for the user who launched it. If you have read it and trust it, "
    "give --trust-plugins, or `trust_plugins=True` to `study.load`"
)


class Started(NamedTuple):
    """When a launch was last started, and by whom."""

    id: str
    time: float
    user: str


class Store:
    """A study's experiment.

    Attributes
    ----------
    files
        The experiment's own artifacts.
    private
        The folder of the files that don't leave this machine.
    at_home
        Whether the experiment's artifacts lie under --out.
    datasets
        The datasets that have been read, by their keys.
    vouched
        Whether the user has said that the study's plugins may be executed, whoever wrote them.
    """

    def __init__(self, connection: Connection, experiment: Experiment) -> None:
        self.connection, self.experiment = connection, experiment
        self.client, self.using = connection.client, connection.using
        self.name = _name(connection, experiment)
        root = (connection.out / database.ARTIFACTS).resolve()
        self.private = root / "private"
        # A service behind one of MLflow's plugins may give artifacts to runs only.
        self.files = Artifacts(connection, experiment.artifact_location or self.private.as_uri())
        folder = self.files.folder
        self.at_home = bool(folder and folder.is_relative_to(root) and not connection.served)
        self.datasets: dict[str, Dataset] = {}
        self.vouched = False

    def launches(self) -> list[Started]:
        """Return the study's launches, the latest first."""
        started = [
            Started(key.removeprefix(LAUNCH_TAG), **json.loads(value))
            for key, value in self.experiment.tags.items()
            if key.startswith(LAUNCH_TAG)
        ]
        if self.files.size(format_1.MANIFEST):
            created = self.experiment.creation_time or 0
            started.append(Started(format_1.LAUNCH, created / 1000, ""))
        return sorted(started, key=lambda launch: -launch.time)

    def last_launch(self) -> str | None:
        """Return the identity of the last launch from this output folder, or else of the latest."""
        known = [launch.id for launch in self.launches()]
        mark = addresses.read_bookmark(self.connection.out, self.name)
        return mark.launch if mark and mark.launch in known else next(iter(known), None)

    def launch(self, id: str | None = None) -> Launch:
        """Return the plan of the launch with this identity, or of the `last_launch`."""
        if not (id := id or self.last_launch()):
            raise InputError(f"the store has no plan for {self.name}; launch the study again")
        if id not in (known := [launch.id for launch in self.launches()]):
            raise unknown("launch", id, known)
        if id == format_1.LAUNCH:
            return format_1.launch(self)
        name = f"{LAUNCHES}/{id}/plan.json"
        plan = PLAN.validate_json(self.own_file(name, Path.read_bytes, f"the plan of {self.name}"))
        if not plan.versions:  # Format 2 kept none.
            return _from_format_2(plan)
        with suppress(Unavailable):
            config = self.own_file(f"{LAUNCHES}/{id}/{CONFIG}", Path.read_bytes, "its config")
            return replace(plan, config=config.decode())
        return plan

    def search_trials(self, launch: str, cell: str) -> list[str]:
        """Return the identities of the trials that a search has asked for."""
        what = f"the list of the search {cell}"
        return json.loads(self.own_file(search_file(launch, cell), Path.read_bytes, what))

    def launch_files(self, launch: str, folder: str, names: list[str]) -> dict[str, bytes]:
        """Return the plugins' files, or an occlusion's."""
        home = f"{LAUNCHES}/{launch}/{folder}"
        return {name: self.own_file(f"{home}/{name}", Path.read_bytes, name) for name in names}

    def plugins(self, launch: Launch, record: Record | None = None) -> tuple[Plugin, ...]:
        """Return a launch's plugins, which may be anybody's code. Format 1 has them in each run."""
        files = self.launch_files(launch.id, artifacts.PLUGINS, launch.plugins)
        if record and launch.id == format_1.LAUNCH:
            packed = (name for name in record.files if name.startswith(f"{artifacts.PLUGINS}/"))
            files = {name.partition("/")[2]: self.artifact(record, name) for name in packed}
        inside = {
            name: content
            for name, content in files.items()
            if not Path(name).anchor and ".." not in Path(name).parts
        }
        with tempfile.TemporaryDirectory() as folder:
            write_into(Path(folder), inside)
            return unpack(Path(folder))

    def trusted_plugins(self, launch: Launch, record: Record | None = None) -> tuple[Plugin, ...]:
        """Return a launch's plugins if the user has launched this code, or vouches for it."""
        out = self.connection.out
        with suppress(Unavailable, OSError):
            plugins = self.plugins(launch, record)
            mark, code = addresses.read_bookmark(out, self.name), plugins_digest(plugins)
            # Earlier releases left no note, and neither does a user without a home folder.
            from_here = mark and (mark.writer, mark.plugins) == (addresses.writer(out), code)
            if self.vouched or from_here or _note(code).exists():
                return plugins
        return ()

    def links(self, launch: str, server: str = "") -> list[str]:
        """Return the lines that lead to a launch's charts on `server`, or the tracking server."""
        id, uri = self.experiment.experiment_id, self.connection.uri
        if _on_databricks(self.connection):
            return [f"{get_databricks_host_creds(uri).host.rstrip('/')}/ml/experiments/{id}"]
        if not (server or uri.startswith("http")):  # Only its plugin knows where its UI is.
            return [f"Open the experiment {self.name} in the UI of {self.connection.where}."]
        return views.links(server or addresses.without_login(uri), id, self.experiment.tags, launch)

    def runs(self, *, deleted_too: bool = False) -> Iterator[Run]:
        """Yield the experiment's runs, newest first."""
        which = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        search = partial(self.client.search_runs, [self.experiment.experiment_id], "", which)
        return _pages(lambda **page: self.connection.retry(partial(search, **page)))

    def records(self) -> dict[str, Record]:
        """Return each trial's record, by its identity."""
        records: dict[str, Record] = {}
        for run in self.runs():
            keep(records, run)
        return records

    def record(self, run_id: str) -> Record:
        """Return the record of one finished trial."""
        with self.using():
            try:
                run = self.connection.retry(lambda: self.client.get_run(run_id))
            except MlflowException as error:
                if error.get_http_status_code() >= 500:
                    raise
                run = None
        if not run or run.info.experiment_id != self.experiment.experiment_id:
            raise InputError(f"{self.name} has no run {run_id}; see run_id in results.csv")
        if not (record := _whole_record(run)) or record.cause:
            raise InputError(f"the run {run_id} is not a finished trial")
        return record

    def artifact(self, record: Record, name: str) -> bytes:
        """Return one of a trial's files, or raise Unavailable."""
        if path := self.path(record, name):
            return path.read_bytes()
        source = Artifacts(self.connection, record.artifact_uri)
        return self._fetch(source, name, Path.read_bytes, f"{name} of the run {record.run_id}")

    def path(self, record: Record, name: str) -> Path | None:
        """Return one of a trial's files, if it is whole and on this machine."""
        if (size := record.private.get(name, record.files.get(name))) is None:
            return None
        for folder in (local_folder(record.artifact_uri), self.private / record.run_id):
            if folder and intact(folder, {name: size}):
                return folder / name
        return None

    def own_file(self, name: str, reader: Callable[[Path], T], what: str) -> T:
        """Read one of the experiment's own files, or raise Unavailable."""
        if (self.private / name).is_file():
            return reader(self.private / name)
        return self._fetch(self.files, name, reader, what)

    def dataset(self, key: str) -> Dataset:
        """Return the prepared images that are stored under a key, or raise Unavailable."""
        if key not in self.datasets:
            name = f"{DATASETS}/{key}.npz"
            self.datasets[key] = self.own_file(name, Dataset.read, "the study's images")
        return self.datasets[key]

    def history(self, record: Record, metric: str) -> dict[int, float]:
        """Return a metric's value at each step, as for the curve of a fit's error."""
        with self.using():
            read = partial(self.client.get_metric_history, record.run_id, metric)
            points = self.connection.retry(read)
        return dict(sorted((point.step, point.value) for point in points))

    def _fetch(self, source: Artifacts, name: str, reader: Callable[[Path], T], what: str) -> T:
        with self.using():
            size = source.size(name)
            if size or (size == 0 and name.endswith(".py")):  # A power cut empties the others.
                return source.read(name, reader)
        if self.at_home:
            remedy = "`mlartifacts` must be beside mlflow.db, so copy the output folder whole"
        elif source.folder and not is_private(name):
            remedy = self.files.plain_path
        else:
            remedy = (
                "images, and what is made from them, stay on the machine that launched the study. "
                "Launch it there again with --upload-images"
            )
        raise Unavailable(f"cannot find {what}; {remedy}")


def _from_format_2(plan: Launch) -> Launch:
    """Mark its plugins' occlusions, whose names may since have become those of built-in ones."""
    shapes = {spec["shape"] for spec in plan.occlusions.values()} - _FORMAT_2_OCCLUSIONS
    return replace(plan, own=[f"occlusion {shape}" for shape in sorted(shapes)])


def is_private(name: str) -> bool:
    """Return whether a run's or the experiment's file may show images, or their names."""
    inner = re.sub(rf"^{LAUNCHES}/\w+/", "", name)
    folders = DATASETS, CONFIG, "fills/", f"{artifacts.PLUGINS}/{DATA}/"
    return inner in artifacts.FACTORS or inner.startswith(folders)


def trust(plugins: tuple[Plugin, ...]) -> None:
    """Note that the user has launched these plugins. A study's folder can't forge this note."""
    with suppress(OSError):
        (note := _note(plugins_digest(plugins))).parent.mkdir(parents=True, exist_ok=True)
        note.touch()


def _note(code: str) -> Path:
    return platformdirs.user_state_path("nmf-study") / "launched-plugins" / code


def search_file(launch: str, cell: str) -> str:
    """Return the name of the artifact that lists a search's trials."""
    home = "study" if launch == format_1.LAUNCH else f"{LAUNCHES}/{launch}"
    return f"{home}/searches/{cell}.json"


def keep(records: dict[str, Record], run: Run) -> None:
    """Add a run to `records`, where a finished run counts before any failed one."""
    if record := _whole_record(run):
        known = records.setdefault(record.id, record)
        if known.cause and not record.cause:
            records[record.id] = record


def to_record(run: Run, status: str, metrics: dict[str, float]) -> Record:
    """Return the record of a trial's run."""
    tags = run.data.tags
    description = json.loads(tags[DESCRIPTION_TAG])
    description.pop("distances", None)  # Format 1 repeated them here.
    return Record(
        id=tags[TRIAL_TAG],
        run_id=run.info.run_id,
        artifact_uri=run.info.artifact_uri,
        node=tags.get(NODE_TAG, ""),
        metrics=metrics,
        cause=tags.get(CAUSE_TAG, "unknown") if status == "FAILED" else None,
        **description,
    )


def _whole_record(run: Run) -> Record | None:
    """Return the record of a run, or None if it is not a completely stored trial.

    A run gets its status last. Local files are checked too, since a power cut can leave them empty
    and a plain path may be another machine's. Files that a server holds are not checked.
    """
    if TRIAL_TAG not in run.data.tags or run.info.status not in ("FINISHED", "FAILED"):
        return None
    record = to_record(run, run.info.status, run.data.metrics)
    folder = local_folder(record.artifact_uri)
    return record if not folder or intact(folder, record.files) else None


def existing_study(connection: Connection, name: str) -> Store | None:
    """Return the study that a launch would go on with, and change nothing."""
    experiment = _ours(connection, _folder(connection) + name)
    return _opened(connection, experiment) if experiment and _is_active(experiment) else None


def open_study(connection: Connection, name: str) -> Store:
    """Return the study that a launch writes to, creating it if need be."""
    store = existing_study(connection, name) or _opened(
        connection, connection.retry(lambda: _create(connection, _folder(connection) + name))
    )
    if store.experiment.tags[FORMAT_TAG] != str(FORMAT):
        store.client.set_experiment_tag(store.experiment.experiment_id, FORMAT_TAG, str(FORMAT))
    return store


def find_study(connection: Connection, name: str | None) -> Store:
    """Return the study of that name, or without one the study that was launched last."""
    if name and (store := existing_study(connection, name)):
        return store
    folder = _folder(connection)
    marked = f"tags.`{FORMAT_TAG}` != ''"
    search = partial(connection.client.search_experiments, filter_string=marked)
    studies = [found for found in _pages(search) if found.name.startswith(folder)]
    if not studies:
        raise InputError(f"{connection.where} holds no study; run `nmf-study launch` first")
    if name:
        error = unknown("study", name, [_name(connection, study) for study in studies])
        raise error if connection.embedded else InputError(f"in {connection.where}: {error}")
    return _opened(connection, max(studies, key=lambda e: float(e.tags.get(LAUNCHED_TAG, 0))))


def _opened(connection: Connection, experiment: Experiment) -> Store:
    """Return an experiment's store, unless its format is newer than ours."""
    with suppress(ValueError):
        if int(experiment.tags[FORMAT_TAG]) <= FORMAT:
            return Store(connection, experiment)
    raise InputError(f"the study {experiment.name} was stored by a newer nmf-study; upgrade")


def _pages(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(max_results=PAGE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _name(connection: Connection, experiment: Experiment) -> str:
    """Return a study's name, which on Databricks is the end of its experiment's."""
    return experiment.name.rpartition("/")[2] if _on_databricks(connection) else experiment.name


def _on_databricks(connection: Connection) -> bool:
    return connection.uri.startswith("databricks")


def _folder(connection: Connection) -> str:
    """Return what precedes a study's name. Databricks wants a path, so it is the user's home."""
    if not _on_databricks(connection):
        return ""
    login = get_databricks_host_creds(connection.uri)
    user = http_request_safe(login, "/api/2.0/preview/scim/v2/Me", "GET").json()["userName"]
    return f"/Users/{user}/"


def _ours(connection: Connection, path: str) -> Experiment | None:
    """Return the experiment of that name, deleted or not. Someone else's is an InputError."""
    experiment = connection.client.get_experiment_by_name(path)
    if experiment and FORMAT_TAG not in experiment.tags:
        kind = "an" if _is_active(experiment) else "a deleted"
        raise InputError(
            f"{connection.where} has {kind} experiment {path!r} that is not nmf-study's; "
            "give the study another name=NAME"
        )
    return experiment


def _create(connection: Connection, path: str) -> Experiment:
    """Create the experiment, or return the one that another launch has just created."""
    client, out = connection.client, connection.out
    out.mkdir(parents=True, exist_ok=True)
    with processes.locked(out / ".experiments.lock", "creating a study", connection.announce):
        if former := _ours(connection, path):
            if _is_active(former):
                return former
            # Deleted in the UI. It keeps its name and refuses runs, so move it aside.
            client.restore_experiment(former.experiment_id)
            client.rename_experiment(
                former.experiment_id, f"{path} (deleted, {former.experiment_id})"
            )
            client.delete_experiment(former.experiment_id)
        folder = (out / database.ARTIFACTS / uuid.uuid4().hex[:8]).resolve()
        location = None if connection.served else folder.as_uri()
        try:
            id = client.create_experiment(path, location, {FORMAT_TAG: str(FORMAT)})
        except MlflowException:
            if experiment := _ours(connection, path):  # From another machine, or a lost answer.
                return experiment
            raise
    return client.get_experiment(id)


def _is_active(experiment: Experiment) -> bool:
    return experiment.lifecycle_stage == "active"
