"""What goes wrong with a store: the cause in one line, and whether waiting can help."""

import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import requests
from sqlalchemy.exc import SQLAlchemyError

from study.system import interrupts
from study.tracking import isolation
from study.tracking.uris import without_secrets
from tasks.errors import InputError

with isolation.importing():
    from mlflow.exceptions import MlflowException

PATIENCE_SECONDS = 900
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_PACKAGES = {
    "MySQLdb": "mysqlclient",
    "azure": "azure-storage-blob azure-identity",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
}
# Drivers are optional and bring their own classes, so these errors are known by name.
_UNREACHABLE = {
    *("ConnectionError", "TimeoutError", "Timeout", "ChunkedEncodingError", "RetryError"),
    *("OperationalError", "HTTPClientError", "ServiceRequestError"),
}

Answer = TypeVar("Answer")


class TransferError(Exception):
    """A remote artifact store failed. The message is its address, and the cause its client's."""


STORE_FAULTS = (
    MlflowException,
    SQLAlchemyError,
    sqlite3.Error,
    requests.RequestException,
    TransferError,
)
FAULTS = (*STORE_FAULTS, OSError)


@contextmanager
def needing_driver(purpose: str) -> Iterator[None]:
    """Turn a missing package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        raise InputError(
            f"{purpose} needs a driver that is not installed; "
            f"run `pip install {_PACKAGES.get(module, module)}`"
        ) from None


def reason(error: BaseException, uri: str = "") -> str:
    """Return the first line of the error at the root of this one, without the secrets of `uri`."""
    *_, root = _chain(error)
    return without_secrets(str(root).strip(), uri).partition("\n")[0][:300] or type(root).__name__


def status(error: BaseException) -> int | None:
    """Return the HTTP status that a server answered with, if one did."""
    for cause in _chain(error):
        response = getattr(cause, "response", None)
        if isinstance(response, requests.Response):
            return response.status_code
        if isinstance(response, dict):  # From boto3.
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    *_, root = _chain(error)
    if not isinstance(root, MlflowException):
        return None
    # MLflow calls every status that it doesn't know 500, and keeps only a proxy's words.
    if quoted := re.search(r"failed with error code (\d{3})", root.message):
        return int(quoted[1])
    if re.search(r"too (large|long)|size limit", root.message, re.IGNORECASE):
        return 413
    return root.get_http_status_code()


def passing(error: BaseException) -> bool:
    """Return whether the same request may succeed later."""
    chain = list(_chain(error))
    if any(isinstance(cause, sqlite3.Error) for cause in chain):
        return "locked" in reason(error)
    if (code := status(error)) is not None:
        return code in _PASSING_STATUSES
    kinds = {kind.__name__ for cause in chain for kind in type(cause).__mro__}
    if "SSLCertVerificationError" in kinds:
        return False
    return bool(kinds & _UNREACHABLE)


class Patience:
    """Repeats calls while the store is away. Threads share one, so that an outage is told once."""

    def __init__(self, uri: str, announce: Callable[[str], None]) -> None:
        self._uri, self._announce = uri, announce
        self._lock = threading.Lock()
        self._waiting = 0
        self._exhausted = threading.Event()

    def __call__(self, call: Callable[[], Answer]) -> Answer:
        """Return what `call` does, which must be safe to repeat."""
        deadline = None
        try:
            while True:
                try:
                    return call()
                except FAULTS as error:
                    if not passing(error) or self._exhausted.is_set():
                        raise
                    if deadline is None:
                        deadline = time.monotonic() + PATIENCE_SECONDS
                        self._begin(error)
                    if time.monotonic() > deadline or self._exhausted.wait(1):
                        self.give_up()
                        raise
                interrupts.check()
        finally:
            if deadline is not None:
                with self._lock:
                    self._waiting -= 1

    def give_up(self) -> None:
        """End every wait, and begin no other."""
        self._exhausted.set()

    def _begin(self, error: Exception) -> None:
        with self._lock:
            self._waiting += 1
            if self._waiting == 1:
                self._announce(
                    f"MLflow is not answering ({reason(error, self._uri)}); "
                    f"waiting for it, up to {PATIENCE_SECONDS // 60} minutes"
                )


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Yield an error, and then its causes."""
    cause: BaseException | None = error
    while isinstance(cause, Exception):
        yield cause
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
