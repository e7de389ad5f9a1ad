"""Read a study's trials from MLflow.

Besides its runs, a study's experiment has these artifacts of its own:

    study/launches/ID/plan.json             a launch's plan
    study/launches/ID/searches/CELL.json    the trials that a search has asked for
    study/launches/ID/plugins/N/            each plugin's files
    study/launches/ID/fills/NAME/           an occlusion's pictures      (private)
    study/datasets/KEY.npz                  the prepared images          (private)

Private files, among them each run's factors, are artifacts only where those lie under --out or the
user asks. Otherwise they have the same paths under OUT/mlartifacts/private, where a launch
also keeps a copy of each run's other files, so that it need not download them.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from study.tracking import bulk, database, experiments, files, isolation, runs
from study.tracking.connection import Connection, explained
from study.tracking.files import Artifacts, Content
from study.tracking.records import Record, Unavailable
from study.tracking.runs import Runs, StoredRun
from tasks.artifacts import FACTORS
from tasks.data.dataset import Dataset
from tasks.errors import InputError

with isolation.importing():
    from mlflow.entities import Experiment
    from mlflow.exceptions import MlflowException

TRIAL_TAG, SEARCH_TAG, DESCRIPTION_TAG = "study.trial", "study.search", "study.description"
NODE_TAG, CAUSE_TAG = "node", "cause"
DATASETS = "study/datasets"


class Store:
    """A study's experiment.

    Attributes:
        private: The folder of the files that don't leave this machine.
        at_home: Whether the experiment's artifacts lie under --out.
        datasets: Those that have been read, by their keys.
    """

    def __init__(self, connection: Connection, experiment: Experiment) -> None:
        self.connection, self.experiment = connection, experiment
        self.client, self.name = connection.client, experiments.study_name(connection, experiment)
        self.files = self.artifacts(experiment.artifact_location)
        kind = bulk.BulkRuns if bulk.fits(connection) else runs.ClientRuns
        self.runs: Runs = kind(connection, experiment)
        root = (connection.out / database.ARTIFACTS).resolve()
        self.private = root / "private"
        folder = self.files.folder
        self.at_home = bool(folder and folder.is_relative_to(root) and not connection.served)
        self.datasets: dict[str, Dataset] = {}

    @contextmanager
    def using(self) -> Iterator[None]:
        """Use the store in here, once its connection's block has ended."""
        uri = None if self.connection.embedded else self.connection.uri
        with isolation.applied(), explained(self.connection.out, uri):
            yield

    def artifacts(self, uri: str) -> Artifacts:
        return Artifacts(self.connection, uri)

    def records(self) -> dict[str, Record]:
        """Return each trial's record, by its identity."""
        records: dict[str, Record] = {}
        for run in self.runs.read():
            self.keep(records, run)
        return records

    def keep(self, records: dict[str, Record], run: StoredRun) -> None:
        """Add a run to `records`, where a finished run counts before any failed one."""
        if (record := to_record(run)) and self._intact(record):
            known = records.setdefault(record.id, record)
            if known.cause and not record.cause:
                records[record.id] = record

    def record(self, run_id: str) -> Record:
        """Return the record of one finished trial."""
        with self.using():
            try:
                run = self.connection.patiently(lambda: self.client.get_run(run_id))
            except MlflowException as error:
                if error.get_http_status_code() >= 500:
                    raise
                run = None
        if not run or run.info.experiment_id != self.experiment.experiment_id:
            raise InputError(f"{self.name} has no run {run_id}; see run_id in results.csv")
        record = to_record(runs.stored(run))
        if not record or record.cause or not self._intact(record):
            raise InputError(f"the run {run_id} is not a finished trial")
        return record

    def artifact(self, record: Record, name: str) -> bytes:
        """Return one of a trial's files, or raise Unavailable."""
        if path := self.path(record, name):
            return path.read_bytes()
        what = f"{name} of the run {record.run_id}"
        return self._fetch(self.artifacts(record.artifact_uri), name, Path.read_bytes, what)

    def path(self, record: Record, name: str) -> Path | None:
        """Return one of a trial's files, if it is whole and on this machine."""
        if (size := record.private.get(name, record.files.get(name))) is None:
            return None
        local = files.local_folder(record.artifact_uri)
        for folder in (local, self.private / record.run_id):
            if folder and files.intact(folder, {name: size}):
                return folder / name
        return None

    def own_file(self, name: str, reader: Callable[[Path], Content], what: str) -> Content:
        """Read one of the experiment's own files, or raise Unavailable."""
        if (self.private / name).is_file():
            return reader(self.private / name)
        return self._fetch(self.files, name, reader, what)

    def dataset(self, key: str) -> Dataset:
        if key not in self.datasets:
            name = f"{DATASETS}/{key}.npz"
            self.datasets[key] = self.own_file(name, Dataset.read, "the study's images")
        return self.datasets[key]

    def history(self, record: Record, metric: str) -> dict[int, float]:
        with self.using():
            read = partial(self.client.get_metric_history, record.run_id, metric)
            points = self.connection.patiently(read)
        return dict(sorted((point.step, point.value) for point in points))

    def _intact(self, record: Record) -> bool:
        """A power cut can leave empty files, and a plain path may be another machine's.

        Files that a server holds are taken on trust.
        """
        folder = files.local_folder(record.artifact_uri)
        return not folder or files.intact(folder, record.files)

    def _fetch(
        self, source: Artifacts, name: str, reader: Callable[[Path], Content], what: str
    ) -> Content:
        with self.using():
            if source.holds(name):
                return source.read(name, reader)
        if self.at_home:
            remedy = "launch the study again, or if the store was copied, copy `mlartifacts` too"
        elif source.folder and not name.startswith(DATASETS) and name not in FACTORS:
            remedy = self.files.plain_path
        else:
            remedy = (
                "images, and what is made from them, stay under the --out of the launch. "
                "Give that --out, or launch there again with --upload-images"
            )
        raise Unavailable(f"cannot find {what}; {remedy}")


def to_record(run: StoredRun) -> Record | None:
    """Only a run that was written to its end is a record: its status is the last thing set."""
    tags = run.tags
    if TRIAL_TAG not in tags or run.status not in ("FINISHED", "FAILED"):
        return None
    description = json.loads(tags[DESCRIPTION_TAG])
    description.pop("distances", None)  # Format 1 repeated them here.
    return Record(
        id=tags[TRIAL_TAG],
        run_id=run.id,
        artifact_uri=run.artifact_uri,
        node=tags.get(NODE_TAG, ""),
        metrics=run.metrics,
        cause=tags.get(CAUSE_TAG, "unknown") if run.status == "FAILED" else None,
        **description,
    )
