"""Find or create the MLflow experiment that holds a study."""

import uuid

from mlflow.entities import Experiment

from study.tracking import database
from study.tracking.connection import Connection
from study.tracking.records import FORMAT
from tasks.errors import InputError, unknown

FORMAT_TAG, LAUNCHED_TAG = "study.format", "study.launched"


def open_study(connection: Connection, name: str) -> Experiment:
    """Return the experiment that a launch writes to, creating it if need be."""
    client = connection.client
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "active":
        client.set_experiment_tag(_check_format(experiment).experiment_id, FORMAT_TAG, str(FORMAT))
        return experiment
    if experiment:  # Deleted in the UI. It keeps its name and refuses runs, so move it aside.
        former = experiment.experiment_id
        client.restore_experiment(former)
        client.rename_experiment(former, f"{name} (deleted, {former})")
        client.delete_experiment(former)
    folder = (connection.out / database.ARTIFACTS / uuid.uuid4().hex[:8]).resolve()
    location = None if connection.served else folder.as_uri()
    return client.get_experiment(
        client.create_experiment(name, location, {FORMAT_TAG: str(FORMAT)})
    )


def find_study(connection: Connection, name: str | None) -> Experiment:
    """Return the study of that name, or without one the study that was launched last."""
    ours = f"tags.`{FORMAT_TAG}` != ''"
    found = connection.client.search_experiments(filter_string=ours, max_results=50_000)
    studies = {experiment.name: experiment for experiment in found}
    if name in studies:
        return _check_format(studies[name])
    if not studies:
        raise InputError("the MLflow store holds no study; run `python -m study.launch` first")
    if name:
        raise unknown("study", name, studies)
    return _check_format(max(found, key=lambda e: float(e.tags.get(LAUNCHED_TAG, 0))))


def _check_format(experiment: Experiment) -> Experiment:
    if int(experiment.tags.get(FORMAT_TAG, FORMAT)) > FORMAT:
        raise InputError(f"the study {experiment.name} was stored by a newer nmf-study; upgrade")
    return experiment
