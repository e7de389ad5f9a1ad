"""Log an exported model as an MLflow model."""

import re
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import tasks
from study.tracking import isolation
from study.tracking.connection import FAULTS, Artifacts, write_into
from study.tracking.records import Record
from study.tracking.runs import WRITE_TAG
from study.tracking.store import Store
from tasks import serving
from tasks.methods.plugins import Plugin
from tasks.trial import artifacts

with isolation.importing():
    from mlflow import pyfunc
    from mlflow.entities import LoggedModelOutput, Metric
    from mlflow.models import Model


def log_model(
    store: Store,
    record: Record,
    file: Path,
    *,
    method: str,
    choices: Mapping[str, str],
    metrics: Mapping[str, float],
    plugins: Sequence[Plugin],
) -> str:
    """Log the model in `file`, with the code that runs it, and return its MLflow address.

    Parameters
    ----------
    method : str
        What the model's name begins with.
    choices : mapping
        What the export added to the trial's axes: the `distance` and the `gallery`.
    metrics : mapping
        The trial's metrics that also hold for the model.
    plugins : sequence of Plugin
        The plugins that the model needs. They are copied, and not executed.
    """
    client, connection = store.client, store.connection
    axes, run = record.axes, record.run_id
    experiment, mark = store.experiment.experiment_id, uuid.uuid4().hex
    words = "-".join([method, axes["dataset"], store.name])
    name = re.sub(r"[^\w-]", "_", words)[:230] + f"-{run[:8]}-{choices['gallery']}"
    params = {key: str(value) for key, value in {**axes, **choices}.items() if value is not None}
    logged = connection.create_once(
        partial(client.create_logged_model, experiment, name, run, {WRITE_TAG: mark}, params),
        partial(client.search_logged_models, [experiment], f"tags.`{WRITE_TAG}` = '{mark}'"),
    )
    id = logged.model_id
    try:
        with tempfile.TemporaryDirectory() as folder:
            data, saved = Path(folder, "model"), Path(folder, "saved")
            write_into(data, {serving.MODEL: file, **artifacts.pack_plugins(plugins)})
            pyfunc.save_model(
                saved,
                loader_module=serving.__name__,
                data_path=str(data),
                code_paths=list(tasks.__path__),
                pip_requirements=serving.requirements(choices["distance"], plugins),
                mlflow_model=Model(run_id=run, model_id=id),
            )
            made = {p.relative_to(saved).as_posix(): p for p in saved.rglob("*") if p.is_file()}
            Artifacts(connection, logged.artifact_location).write(made)
        # A model's metrics also go to its run. With the run's own timestamp, they are not repeated.
        end = connection.retry(partial(client.get_run, run)).info.end_time
        points = [Metric(key, value, end, 0, model_id=id) for key, value in metrics.items()]
        connection.retry(partial(client.log_batch, run, points))
        connection.retry(partial(client.finalize_logged_model, id, "READY"))
    except BaseException:
        with suppress(*FAULTS):
            client.delete_logged_model(id)
        raise

    def listed() -> list:
        outputs = client.get_run(run).outputs
        return [o for o in outputs.model_outputs if o.model_id == id] if outputs else []

    connection.create_once(partial(client.log_outputs, run, [LoggedModelOutput(id, 0)]), listed)
    return f"models:/{id}"
