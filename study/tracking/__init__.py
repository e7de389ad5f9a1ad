"""MLflow, behind a store. MLflow reads its settings on import, so they are made here."""

import os

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_DISABLE_AGENT_HINT="1",
    MLFLOW_LOGGING_LEVEL="CRITICAL",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
    MLFLOW_ENABLE_ASYNC_LOGGING="false",
    # The store retries whole runs. A single request that is sent twice may create two.
    MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",
)
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
