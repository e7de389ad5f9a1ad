"""Keep our settings of MLflow apart from the user's.

MLflow reads its settings from the environment, which a notebook shares with us. So ours hold only
inside the blocks of this file.
"""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}
_REQUIRED = QUIET | {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    # Or a logged model would take along the pyproject.toml and uv.lock of the current folder.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
# MLflow's own retries would take four silent minutes. `Connection.retry` waits with a message.
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
# With one of these, MLflow would attach our metrics to a model of the user's.
_UNSET = dict.fromkeys(("MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID"))

_lock = threading.Lock()
_users = 0
_undo = ExitStack()


@contextmanager
def importing() -> Iterator[None]:
    """Import MLflow in this block, so that it starts no telemetry and changes no other logger."""
    with _variables(QUIET), _loggers_kept("sqlalchemy.engine", "alembic", "huey"):
        yield


@contextmanager
def applied() -> Iterator[None]:
    """Use MLflow in here. The user's settings return when the last such block ends."""
    global _users
    with _lock:
        if not _users:
            defaults = {name: os.environ.get(name, value) for name, value in _DEFAULTS.items()}
            _undo.enter_context(_variables({**defaults, **_REQUIRED, **_UNSET}))
            for logger in _undo.enter_context(_loggers_kept("mlflow", "alembic")):
                logger.setLevel(logging.CRITICAL)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


@contextmanager
def _variables(values: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    _assign(values)
    try:
        yield
    finally:
        _assign(before)


def _assign(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def _loggers_kept(*names: str) -> Iterator[list[logging.Logger]]:
    loggers = [logging.getLogger(name) for name in names]
    before = [(logger.level, list(logger.handlers), logger.propagate) for logger in loggers]
    try:
        yield loggers
    finally:
        for logger, (level, handlers, propagate) in zip(loggers, before, strict=True):
            logger.setLevel(level)
            logger.handlers, logger.propagate = handlers, propagate
