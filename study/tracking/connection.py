"""Open an MLflow store and its files. Wait out an outage, and explain any other fault."""

import re
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import requests
from sqlalchemy.exc import SQLAlchemyError

from study.system import interrupts
from study.tracking import addresses, database, isolation
from study.tracking.addresses import without_password, without_secrets
from study.tracking.database import Announce, needing_driver
from tasks.errors import InputError
from tasks.system import replacing

with isolation.importing():
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.utils.file_utils import local_file_uri_to_path

RETRY_SECONDS = 900
_TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504}
_PLUGINS = {"azureml": "azureml-mlflow", "arn": "sagemaker-mlflow"}
# Drivers are optional and bring their own classes, so these errors are known by name.
_UNREACHABLE = {
    *("ConnectionError", "TimeoutError", "Timeout", "ChunkedEncodingError", "RetryError"),
    *("OperationalError", "HTTPClientError", "ServiceRequestError"),
}

T = TypeVar("T")
Files = Mapping[str, bytes | Path | Callable[[Path], None]]
"""Files by name. Each is its content, or a path that holds it, or a function that writes it."""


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


class Connection:
    """An open store.

    Attributes
    ----------
    embedded
        Whether it is the database in the output folder `out`.
    served
        Whether a server stands between this process and the database.
    where
        Its name in a message.
    """

    client: MlflowClient

    def __init__(self, out: Path, uri: str | None, announce: Announce) -> None:
        self.out, self.announce, self.embedded = out, announce, not uri
        self.uri = uri or addresses.of_file(out / database.DATABASE)
        self.where = addresses.describe(uri) if uri else str(out / database.DATABASE)
        self.served = addresses.is_server(self.uri)
        self._waiting: set[threading.Thread] = set()
        self._lock, self._given_up = threading.Lock(), threading.Event()

    @contextmanager
    def using(self) -> Iterator[None]:
        """Use MLflow in here. A fault of the store becomes an InputError that names it."""
        try:
            with isolation.applied():
                yield
        except STORE_FAULTS as error:
            cause = reason(error, self.uri)
            if isinstance(error, TransferError):
                cause += f" (its files are at {error})"
            raise InputError(f"cannot use the MLflow store {self.where}: {cause}") from None

    def retry(self, call: Callable[[], T]) -> T:
        """Make a call, and repeat it while the store is unreachable. It must be safe to repeat."""
        deadline = time.monotonic() + RETRY_SECONDS
        try:
            while True:
                try:
                    return call()
                except FAULTS as error:
                    if not is_temporary(error) or self._given_up.is_set():
                        raise
                    self._begin_waiting(error)
                    if time.monotonic() > deadline or self._given_up.wait(1):
                        self.give_up()
                        raise
                interrupts.check()
        finally:
            self._waiting.discard(threading.current_thread())

    def create_once(self, create: Callable[[], T], find: Callable[[], list[T]]) -> T:
        """Create a run or a model, and retry without creating it twice.

        A request may have arrived although its answer was lost. So each new attempt first tries
        to `find` what an earlier one made.
        """
        sent = False

        def attempt() -> T:
            nonlocal sent
            if sent and (found := find()):
                return found[0]
            sent = True
            return create()

        return self.retry(attempt)

    def give_up(self) -> None:
        """Stop waiting for the store, now and from now on."""
        self._given_up.set()

    def _begin_waiting(self, error: Exception) -> None:
        with self._lock:
            if not self._waiting:  # However many threads meet an outage, it is told once.
                self.announce(
                    f"MLflow is not answering ({reason(error, self.uri)}); "
                    f"waiting for it, up to {RETRY_SECONDS // 60} minutes"
                )
            self._waiting.add(threading.current_thread())


@contextmanager
def connect(
    out: Path, uri: str | None, *, create: bool = False, announce: Announce = database.to_stderr
) -> Iterator[Connection]:
    """Open the store at `uri`, or else the one in `out`."""
    if uri:
        addresses.check(uri)
    connection = Connection(out, uri, announce)
    with connection.using(), ExitStack() as stack:
        address = connection.uri
        if connection.embedded:
            database.prepare(out, create=create, announce=announce)
            stack.callback(database.checkpoint, out)
        elif not connection.served:
            database.require_current(address, create=create)
        if address.startswith("sqlite"):
            address = stack.enter_context(database.own_engine(address))
        try:
            connection.client = MlflowClient(address)
        except MlflowException as error:
            if not hasattr(error, "supported_uri_schemes"):
                raise
            scheme = address.partition(":")[0]
            remedy = "check how the address begins"
            if scheme in _PLUGINS:
                remedy = f"run `pip install {_PLUGINS[scheme]}`"
            raise InputError(
                f"MLflow has no plugin for the address {connection.where}; {remedy}"
            ) from None
        yield connection


def reason(error: BaseException, uri: str) -> str:
    """Return the first line of the error at the root of this one, without the secrets of `uri`."""
    *_, root = _chain(error)
    return without_secrets(str(root).strip(), uri).partition("\n")[0][:300] or type(root).__name__


def _status(error: BaseException) -> int | None:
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
    # MLflow reports each status that it doesn't know as 500. The true one is only in the message.
    if quoted := re.search(r"failed with error code (\d{3})", root.message):
        return int(quoted[1])
    if re.search(r"too (large|long)|size limit", root.message, re.IGNORECASE):
        return 413
    return root.get_http_status_code()


def is_temporary(error: BaseException) -> bool:
    """Return whether the same request may succeed later."""
    chain = list(_chain(error))
    if any(isinstance(cause, sqlite3.Error) for cause in chain):
        return "locked" in reason(error, "")
    if (code := _status(error)) is not None:
        return code in _TEMPORARY_STATUSES
    kinds = {kind.__name__ for cause in chain for kind in type(cause).__mro__}
    if "SSLCertVerificationError" in kinds:
        return False
    return bool(kinds & _UNREACHABLE)


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Yield an error, and then its causes."""
    cause: BaseException | None = error
    while isinstance(cause, Exception):
        yield cause
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)


class Artifacts:
    """The files at one address. Those in a local `folder` are used in place, and not copied."""

    def __init__(self, connection: Connection, uri: str) -> None:
        self._connection, self._uri = connection, uri
        self.folder = local_folder(uri)

    def size(self, name: str) -> int | None:
        """Return the size of a file, or None if there is none."""
        if self.folder:
            return path.stat().st_size if (path := self.folder / name).is_file() else None
        listing = self._remote(lambda store: store.list_artifacts(name.rpartition("/")[0] or None))
        return next((entry.file_size for entry in listing if entry.path == name), None)

    def read(self, name: str, reader: Callable[[Path], T]) -> T:
        """Pass an artifact to `reader`, as a local file."""
        if self.folder:
            return reader(self.folder / name)
        with tempfile.TemporaryDirectory() as folder:
            path = self._remote(lambda store: _download(store, name, folder))
            return reader(Path(path))

    def write(self, files: Files) -> None:
        """Add files, in place of any that have their names."""
        if self.folder:
            try:
                write_into(self.folder, files)
            except PermissionError:
                if self._connection.embedded:
                    raise
                raise InputError(f"cannot write to {self.folder}; {self.plain_path}") from None
        elif files:
            with tempfile.TemporaryDirectory() as folder:
                write_into(Path(folder), files)
                self._remote(lambda store: store.log_artifacts(folder))

    @property
    def plain_path(self) -> str:
        """What to say when `folder` is not on this machine."""
        served = self._connection.served
        remedy = ", or start the server with --artifacts-destination" if served else ""
        return (
            f"{self._connection.where} keeps this study's files at a plain path, on the disk of "
            f"whichever machine writes them. Mount {self.folder} here{remedy}"
        )

    @cached_property
    def _repository(self) -> ArtifactRepository:
        return get_artifact_repository(self._uri, tracking_uri=self._connection.uri)

    def _remote(self, call: Callable[[ArtifactRepository], T]) -> T:
        def attempt() -> T:
            with needing_driver(f"the artifact store {without_password(self._uri)}"):
                try:
                    return call(self._repository)
                except ModuleNotFoundError:
                    raise
                except Exception as error:  # Each cloud's client has errors of its own.
                    raise TransferError(without_password(self._uri)) from error

        return self._connection.retry(attempt)


def _download(store: ArtifactRepository, name: str, folder: str) -> str:
    """Download a file into a folder, and return its path.

    MLflow's error for a failed download doesn't say whether the store is down or has refused. A
    listing's error does, so a second failure counts as a refusal only if listing works.
    """
    with suppress(MlflowException):
        return store.download_artifacts(name, folder)
    store.list_artifacts(name)
    try:
        return store.download_artifacts(name, folder)
    except MlflowException as error:
        raise OSError(error.message.strip().rpartition("\n")[2]) from None


def local_folder(uri: str) -> Path | None:
    """Return the folder that an artifact address names, if it is a path or a file address."""
    if uri.startswith("file:"):
        return Path(local_file_uri_to_path(uri))
    return None if re.match(r"[\w+.-]{2,}:", uri) else Path(uri)


def intact(folder: Path, sizes: Mapping[str, int]) -> bool:
    """Return whether the files in `folder` have these sizes."""
    try:
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, PermissionError):
        return False


def write_into(folder: Path, files: Files) -> None:
    """Write files, each whole or not at all. A copy is a hard link where that is possible."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            if isinstance(content, bytes):
                draft.write_bytes(content)
            elif isinstance(content, Path):
                try:
                    draft.hardlink_to(content)
                except OSError:  # Another file system, or one without links.
                    shutil.copyfile(content, draft)
            else:
                content(draft)
