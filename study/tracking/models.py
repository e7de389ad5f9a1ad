"""Log an exported model as an MLflow model."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from mlflow import pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model

import tasks
from study.tracking.records import Record
from study.tracking.store import Store
from tasks import artifacts, serving

REQUIREMENTS = ("numba", "numpy", "pandas", "pillow", "scipy", "threadpoolctl")


def log_model(store: Store, record: Record, file: Path, *, with_plugins: bool) -> str:
    """Log the model in `file`, with the code that runs it, and return its MLflow address."""
    client = store.client
    with tempfile.TemporaryDirectory() as folder:
        data, saved = Path(folder, "model"), Path(folder, "saved")
        data.mkdir()
        shutil.copyfile(file, data / serving.MODEL)
        if with_plugins:
            client.download_artifacts(record.run_id, artifacts.PLUGINS, str(data))
        id = client.create_logged_model(
            store.experiment.experiment_id, name="model", source_run_id=record.run_id
        ).model_id
        pyfunc.save_model(
            saved,
            loader_module=serving.__name__,
            data_path=str(data),
            code_paths=list(tasks.__path__),
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
            mlflow_model=Model(run_id=record.run_id, model_id=id),
        )
        client.log_model_artifacts(id, str(saved))
    client.finalize_logged_model(id, "READY")
    client.log_outputs(record.run_id, [LoggedModelOutput(id, 0)])
    return f"models:/{id}"
