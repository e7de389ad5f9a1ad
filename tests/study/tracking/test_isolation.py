"""A notebook's own MLflow, logging and SQLAlchemy are the same after a study as before it."""

import subprocess
import sys

from tests import support

NOTEBOOK = """
import alembic, logging, os, sqlalchemy

def state():
    loggers = map(logging.getLogger, ["", "sqlalchemy.engine", "alembic"])
    with sqlalchemy.create_engine("sqlite:///mine.db").connect() as mine:
        mine.exec_driver_sql("PRAGMA journal_mode=WAL")
    with sqlalchemy.create_engine("sqlite:///mine.db").connect() as mine:
        synchronous = mine.exec_driver_sql("PRAGMA synchronous").scalar()
    settings = {k: v for k, v in os.environ.items() if "MLFLOW" in k}
    return settings, [(x.level, x.handlers[:], x.propagate) for x in loggers], synchronous

logging.getLogger("sqlalchemy.engine").addHandler(logging.NullHandler())
before = state()
import study
assert state() == before
results = study.run({"algorithm": "pixels", "distances": "euclidean"}, workers=0, quiet=True)
results.predictions(results.table["trial"][0])
assert state() == before, (before, state())

import mlflow
assert mlflow.get_tracking_uri() != results.store.connection.uri
assert logging.getLogger("mlflow").level == logging.DEBUG
"""


def test_a_study_leaves_the_users_settings_alone(tmp_path):
    variables = support.environment(
        MLFLOW_HTTP_REQUEST_MAX_RETRIES=5,
        MLFLOW_ENABLE_ASYNC_LOGGING="true",
        MLFLOW_ACTIVE_MODEL_ID="m-1",
        MLFLOW_LOGGING_LEVEL="DEBUG",
        MLFLOW_MODEL_CATALOG_URI=None,
    )
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK],
        env=variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
