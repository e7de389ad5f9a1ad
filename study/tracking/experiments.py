"""Find or create the MLflow experiment that holds a study. No other experiment is changed."""

import uuid
from contextlib import suppress

from study.system import locks
from study.tracking import database, isolation, views
from study.tracking.connection import Connection
from study.tracking.database import FORMAT_TAG
from study.tracking.records import FORMAT
from study.tracking.uris import without_login
from tasks.errors import InputError, unknown

with isolation.importing():
    from mlflow.entities import Experiment
    from mlflow.exceptions import MlflowException
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.rest_utils import http_request_safe

LAUNCHED_TAG = "study.launched"
_PAGE = 1000


def existing_study(connection: Connection, name: str) -> Experiment | None:
    """Return the experiment that a launch would go on with, and change nothing."""
    experiment = _ours(connection, _folder(connection) + name)
    return _check_format(experiment) if experiment and _is_active(experiment) else None


def open_study(connection: Connection, name: str) -> Experiment:
    """Return the experiment that a launch writes to, creating it if need be."""
    path = _folder(connection) + name
    experiment = _ours(connection, path)
    if not (experiment and _is_active(experiment)):
        experiment = connection.patiently(lambda: _create(connection, path))
    if _check_format(experiment).tags[FORMAT_TAG] != str(FORMAT):
        connection.client.set_experiment_tag(experiment.experiment_id, FORMAT_TAG, str(FORMAT))
    return experiment


def find_study(connection: Connection, name: str | None) -> Experiment:
    """Return the study of that name, or without one the study that was launched last."""
    if name and (experiment := existing_study(connection, name)):
        return experiment
    studies = {study_name(connection, study): study for study in _studies(connection)}
    if not studies:
        raise InputError(f"{connection.where} holds no study; run `python -m study.launch` first")
    if name:
        error = unknown("study", name, studies)
        raise error if connection.embedded else InputError(f"in {connection.where}: {error}")
    return _check_format(max(studies.values(), key=lambda e: float(e.tags.get(LAUNCHED_TAG, 0))))


def study_name(connection: Connection, experiment: Experiment) -> str:
    """Return a study's name, which on Databricks is the end of its experiment's."""
    return experiment.name.rpartition("/")[2] if _on_databricks(connection) else experiment.name


def links(
    connection: Connection, experiment: Experiment, launch: str, server: str = ""
) -> list[str]:
    """Return the lines that lead to a launch's charts on `server`, or the tracking server."""
    id = experiment.experiment_id
    if _on_databricks(connection):
        return [f"{get_databricks_host_creds(connection.uri).host.rstrip('/')}/ml/experiments/{id}"]
    return views.links(server or without_login(connection.uri), id, experiment.tags, launch)


def _on_databricks(connection: Connection) -> bool:
    return connection.uri.startswith("databricks")


def _folder(connection: Connection) -> str:
    """Return what precedes a study's name. Databricks wants a path, so it is the user's home."""
    if not _on_databricks(connection):
        return ""
    login = get_databricks_host_creds(connection.uri)
    user = http_request_safe(login, "/api/2.0/preview/scim/v2/Me", "GET").json()["userName"]
    return f"/Users/{user}/"


def _studies(connection: Connection) -> list[Experiment]:
    folder, found, token = _folder(connection), [], None
    while True:
        page = connection.client.search_experiments(
            filter_string=f"tags.`{FORMAT_TAG}` != ''", max_results=_PAGE, page_token=token
        )
        found += [experiment for experiment in page if experiment.name.startswith(folder)]
        if not (token := page.token):
            return found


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
    with locks.holding(out / ".experiments.lock", "creating a study", connection.announce):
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


def _check_format(experiment: Experiment) -> Experiment:
    with suppress(ValueError):
        if int(experiment.tags[FORMAT_TAG]) <= FORMAT:
            return experiment
    raise InputError(f"the study {experiment.name} was stored by a newer nmf-study; upgrade")
